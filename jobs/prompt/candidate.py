"""The file being improved. This is plain text or Markdown; agents and chat files build on it."""

import random
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

from hillgraph.jobs.prompt.cases import Case
from hillgraph.runtime.errors import CallFailed, InputError
from hillgraph.runtime.execution.units import Message

VARIABLE = re.compile(r"\{\{ *([A-Za-z_]\w*) *\}\}|\{([A-Za-z_]\w*)\}")
_FORMAT = re.compile(r"\{\{|\}\}|\{[A-Za-z_]\w*\}")
_BRACES = {"{{": "{", "}}": "}"}


def escaped(text: str) -> str:
    return text.replace("{", "{{").replace("}", "}}")


@dataclass(frozen=True)
class Model:
    """What a candidate says about the model that runs it."""

    name: str | None = None
    temperature: float | None = None
    max_tokens: int | None = None


@dataclass(frozen=True)
class Candidate:
    """Each edit returns a new candidate, parsed again from its text."""

    path: str
    text: str

    def check(self) -> None:
        if not self.body.strip():
            raise InputError(f"{self.path}: the prompt is empty. Write a first version, even one line.")

    @property
    def files(self) -> dict[str, str]:
        return {self.path: self.text}

    @property
    def body(self) -> str:
        return self.text

    @property
    def length(self) -> int:
        return len(self.body.strip())

    @property
    def model(self) -> Model:
        return Model()

    @property
    def extensions(self) -> dict[str, Any]:
        return {}

    @property
    def parts(self) -> dict[str, object]:
        """Everything in the file, by the patch path that changes it."""
        return {"body": self.body}

    @property
    def variables(self) -> set[str]:
        return {double or single for double, single in VARIABLE.findall(self.body)}

    @cached_property
    def composed(self) -> str:
        return self.body.strip()

    @property
    def wording(self) -> str:
        """All the text that a case could be pasted into."""
        return self.composed

    def _filled(self, text: str, case: Case) -> str:
        values = {**case.columns, "input": case.input}
        return VARIABLE.sub(lambda found: values.get((found[1] or found[2]).lower(), found[0]), text)

    def _is_format_string(self, case: Case) -> bool:
        """Written for `str.format`, where a literal brace is doubled."""
        singles = (found[0] for found in VARIABLE.finditer(self.body) if found[2])
        return any(self._filled(single, case) != single for single in singles)

    def messages(self, case: Case) -> list[Message]:
        """A prompt with a place for the input is one user message. Any other is the system message."""
        pattern = _FORMAT if self._is_format_string(case) and "{{" in self.body else VARIABLE
        text = pattern.sub(lambda m: _BRACES.get(m[0]) or self._filled(m[0], case), self.composed)
        if any(self._filled(f"{{{name}}}", case) == case.input for name in self.variables):
            return [{"role": "user", "content": text}]
        return [{"role": "system", "content": text}, {"role": "user", "content": case.input}]

    @cached_property
    def lines(self) -> list[str]:
        """What an operator can point at."""
        return self.body.rstrip("\n").split("\n")

    def can_lose(self, line: int) -> bool:
        """Whether the prompt would still be one, with all its variables, without this line."""
        return sum(bool(text.strip()) for text in self.lines) > 1 and not VARIABLE.search(self.lines[line])

    def with_body(self, body: str) -> Self:
        return replace(self, text=body)

    def splice(self, start: int, stop: int, new: Sequence[str]) -> Self:
        """Put `new` in place of `lines[start:stop]`."""
        ending = self.body[len(self.body.rstrip("\n")) :]
        return self.with_body("\n".join([*self.lines[:start], *new, *self.lines[stop:]]) + ending)

    def with_examples(self, examples: Sequence[Case], order: random.Random) -> Self:
        """Examples go above the first paragraph that a case fills, if there is one."""
        new = []
        for one in examples:
            used = [f"{name}: {text}" for name, text in sorted(one.columns.items()) if text in one.context]
            new += ["", *used, f"Input: {one.input}", f"Output: {one.expected}"]
        if self._is_format_string(examples[0]):
            new = list(map(escaped, new))
        slots = (n for n, line in enumerate(self.lines) if self._filled(line, examples[0]) != line)
        at = next(slots, len(self.lines))
        if at == len(self.lines):
            return self.splice(at, at, new)
        above = max((n for n in range(at) if not self.lines[n].strip()), default=None)
        return self.splice(at, at, [*new, ""]) if above is None else self.splice(above, above, new)

    def patched(self, path: str, value: object) -> Self:
        raise CallFailed(f"{self.path} has no `{path}` to patch.")


def lowered(table: Mapping[Any, Any]) -> dict[str, Any]:
    return {re.sub("[-_]", "", str(key)).lower(): value for key, value in table.items()}
