import unittest

from kit.largest import largest
from kit.total import total
from kit.unique import count_unique


class KitTest(unittest.TestCase):
    def test_largest(self):
        self.assertEqual(largest([3, 9, 4]), 9)
        self.assertEqual(largest([-5, -2]), -2)

    def test_total(self):
        self.assertEqual(total([1, 2, 4]), 7)
        self.assertEqual(total([]), 0)

    def test_count_unique(self):
        self.assertEqual(count_unique(["a", "b", "a"]), 2)
        self.assertEqual(count_unique([]), 0)
