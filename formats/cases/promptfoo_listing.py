"""A config's tests as promptfoo itself lists them, for it to run and to grade."""

import re
from collections.abc import Iterator
from dataclasses import replace

from pydantic import BaseModel

from hillgraph.cases.case import Case
from hillgraph.runtime.errors import InputError
from hillgraph.runtime.journal.values import Check, caution
from hillgraph.runtime.text.formatting import count, listed


class _Test(BaseModel):
    key: str  # by which promptfoo's process finds it
    vars: dict[str, str]
    calls: int
    is_graded: bool


class Listing(BaseModel):
    prompts: list[str]
    providers: list[str]
    tests: list[_Test]

    def cases(self, name: str) -> list[Case]:
        """The variables that the prompts use are the input, and so tell a held-out test from the others."""
        if not any(test.is_graded for test in self.tests):
            raise InputError(f"{name}: no test has an assertion, so nothing can be scored. Add `assert`.")
        cases = []
        for n, test in ((n, test) for n, test in enumerate(self.tests, 1) if test.is_graded):
            tags = re.findall(r"\{[{%].*?[%}]\}", " ".join([*self.prompts, *test.vars.values()]), re.S)
            used = {key: test.vars[key] for key in test.vars.keys() & re.findall(r"\w+", " ".join(tags))}
            case = Case(f"test-{n}", f"{name}: test {n}", "", None, notes=test.vars, assertions=())
            cases.append(replace(case, test=test.key).with_inputs(used or test.vars or {"vars": "(none)"}))
        return cases

    def checks(self) -> Iterator[Check]:
        detail = f"it runs each test with {count(len(self.prompts), 'prompt')} on {listed(self.providers)}"
        yield Check(name="promptfoo", passed=True, detail=detail)
        if bare := [f"test {n}" for n, test in enumerate(self.tests, 1) if not test.is_graded]:
            yield caution("no assertion", f"Left out, as nothing scores them: {listed(bare)}.")
