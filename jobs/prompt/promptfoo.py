"""promptfoo's tests, from its config or its test files. What would change a result is read or refused."""

import csv
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path
from typing import Any, NoReturn

import yaml

from hillgraph.jobs.prompt.assertions import JSON, LISTS, RUBRIC, SUPPORTED, Assertion
from hillgraph.jobs.prompt.tables import (
    ASSERTION_COLUMN,
    INPUTS,
    as_text,
    cell,
    column_name,
    csv_rows,
    json_rows,
)
from hillgraph.runtime.errors import InputError
from hillgraph.runtime.settings import plain_key
from hillgraph.runtime.text.files import Loader, load_json, load_yaml, read_text

FILE = "file://"
# In a CSV cell, only a name from promptfoo's own list makes an assertion. Anything else is an answer.
_OTHER_TYPES = re.compile(
    r"answer-relevance|bleu|classifier|cost|eval|factuality|finish-reason|fn|g-eval|gleu|guardrails|human"
    r"|javascript|latency|levenshtein|meteor|moderation|perplexity(-score)?|pi|python|rouge-\w|ruby|similar"
    r"|(contains|is)-(html|sql|xml|refusal|valid-[\w-]+)|(context|conversation|model-graded|trace)-[\w-]+"
    r"|max-score|search-rubric|select-best|skill-used|tool-call-f1|trajectory|webhook|word-count"
)
_TYPED = re.compile(r"(not-)?([a-z][\w-]*)(?:\((\d*\.?\d+)\))?(?:[ \xa0]*(:)(.*))?", re.S | re.I)
_TAG = re.compile(r"\{\{(.*?)\}\}|\{%.*?%\}", re.S)
_TEST_KEYS = ("vars", "assert", "threshold", "options", "description", "metadata")
_ASSERTION_KEYS = ("type", "value", "weight", "threshold", "metric", "provider", "description")
_OPTIONS = ("disablevarexpansion", "disabledefaultasserts", "provider", "runserially")


@dataclass(frozen=True)
class Test:
    where: str
    vars: Mapping[str, Any]
    inputs: Mapping[str, Any]  # the variables but those that are there for the assertions
    assertions: list[Assertion]
    threshold: float | None


def is_config(text: str) -> bool:
    """Whether a JSON file is one object, which holds tests, and not rows."""
    with suppress(InputError):
        return cell(load_json(text, ""), "tests") is not None
    return bool(re.match(r"\s*\{\s*\n", text))


def is_test(row: Mapping[str, Any]) -> bool:
    return isinstance(cell(row, "vars"), dict) or any(map(ASSERTION_COLUMN.fullmatch, row))


def _refuse(where: str, what: str) -> NoReturn:
    raise InputError(
        f"{where}: promptfoo's {what} is not supported. Remove it from the tests that you use here."
    )


def _keyed(value: Any, where: str, what: str, known: Iterable[str] | None = None) -> dict[str, Any]:
    if not isinstance(value, dict | None):
        raise InputError(f"{where}: {what} must be `key: value` lines, but it is {as_text(value)[:60]!r}.")
    given = {
        key: item
        for key, item in (value or {}).items()
        if item not in (None, "") or plain_key(key) == "value"
    }
    for key in given:
        if known is not None and plain_key(key) not in known:
            _refuse(where, f"`{key}` in {what}")
    return {plain_key(key): item for key, item in given.items()}


def _number(value: Any, where: str, what: str) -> float | None:
    with suppress(ValueError, TypeError):
        if value is None or 0 <= float(value) < 1e9:
            return None if value is None else float(value)
    raise InputError(f"{where}: the {what} is {value!r}. Write a number of 0 or more, like 0.5.")


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _from_cell(text: str, where: str) -> dict[str, Any]:
    """`type: value`, `type(threshold): value`, a type alone, or an answer."""
    if text.startswith(FILE):
        _refuse(where, f"assertion in a file, `{text}`,")
    if found := _TYPED.fullmatch(text):
        negation, kind, threshold, colon, value = found.groups("")
        kind = RUBRIC if kind == "grade" and colon else kind
        if (kind.lower() if colon or "-" in kind else kind) in SUPPORTED or _OTHER_TYPES.fullmatch(kind):
            return {"type": negation + kind, "value": value.strip() or None, "threshold": threshold}
    return {"type": "equals", "value": text}


def _from_row(row: Mapping[str, Any], where: str) -> dict[str, Any]:
    test: dict[str, Any] = {"vars": {}, "assert": [], "options": {}}
    for key, value in row.items():
        text, special = as_text(value), plain_key(key.partition(":")[0])
        if not key.startswith("__"):
            test["vars"] |= {key: text} if key else {}
        elif ASSERTION_COLUMN.fullmatch(key):
            test["assert"] += [_from_cell(text, where)] if text else []
        elif special == "threshold":
            test["threshold"] = text
        elif text and special not in ("description", "metric", "metadata"):
            _refuse(where, f"column `{key}`")
    return test


@dataclass(frozen=True)
class Suite:
    name: str  # of the file, from which the paths in it start
    find: Callable[[str], Path]
    default: Mapping[str, Any] = field(default_factory=dict)
    is_included: bool = False

    def of_config(self, text: str) -> Iterator[Test]:
        """A whole config, a list of tests, or one test."""
        is_json = self.name.lower().endswith(".json")
        data = (load_json if is_json else load_yaml)(text, self.name)
        config = (
            _keyed(data, self.name, "a config")
            if isinstance(data, dict) and not is_test(data)
            else {"tests": data}
        )
        for key in ("scenarios", "extensions", "nunjucksFilters", "redteam"):
            if config.get(key.lower()):
                _refuse(self.name, f"`{key}`")
        if config.get("tests") is None:
            raise InputError(
                f"{self.name}:1: there are no `tests`. Cases in YAML are read as promptfoo's tests."
            )
        suite = self
        if default := config.get("defaulttest"):
            if isinstance(default, str):
                default = load_yaml(self._text(default), self._beside(default))
            suite = replace(self, default=_keyed(default, self.name, "`defaultTest`", _TEST_KEYS))
        lines = [] if is_json else _lines(text)
        for n, test in enumerate(_listed(config["tests"])):
            where = f"{self.name}:{lines[n]}" if lines else f"{self.name}: test {n + 1}"
            yield from suite._included(test, where) if isinstance(test, str) else suite._tests(test, where)

    def of_rows(self, rows: Iterable[tuple[str, Mapping[str, Any]]]) -> Iterator[Test]:
        for where, row in rows:
            is_flat = not isinstance(cell(row, "vars"), dict) and cell(row, "assert") is None
            yield from self._tests(_from_row(row, where) if is_flat else row, where)

    def _beside(self, reference: str) -> str:
        return posixpath.normpath(posixpath.join(posixpath.dirname(self.name), reference.removeprefix(FILE)))

    def _text(self, reference: str) -> str:
        return read_text(self.find(name := self._beside(reference)), name, legacy=True)

    def _included(self, reference: str, where: str) -> Iterator[Test]:
        folder, pattern = posixpath.split(name := self._beside(reference))
        suffix = posixpath.splitext(pattern)[1].lower()
        is_local = "://" not in reference.removeprefix(FILE) and "*" not in folder
        if self.is_included or not is_local or suffix not in (".csv", ".yaml", ".yml", ".json", ".jsonl"):
            _refuse(where, f"source of tests `{reference}`")
        if "*" in pattern and not folder:
            raise InputError(
                f"{where}: `{reference}` needs a folder of its own. Move the files, or list them."
            )
        files = sorted(self.find(folder).glob(pattern)) if "*" in pattern else [Path(name)]
        if not files:
            raise InputError(f"{where}: no file matches `{reference}`. Check the path.")
        for name in (posixpath.join(folder, file.name) for file in files):
            text = read_text(self.find(name), name, legacy=True)
            if suffix == ".csv":  # its assertions may all be in `defaultTest`, so any name makes a header
                first = re.split(r"[,;\t|]", text.lstrip().partition("\n")[0])
                yield from self.of_rows(
                    csv_rows(text, name, [*INPUTS, *filter(None, map(column_name, first))])
                )
            elif suffix == ".jsonl":
                yield from self.of_rows(json_rows(text, name))
            else:
                yield from replace(self, name=name, is_included=True).of_config(text)

    def _loaded(self, value: Any, where: str) -> Any:
        if not (isinstance(value, str) and value.startswith((FILE, "package:"))):
            return value
        if not value.lower().endswith((".txt", ".md")):
            _refuse(where, f"value from `{value}`, which is no .txt or .md file,")
        return self._text(value).strip()

    def _tests(self, written: Any, where: str) -> Iterator[Test]:
        test = _keyed(written, where, "a test", _TEST_KEYS)
        options: dict[str, Any] = {}
        variables: dict[str, Any] = {}
        for source in (self.default, test):
            options |= _keyed(source.get("options"), where, "`options`", _OPTIONS)
            _keyed(source.get("vars"), where, "`vars`")
            variables |= source.get("vars") or {}
        shared = [] if options.get("disabledefaultasserts") else _listed(self.default.get("assert"))
        threshold = _number(test.get("threshold", self.default.get("threshold")), where, "threshold")

        def choices(value: Any) -> list[Any]:
            is_several = isinstance(value, list) and value and isinstance(value[0], str)
            return value if is_several and not options.get("disablevarexpansion") else [value]

        for values in product(*map(choices, variables.values())):
            chosen = {name: self._loaded(value, where) for name, value in zip(variables, values, strict=True)}
            chosen = {name: _with_siblings(value, chosen) for name, value in chosen.items()}
            assertions, answers, quoted = [], set(), set()
            for one in (*shared, *_listed(test.get("assert"))):
                used: set[str] = set()
                assertions.append(assertion := self._assertion(one, chosen, used, where))
                quoted |= used
                answers |= set() if assertion.negated or assertion.kind == RUBRIC else used
            yield Test(where, chosen, _inputs(chosen, quoted, answers), assertions, threshold or None)

    def _assertion(self, written: Any, variables: Mapping[str, Any], used: set[str], where: str) -> Assertion:
        """Adds the variables that it quotes to `used`."""
        name = str(cell(written, "type") or "").strip().lower()
        if name and name.removeprefix("not-") not in SUPPORTED:
            Assertion(name).check(where)
        given = _keyed(written, where, "an assertion", _ASSERTION_KEYS)
        if not name:
            raise InputError(f"{where}: an assertion has no `type`. Add one, such as `equals`.")

        def fill(tag: re.Match[str]) -> str:
            if not re.fullmatch(r"\w+(\.\w+)*", path := (tag[1] or "").strip()):
                _refuse(where, f"template feature `{tag[0][:60]}`")
            if (found := cell(variables, path)) is None:
                raise InputError(f"{where}: no variable fills `{tag[0]}` in `{name}`. Add it to the test.")
            used.add(column_name(path.partition(".")[0]))
            return as_text(found)

        def filled(value: Any) -> Any:
            return _TAG.sub(fill, value) if isinstance(value, str) else value

        value, kind = self._loaded(given.get("value"), where), name.removeprefix("not-")
        if kind in JSON and isinstance(value, str):
            value = load_yaml(value, where)
        value = list(map(filled, value)) if isinstance(value, list) else filled(value)
        if kind in LISTS and isinstance(value, str):
            parts = next(csv.reader([value.replace("\n", " ")], skipinitialspace=True), [])
            value = [part.strip() for part in parts if part.strip()]
        weight = _number(given.get("weight"), where, "weight")
        threshold = _number(given.get("threshold"), where, "threshold")
        assertion = Assertion(name, value, 1 if weight is None else weight, threshold)
        assertion.check(where)
        return assertion


def _with_siblings(value: Any, variables: Mapping[str, Any]) -> Any:
    """One variable may quote another."""

    def fill(tag: re.Match[str]) -> str:
        found = variables.get((tag[1] or "").strip())
        return tag[0] if found is None or found is value else as_text(found)

    return _TAG.sub(fill, value) if isinstance(value, str) else value


def _inputs(variables: Mapping[str, Any], *withheld: set[str]) -> dict[str, Any]:
    """A variable that an assertion quotes may be the answer. It stays only if nothing else would."""
    for names in withheld:
        if left := {
            key: value for key, value in variables.items() if column_name(key) not in names - {*INPUTS}
        }:
            return left
    return dict(variables)


def _lines(text: str) -> list[int]:
    node: Any = yaml.compose(text, Loader)
    if isinstance(node, yaml.MappingNode):
        node = next((child for key, child in node.value if plain_key(key.value) == "tests"), node)
    tests = node.value if isinstance(node, yaml.SequenceNode) else [node]
    return [test.start_mark.line + 1 for test in tests]
