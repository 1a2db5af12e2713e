"""A strategy for mending failures: which of them an attempt aims at, and how a chat model edits."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from itertools import accumulate

from hillgraph.cases.comparing import contest
from hillgraph.cases.comparing.sampling import known
from hillgraph.cases.results import Results
from hillgraph.formats.configs.hacker_sections import Operator
from hillgraph.formats.prompts.candidate import Candidate
from hillgraph.jobs.prompt.mutation import Mutation, Shown
from hillgraph.jobs.prompt.setup import Setup
from hillgraph.jobs.prompt.stored import Aim
from hillgraph.jobs.protocol import Ask, Attempt, Edit, History, Target
from hillgraph.runtime.text.files import clip

MOST_SHOWN = 20
ALL_CHARS = 80_000  # of the failures that one attempt is shown
WORN = 5  # attempts that a failure has resisted, after which new ones are looked for


class Search(ABC):
    shows: tuple[int, int]  # how many failures, and how many characters of each input
    others: str  # how a title speaks of the failures after the first
    pattern: str  # what an evidence card says they have in common

    def __init__(self, setup: Setup) -> None:
        self.setup = setup

    @abstractmethod
    def failures(self, best: Results, history: History, dimension: str | None) -> list[str]:
        """Some of `best.mendable`, most urgent first. `dimension` is the one that the stage lacks."""

    @abstractmethod
    def edit(self, mutation: Mutation, ask: Ask) -> Edit: ...

    def offered(self, candidate: Candidate, worst: str, history: History) -> Sequence[Operator]:
        return self.setup.menu

    def target(self, prompt: Candidate, history: History, dimension: str | None, aim: Aim) -> Target | None:
        if not (best := known(history)).mendable:
            return None
        if self.setup.sampling and self.setup.is_free:
            aim.is_contested = contest.is_contested(history)
        cases = self.failures(best, history, dimension)[: contest.SHOWN if aim.is_contested else None]
        worst, *others = cases
        mistake = Counter(best.flaws[case].mistake for case in cases).most_common()[0][0]
        if self.setup.sampling or self.setup.is_free:
            aim.probes = cases[:MOST_SHOWN]
            tries = showings(history) + Counter(aim.probes)
            aim.worn = sorted(case for case in best.flaws if tries[case] >= WORN)
        offered = self.offered(prompt, worst, history)
        aim.mistake, aim.cases, aim.operators = mistake, cases[:50], [operator.id for operator in offered]
        change = "address that mistake in the prompt" if offered[1:] else offered[0].description
        return Target(
            id=worst,
            title=f"{worst}: {mistake}" + (f", {self.others} {len(others)} more" if others else ""),
            hypothesis=f"If we {change or offered[0].id}, {worst} should rise from "
            f"{best.marks[worst].score:.3g}, because it fails by: {mistake}.",
            query=f"LLM prompt technique to fix {mistake.partition(':')[0]}",
            data=aim.data,
        )

    def shown(self, attempt: Attempt, history: History) -> Shown:
        """The brief's failures. What a discarded parent broke comes first; what it mended is left out."""
        flaws, cases, (most, chars) = known(history).flaws, Aim.of(attempt).cases, self.shows
        for parent in (history.attempt(n) for n in attempt.parents if n):
            if parent.status == "discarded" and parent.after:
                own = Results.of(parent.after)
                unmended = [case for case in cases if case in own.flaws or case not in own.marks]
                cases, flaws = sorted(own.flaws.keys() - flaws.keys()) + unmended, flaws | own.flaws
        found = [self.setup.corpus.by_id[case] for case in cases if case in flaws][:most]
        shown = [(case, clip(case.whole, chars), flaws[case.id]) for case in found]
        sizes = accumulate(len(f"{text}{flaw}{case.answers}") for case, text, flaw in shown)
        return shown[: max(1, sum(size <= ALL_CHARS for size in sizes))]


def badness(best: Results, dimension: str | None, case: str) -> tuple[bool, float, float]:
    """A key that sorts the worst case first."""
    flaw = best.flaws[case]
    return not flaw.broken, flaw.score_in(dimension) if dimension else 0, flaw.score


def showings(history: History) -> Counter[str]:
    return Counter(case for attempt in history.begun for case in Aim.of(attempt).probes or ())
