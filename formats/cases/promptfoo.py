"""promptfoo's tests, from its config or its test files. What would change a result is read or refused."""

import csv
import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice, product
from typing import Any, NoReturn

from hillgraph.cases.assertions import JSON, LISTS, RUBRIC, SUPPORTED, Assertion
from hillgraph.cases.case import Case
from hillgraph.cases.cells import as_text, cell, column_name, texts_of
from hillgraph.formats.cases.tables import ANSWERS, ASSERTION_COLUMN, INPUTS, Rows, Source, picked
from hillgraph.formats.prompts.yaml_edit import children, composed
from hillgraph.runtime.errors import InputError
from hillgraph.runtime.settings import plain_key
from hillgraph.runtime.text.structured import load_json, load_yaml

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
_TEST_FILES = (".csv", ".yaml", ".yml", ".json", ".jsonl")
_OPTIONS = ("disablevarexpansion", "disabledefaultasserts", "provider", "runserially")


def read(source: Source) -> Iterator[Case] | None:
    if source.suffix in (".yaml", ".yml") or (source.suffix == ".json" and _is_config(source.text)):
        return _Suite(source).of_config()
    is_tests = any(_is_test(row) for _, row in islice(source.rows(), 1))
    return _Suite(source).of_rows(source.rows()) if is_tests else None


def _is_config(text: str) -> bool:
    """Whether a JSON file is one object, which holds tests, and not rows."""
    with suppress(InputError):
        return cell(load_json(text, ""), "tests") is not None
    return bool(re.match(r"\s*\{\s*\n", text))


def _is_test(row: Mapping[str, Any]) -> bool:
    return isinstance(cell(row, "vars"), dict) or any(map(ASSERTION_COLUMN.fullmatch, row))


def _refuse(where: str, what: str) -> NoReturn:
    advice = "Remove it; or set `prompt.app: promptfoo`, to have promptfoo run the config."
    raise InputError(f"{where}: promptfoo's {what} is not supported. {advice}")


def _keyed(value: Any, where: str, what: str, known: Iterable[str] | None = None) -> dict[str, Any]:
    """Without the keys that are blank, which an assertion's `value` may be."""
    if not isinstance(value, dict | None):
        raise InputError(f"{where}: {what} must be `key: value` lines, but it is {as_text(value)[:60]!r}.")
    given = {k: v for k, v in (value or {}).items() if v not in (None, "") or plain_key(k) == "value"}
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
class _Suite:
    source: Source
    default: Mapping[str, Any] = field(default_factory=dict)  # the config's `defaultTest`
    is_included: bool = False

    def of_config(self) -> Iterator[Case]:
        """A whole config, a list of tests, or one test."""
        name, text, is_json = self.source.name, self.source.text, self.source.suffix == ".json"
        data = (load_json if is_json else load_yaml)(text, name)
        is_whole = isinstance(data, dict) and not _is_test(data)
        config = _keyed(data, name, "a config") if is_whole else {"tests": data}
        for key in ("scenarios", "extensions", "nunjucksFilters", "redteam"):
            if config.get(key.lower()):
                _refuse(name, f"`{key}`")
        if config.get("tests") is None:
            raise InputError(f"{name}:1: there are no `tests`. Cases in YAML are read as promptfoo's tests.")
        suite = self
        if default := config.get("defaulttest"):
            if isinstance(default, str):
                default = load_yaml((file := self._beside(default)).text, file.name)
            suite = replace(self, default=_keyed(default, name, "`defaultTest`", _TEST_KEYS))
        lines = [] if is_json else _lines(self.source)
        for n, test in enumerate(_listed(config["tests"])):
            where = f"{name}:{lines[n]}" if lines else f"{name}: test {n + 1}"
            yield from suite._included(test, where) if isinstance(test, str) else suite._cases(test, where)

    def of_rows(self, rows: Rows) -> Iterator[Case]:
        for where, row in rows:
            is_flat = not isinstance(cell(row, "vars"), dict) and cell(row, "assert") is None
            yield from self._cases(_from_row(row, where) if is_flat else row, where)

    def _beside(self, reference: str) -> Source:
        name = posixpath.join(posixpath.dirname(self.source.name), reference.removeprefix(FILE))
        return replace(self.source, name=posixpath.normpath(name))

    def _included(self, reference: str, where: str) -> Iterator[Case]:
        named = self._beside(reference)
        folder, pattern = posixpath.split(named.name)
        is_local = "://" not in reference.removeprefix(FILE) and "*" not in folder
        if self.is_included or not is_local or named.suffix not in _TEST_FILES:
            _refuse(where, f"source of tests `{reference}`")
        if "*" in pattern and not folder:
            advice = "Move the files, or list them."
            raise InputError(f"{where}: `{reference}` needs a folder of its own. {advice}")
        names = sorted(one.name for one in named.find(folder).glob(pattern)) if "*" in pattern else [pattern]
        if not names:
            raise InputError(f"{where}: no file matches `{reference}`. Check the path.")
        for file in (replace(named, name=posixpath.join(folder, name)) for name in names):
            if file.suffix in (".csv", ".jsonl"):  # `defaultTest` may hold all assertions: any header does
                titles = re.split(r"[,;\t|]", file.text.lstrip().partition("\n")[0])
                yield from self.of_rows(file.rows([*INPUTS, *filter(column_name, titles)]))
            else:
                yield from replace(self, source=file, is_included=True).of_config()

    def _loaded(self, value: Any, where: str) -> Any:
        if not (isinstance(value, str) and value.startswith((FILE, "package:"))):
            return value
        if not value.lower().endswith((".txt", ".md")):
            _refuse(where, f"value from `{value}`, which is no .txt or .md file,")
        return self._beside(value).text.strip()

    def _cases(self, written: Any, where: str) -> Iterator[Case]:
        """One for each combination of the values that the test's variables list."""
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
            equal = next((one.texts[0] for one in assertions if one.name == "equals"), None)
            case = Case("", where, "", equal, assertions=assertions, threshold=threshold or None)
            yield self._with_variables(case, chosen, _inputs(chosen, quoted, answers))

    def _with_variables(self, case: Case, variables: Mapping[str, Any], usual: Mapping[str, Any]) -> Case:
        """`usual` are the inputs unless the config names others. No answer reaches a worker."""
        columns, row = self.source.columns, {**variables, "vars": variables}
        if columns.expected and (expected := cell(row, columns.expected)) is not None:
            case = replace(case, expected=as_text(expected))
        withheld = {*ANSWERS, column_name((columns.expected or "").removeprefix("vars."))}
        usual = {key: value for key, value in usual.items() if column_name(key) not in withheld}
        inputs = picked(row, columns.inputs, case.where) or usual
        every, given = texts_of(variables), texts_of(inputs)
        usable = {key: text for key, text in every.items() if key not in withheld} | given
        notes = {key: text for key, text in every.items() if key not in given}
        return replace(case, columns=usable, notes=notes).with_inputs(inputs)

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
        if left := [key for key in variables if column_name(key) not in names - {*INPUTS}]:
            return {key: variables[key] for key in left}
    return dict(variables)


def _lines(source: Source) -> list[int]:
    """The line on which each test starts."""
    root = composed(source.text, source.name)
    node = next((child for key, child in children(root).items() if plain_key(key) == "tests"), root)
    return [test.start_mark.line + 1 for test in (node.value if node.id == "sequence" else [node])]
