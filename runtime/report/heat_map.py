"""The heat map: a row for each attempt that scored cases, and a column for each case."""

from dataclasses import dataclass

from hillgraph.runtime.journal.history import History
from hillgraph.runtime.journal.values import Attempt
from hillgraph.runtime.report.view_model import group, score

MAX_ATTEMPTS, MAX_CASES, SHADES = 40, 120, 6


@dataclass(frozen=True)
class Row:
    iteration: int  # 0 for the baseline
    kind: str
    value: float | None
    cases: dict[str, float]


@dataclass(frozen=True)
class Heat:
    rows: list[Row]
    cases: list[str]
    low: float
    high: float
    all_attempts: int
    all_cases: int

    @property
    def has_gaps(self) -> bool:
        return any(case not in row.cases for row in self.rows for case in self.cases)

    def shade(self, value: float) -> int:
        return round((value - self.low) / ((self.high - self.low) or 1) * (SHADES - 1))


def _chosen(scored: list[Attempt]) -> list[Attempt]:
    """The accepted, evenly spread if they are too many, and then the latest."""
    kept = [attempt for attempt in reversed(scored) if attempt.status == "accepted"]
    kept = kept[:: -(-len(kept) // MAX_ATTEMPTS) or 1]
    rest = [attempt for attempt in reversed(scored) if attempt.status != "accepted"]
    return sorted([*kept, *rest][:MAX_ATTEMPTS], key=lambda attempt: attempt.iteration)


def draw(history: History) -> Heat | None:
    if not history.baseline or not history.baseline.cases:
        return None
    first, last = history.baseline.cases, history.incumbent.cases
    scored = [attempt for attempt in history.attempts if attempt.after and attempt.after.cases]
    rows = [Row(0, "start", history.baseline.value, first)]
    rows += [Row(a.iteration, group(a), score(a), a.after.cases) for a in _chosen(scored) if a.after]

    def change(case: str) -> float:
        return last.get(case, first[case]) - first[case]

    # Where not all fit, a case that got worse is the last to be left out.
    cases = sorted(first, key=lambda case: (change(case) >= 0, -abs(change(case)), first[case]))[:MAX_CASES]
    lineage = [row for row in rows if row.kind in ("start", "accepted")]
    cases.sort(key=lambda case: [-row.cases.get(case, 0) for row in lineage])
    values = [value for row in rows for value in row.cases.values()]
    low, high = min(values), max(values)
    return Heat(rows, cases, low if low < high else min(0, low), high, len(scored), len(first))
