"""A YAML list of chat messages, as `ChatPromptTemplate` loads it. Examples are real turns."""

import random
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import yaml
from langchain_core.prompts import ChatPromptTemplate

from hillgraph.jobs.prompt import yaml_edit
from hillgraph.jobs.prompt.candidate import VARIABLE, Candidate, escaped, lowered
from hillgraph.jobs.prompt.cases import Case
from hillgraph.jobs.prompt.conversations import ROLES
from hillgraph.jobs.prompt.tables import column_name
from hillgraph.runtime.errors import CallFailed, InputError
from hillgraph.runtime.execution.units import Message
from hillgraph.runtime.text.files import Loader, load_yaml

_SLOT = re.compile("\0(\\w+)\0")


@dataclass(frozen=True)
class ChatFile(Candidate):
    is_text: ClassVar[bool] = False

    @cached_property
    def _list(self) -> yaml.SequenceNode:
        load_yaml(self.text, self.path)  # for its limits and its messages
        node = yaml.compose(self.text, Loader)
        if isinstance(node, yaml.MappingNode):
            node = lowered({key.value: child for key, child in node.value}).get("messages")
        if not isinstance(node, yaml.SequenceNode) or not node.value:
            problem = f"{self.path}:1: expected a list of messages, each with `role` and `content`."
            raise InputError(f"{problem} To improve one string in it, name its key: `{self.path}:a.b`.")
        return node

    @cached_property
    def _turns(self) -> list[tuple[str, yaml.ScalarNode]]:
        turns = []
        for item in self._list.value:
            pair: Any = item.value if isinstance(item, yaml.SequenceNode) else []
            if isinstance(item, yaml.MappingNode):
                fields = lowered({str(key.value): child for key, child in item.value})
                pair = [fields.get("role"), fields.get("content")] if len(fields) == 2 else []
            where = f"{self.path}:{item.start_mark.line + 1}"
            if len(pair) != 2 or not all(isinstance(node, yaml.ScalarNode) for node in pair):
                raise InputError(f"{where}: a message is a `role` and a text `content`. Quote `{{input}}`.")
            if not (role := ROLES.get(pair[0].value.strip().lower())):
                raise InputError(f"{where}: the role must be system, user or assistant.")
            turns.append((role, pair[1]))
        return turns

    @cached_property
    def _is_mustache(self) -> bool:
        """Its variables are all written `{{name}}`, as promptfoo's are, and a single brace is text."""
        found = VARIABLE.findall(self.body)
        return bool(found) and not any(single for _, single in found)

    @cached_property
    def _template(self) -> list[tuple[str, str]]:
        """The messages, formatted once, with a mark where each variable goes."""
        if self._is_mustache:
            return [(role, VARIABLE.sub("\0\\1\0", node.value)) for role, node in self._turns]
        try:
            template = ChatPromptTemplate.from_messages([(role, node.value) for role, node in self._turns])
            marks = {name: f"\0{name}\0" for name in template.input_variables}
            if odd := [name for name in marks if not name.isidentifier()]:
                raise ValueError(f"{odd[0]} is not a variable's name")
            texts = [message.text for message in template.format_messages(**marks)]
        except (ValueError, LookupError) as error:
            why = str(error).partition("\n")[0].rstrip(".")
            raise InputError(f"{self.path}: not a valid template: {why}. Double literal braces.") from None
        return [(role, text) for (role, _), text in zip(self._turns, texts, strict=True)]

    @property
    def body(self) -> str:
        return "\n".join(node.value for _, node in self._turns)

    @property
    def parts(self) -> dict[str, object]:
        data = load_yaml(self.text, self.path)
        others = lowered(data) | {"messages": None} if isinstance(data, dict) else {}
        return {"body": self._template, "other keys": others}

    @cached_property
    def variables(self) -> set[str]:
        return {name for _, text in self._template for name in _SLOT.findall(text)}

    @cached_property
    def composed(self) -> str:
        return "\n".join(_SLOT.sub(r"{\1}", text) for _, text in self._template)

    def _missing(self, case: Case) -> list[str]:
        return sorted(name for name in self.variables if column_name(name) not in {*case.columns, "input"})

    def _filled(self, text: str, case: Case) -> str:
        """Variables come from the case's columns, and one may go by any name for the input."""
        values, missing = {**case.columns, "input": case.input}, self._missing(case)
        if self._is_mustache:  # to LangChain, `{{word}}` in an instruction is a literal `{word}`
            asked = "".join(text for role, text in self._template if role != "system")
            values |= {column_name(name): f"{{{name}}}" for name in missing if f"\0{name}\0" not in asked}
            missing = [name for name in missing if column_name(name) not in values]
        uses_fields = case.fields.keys() & set(map(column_name, self.variables))
        if len(missing) > 1 or (missing and (uses_fields or super().takes_input(case))):
            raise InputError(f"{case.where}: no column fills {{{missing[-1]}}} in {self.path}. Add one.")
        return _SLOT.sub(lambda slot: values.get(column_name(slot[1]), case.input), text)

    def opening(self, case: Case) -> list[Message]:
        return [{"role": role, "content": self._filled(text, case)} for role, text in self._template]

    def takes_input(self, case: Case) -> bool:
        by_any_name = (self._filled(f"\0{name}\0", case) == case.input for name in self._missing(case))
        return super().takes_input(case) or any(by_any_name)

    @cached_property
    def _examples(self) -> list[int]:
        """Where each pair of a question and its answer starts."""
        roles = [role if "\0" not in text else "" for role, text in self._template]
        return [n for n in range(len(roles)) if roles[n : n + 2] == ["user", "assistant"]]

    @cached_property
    def _places(self) -> list[tuple[int, int, str]]:
        """The message, the line within it, and the text of each of `lines`. An example is one line."""
        places = []
        for n, (_, node) in enumerate(self._turns):
            if n in self._examples:
                pair = [" ".join(one.value.split()) for _, one in self._turns[n : n + 2]]
                places.append((n, 0, f"(example) {pair[0]} -> {pair[1]}"))
            elif n - 1 not in self._examples:
                places += [(n, at, line) for at, line in enumerate(node.value.rstrip("\n").split("\n"))]
        return places

    @cached_property
    def lines(self) -> list[str]:
        return [text for _, _, text in self._places]

    @property
    def sections(self) -> list[tuple[str, int, int]]:
        """Each message, but for examples and those that only hold a variable."""
        turns = [n for n, _, _ in self._places]
        return [
            (f"the {role} message of {self.name}", turns.index(n), turns.index(n) + turns.count(n))
            for n, (role, node) in enumerate(self._turns)
            if n in turns and n not in self._examples and not (n and VARIABLE.fullmatch(node.value.strip()))
        ]

    def splice(self, start: int, stop: int, new: Sequence[str]) -> Self:
        if start == stop:  # an instruction joins the nearest system message above, or the first message
            above = [n for n in range(start) if self._turns[self._places[n][0]][0] == "system"]
            n, first = (self._places[above[-1]][0], self._places[above[-1]][1] + 1) if above else (0, 0)
            last = first
        else:
            (n, first, _), (other, last, _) = self._places[start], self._places[stop - 1]
            last += 1
            if n != other or (n in self._examples and new):
                raise CallFailed("an edit stays within one message, and an example can only be deleted.")
            if n in self._examples:
                return self._without(n + 1)._without(n)
        node = self._turns[n][1]
        lines = node.value.split("\n")
        lines[first:last] = new if self._is_mustache else map(self._quoted, new)
        if not "".join(lines).strip():
            return self._without(n)
        return replace(self, text=yaml_edit.replace(self.text, node, "\n".join(lines)))

    def _escaped(self, text: str) -> str:
        return text if self._is_mustache else escaped(text)

    def with_examples(self, examples: Sequence[Case], order: random.Random) -> Self:
        """Each goes to a random place among the others: a model leans to the answers that it saw last."""
        result = self
        for case in examples:
            role, text = result._template[-1]
            asks = role == "user" and "\0" in text
            question = _asked(text, case) if asks and not case.earlier else case.whole
            at = order.choice([*result._examples, len(result._turns) - asks])
            result = result._with_turn(at, "user", question)
            result = result._with_turn(at + 1, "assistant", case.expected or "")
        return result

    def _span(self, n: int) -> tuple[int, int]:
        item = self._list.value[n]
        start, end = item.start_mark.index, yaml_edit.end_of(item, self.text)
        if self._list.flow_style:
            return start, end
        dash = self.text.rindex("-", 0, start)
        return self.text.rfind("\n", 0, dash) + 1, yaml_edit.line_end(self.text, end)

    def _without(self, n: int) -> Self:
        start, end = self._span(n)
        if self._list.flow_style and len(self._turns) > 1:
            start, end = (self._span(n - 1)[1], end) if n else (start, self._span(1)[0])
        return replace(self, text=self.text[:start] + self.text[end:])

    def _with_turn(self, n: int, role: str, text: str) -> Self:
        """Written like the file's first message: as a pair or a mapping, in block or flow style."""
        first, content = self._list.value[0], self._escaped(text)
        turn = [role, content] if isinstance(first, yaml.SequenceNode) else {"role": role, "content": content}
        at = self._span(n - 1)[1] if n else self._span(0)[0]
        before, after = self.text[:at], self.text[at:]
        if self._list.flow_style:
            written = yaml_edit.as_json(turn)
            return replace(self, text=before + (f", {written}" if n else f"{written}, ") + after)
        indent = " " * (self.text.index("-", start := self._span(0)[0]) - start)
        if first.flow_style or isinstance(turn, list):
            written = yaml_edit.inline(turn)
        else:
            written = f"role: {role}\n{indent}  content: {yaml_edit.inline(content)}"
        return replace(self, text=yaml_edit.joined(before, f"{indent}- {written}\n") + after)


def _asked(template: str, case: Case) -> str:
    """An example's question. An app may fill variables that no case can, and then it is the input alone."""
    values, names = {**case.columns, "input": case.input}, set(map(column_name, _SLOT.findall(template)))
    unknown = names - values.keys()
    if len(unknown) > 1 or (unknown and case.input in map(values.get, names)):
        return case.input
    return _SLOT.sub(lambda slot: values.get(column_name(slot[1]), case.input), template)
