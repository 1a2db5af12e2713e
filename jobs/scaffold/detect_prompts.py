"""The prompts, the app and the cases that a repository's committed files hold. Nothing is run."""

import ast
import posixpath
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from hillgraph.cases.cells import cell, column_name
from hillgraph.formats.cases.promptfoo import FILE
from hillgraph.formats.cases.tables import ANSWERS, INPUTS
from hillgraph.formats.prompts.python_names import parsed, strings_in
from hillgraph.runtime.errors import InputError
from hillgraph.runtime.git.store import Tree
from hillgraph.runtime.text.files import decode
from hillgraph.runtime.text.structured import MAX_YAML_CHARS, load_yaml

MAX_FILES = 300  # of each kind, the shallowest first
_ASIDE = ("**/node_modules/", "**/vendor/", "**/third_party/", "/.*/", "/docs/", "/examples/", "**/fixtures/")
_TESTS = ("**/tests/", "**/test/", "test_*", "*_test.py")
_PROMPT_NAME = re.compile(r"prompt|instruction|system", re.I)
_SIGNS = (  # of another tool's cases, in the opening of a file
    (r".*promptfooconfig.*\.(ya?ml|json)", r"\btests\b"),
    (r".*\.csv", r"\A[^\n]*__expected"),
    (r".*\.ya?ml", r"(?ms)^[ -]*vars:.*^[ -]*assert:"),
    (r".*\.jsonl?", r'(?s)\A(?=.*"inputs": *\{)(?=.*"outputs":)|\A(?=.*"input":)(?=.*"ideal":)'),
)


@dataclass(frozen=True)
class Found:
    tree: Tree

    def _files(self, *globs: str, but: Sequence[str] = ()) -> list[str]:
        paths = set(self.tree.match(globs)) - set(self.tree.match([*_ASIDE, *but]))
        return sorted(paths, key=lambda path: (path.count("/"), path))[:MAX_FILES]

    def _text(self, path: str, limit: int = MAX_YAML_CHARS) -> str:
        with suppress(InputError):
            return decode(self.tree.read(path), path, legacy=True)[:limit]
        return ""

    def _data(self, path: str) -> Any:
        with suppress(InputError):
            return load_yaml(self._text(path), path)
        return None

    @cached_property
    def corpora(self) -> list[str]:
        """promptfoo's, LangSmith's and OpenAI's, with a whole config first."""
        paths = (
            self._files("*promptfooconfig*")
            + self._files("*.csv", "*.jsonl")
            + self._files("*.yaml", "*.yml", "*.json")
        )
        found = (
            path
            for name, sign in _SIGNS
            for path in paths
            if re.fullmatch(name, path, re.I) and re.search(sign, self._text(path, 20_000))
        )
        return list(dict.fromkeys(found))

    @cached_property
    def tables(self) -> list[str]:
        """Those with an input and an answer. They are too common to suggest the job."""

        def columns(path: str) -> set[str]:
            return set(map(column_name, re.split(r"[,;\t:{]", self._text(path, 20_000).partition("\n")[0])))

        named = ((path, columns(path)) for path in self._files("*.csv", "*.jsonl"))
        return [path for path, names in named if names & {*INPUTS} and names & {*ANSWERS}]

    @cached_property
    def prompts(self) -> list[str]:
        """The files that promptfoo's config names, and then whatever is named like a prompt."""
        found = [name for path in self.corpora[:1] for name in self._named_by(path)]
        for path in self._files("*.py", but=_TESTS):
            with suppress(InputError):
                strings = strings_in(text, path) if _PROMPT_NAME.search(text := self._text(path)) else {}
                found += [
                    f"{path}:{name}" for name, text in strings.items() if _is_prompt(f"{path}:{name}", text)
                ]
        for path in self._files("**/*prompt*", "**/*prompts/**", but=[*_TESTS, "*promptfoo*"]):
            if path.endswith((".txt", ".md", ".prompt")) and not path.lower().endswith("readme.md"):
                found.append(path)
            elif path.endswith((".yaml", ".yml", ".json")) and path not in self.corpora:
                data = self._data(path)
                is_chat = cell(data, "0.content") or cell(data, "messages.0.content")
                found += [path] if is_chat else _strings(data, f"{path}:")
        return list(dict.fromkeys(found))

    def _named_by(self, config: str) -> Iterator[str]:
        prompts = cell(self._data(config), "prompts") if "promptfooconfig" in config else None
        for prompt in prompts if isinstance(prompts, list) else [prompts]:
            name = str(cell(prompt, "id") or prompt).removeprefix(FILE)
            path = posixpath.normpath(posixpath.join(posixpath.dirname(config), name))
            if not path.endswith((".py", ".js", ".ts")) and "\n" not in path and self.tree.exists(path):
                yield path

    @cached_property
    def app(self) -> str:
        """The graph that `langgraph.json` serves; else a compiled graph or an agent, if there is just one."""
        graphs = cell(self._data("langgraph.json"), "graphs") if self.tree.exists("langgraph.json") else None
        if graphs and isinstance(graphs, dict) and isinstance(first := next(iter(graphs.values())), str):
            return first.removeprefix("./")
        found = []
        for path in self._files("*.py", but=_TESTS):
            with suppress(InputError):
                body = parsed(text, path).body if "lang" in (text := self._text(path)) else []
                found += [f"{path}:{name}" for name in map(_graph_name, body) if name]
        return found[0] if len(found) == 1 else ""


def _is_prompt(name: str, text: str) -> bool:
    return bool(_PROMPT_NAME.search(name)) and len(text.split()) >= 3


def _strings(data: Any, path: str) -> list[str]:
    if isinstance(data, str):
        is_prose = len(data.split()) >= 5 and not path.lower().endswith(("description.", "title."))
        return [path[:-1]] if is_prose and path.endswith(".") else []
    items = data.items() if isinstance(data, dict) else enumerate(data) if isinstance(data, list) else ()
    return [name for key, item in items for name in _strings(item, f"{path}{key}.")]


def _graph_name(statement: ast.stmt) -> str:
    match statement:
        case ast.Assign(targets=[ast.Name(id=name)], value=ast.Call(func=function)):
            called = getattr(function, "attr", getattr(function, "id", ""))
            is_pattern = getattr(getattr(function, "value", None), "id", "") == "re"
            return (
                name if called in ("compile", "create_agent", "create_react_agent") and not is_pattern else ""
            )
    return ""
