"""A labelled case: an input, and what a right reply to it is."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from hillgraph.cases.assertions import Assertion
from hillgraph.cases.cells import as_text, column_name, texts_of
from hillgraph.cases.conversations import turns_in
from hillgraph.cases.splitting import folded
from hillgraph.runtime.errors import InputError
from hillgraph.runtime.execution.units import Message

VARIABLE = re.compile(r"\{\{ *([A-Za-z_]\w*) *\}\}|\{([A-Za-z_]\w*)\}")


@dataclass(frozen=True)
class Label:
    """One output that a Hacker case expects."""

    segment: str
    type: str
    content: str
    notes: str = ""


@dataclass(frozen=True)
class Case:
    id: str
    where: str  # file and line
    input: str
    expected: str | None
    type: str = ""
    labels: Sequence[Label] | None = None  # only in a Hacker corpus
    columns: Mapping[str, str] = field(default_factory=dict)  # for template variables; never the label
    context: Sequence[str] = ()  # the other columns that the prompt uses
    given: Any = None  # the input as JSON, if it is more than a text
    earlier: Sequence[Message] = ()  # the turns before the input, if it ends a conversation
    notes: Mapping[str, str] = field(default_factory=dict)  # the other columns, for scorers
    also_right: Sequence[str] = ()  # besides `expected`
    expects_list: bool = False  # a list that the reply must give whole
    answer_key: str = ""  # where an app that returns an object has what `expected` stands for
    assertions: Sequence[Assertion] | None = None  # only in a promptfoo test
    threshold: float | None = None  # the score at which its assertions count as passed
    row: Mapping[str, Any] = field(default_factory=dict)  # of a table, as it was written; for scorers
    wanted: Any = None  # `expected` as JSON
    calls: Sequence[Mapping[str, Any]] | None = None  # of tools, that a right reply makes
    test: str = ""  # its key, if promptfoo itself runs and grades it

    @cached_property
    def key(self) -> str:
        return folded(" ".join([*(turn["content"] for turn in self.earlier), *self.context, self.input]))

    @property
    def negative(self) -> bool:
        return self.type == "negative" or self.labels == ()

    @property
    def answers(self) -> list[str]:
        return [self.expected or "", *self.also_right]

    @cached_property
    def fields(self) -> dict[str, str]:
        """The parts of an input that is an object."""
        return texts_of(self.given) if isinstance(self.given, dict) else {}

    @property
    def whole(self) -> str:
        """The input with the conversation that leads to it, for a judge or a mutator to read."""
        before = "".join(f"{turn['role']}: {turn['content']}\n" for turn in self.earlier)
        return f"{before}user: {self.input}" if before else self.input

    @property
    def variables(self) -> dict[str, str]:
        """For a template. `input` is the whole input, unless one of several fields has this name."""
        is_field = len(self.fields) > 1 and "input" in self.fields
        return {**self.columns, "input": self.fields["input"] if is_field else self.input}

    def with_input(self, value: Any) -> "Case":
        if not (turns := turns_in(value, self.where)):
            return replace(self, input=as_text(value), given=None if isinstance(value, str) else value)
        *earlier, last = turns
        if last["role"] == "assistant":
            advice = "Move that turn to the expected answer."
            raise InputError(f"{self.where}: the conversation ends with the assistant's turn. {advice}")
        return replace(self, input=last["content"].strip(), earlier=earlier, given=value)

    def with_inputs(self, inputs: Mapping[str, Any]) -> "Case":
        """A single named input is the input itself. Several are sorted, as their order means nothing."""
        lone = next(iter(inputs.values())) if len(inputs) == 1 else dict(sorted(inputs.items())) or ""
        return replace(self.with_input(lone), given=dict(inputs))


def filled(template: str, values: Mapping[str, str]) -> str:
    """A variable that has no value stays as it is written."""
    return VARIABLE.sub(lambda found: values.get(column_name(found[1] or found[2]), found[0]), template)
