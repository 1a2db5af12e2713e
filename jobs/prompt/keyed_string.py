"""A string at a key path, such as `prompts.router.0.content`, in a YAML or a JSON file."""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import TypeVar

import yaml

from hillgraph.jobs.prompt import yaml_edit
from hillgraph.jobs.prompt.embedded import Embedded
from hillgraph.runtime.errors import InputError
from hillgraph.runtime.text.files import Loader, load_json, load_yaml
from hillgraph.runtime.text.formatting import listed

N = TypeVar("N")
_BETWEEN = re.compile(r"[\s,:]*")
_PROPERTIES = re.compile(r"(?:[&!]\S*\s+)*")  # an anchor or a tag, ahead of the text


def _followed(node: N, children: Callable[[N], dict[str, N]], name: str, key: str) -> N:
    """A key may hold dots of its own, so the longest that fits is taken."""
    left = key
    while left:
        inside = children(node)
        if not (fitting := [step for step in inside if f"{left}.".startswith(f"{step}.")]):
            above = key.removesuffix(left)
            known = listed([above + step for step in inside], 10) or above[:-1]
            advice = f"Choose from: {known}." if known else "Write the prompt there, and commit it."
            raise InputError(f"{name} has no `{key}`. {advice}")
        step = max(fitting, key=len)
        node, left = inside[step], left[len(step) + 1 :]
    return node


def _no_string(where: str, key: str, inside: list[str]) -> InputError:
    advice = f"Name a string in it: {listed([f'{key}.{step}' for step in inside])}."
    return InputError(
        f"{where}: `{key}` is not a string. {advice if inside else 'Write a first prompt there.'}"
    )


@lru_cache(maxsize=64)
def _composed(text: str, path: str) -> yaml.Node | None:
    load_yaml(text, path)  # for its limits and its messages
    node: yaml.Node | None = yaml.compose(text, Loader)
    return node


def _children(node: yaml.Node | None) -> dict[str, yaml.Node | None]:
    if isinstance(node, yaml.MappingNode):
        return {str(key.value): child for key, child in node.value}
    return {str(n): item for n, item in enumerate(node.value)} if isinstance(node, yaml.SequenceNode) else {}


@dataclass(frozen=True)
class YamlString(Embedded):
    @cached_property
    def _node(self) -> yaml.ScalarNode:
        node = _followed(_composed(self.text, self.path), _children, self.path, self.key)
        assert node
        if not isinstance(node, yaml.ScalarNode) or node.tag.endswith(":null"):
            raise _no_string(f"{self.path}:{node.start_mark.line + 1}", self.key, list(_children(node)))
        return node

    @cached_property
    def span(self) -> tuple[int, int]:
        properties = _PROPERTIES.match(self.text, self._node.start_mark.index)
        assert properties
        return properties.end(), yaml_edit.end_of(self._node, self.text)

    @property
    def body(self) -> str:
        return str(self._node.value)

    def spellings(self, body: str) -> Iterator[str]:
        (before, after), style = self.around, self._node.style
        header, *old = self.text[slice(*self.span)].split("\n")
        line = before.rpartition("\n")[2]
        indent = " " * (len(line) - len(line.lstrip(" -")) + 2)
        if style in ("|", ">"):
            indent = next((re.sub(r"\S.*", "", text) for text in old if text.strip()), indent)
            headers = [header, re.sub(r"^[|>][-+]?", "|" if body.endswith("\n") else "|-", header)]
        else:
            headers = ["|" if body.endswith("\n") else "|-"] if "\n" in body.strip() else []
        for header in headers:
            text = body.rstrip("\n")
            text = re.sub(r"(?m)^(\S.*)\n(?=\n*\S)", r"\1\n\n", text) if header.startswith(">") else text
            yield before + "\n".join([header, *(line and indent + line for line in text.split("\n"))]) + after
        if style in ("|", ">") and "#" in headers[0]:  # the comment would have no place
            return
        if style != '"':
            yield before + yaml_edit.inline(body) + after
        yield before + yaml_edit.as_json(body) + after


@dataclass(frozen=True)
class JsonString(Embedded):
    def _skipped(self, at: int) -> int:
        between = _BETWEEN.match(self.text, at)
        assert between
        return between.end()

    def _children(self, at: int) -> dict[str, int]:
        """Where each value inside the one at `at` starts."""
        opening, read = self.text[at], json.JSONDecoder().raw_decode
        inside: dict[str, int] = {}
        at += 1
        while opening in "{[" and self.text[at := self._skipped(at)] not in "}]":
            key, at = read(self.text, at) if opening == "{" else (str(len(inside)), at)
            inside[key] = self._skipped(at)
            at = read(self.text, inside[key])[1]
        return inside

    @cached_property
    def span(self) -> tuple[int, int]:
        load_json(self.text, self.path)
        start = _followed(self._skipped(0), self._children, self.path, self.key)
        if self.text[start] != '"':
            line = self.text.count("\n", 0, start) + 1
            raise _no_string(f"{self.path}:{line}", self.key, list(self._children(start)))
        return start, json.JSONDecoder().raw_decode(self.text, start)[1]

    @cached_property
    def body(self) -> str:
        return str(json.loads(self.text[slice(*self.span)]))

    def spellings(self, body: str) -> Iterator[str]:
        escapes = "\\u" in self.text and self.text.isascii()
        yield json.dumps(body, ensure_ascii=escapes).join(self.around)
