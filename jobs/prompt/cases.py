"""Labelled cases, from Hacker's Markdown files, JSON Lines, JSON or CSV."""

import csv
import io
import json
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

from markdown_it import MarkdownIt

from hillgraph.jobs.prompt.settings import Columns
from hillgraph.runtime.errors import InputError
from hillgraph.runtime.text.files import load_json, read_text

MAX_CASES = 100_000
MAX_INPUT_CHARS = 2**20
TYPES = ("positive", "negative", "edge-case", "adversarial")
_INPUTS = ("input", "inputs", "text", "question", "query", "utterance", "prompt", "message")
_ANSWERS = ("expected", "expected_output", "expected_answer", "label", "answer", "output", "target", "intent")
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

    @cached_property
    def key(self) -> str:
        """The same for two inputs that differ only in letter case, spacing or the closing mark."""
        text = " ".join([*self.context, self.input])
        return " ".join(unicodedata.normalize("NFKC", text).casefold().split()).rstrip(".?! ")

    @property
    def negative(self) -> bool:
        return self.type == "negative" or self.labels == ()


def read_cases(path: Path, name: str, columns: Columns, prefix: str = "case") -> list[Case]:
    """`name` is the path as the user wrote it."""
    if not path.exists():
        raise InputError(f"The corpus {name} does not exist. Check the path.")
    cases = _hacker_folder(path, name) if path.is_dir() else _table(path, name, columns, prefix)
    if not cases:
        raise InputError(f"{name} holds no cases. Add rows, or files named like `T1-first-case.md`.")
    seen: dict[str, Case] = {}
    for case in cases:
        if seen.setdefault(case.id, case) is not case:
            raise InputError(f"{case.where}: {seen[case.id].where} has the id {case.id} too. Change one.")
        if not case.input or len(case.input) > MAX_INPUT_CHARS:
            raise InputError(f"{case.where}: the input is empty or over 1 MB. Fix the case, or remove it.")
    return cases


def _name(key: object) -> str:
    return "_".join(re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", str(key)).lower()))


def _text(value: object) -> str:
    return value.strip() if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _table(path: Path, name: str, columns: Columns, prefix: str) -> list[Case]:
    suffix = Path(name).suffix.lower()
    if suffix in (".xlsx", ".xls", ".ods", ".numbers"):
        raise InputError(f"{name} is a workbook. Save the sheet as CSV (UTF-8).")
    text = read_text(path, name, legacy=True)
    inputs = [_name(columns.input)] if columns.input else _INPUTS
    answers = [_name(columns.expected)] if columns.expected else _ANSWERS
    is_json = suffix in (".jsonl", ".ndjson", ".json")
    cases: list[Case] = []
    for where, row in _json_rows(text, name) if is_json else _csv_rows(text, name, inputs):
        cells = {_name(key): _text(value) for key, value in row.items() if value is not None}
        given, wanted = (next((key for key in keys if key in cells), "") for keys in (inputs, answers))
        if not given:
            raise InputError(f"{where}: there is no `{inputs[0]}`. Add it, or set `prompt.columns.input`.")
        if len(cases) == MAX_CASES:
            raise InputError(f"{name} is over the limit of {MAX_CASES:,} cases. Use a sample.")
        identifier = " ".join(cells.get("id", "").split()) or f"{prefix}-{len(cases) + 1}"
        kind = _name(cells.get("type", "")).replace("_", "-")
        withheld = {wanted, *_ANSWERS, "id", "type"} - {given}
        others = {key: value for key, value in cells.items() if key not in withheld}
        cases.append(Case(identifier, where, cells[given], cells.get(wanted), kind, columns=others))
    return cases


def _json_rows(text: str, name: str) -> Iterator[tuple[str, Mapping[str, Any]]]:
    if text.lstrip().startswith("["):
        rows = ((f"{name}: item {n}", row) for n, row in enumerate(load_json(text, name), 1))
    else:
        lines = enumerate(text.split("\n"), 1)
        rows = ((f"{name}:{n}", load_json(line, name, n)) for n, line in lines if line.strip())
    for where, row in rows:
        if not isinstance(row, dict):
            raise InputError(f'{where}: expected an object such as {{"input": "...", "expected": "..."}}.')
        yield where, row


def _header(lines: Sequence[str], name: str, inputs: Sequence[str]) -> tuple[int, str]:
    """The header's line and its delimiter. Spreadsheets put titles above it, and choose by locale."""
    found = [
        (-len(list(filter(None, cells))), number, delimiter)
        for number, line in enumerate(lines[:20])
        for delimiter in ",;\t|"
        if {*inputs} & {*(cells := list(map(_name, line.split(delimiter))))}
    ]
    if not found:
        advice = "Add a first row `input,expected`, or name your columns under `prompt.columns`."
        raise InputError(f"{name}:1: no header has an `{inputs[0]}` column. {advice}")
    return min(found, key=lambda option: (option[0] == -1, option[1], option[0]))[1:]


def _csv_rows(text: str, name: str, inputs: Sequence[str]) -> Iterator[tuple[str, Mapping[str, Any]]]:
    lines = io.StringIO(text).readlines()
    above, delimiter = _header(lines, name, inputs)
    csv.field_size_limit(max(csv.field_size_limit(), MAX_INPUT_CHARS))
    reader = csv.reader(lines[above:], delimiter=delimiter, skipinitialspace=True, strict=True)
    where = f"{name}:{above + 1}"
    try:
        header = list(map(_name, next(reader)))
        if twice := [column for column in header if column and header.count(column) > 1]:
            raise InputError(f"{where}: the column `{twice[0]}` is given twice. Rename one.")
        where = f"{name}:{above + reader.line_num + 1}"
        for row in reader:
            if "".join(row[len(header) :]).strip():
                raise InputError(f"{where}: more cells than columns. Quote text that holds {delimiter!r}.")
            if "".join(row).strip().removeprefix("```") and list(map(_name, row)) != header:
                yield where, dict(zip(header, row + [""] * len(header), strict=False))
            where = f"{name}:{above + reader.line_num + 1}"
    except csv.Error as error:
        raise InputError(f"{where}: not valid CSV: {error}. Check this row's quotes.") from None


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
    names = {span[0]: _name(inner.content) for span, inner in headings if span}
    bounds = [*(at for at, name in names.items() if re.fullmatch(title, name)), len(lines)]
    return [(names[at], at + 1, "\n".join(lines[at + 1 : end])) for at, end in pairwise(bounds)]


def _bullets(text: str) -> dict[str, str]:
    parts = _BULLET.split(text.replace("\xa0", " "))[1:]
    return {_name(key): " ".join(value.split()) for key, value in zip(parts[::2], parts[1::2], strict=True)}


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
    expected = _text({"decision": "output" if labels else "no_output", "outputs": outputs})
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
