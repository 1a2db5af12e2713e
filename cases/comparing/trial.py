"""A paired comparison on a sample of the cases, for a tight budget.

The candidate runs the failures that it was shown and, if it improves any, the next sample of the corpus.
A case that it gets right there cannot be a loss, so the incumbent runs only the others. A case has moved
if one prompt beats the other on it in every run. What both get wrong is shown to the next attempt.
Where one case can veto a change, a candidate that is ahead goes on to run every case.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean

from pydantic import BaseModel

from hillgraph.cases.case import Case
from hillgraph.cases.comparing.sampling import BATCH, Batches, Sampling, sampled
from hillgraph.cases.results import Findings, Marked, Results
from hillgraph.cases.rubric import Rubric
from hillgraph.runtime.journal.values import Scorecard

CLEAR = 3  # mended cases that the incumbent fails again, from which luck is no explanation
STEADY = 30  # repeats that all agree, after which one run of a case is believed
Runs = Mapping[str, Sequence[Marked]]


class Probing(BaseModel):
    """The part of an attempt's target that steers its trial."""

    probes: list[str] | None = None  # the failures that the mutator is shown
    worn: list[str] = []  # failures that many attempts have not mended
    limits: tuple[int, int] | None = None  # see `Sampling.limits`
    is_contested: bool = False  # see `Contest`


def _runs(measurements: Sequence[Results]) -> Runs:
    runs = defaultdict(list)
    for results in measurements:
        for case, marked in results.marks.items():
            runs[case].append(marked)
    return dict(runs)


@dataclass(frozen=True)
class Trial:
    rubric: Rubric
    sampling: Sampling
    known: Results  # of the incumbent, before this attempt
    befores: Sequence[Results]  # this attempt's measurements so far: of the incumbent,
    afters: Sequence[Results]  # and of the candidate
    aim: Probing
    may_vary: bool
    may_tie: bool
    can_veto: bool

    @cached_property
    def _new(self) -> Runs:
        return _runs(self.afters)

    @cached_property
    def _old(self) -> Runs:
        """The incumbent's runs, of which all that it did before this attempt count as one."""
        runs = _runs(self.befores)
        reused = self.known.ran & {*runs, *self._new}
        return {**runs} | {case: [self.known.marks[case], *runs.get(case, ())] for case in reused}

    def _merit(self, marked: Marked) -> float:
        return marked.score - self.rubric.scale * len(marked.broken)

    def _expected(self, case: str) -> float:
        """The incumbent's merit before it has run the case: the last one known, or else full marks."""
        return self._merit(self.known.marks[case]) if case in self.known.marks else self.rubric.scale

    @cached_property
    def _moves(self) -> dict[str, float]:
        moves = {}
        for case, runs in self._new.items():
            new, old = [*map(self._merit, runs)], [*map(self._merit, self._old.get(case, ()))]
            old = old or [self._expected(case)]
            if min(new) > max(old) or max(new) < min(old):
                moves[case] = fmean(new) - fmean(old)
        return moves

    def _probes(self, pasted: Collection[str]) -> list[str]:
        """The failures that were shown; and others, if those are too few to tell."""
        if self.aim.probes is None:
            return []
        flaws = self.known.flaws.keys() - pasted
        shown = [case for case in self.aim.probes if case in flaws]
        others = sorted(flaws - {*shown}, key=lambda case: (case in self.aim.worn, case))
        return shown + others[: max(0, BATCH // 2 - len(shown))]

    def _gain(self, probes: Sequence[str], moves: Mapping[str, float], sample: Sequence[float]) -> float:
        """In the mean: the share of the failures that the candidate mends, times what failures cost."""
        scale = self.rubric.scale
        room = sum(scale - self._expected(case) for case in probes)
        costs = fmean([scale - score for score in (*sample, *[self.known.value] * BATCH)])
        return max(costs, 0.01 * scale) * sum(moves.get(case, 0) for case in probes) / (room or 1)

    # What to run

    def batches(self, of_candidate: bool, pasted: Collection[str], marks: Mapping[str, Marked]) -> Batches:
        if not self.afters:
            probes = self._probes(pasted)
            yield self._cases(probes)
            moves = {case: self._merit(marks[case]) - self._expected(case) for case in probes}
            if self.may_tie or not probes or max(moves.values()) > 0:
                yield from self._sample(pasted, marks, moves)
        elif of_candidate or self._sampled:
            yield self._cases(self._due(of_candidate))
        else:  # the candidate has lost, and the incumbent looks for failures that are easier to mend
            yield from self._sample(pasted, marks, None)

    def _cases(self, ids: Collection[str]) -> list[Case]:
        return [case for case in self.sampling.order if case.id in ids]

    def _sample(
        self, pasted: Collection[str], marks: Mapping[str, Marked], moves: Mapping[str, float] | None
    ) -> Batches:
        def failing() -> set[str]:
            seen = {case for case, marked in marks.items() if marked.is_flawed(self.rubric.scale)}
            return seen | (self.known.flaws.keys() - {*marks, *pasted})

        def least() -> float:
            """Enough cases that a harm as great as the gain would cost one of them."""
            if moves is None:
                return 0
            sample = [marked.score for case, marked in marks.items() if case not in moves]
            return max(BATCH, self.rubric.scale / max(self._gain([*moves], moves, sample), 1e-9))

        skipped = {*pasted, *marks, *(self.known.ran if moves is None and self._is_steady else ())}
        cases = [case for case in self.sampling.from_turn(self._turn) if case.id not in skipped]
        return sampled(cases, self.aim.limits or (len(cases), len(cases)), failing, least, self.aim.worn)

    @property
    def _turn(self) -> int:
        return len(self.known.marks) if self.known.turn is None else self.known.turn

    @cached_property
    def _probed(self) -> list[str]:
        return [case for case in self._probes(self.afters[0].pasted) if case in self._new]

    @cached_property
    def _sampled(self) -> list[str]:
        return [case for case in self.afters[0].marks if case not in self._probed]

    @property
    def _is_steady(self) -> bool:
        repeats, differing = self.known.repeats
        return not self.may_vary or (repeats >= STEADY and not differing)

    def _due(self, of_candidate: bool) -> set[str]:
        """The cases that one side has yet to run, or to run again."""
        runs, needed = self._new if of_candidate else self._old, 1 if self._is_steady else 2
        due = {case for case in self._moves if len(runs.get(case, ())) < needed}
        mended = {case for case in self._probed if self._moves.get(case, 0) > 0}
        if of_candidate:
            return (due - mended if len(mended) >= CLEAR else due) | self._unchecked
        if not mended and (self.may_tie or not self._probed):
            due |= {*self._sampled} - runs.keys()  # the sample is all that there is to go by
        return due

    @cached_property
    def _unchecked(self) -> set[str]:
        """The cases that a candidate which is ahead has yet to run, as any of them could veto it."""
        if self.can_veto and (self._estimate > 0 or (self.may_tie and self._estimate == 0)):
            return {case.id for case in self.sampling.order} - {*self._new}
        return set()

    # What was found

    @cached_property
    def _estimate(self) -> float:
        """The gain in the mean over all cases."""
        moves, sample = self._moves, self._sampled
        gain = self._gain(self._probed, moves, [self._new[case][0].score for case in sample])
        return gain + sum(moves.get(case, 0) for case in sample) / (len(sample) or 1)

    def _is_settled(self) -> bool:
        if self._unchecked:
            return False
        has_risen = any(move > 0 for move in self._moves.values())
        if not (self._sampled or has_risen):
            return bool(self.befores)
        is_lost = self._probed and not (self.may_tie or has_risen)
        return bool(is_lost and self.befores) or not (self._due(True) or self._due(False))

    def cards(self) -> tuple[Scorecard, Scorecard]:
        """The incumbent's and the candidate's, over the same cases: all that have run so far."""
        moves, first, scale = self._moves, self.afters[0], self.rubric.scale
        again = [(case, runs) for side in (self._old, self._new) for case, runs in side.items() if runs[1:]]
        marks = {case: runs[0] for case, runs in self._new.items()} | self.known.marks
        before = self.known.with_marks(marks | self._averaged(self._old), scale)
        after = first.with_marks(before.marks | self._averaged(self._new), scale)
        before.fresh, after.fresh = sorted({*self.known.ran, *self._old}), sorted(self._new)
        before.costs = {
            c: cost for one in (first, self.known, *self.befores) for c, cost in one.costs.items()
        }
        after.costs = {case: cost for one in (before, *self.afters) for case, cost in one.costs.items()}
        repeats, differing = self.known.repeats
        differing += sum(len({run.score for run in runs}) > 1 for _, runs in again)
        before.repeats = after.repeats = repeats + len(again), differing
        before.turn = after.turn = self._next_turn()
        after.trial = Findings(
            is_settled=self._is_settled(),
            gain=self._estimate,
            rose=sum(move > 0 for move in moves.values()),
            fell=sum(move < 0 for move in moves.values()),
            harm=fmean(moves.get(case, 0) < 0 for case in self._sampled) if self._sampled else None,
            clear=sorted(self._new.keys() - {case for case, _ in again if case not in moves}),
        )
        old, new = self.rubric.scorecard(before), self.rubric.scorecard(after)
        # A difference that did not repeat is left out of the figures.
        moved = sum(new.cases[case] - old.cases[case] for case in moves) / len(new.cases)
        old.value = (new.value or 0) - moved
        return old, new

    def _averaged(self, side: Runs) -> dict[str, Marked]:
        """A case has the mean of its runs, and the latest flaw that any of them showed."""
        marks = {}
        for case, runs in side.items():
            latest = next((run for run in reversed(runs) if run.is_flawed(self.rubric.scale)), runs[-1])
            marks[case] = replace(latest, score=fmean(run.score for run in runs)) if runs[1:] else latest
        return marks

    def _next_turn(self) -> int:
        ran = {*self._sampled} or {case for one in self.befores for case in one.marks} - {*self._probed}
        order = self.sampling.from_turn(self._turn)
        return self._turn + max((n + 1 for n, case in enumerate(order) if case.id in ran), default=0)
