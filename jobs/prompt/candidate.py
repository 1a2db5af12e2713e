"""The file being improved. This is plain text or Markdown; agents and chat files build on it."""

import random
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

from hillgraph.jobs.prompt.cases import Case
from hillgraph.runtime.errors import CallFailed, InputError
from hillgraph.runtime.units import Message

VARIABLE = re.compile(r"\{\{ *([A-Za-z_]\w*) *\}\}|\{([A-Za-z_]\w*)\}")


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

    def messages(self, case: Case) -> list[Message]:
        """A prompt with a place for the input is one user message. Any other is the system message."""
        values = {**case.columns, "input": case.input}
        slots = {name for name in self.variables if name.lower() in values}
        text = VARIABLE.sub(lambda m: values.get((m[1] or m[2]).lower(), m[0]), self.composed)
        if any(values[name.lower()] == case.input for name in slots):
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
        """Examples go above the paragraph that takes the input, if there is one."""
        new = [line for one in examples for line in ("", f"Input: {one.input}", f"Output: {one.expected}")]
        slots = (n for n, line in enumerate(self.lines) if re.search(r"\{ *input *\}", line, re.I))
        at = next(slots, len(self.lines))
        if at == len(self.lines):
            return self.splice(at, at, new)
        above = max((n for n in range(at) if not self.lines[n].strip()), default=None)
        return self.splice(at, at, [*new, ""]) if above is None else self.splice(above, above, new)

    def patched(self, path: str, value: object) -> Self:
        raise CallFailed(f"{self.path} has no `{path}` to patch.")


def lowered(table: Mapping[Any, Any]) -> dict[str, Any]:
    return {re.sub("[-_]", "", str(key)).lower(): value for key, value in table.items()}
