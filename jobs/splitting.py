"""Which cases a search may see, and which are held out."""

import hashlib
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Protocol, TypeVar


class Keyed(Protocol):
    @property
    def key(self) -> str:
        """The same for two cases with the same input."""


K = TypeVar("K", bound=Keyed)


def folded(text: str) -> str:
    """The same for two texts that differ only in letter case, spacing or the closing mark."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split()).rstrip(".?! ")


def shuffled(cases: Iterable[K], seed: object) -> list[K]:
    """An order that depends on the seed and the inputs, and not on how the file was sorted."""
    return sorted(cases, key=lambda c: hashlib.sha256(f"{seed}:{c.key}".encode(errors="replace")).digest())


def alike(cases: Iterable[K]) -> list[list[K]]:
    groups = defaultdict(list)
    for case in cases:
        groups[case.key].append(case)
    return list(groups.values())


def split(cases: Sequence[K], share: float, seed: int, kind: Callable[[K], Any]) -> tuple[list[K], list[K]]:
    """Tuning cases and the hold-out. Each kind gets its share of it, and equal inputs stay on one side."""
    groups = sorted(alike(shuffled(cases, seed)), key=lambda group: kind(group[0]))
    held = {group[0].key for n, group in enumerate(groups) if int((n + 1) * share) > int(n * share)}
    return [case for case in cases if case.key not in held], [case for case in cases if case.key in held]
