"""Bounds on the other numbers that the metric prints, such as `peak_mb <= 105%`."""

import math
import re
from typing import NamedTuple

from hillgraph.jobs.metric import units_of_measure

_FORM = re.compile(
    r"\s*([^<>≤≥\n]{1,200}?)\s*(<=?|>=?|[≤≥])\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*(%|[^\W\d][\w/]*)?\s*"
)


def several(value: object) -> object:
    """A list, from constraints that were typed as `a <= 1, b >= 2`."""
    items = [value] if isinstance(value, str) else value
    if not isinstance(items, list):
        return value
    return [
        one
        for item in items
        for one in (re.split(r",\s+|\n", item.strip()) if isinstance(item, str) else [item])
    ]


class Constraint(NamedTuple):
    name: str
    sign: str
    bound: float
    unit: str  # `%` is of the baseline

    @classmethod
    def parse(cls, text: str) -> "Constraint":
        found = _FORM.fullmatch(text.replace("\u2212", "-")) if len(text) < 300 else None
        if not found or found[1].endswith("=") or not math.isfinite(float(found[3])):
            raise ValueError(
                f"cannot read {text[:60]!r}. Write it like `peak_mb <= 105%` or `accuracy >= 0.91`."
            )
        return cls(found[1], {"≤": "<=", "≥": ">="}.get(found[2], found[2]), float(found[3]), found[4] or "")

    def __str__(self) -> str:
        return f"{self.name} {self.sign} {self.bound:g}{self.unit}"

    def limit(self, baseline: float, unit: str) -> float | None:
        """In `unit`, which the baseline printed. None if the bound's own cannot be converted to that."""
        if self.unit == "%":
            return baseline + (self.bound - 100) / 100 * abs(baseline)
        factor = units_of_measure.factor(self.unit, unit) if self.unit not in ("", unit) else 1
        return factor and self.bound * factor

    def holds(self, value: float, limit: float) -> bool:
        if math.isclose(value, limit, rel_tol=1e-9):
            return "=" in self.sign
        return (value < limit) == ("<" in self.sign)
