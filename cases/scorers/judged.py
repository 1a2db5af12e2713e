"""Scorers that may call the judge model: a criterion, and promptfoo's assertions."""

from collections.abc import Mapping

from hillgraph.cases.assertions import RUBRIC
from hillgraph.cases.case import Case, filled
from hillgraph.cases.marking import judging, opinion, text_of
from hillgraph.cases.scorers.grader import Grader, Mark, Replies
from hillgraph.runtime.errors import InputError
from hillgraph.runtime.execution.units import Unit
from hillgraph.runtime.journal.values import Output


class Judge(Grader):
    needs_expected = False

    def criteria(self, case: Case) -> dict[str, str]:
        """What the judge is asked, by the id of the unit that asks it."""
        values = {**case.notes, **case.variables, "expected": case.expected or ""}
        return {self.unit_id(case): filled(self.scorer.judge or "", values)}

    def judge_calls(self, case: Case) -> int:
        return len(self.criteria(case))

    def units(self, replies: Replies) -> list[Unit]:
        units: list[Unit] = []
        for case, reply in replies:
            answers = case.answers if case.expected else ()
            notes = [label.notes for label in case.labels or () if label.notes]
            for unit, criterion in self.criteria(case).items():
                units.append(judging(unit, [criterion], case.whole, reply, case.notes, answers, notes))
        return units

    def marks(self, replies: Replies, outputs: Mapping[str, Output]) -> list[Mark]:
        marks = []
        for case, reply in replies:
            texts = (text_of(outputs[unit], self.on(case)) for unit in self.criteria(case))
            marks.append(self.judged(case, reply, [opinion(text, self.on(case), reply) for text in texts]))
        return marks

    def judged(self, case: Case, reply: str, opinions: list[tuple[float, str]]) -> Mark:
        [(share, reason)], [criterion] = opinions, self.criteria(case).values()
        said = f"Criterion: {criterion}\nThe judge's reason: {reason}"
        return Mark(float(share > 0.5) if self.is_hard_check else share, f"low `{self.scorer.name}`", said)


class Assertions(Judge):
    """The weighted share of a promptfoo test's assertions that hold."""

    def check(self, case: Case) -> None:
        if not sum(one.weight for one in case.assertions or ()):
            raise InputError(f"{case.where}: this test has no assertion that counts. Add one, or remove it.")

    def criteria(self, case: Case) -> dict[str, str]:
        rubrics = (one for one in case.assertions or () if one.kind == RUBRIC)
        return {f"{self.unit_id(case)}:{n}": one.texts[0] for n, one in enumerate(rubrics)}

    def judged(self, case: Case, reply: str, opinions: list[tuple[float, str]]) -> Mark:
        assertions, failed = case.assertions or (), []
        for one in assertions:
            share, reason = opinions.pop(0) if one.kind == RUBRIC else (0, "")
            if one.weight and not one.holds(reply, share):
                failed.append((one, f"Not met: {one}" + (reason and f"\nThe judge's reason: {reason}")))
        share = 1 - sum(one.weight for one, _ in failed) / sum(one.weight for one in assertions)
        if not failed or (case.threshold and share >= case.threshold - 1e-9):
            return Mark(1)
        first = failed[0][0].name
        mistake = "wrong answer" if first == "equals" else f"fails `{first}`"
        return Mark(max(share, 0), mistake, "\n".join(said for _, said in failed))
