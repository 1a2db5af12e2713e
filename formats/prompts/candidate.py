"""A prompt that is being improved. This class is for plain text or Markdown; the other formats extend it."""

import random
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

from hillgraph.cases.case import VARIABLE, Case, filled
from hillgraph.cases.cells import column_name
from hillgraph.cases.conversations import calls_in
from hillgraph.runtime.errors import CallFailed, InputError
from hillgraph.runtime.execution.units import Message

# What only the user's own program can fill: Jinja, Mustache, `%`, `string.Template`, more of `str.format`.
TEMPLATE_TAG = re.compile(
    r"\{%[^\n]{1,200}?%\}|\{\{-? *(?:[#/^] *\w+|[A-Za-z_]\w* *[|.(\[-])[^{}\n]{0,200}\}\}"
    r"|%\(\w+\)[sdr]|\$\{\w+\}|\$[a-z_]\w*|(?<!\{)\{[A-Za-z_]\w*(?:[.\[!]|:[<>^.\d])[^{}\s]{0,40}\}"
)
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
class Section:
    """A stretch of a prompt that is edited as one text: all of it, or one message."""

    prompt: "Candidate"
    title: str
    lines: list[str]
    edited: Callable[[Sequence[str]], "Candidate"]  # the prompt, with other lines here
    role: str = "system"  # or user, assistant, or example for a question with its answer


@dataclass(frozen=True)
class Candidate:
    """Each edit returns a new candidate, parsed again from its text."""

    path: str
    text: str
    is_text: ClassVar[bool] = True  # False if it says which role each of its messages has

    def check(self) -> None:
        if not self.body.strip():
            raise InputError(f"{self.name}: the prompt is empty. Write a first version, even one line.")

    @property
    def name(self) -> str:
        return self.path

    @property
    def members(self) -> Sequence["Candidate"]:
        """The prompts that it is made of."""
        return [self]

    def with_member(self, new: "Candidate") -> "Candidate":
        return new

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

    def _is_format_string(self, case: Case) -> bool:
        """Written for `str.format`, where a literal brace is doubled."""
        singles = (found[0] for found in VARIABLE.finditer(self.body) if found[2])
        return any(filled(single, case.variables) != single for single in singles)

    def opening(self, case: Case) -> list[Message]:
        """The prompt alone, filled in."""
        pattern = _FORMAT if self._is_format_string(case) and "{{" in self.body else VARIABLE
        text = pattern.sub(lambda m: _BRACES.get(m[0]) or filled(m[0], case.variables), self.composed)
        return [{"role": "system", "content": text}]

    def takes_input(self, case: Case) -> bool:
        """Whether it has a place for the input, or for each of its fields."""
        names, values = set(map(column_name, self.variables)), case.variables
        return case.input in map(values.get, names) or bool(case.fields and case.fields.keys() <= names)

    def messages(self, case: Case) -> list[Message]:
        """A text with a place for the input is the user's message. Any other is the system message."""
        if case.earlier and any(map(calls_in, case.given.values() if case.fields else [case.given])):
            raise InputError(f"{case.where}: only your app can go on from tool calls. Set `prompt.app`.")
        sent = self.opening(case)
        if not (self.takes_input(case) or any(one.takes_input(case) for one in self.members)):
            sent = [*sent, {"role": "user", "content": case.input}]
        elif self.is_text and all(message["role"] == "system" for message in sent):
            sent[-1]["role"] = "user"
        if not case.earlier and len(self.members) == 1:
            return sent
        # A conversation's system messages follow the prompt's, and its turns follow the prompt's examples.
        *before, last = sent
        turns = [*before, *case.earlier]
        # Some providers take only one system message.
        system = "\n\n".join(turn["content"] for turn in turns if turn["role"] == "system")
        opening: list[Message] = [{"role": "system", "content": system}] if system else []
        return [*opening, *(turn for turn in turns if turn["role"] != "system"), last]

    @property
    def sections(self) -> list[Section]:
        return [Section(self, self.name, self.lines, self.with_lines)]

    @cached_property
    def lines(self) -> list[str]:
        return self.body.rstrip("\n").split("\n")

    def with_body(self, body: str) -> Self:
        return replace(self, text=body)

    def with_lines(self, lines: Sequence[str]) -> Self:
        return self.with_body("\n".join(lines) + self.body[len(self.body.rstrip("\n")) :])

    def quoted(self, line: str) -> str:
        """Double the braces in a model's text, unless it has, except around the template's variables."""
        is_doubled = "{{" in line and not re.search("[{}]", re.sub(r"\{\{|\}\}|\{\w+\}", "", line))
        if is_doubled or line in self.lines:
            return line
        return VARIABLE.sub(lambda m: m[0][1:-1] if m[1] in self.variables else m[0], escaped(line))

    def _has_slot(self, line: str, case: Case) -> bool:
        return filled(line, case.variables) != line

    def with_examples(self, examples: Sequence[Case], order: random.Random) -> Self:
        """Examples go above the first paragraph that a case fills, if there is one."""
        new = []
        for one in examples:
            used = [f"{name}: {text}" for name, text in sorted(one.columns.items()) if text in one.context]
            new += ["", *used, f"Input: {one.whole}", f"Output: {one.expected}"]
        if self._is_format_string(examples[0]):
            new = list(map(escaped, new))
        lines = self.lines
        at = next((n for n, line in enumerate(lines) if self._has_slot(line, examples[0])), len(lines))
        if at < len(lines):
            blanks = [n for n in range(at) if not lines[n].strip()]
            at, new = (blanks[-1], new) if blanks else (at, [*new, ""])
        return self.with_lines([*lines[:at], *new, *lines[at:]])

    def patched(self, path: str, value: object) -> Self:
        raise CallFailed(f"{self.name} has no `{path}` to patch.")


def lowered(table: Mapping[Any, Any]) -> dict[str, Any]:
    return {re.sub("[-_]", "", str(key)).lower(): value for key, value in table.items()}
