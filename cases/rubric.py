"""How the replies of one run are scored: dimensions, hard checks and the output schema."""

from collections.abc import Mapping, Sequence
from pkgutil import resolve_name
from statistics import fmean, median
from typing import Any

import jsonschema_rs

from hillgraph.cases.case import Case
from hillgraph.cases.corpus import Corpus
from hillgraph.cases.marking import whole_json
from hillgraph.cases.results import Marked, Results
from hillgraph.cases.scorers import BUILT_IN, BY_KEY, HARD_CHECKS, hacker
from hillgraph.cases.scorers.grader import Grader, Mark, Replies, require_expected
from hillgraph.cases.scorers.json_fields import expects_object
from hillgraph.cases.scorers.settings import Dimension, Scorer
from hillgraph.cases.scorers.text import plain
from hillgraph.runtime.errors import InputError
from hillgraph.runtime.execution.units import Unit
from hillgraph.runtime.journal.values import Check, Output, Scorecard, caution

FORMAT_VALID = "format_valid"  # the hard check that an output schema brings


class Rubric:
    def __init__(
        self,
        corpus: Corpus,
        dimensions: Sequence[Dimension] = (),
        hard_checks: Sequence[Scorer] = (),
        schema: dict[str, Any] | None = None,
    ) -> None:
        self.corpus, self.scale = corpus, 10 if corpus.is_hacker else 1
        self.dimensions = [*(dimensions or _fitting(corpus))]
        self.hard_checks = [check for check in hard_checks if check.kind != FORMAT_VALID]
        is_asserted = any(case.assertions or case.test for case in corpus.scored)
        if is_asserted and all(scorer.kind != "assertions" for scorer in self.scorers):
            self.dimensions.insert(0, Dimension(name="assertions"))
        if len({scorer.name for scorer in self.scorers}) < len(self.scorers):
            raise InputError("prompt.dimensions: two dimensions or hard checks share a name. Rename one.")
        if not sum(dimension.weight for dimension in self.dimensions):
            raise InputError("prompt.dimensions: every weight is 0. Give one dimension a weight.")
        if corpus.is_hacker and schema:
            problem = "a Hacker corpus has a schema of its own"
            raise InputError(f"prompt.output_schema: {problem}. Remove this one.")
        self.schema = hacker.SCHEMA if corpus.is_hacker else schema
        try:
            self._validator = jsonschema_rs.validator_for(self.schema or {})
        except ValueError as error:
            raise InputError(f"prompt.output_schema: {str(error).splitlines()[0]}. Fix the schema.") from None
        self._labels = set(map(plain, corpus.classes))
        self._graders = list(map(self._grader, self.scorers))
        for case in corpus.spare:
            require_expected(case)

    @property
    def scorers(self) -> list[Scorer]:
        return [*self.dimensions, *self.hard_checks]

    def _grader(self, scorer: Scorer) -> Grader:
        known = BUILT_IN if isinstance(scorer, Dimension) else BUILT_IN | HARD_CHECKS
        if not (name := (BY_KEY if scorer.is_own else known).get(scorer.kind)):
            advice = "Give it a `scorer`, `judge`, `function` or `command`."
            raise InputError(f"prompt: `{scorer.name}` is not one of {', '.join(known)}. {advice}")
        if scorer.kind == "assertions" and self.corpus.tuning[0].test:
            name = "promptfoo:Graded"
        grader: Grader = resolve_name(f"hillgraph.cases.scorers.{name}")(scorer, self.scale)
        for case in self.corpus.scored:
            grader.check(case)
        return grader

    def checks(self) -> list[Check]:
        names = [f"{s.name} ({s.kind})" if s.kind != s.name else s.name for s in self.scorers]
        checks = [Check(name="scorers", passed=True, detail=", ".join(names))]
        if self._labels and {dimension.kind for dimension in self.dimensions} == {"contains"}:
            detail = "A reply that lists every label passes `contains`. Use `exact` for labels."
            checks.append(caution("contains", detail))
        return checks

    @property
    def expects_whole_replies(self) -> bool:
        """Whether a case's expected text could stand as an example answer."""
        is_asserted = any(dimension.kind == "assertions" for dimension in self.dimensions)
        if is_asserted and all(case.expected for case in self.corpus.tuning):
            return True
        return any(grader.is_whole_reply and not grader.is_hard_check for grader in self._graders)

    def judge_calls(self, case: Case) -> int:
        return sum(grader.judge_calls(case) for grader in self._graders)

    def units(self, replies: Replies) -> list[Unit]:
        """What the user's scorers and the judge have to run, before `marks` can be asked."""
        formed = [(case, reply) for case, reply in replies if self._meets_schema(reply)]
        return [unit for grader in self._graders if formed for unit in grader.units(formed)]

    def marks(self, replies: Replies, outputs: Mapping[str, Output]) -> dict[str, Marked]:
        zeros = {dimension.name: 0.0 for dimension in self.dimensions}
        marks = {case.id: Marked(0, zeros, [FORMAT_VALID], "reply breaks the schema") for case, _ in replies}
        formed = [(case, reply) for case, reply in replies if self._meets_schema(reply)]
        given = [grader.marks(formed, outputs) for grader in self._graders if formed]
        for (case, reply), *own in zip(formed, *given, strict=True):
            marks[case.id] = self._combined(reply, own)
        return marks

    def _meets_schema(self, reply: str) -> bool:
        if self.schema is None:
            return True
        try:
            if not self._validator.is_valid(data := whole_json(reply)):
                return False
        except ValueError:
            return False
        return not self.corpus.is_hacker or bool(data["outputs"]) == (data["decision"] == "output")

    def _combined(self, reply: str, given: Sequence[Mark]) -> Marked:
        marks = {scorer.name: mark for scorer, mark in zip(self.scorers, given, strict=True)}
        total = sum(d.weight for d in self.dimensions)
        share = sum(d.weight * marks[d.name].share for d in self.dimensions) / total
        broken = [check.name for check in self.hard_checks if marks[check.name].share < 1]
        worst = min((marks[d.name] for d in self.dimensions), key=lambda mark: mark.share)
        mistake = f"fails `{broken[0]}`" if broken else worst.mistake if worst.share < 1 else ""
        if mistake in ("wrong answer", "missing text") and self._labels:
            mistake = "confused labels" if plain(reply) in self._labels else "reply is none of the labels"
        scores = {d.name: round(float(marks[d.name].share * self.scale), 9) for d in self.dimensions}
        feedback = "\n".join(mark.feedback for mark in given if mark.share < 1 and mark.feedback)
        return Marked(round(share * self.scale, 9), scores, broken, mistake, feedback=feedback)

    def scorecard(self, results: Results) -> Scorecard:
        marks, card = results.marks.values(), Scorecard(value=0)
        if scores := [marked.score for marked in marks]:
            failed = fmean(one.score < self.scale / 2 or bool(one.broken) for one in marks)
            card.value, hard = fmean(scores), sum(bool(one.broken) for one in marks)
            results.stats = {"mean": card.value, "median": median(scores), "min": min(scores)}
            results.stats["failure rate"] = failed
            card.note = ", ".join(f"{name} {value:.3g}" for name, value in results.stats.items())
            card.note += f", hard-check failures {hard}" if hard else ""
            card.dimensions = {d.name: fmean(one.score_in(d.name) for one in marks) for d in self.dimensions}
            card.cases = {case: float(marked.score) for case, marked in results.marks.items()}
        card.data = results.model_dump(mode="json", by_alias=True, exclude_unset=True, exclude_none=True)
        return card


def _fitting(corpus: Corpus) -> list[Dimension]:
    """The dimensions of a config that names none."""
    if corpus.is_hacker:
        return [Dimension(name=name, weight=weight) for name, weight in hacker.WEIGHTS.items()]
    if any(case.assertions is not None for case in corpus.tuning):
        return [Dimension(name="assertions")]
    if any(case.calls for case in corpus.tuning) and all(case.calls is not None for case in corpus.tuning):
        has_answers = all(c.wanted and "outputs" not in c.row and not c.expects_list for c in corpus.tuning)
        return [Dimension(name="tool_calls"), *[Dimension(name="exact")] * has_answers]
    are_objects = 2 * sum(map(expects_object, corpus.tuning)) > len(corpus.tuning)
    return [Dimension(name="json_fields" if are_objects else "exact")]
