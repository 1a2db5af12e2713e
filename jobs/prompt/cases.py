"""Labelled cases: from a table, another tool's test file, or Hacker's Markdown files."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import Any

from markdown_it import MarkdownIt

from hillgraph.jobs.prompt import promptfoo
from hillgraph.jobs.prompt.assertions import Assertion
from hillgraph.jobs.prompt.conversations import turns_in
from hillgraph.jobs.prompt.settings import Columns
from hillgraph.jobs.prompt.tables import (
    ANSWERS,
    ANY_OF,
    INPUTS,
    MAX_CASES,
    MAX_INPUT_CHARS,
    as_text,
    cell,
    column_name,
    csv_rows,
    json_rows,
)
from hillgraph.jobs.splitting import folded
from hillgraph.runtime.errors import InputError
from hillgraph.runtime.execution.units import Message
from hillgraph.runtime.text.files import read_text

TYPES = ("positive", "negative", "edge-case", "adversarial")
_RECORD_KEEPING = ("created_at", "modified_at", "dataset_id", "source_run_id")  # LangSmith's
_REMARKS = "expected(_.*)?|notes?|rationale|scoring(_.*)?"  # for the scorer, so never part of the input
_BULLET = re.compile(r"^[-*+–][ \t]+[*_`]{0,2}([A-Za-z][\w -]{0,40}?)[*_`]{0,2}[ \t]*:(?:\*\*|__)?", re.M)


def words(text: str) -> list[str]:
    return re.findall(r"\w+", unicodedata.normalize("NFKC", text).casefold())


@dataclass(frozen=True)
class Label:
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
        return _texts(self.given) if isinstance(self.given, dict) else {}

    @property
    def whole(self) -> str:
        """The input with the conversation that leads to it, for a judge or a mutator to read."""
        before = "".join(f"{turn['role']}: {turn['content']}\n" for turn in self.earlier)
        return f"{before}user: {self.input}" if before else self.input

    def asking(self, inputs: Mapping[str, Any]) -> "Case":
        """With these named inputs. A lone one is the input itself, and the order of several means nothing."""
        lone = next(iter(inputs.values())) if len(inputs) == 1 else dict(sorted(inputs.items())) or ""
        return replace(_asking(self, lone), given=dict(inputs))


def read_cases(
    path: Path,
    name: str,
    columns: Columns,
    prefix: str = "case",
    find: Callable[[str], Path] = Path,
    *,
    flat: bool = False,
) -> list[Case]:
    """`name` is the path as the user wrote it. `find` gives the files that this one refers to."""
    if not path.exists():
        raise InputError(f"The corpus {name} does not exist. Check the path.")
    if path.is_dir():
        cases = _hacker_folder(path, name)
    else:
        read = enumerate(islice(_file(path, name, columns, find, flat), MAX_CASES + 1), 1)
        cases = [case if case.id else replace(case, id=f"{prefix}-{n}") for n, case in read]
    if len(cases) > MAX_CASES:
        raise InputError(f"{name} is over the limit of {MAX_CASES:,} cases. Use a sample.")
    if not cases:
        raise InputError(f"{name} holds no cases. Add rows, or files named like `T1-first-case.md`.")
    seen: dict[str, Case] = {}
    for case in cases:
        if seen.setdefault(case.id, case) is not case:
            raise InputError(f"{case.where}: {seen[case.id].where} has the id {case.id} too. Change one.")
        if not case.input or len(case.whole) > MAX_INPUT_CHARS:
            raise InputError(f"{case.where}: the input is empty or over 1 MB. Fix the case, or remove it.")
    return cases


def _file(path: Path, name: str, columns: Columns, find: Callable[[str], Path], flat: bool) -> Iterator[Case]:
    suffix = Path(name).suffix.lower()
    if suffix in (".xlsx", ".xls", ".ods", ".numbers"):
        raise InputError(f"{name} is a workbook. Save the sheet as CSV (UTF-8).")
    text, suite = read_text(path, name, legacy=True), promptfoo.Suite(name, find)
    if suffix in (".yaml", ".yml") or (suffix == ".json" and promptfoo.is_config(text)):
        return (_test_case(test, columns) for test in suite.of_config(text))
    is_json = suffix in (".jsonl", ".ndjson", ".json")
    inputs = list(map(column_name, columns.inputs or INPUTS))
    rows = json_rows(text, name) if is_json else csv_rows(text, name, inputs)
    if flat:
        return (_flat_case(where, _texts(row), columns) for where, row in rows)
    if not (first := list(islice(rows, 1))):
        return iter(())
    if promptfoo.is_test(first[0][1]):
        return (_test_case(test, columns) for test in suite.of_rows(chain(first, rows)))
    return (_row_case(where, row, columns) for where, row in chain(first, rows))


def _texts(row: Mapping[str, Any]) -> dict[str, str]:
    return {column_name(key): as_text(value) for key, value in row.items() if value is not None}


def _asking(case: Case, value: Any) -> Case:
    if not (turns := turns_in(value, case.where)):
        return replace(case, input=as_text(value), given=None if isinstance(value, str) else value)
    *earlier, last = turns
    if last["role"] == "assistant":
        advice = "Move that turn to the expected answer."
        raise InputError(f"{case.where}: the conversation ends with the assistant's turn. {advice}")
    return replace(case, input=last["content"].strip(), earlier=earlier, given=value)


def _picked(row: Mapping[str, Any], paths: Sequence[str], where: str) -> dict[str, Any]:
    for path in paths:
        if cell(row, path) is None:
            raise InputError(f"{where}: there is no `{path}`. Add it, or set `prompt.columns.input`.")
    return {path.rpartition(".")[2]: cell(row, path) for path in paths}


def _test_case(test: promptfoo.Test, columns: Columns) -> Case:
    inputs = _picked({**test.vars, "vars": test.vars}, columns.inputs, test.where) or test.inputs
    equal = (one.texts[0] for one in test.assertions if one.name == "equals")
    expected = cell({**test.vars, "vars": test.vars}, columns.expected) if columns.expected else None
    case = Case("", test.where, "", next(equal, None) if expected is None else as_text(expected))
    withheld = {*ANSWERS, column_name((columns.expected or "").removeprefix("vars."))}
    inputs = {
        key: value for key, value in inputs.items() if columns.inputs or column_name(key) not in withheld
    }
    usable = {key: text for key, text in _texts(test.vars).items() if key not in withheld} | _texts(inputs)
    notes = {key: text for key, text in _texts(test.vars).items() if key not in _texts(inputs)}
    case = replace(case, columns=usable, notes=notes, assertions=test.assertions, threshold=test.threshold)
    return case.asking(inputs)


def _flat_case(where: str, cells: dict[str, str], columns: Columns) -> Case:
    """For a run of the first release, in which every cell was text. Its cases and its split must not move."""
    answers = [name for name in ANSWERS if name not in ("outputs", *ANY_OF)]
    choices = (columns.inputs or INPUTS, [columns.expected] if columns.expected else answers)
    given, wanted = (next((key for key in map(column_name, keys) if key in cells), "") for keys in choices)
    others = {k: text for k, text in cells.items() if k not in (wanted, *answers, "id", "type") or k == given}
    id, kind = " ".join(cells.get("id", "").split()), column_name(cells.get("type", "")).replace("_", "-")
    return Case(id, where, cells.get(given, ""), cells.get(wanted), kind, columns=others)


def _row_case(where: str, row: Mapping[str, Any], columns: Columns) -> Case:
    cells = _texts(row)
    paths = columns.inputs or [next((key for key in INPUTS if key in cells), INPUTS[0])]
    wanted = columns.expected or next((key for key in ANSWERS if key in cells), "")
    if any(wanted.lower().startswith(f"{path.lower()}.") for path in paths):
        advice = "Name the input's own fields in `prompt.columns.input`."
        raise InputError(f"{where}: the input holds the expected answer, `{wanted}`. {advice}")
    picked, kind = _picked(row, paths, where), column_name(cells.get("type", "")).replace("_", "-")
    case = Case(" ".join(cells.get("id", "").split()), where, "", None, kind)
    named = cell(row, "inputs") if isinstance(cell(row, "inputs"), dict) else {}  # LangSmith's
    if len(paths) > 1 or (named and column_name(paths[0]) == "inputs" and "outputs" in map(column_name, row)):
        case = case.asking(picked if len(paths) > 1 else named)
    else:
        case = _asking(case, *picked.values())
    asked = {column_name(path) for path in paths}
    labels = {column_name(wanted), column_name(wanted.partition(".")[0]), *ANSWERS}
    usable = {
        key: text for key, text in cells.items() if key not in {*labels, "id", "type", "metadata"} - asked
    }
    leaf = column_name(wanted.rpartition(".")[2]) if wanted.lower().startswith("inputs.") else ""
    usable |= {key: text for key, text in _texts(named).items() if key != leaf} | case.fields
    if case.earlier or turns_in(case.given, where):  # its variable stands for the last turn
        usable |= dict.fromkeys([*asked, *case.fields], case.input)
    told = {*asked, column_name(wanted), "id", "type", *_RECORD_KEEPING}
    notes = {key: text for key, text in cells.items() if key not in told and text}
    return _expecting(
        replace(case, columns=usable, notes=notes), wanted, cell(row, wanted) if wanted else None
    )


def _expecting(case: Case, path: str, value: Any) -> Case:
    root, _, key = path.partition(".")
    if column_name(path) == "outputs" and isinstance(value, dict) and len(value) == 1:
        ((key, value),) = value.items()
    case = replace(case, answer_key=key if column_name(root) == "outputs" else "")
    is_output = column_name(root) in ("outputs", *ANY_OF)
    if is_output and (turns := turns_in([value] if isinstance(value, dict) else value, case.where)):
        value = turns[-1]["content"]
    if value and isinstance(value, list):
        if column_name((key or path).rpartition(".")[2]) in ANY_OF:
            first, *others = map(as_text, value)
            return replace(case, expected=first, also_right=others)
        case = replace(case, expects_list=True)
    return replace(case, expected=None if value is None else as_text(value))


def _hacker_folder(folder: Path, name: str) -> list[Case]:
    named = ((re.fullmatch(r"t(\d{1,9})([-_. ].*)?\.md", file.name, re.I), file) for file in folder.iterdir())
    files = sorted((int(found[1]), file) for found, file in named if found)
    places = ((number, file, f"{name.rstrip('/')}/{file.name}") for number, file in files)
    return [hacker_case(f"T{number}", read_text(file, place), place) for number, file, place in places]


def _sections(text: str, title: str) -> list[tuple[str, int, str]]:
    """The name, line and text under each heading that matches. Other headings are part of the text."""
    lines = text.split("\n")
    tokens = MarkdownIt().disable(["inline", "html_block", "lheading"]).parse(text.replace("\xa0", " "))
    headings = ((token.map, inner) for token, inner in pairwise(tokens) if token.type == "heading_open")
    names = {span[0]: column_name(inner.content) for span, inner in headings if span}
    bounds = [*(at for at, name in names.items() if re.fullmatch(title, name)), len(lines)]
    return [(names[at], at + 1, "\n".join(lines[at + 1 : end])) for at, end in pairwise(bounds)]


def _bullets(text: str) -> dict[str, str]:
    parts = _BULLET.split(text.replace("\xa0", " "))[1:]
    return {
        column_name(key): " ".join(value.split()) for key, value in zip(parts[::2], parts[1::2], strict=True)
    }


def hacker_case(identifier: str, text: str, name: str) -> Case:
    sections: dict[str, tuple[int, str]] = {}
    for key, line, body in _sections(text, f"metadata|input|golden_labels?(_.*)?|{_REMARKS}"):
        if re.fullmatch(_REMARKS, key):
            if list(sections)[-1:] == ["input"] and not key.startswith("expected"):
                advice = "If so, fence the input. If not, move it below `## Golden Labels`."
                raise InputError(f"{name}:{line}: is this heading part of the input? {advice}")
        elif sections.setdefault(key.partition("_")[0], (line, body))[0] != line:
            raise InputError(f"{name}:{line}: this heading is given twice. Put the input in a code fence.")
    for key in ("metadata", "input"):
        if key not in sections:
            raise InputError(f"{name}:1: there is no `## {key.title()}` section. Add it.")
    line, body = sections["metadata"]
    metadata = _bullets(body)
    kind = next((kind for kind in TYPES if words(metadata.get("type", ""))[:1] == words(kind)[:1]), "")
    if not kind:
        raise InputError(f"{name}:{line}: the metadata needs `- type:` and one of {', '.join(TYPES)}.")
    labels = tuple(_labels(*sections.get("golden", (0, "")), name))
    stated = words(metadata.get("expected_outputs", ""))[:1] or [str(len(labels))]
    if stated != [str(len(labels))] or (kind, bool(labels)) in (("negative", True), ("positive", False)):
        case = f"a {kind} case with `expected_outputs: {stated[0]}`"
        raise InputError(f"{name}:{line}: {case} has {len(labels)} `### Label` sections. Make them agree.")
    outputs = [{"type": one.type, "segment_ref": one.segment, "content": one.content} for one in labels]
    expected = as_text({"decision": "output" if labels else "no_output", "outputs": outputs})
    line, body = sections["input"]
    given = "\n".join(map(str.rstrip, body.split("\n"))).strip().removesuffix("\n---").strip()
    return Case(identifier, f"{name}:{line}", given, expected, kind, labels)


def _labels(start: int, text: str, name: str) -> Iterator[Label]:
    for _, line, body in _sections(text, r"label(_?\d+.*)?"):
        bullets = _bullets(body)
        if not bullets.get("expected_content"):
            raise InputError(f"{name}:{start + line}: this label has no `- expected_content:`. Add it.")
        keys = ("segment", "expected_type", "expected_content", "quality_notes")
        yield Label(*(bullets.get(key, "") for key in keys))
