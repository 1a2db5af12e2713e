"""A string at a key path, such as `prompts.router.0.content`, in a YAML or a JSON file."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NoReturn

import yaml

from hillgraph.formats.prompts import yaml_edit
from hillgraph.formats.prompts.embedded import Embedded
from hillgraph.runtime.agents.brief import Excerpt
from hillgraph.runtime.errors import InputError
from hillgraph.runtime.text.formatting import listed
from hillgraph.runtime.text.structured import load_json

_PROPERTIES = re.compile(r"(?:[&!]\S*\s+)*")  # a YAML anchor or tag, ahead of the text
_JSON_SCALAR = re.compile(r'"(?:\\.|[^"\\])*+"(\s*:)?|[\w.+-]+')  # with a colon, it is a key


def _followed(node: Any, path: str, key: str) -> Any:
    """A key may hold dots of its own, so the longest that fits is taken."""
    left = key
    while left:
        inside = yaml_edit.children(node)
        if not (fitting := [step for step in inside if f"{left}.".startswith(f"{step}.")]):
            above = key.removesuffix(left)
            known = listed([above + step for step in inside], 10) or above[:-1]
            advice = f"Choose from: {known}." if known else "Write the prompt there, and commit it."
            raise InputError(f"{path} has no `{key}`. {advice}")
        step = max(fitting, key=len)
        node, left = inside[step], left[len(step) + 1 :]
    return node


def _refuse(node: Any, where: str, key: str) -> NoReturn:
    inside = listed([f"{key}.{step}" for step in yaml_edit.children(node)])
    advice = f"Name a string in it: {inside}." if inside else "Write a first prompt there."
    raise InputError(f"{where}: `{key}` is not a string. {advice}")


class YamlString(Embedded):
    @cached_property
    def _node(self) -> yaml.ScalarNode:
        node = _followed(yaml_edit.composed(self.text, self.path), self.path, self.key)
        if not isinstance(node, yaml.ScalarNode) or node.tag.endswith(":null"):
            _refuse(node, f"{self.path}:{node.start_mark.line + 1}", self.key)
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


class JsonString(Embedded):
    @cached_property
    def span(self) -> tuple[int, int]:
        load_json(self.text, self.path)
        # The same data, with each scalar replaced by the offset at which it starts.
        offsets = json.loads(_JSON_SCALAR.sub(lambda m: m[0] if m[1] else str(m.start()), self.text))
        if not isinstance(start := _followed(offsets, self.path, self.key), int):
            _refuse(start, self.path, self.key)
        if self.text[start] != '"':
            line = self.text.count("\n", 0, start) + 1
            _refuse(None, f"{self.path}:{line}", self.key)
        return start, json.JSONDecoder().raw_decode(self.text, start)[1]

    @cached_property
    def body(self) -> str:
        return str(json.loads(self.text[slice(*self.span)]))

    def spellings(self, body: str) -> Iterator[str]:
        escapes = "\\u" in self.text and self.text.isascii()
        yield json.dumps(body, ensure_ascii=escapes).join(self.around)


def excerpt(strings: Sequence[Embedded], whole: str) -> Excerpt:
    """Their file with nothing else in it. Each key is written as one name, which reads the same."""
    blank = dict.fromkeys((one.key for one in strings), "-")
    text = json.dumps(blank, indent=2) if isinstance(strings[0], JsonString) else yaml.safe_dump(blank)

    def copied(source: str, target: str) -> str:
        for one in strings:
            target = replace(one, text=target).with_body(replace(one, text=source).body).text
        return target

    return Excerpt(copied(whole, text), lambda edited: copied(edited, whole))
