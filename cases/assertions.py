"""promptfoo's assertions: which of them are supported, and whether a reply meets one."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jsonschema_rs

from hillgraph.runtime.errors import InputError

RUBRIC = "llm-rubric"
LISTS = ("contains-any", "contains-all", "icontains-any", "icontains-all")
JSON = ("is-json", "contains-json")
SUPPORTED = ("equals", "contains", "icontains", *LISTS, "starts-with", "regex", *JSON, RUBRIC)
MAX_JSON_STARTS = 200  # braces in a reply at which `contains-json` looks


@dataclass(frozen=True)
class Assertion:
    name: str  # its type, perhaps after `not-`
    value: Any = None
    weight: float = 1
    threshold: float | None = None  # the judge's score at which a rubric is met

    @property
    def kind(self) -> str:
        return self.name.removeprefix("not-")

    @property
    def negated(self) -> bool:
        return self.name != self.kind

    @property
    def texts(self) -> list[str]:
        values = self.value if self.kind in LISTS else [self.value]
        return [one if isinstance(one, str) else json.dumps(one, ensure_ascii=False) for one in values]

    def __str__(self) -> str:
        return self.name if self.value is None else f"{self.name}: {', '.join(self.texts)}"

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        """As JavaScript reads it: its spelling of a named group, and `\\w` for ASCII alone."""
        return re.compile(re.sub(r"(?<!\\)\(\?<(?=\w)", "(?P<", self.texts[0]), re.ASCII)

    @cached_property
    def _schema(self) -> Any:
        """For `equals` too, as to Python `true` is 1."""
        return jsonschema_rs.validator_for(
            {"const": self.value} if self.kind == "equals" else self.value or {}
        )

    def check(self, where: str) -> None:
        if self.kind not in SUPPORTED:
            advice = f"Use {', '.join(SUPPORTED)}; or set `prompt.app: promptfoo`, to have it run the config."
            raise InputError(f"{where}: the assertion `{self.name}` is not supported. {advice}")
        if self.kind in LISTS:
            fits = isinstance(self.value, list) and self.value and "" not in self.value
        elif self.kind in JSON:
            fits = isinstance(self.value, dict | None)
        elif self.kind == "equals":
            fits = self.value is not None
        else:
            fits = isinstance(self.value, str | int | float) and self.value != ""
        if not fits:
            wanted = "a list" if self.kind in LISTS else "a JSON Schema" if self.kind in JSON else "a text"
            raise InputError(f"{where}: `{self.name}` needs {wanted} as its value. Give it one.")
        try:
            if self.kind == "regex":
                _ = self._pattern
            elif self.kind in (*JSON, "equals"):
                _ = self._schema
        except (re.error, ValueError, OverflowError) as error:
            why = str(error).partition("\n")[0]
            raise InputError(f"{where}: the value of `{self.name}` cannot be used: {why}. Fix it.") from None

    def holds(self, reply: str, judged: float = 0) -> bool:
        """`judged` is the judge's share of full marks, for a rubric."""
        return self._matches(reply.strip(), judged) != self.negated

    def _matches(self, reply: str, judged: float) -> bool:
        kind, texts = self.kind, self.texts
        if kind == RUBRIC:
            return judged > 0.5 if self.threshold is None else judged >= self.threshold
        if kind in JSON:
            return any(map(self._schema.is_valid, _whole(reply) if kind == "is-json" else _inner(reply)))
        if kind == "equals":
            is_data = isinstance(self.value, dict | list)
            return any(map(self._schema.is_valid, _whole(reply))) if is_data else reply == texts[0].strip()
        if kind == "regex":
            return bool(self._pattern.search(reply))
        if kind == "starts-with":
            return reply.startswith(texts[0])
        if kind.startswith("i"):
            reply, texts = reply.lower(), [text.lower() for text in texts]
        return (any if kind.endswith("-any") else all)(text in reply for text in texts)


def _no_constant(name: str) -> None:
    raise ValueError(f"{name} is not JSON")


def _whole(reply: str) -> Iterator[Any]:
    with suppress(ValueError, RecursionError):
        yield json.loads(reply, parse_constant=_no_constant)


def _inner(reply: str) -> Iterator[Any]:
    at = 0
    for _ in range(MAX_JSON_STARTS):
        if (at := reply.find("{", at)) < 0:
            return
        try:
            data, at = json.JSONDecoder(parse_constant=_no_constant).raw_decode(reply, at)
        except (ValueError, RecursionError):
            at += 1
        else:
            yield data
