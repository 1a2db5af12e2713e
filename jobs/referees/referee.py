"""What every referee does: have a candidate measured until there is a verdict, and conclude the run."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from hillgraph.jobs.config import Config
from hillgraph.jobs.policy import Policy
from hillgraph.jobs.referees.measurements import Measurement, Request, next_of, series
from hillgraph.runtime.agents.brief import Brief
from hillgraph.runtime.execution.units import Bench, Unit
from hillgraph.runtime.git.store import Tree
from hillgraph.runtime.journal.history import History
from hillgraph.runtime.journal.records import Finished, Reopened, Result
from hillgraph.runtime.journal.values import Attempt, Change, Check, Output, Scorecard, Split, Verdict
from hillgraph.runtime.journal.witnesses import Ruling, Witness
from hillgraph.runtime.stats.bounds import Bound
from hillgraph.runtime.stats.comparison import Comparison
from hillgraph.runtime.stats.noise_rule import Effort, haste
from hillgraph.runtime.stats.series import Series

UNCLEAR = Verdict(status="discarded", note="no clear gain within the sampling limit")


class _Job(Protocol):
    @property
    def policy(self) -> Policy: ...

    def units(self, measurement: Measurement, outputs: Mapping[str, Output]) -> Sequence[Unit]: ...


class RunView(Protocol):
    """What a referee may know of the run."""

    config: Config
    base: str
    tree: Callable[[str], Tree]

    @property
    def history(self) -> History: ...
    @property
    def job(self) -> _Job: ...
    @property
    def effort(self) -> Effort: ...
    def warn(self, text: str) -> None: ...


@dataclass(frozen=True)
class Cases:
    """The score is a mean over cases that the mutator has seen, so only a hold-out can confirm a gain."""

    scale: float = 1.0  # the most that one case can score. The least is 0.
    sampled: int = 0  # the cases that an attempt usually runs, if that is not all of them
    tolerance: float = 0.0  # the loss that must be ruled out for a `Referee.saving` to be confirmed


def _name(attempt: Attempt) -> str:
    """The prefix of an attempt's measurements. It changes with each merge, so that they are made afresh."""
    return f"{attempt.iteration}-{attempt.merges}" if attempt.merges else str(attempt.iteration)


class Referee(ABC):
    compares = False  # whether a scorecard's `value` is weighed. The mutator may then also give up.
    cases: Cases | None = None

    def __init__(self, run: RunView) -> None:
        self.run = run

    @property
    def policy(self) -> Policy:
        return self.run.job.policy

    # For a job's own subclass to override

    def check_baseline(self, cards: Sequence[Scorecard]) -> list[Check]:
        """Preconditions on the baseline's repeated measurements, which end at the first failure."""
        failed = cards[-1].failure
        return [Check(name="baseline", passed=not failed, detail=cards[-1].note if failed else "measured")]

    @abstractmethod
    def decide(self, attempt: Attempt, comparison: Comparison, history: History) -> Verdict | None:
        """None asks for another round, which is allowed until the comparison is exhausted."""

    def bounds(self, starts: Sequence[Scorecard]) -> Sequence[Bound]:
        """Limits on numbers in `Scorecard.dimensions`. `starts` are the baseline's measurements."""
        return []

    def breach(self, cards: Sequence[Scorecard], baseline: Sequence[Scorecard]) -> str | None:
        """Why these measurements of one tree rule it out, whatever its score, if they do."""
        return None

    def focused(self, comparison: Comparison, split: Split = "dev") -> Comparison:
        """The comparison without the parts of the score that add only noise, if it has such parts."""
        return comparison

    def saving(self, before: Scorecard, after: Scorecard) -> str:
        """How much less `after` costs, in words, if that is a gain where the score holds."""
        return ""

    def may_tie(self, attempt: Attempt) -> bool:
        """Whether an accepted change was kept for something other than its score."""
        return self.policy.ties == "keep" or not attempt.gained

    def workload(self, baseline: Scorecard) -> tuple[int, int] | None:
        """For a job that works through a list: the attempts that are likely, and the most."""
        return None

    def demands(self, attempt: Attempt) -> Brief | None:
        """What a change is to build, for a challenger to test. Left out, it is to keep what there was."""
        return None

    def ruling(self, witness: Witness, reason: str, bench: Bench) -> Ruling | None:
        """On a witness that the mutator disputes for this reason. None leaves it to a person."""
        return None

    # What the nodes call

    @property
    def splits(self) -> list[Split]:
        """What the final check measures. Where cases are sampled, it pays only for the hold-out."""
        if not self.policy.holdout:
            return ["dev"]
        return ["holdout"] if self.cases and self.cases.sampled else ["dev", "holdout"]

    def unchanged(self, last_words: str) -> Verdict | None:
        """What becomes of an attempt that changed nothing. None: it is measured all the same."""
        return None

    def repeated(self, change: Change) -> Verdict | None:
        """What becomes of a tree that has been seen before. None: it is measured."""
        return None

    def exactness(self) -> list[Check]:
        """What preflight says of a baseline that showed no noise."""
        return []

    @abstractmethod
    def comparison(self, attempt: Attempt) -> Comparison:
        """The attempt's measurements so far, beside the incumbent's."""

    @abstractmethod
    def weigh(self, attempt: Attempt) -> Verdict | Request:
        """A verdict, or the measurement that is needed next."""

    @abstractmethod
    def result(self, attempt: Attempt, verdict: Verdict) -> tuple[Result, list[list[float]]]:
        """The figures that stand beside a verdict, and the samples that tell of the run's noise."""

    @abstractmethod
    def final_measurements(self, noisy: bool) -> float:
        """The final check's size, in measurements of the baseline."""

    @abstractmethod
    def conclude(self, spent_out: str) -> Finished | Reopened | Request:
        """The final check. `spent_out` says which budget has run out in the middle of it."""

    def breached(self, attempt: Attempt, *, is_winner: bool) -> Verdict | Request | None:
        """A bound that the candidate breaks. A winner is measured until it is clear that it breaks none."""
        history, name, change = self.run.history, f"{_name(attempt)}.bound", attempt.change
        starts, cards = series(history, "baseline").cards, self.sides(attempt)[1].cards
        if not change or any(card.failure for card in cards):
            return None
        if why := self.breach(cards, starts):
            return Verdict(status="guard_failed", note=why)
        afters = [*cards, *series(history, f"{name}.after", on_trial=True).cards]
        if afters and (failure := afters[-1].failure):
            return Verdict(status=failure, note=afters[-1].note)
        befores = series(history, f"{name}.before").cards
        if not is_winner or any(card.failure for card in befores):  # preflight's samples stand in
            befores = starts * len(afters)
        for bound in self.bounds(starts):
            found = bound.judged(befores, afters, self.run.effort)
            if found is None and is_winner:
                n = attempt.iteration
                if bound.is_relative and len(befores) < len(afters):
                    return next_of(history, f"{name}.before", history.base, "incumbent", iteration=n)
                more = next_of(history, f"{name}.after", change.commit, "candidate", iteration=n)
                return more | {"round": len(afters)}
            if found and found.objection and (is_winner or found.is_broken):
                return Verdict(status="guard_failed", note=found.objection)
        return None

    def has_score(self, attempt: Attempt) -> bool:
        cards = self.sides(attempt)[1].cards
        return bool(cards) and not (self.compares and any(card.value is None for card in cards))

    def history_for(self, attempt: Attempt) -> History:
        """The incumbent is the candidate's own parent, wherever the tip is by now."""
        return self.run.history.at(attempt.change.parent if attempt.change else attempt.base)

    def sides(self, attempt: Attempt) -> tuple[Series, Series]:
        history, n = self.run.history, _name(attempt)
        after = series(history, f"{n}.after", on_trial=True)
        return series(history, f"{n}.before"), Series(after.drawn, redraws=False) if haste(
            attempt.care
        ) else after

    def first(self, attempt: Attempt) -> Request:
        """The candidate's first measurement. A resumed run asks for it again, and finds it in the journal."""
        return self.another(attempt) | {"id": f"{_name(attempt)}.after.0", "round": 0}

    def another(self, attempt: Attempt, *, of_incumbent: bool = False) -> Request:
        history, n, change = self.run.history, attempt.iteration, attempt.change
        assert change
        if of_incumbent:
            return next_of(history, f"{_name(attempt)}.before", change.parent, "incumbent", iteration=n)
        return next_of(history, f"{_name(attempt)}.after", change.commit, "candidate", iteration=n)
