"""The marks of tests that promptfoo itself has run and graded."""

import json
from collections.abc import Mapping
from statistics import fmean

from pydantic import BaseModel

from hillgraph.cases.scorers.grader import Grader, Mark, Replies
from hillgraph.runtime.journal.values import Output
from hillgraph.runtime.text.files import clip


class _Check(BaseModel):
    type: str = "assert-set"
    value: str
    held: bool
    reason: str = ""


class Result(BaseModel):
    """Of one test, with one prompt and one provider."""

    provider: str
    output: str
    passed: bool
    score: float
    checks: list[_Check]

    @property
    def share(self) -> float:
        """A script may give any number, and a test that fails must rank under one that passes."""
        return 1 if self.passed else min(max(self.score, 0), 0.99)


def results(text: str) -> list[Result]:
    """The worst first."""
    return sorted(map(Result.model_validate, json.loads(text)["reply"]), key=lambda result: result.share)


class Graded(Grader):
    needs_expected = False

    def marks(self, replies: Replies, outputs: Mapping[str, Output]) -> list[Mark]:
        return [_mark(results(outputs[f"case:{case.id}"].text)) for case, _ in replies]


def _mark(found: list[Result]) -> Mark:
    failed = [(one, check) for one in found if not one.passed for check in one.checks if not check.held]
    said = (f"Not met by {one.provider}: {c.type}: {clip(c.value, 400)}\n{c.reason}" for one, c in failed)
    mistake = f"fails `{failed[0][1].type}`" if failed else "under its threshold"
    return Mark(fmean(one.share for one in found), mistake, "\n".join(dict.fromkeys(said)))
