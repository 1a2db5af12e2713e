"""The cases of a run, divided by who may see them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from hillgraph.cases.case import Case
from hillgraph.cases.splitting import alike
from hillgraph.runtime.journal.values import Check, caution
from hillgraph.runtime.text.formatting import listed


@dataclass(frozen=True)
class Corpus:
    tuning: Sequence[Case]
    holdout: Sequence[Case] = ()
    spare: Sequence[Case] = ()  # to copy examples from; never scored
    leaks: Sequence[str] = ()  # hold-out cases that were left out, because the search can see their input
    not_unicode: Sequence[str] = ()  # the names of such tables
    files: Sequence[str] = ()  # all that were read, for the mutator and the workers not to see

    @property
    def scored(self) -> list[Case]:
        return [*self.tuning, *self.holdout]

    @property
    def is_hacker(self) -> bool:
        return self.tuning[0].labels is not None

    @cached_property
    def by_id(self) -> dict[str, Case]:
        return {case.id: case for case in self.tuning}

    @cached_property
    def classes(self) -> set[str]:
        """The possible answers, if the cases share a few of them. The hold-out has no say."""
        cases = (*self.tuning, *self.spare)
        answers = {case.expected or "" for case in cases}
        return answers if 2 * len(answers) <= len(cases) and any(answers) else set()

    def checks(self) -> list[Check]:
        cases = self.scored
        counts = {
            "cases": (len(cases), 6),
            "negative cases": (sum(case.negative for case in cases), 2),
            "adversarial case": (sum(case.type == "adversarial" for case in cases), 1),
        }
        if self.tuning[0].assertions is not None:  # promptfoo has no such types
            counts = {"cases": counts["cases"]}
        short = [f"at least {least} {what} (found {n})" for what, (n, least) in counts.items() if n < least]
        hint = "" if self.is_hacker or len(counts) == 1 else " A `type` column marks them."
        sizes = f"{len(self.tuning)} tuning cases, {len(self.holdout)} held out"
        rules = f"{sizes}. A corpus needs {', '.join(short)}.{hint}" if short else sizes
        checks = [Check(name="corpus", passed=not short, detail=rules, advice=not self.is_hacker)]
        if (first := self.tuning[0]).fields and not first.test:
            others = f" Only scorers get {listed(sorted(first.notes))}." if first.notes else ""
            detail = f"{listed(list(first.given))}.{others} To choose others, set `prompt.columns.input`."
            checks.append(Check(name="inputs", passed=True, detail=detail))
        if self.not_unicode:
            remedy = "For a language outside western Europe, save as CSV UTF-8."
            detail = f"{listed(self.not_unicode)}: read as Windows-1252, Excel's plain CSV. {remedy}"
            checks.append(Check(name="encoding", passed=True, detail=detail))
        twins = [" = ".join(case.where for case in group[:3]) for group in alike(cases) if len(group) > 1]
        if twins:
            checks.append(caution("duplicates", f"The same input, counted more than once: {listed(twins)}."))
        if self.leaks:
            detail = f"Duplicates left out of the hold-out: {listed(self.leaks)}."
            checks.append(caution("hold-out overlap", detail))
        return checks
