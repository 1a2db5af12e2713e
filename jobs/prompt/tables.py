"""The rows of a CSV, JSON Lines or JSON file, each with its place."""

import csv
import io
import json
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from hillgraph.runtime.errors import InputError
from hillgraph.runtime.text.files import load_json

MAX_CASES = 100_000
MAX_INPUT_CHARS = 2**20
INPUTS = ("input", "inputs", "text", "question", "query", "utterance", "prompt", "message", "messages")
ANY_OF = ("ideal", "answers")  # under these names, a list holds the acceptable answers
ANSWERS = (
    *("expected", "expected_output", "expected_answer", "label", "answer", "output", "target", "intent"),
    *("outputs", *ANY_OF),
)
ASSERTION_COLUMN = re.compile(r"__expected[ _]?\d*", re.I)


def column_name(key: object) -> str:
    return "_".join(re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", str(key)).lower()))


def as_text(value: object) -> str:
    return value.strip() if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def cell(row: Any, path: str) -> Any:
    """The value under a key in any spelling, or at a dotted path. None if there is none."""
    if isinstance(row, list):
        row = {str(n): item for n, item in enumerate(row)}
    if not isinstance(row, Mapping):
        return None
    cells = {column_name(key): value for key, value in row.items() if value is not None}
    first, dot, rest = path.partition(".")
    whole = cells.get(column_name(path))
    return cell(cells.get(column_name(first)), rest) if whole is None and dot else whole


def json_rows(text: str, name: str) -> Iterator[tuple[str, Mapping[str, Any]]]:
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
        if {*inputs} & {*(cells := list(map(column_name, line.split(delimiter))))}
        or any(ASSERTION_COLUMN.fullmatch(cell.strip(' "\n\xa0')) for cell in line.split(delimiter))
    ]
    if not found:
        advice = "Add a first row `input,expected`, or name your columns under `prompt.columns`."
        raise InputError(f"{name}:1: no header has an `{inputs[0]}` column. {advice}")
    return min(found, key=lambda option: (option[0] == -1, option[1], option[0]))[1:]


def csv_rows(text: str, name: str, inputs: Sequence[str]) -> Iterator[tuple[str, Mapping[str, Any]]]:
    lines = io.StringIO(text).readlines()
    above, delimiter = _header(lines, name, inputs)
    csv.field_size_limit(max(csv.field_size_limit(), MAX_INPUT_CHARS))
    reader = csv.reader(lines[above:], delimiter=delimiter, skipinitialspace=True, strict=True)
    where = f"{name}:{above + 1}"
    try:
        written = [cell.strip() for cell in next(reader)]
        header = list(map(column_name, written))
        own = [cell.lower() if cell.startswith("__") else column_name(cell) for cell in written]
        if twice := [column for column in own if column and own.count(column) > 1]:
            raise InputError(f"{where}: the column `{twice[0]}` is given twice. Rename one.")
        where = f"{name}:{above + reader.line_num + 1}"
        for row in reader:
            if "".join(row[len(header) :]).strip():
                raise InputError(f"{where}: more cells than columns. Quote text that holds {delimiter!r}.")
            if "".join(row).strip().removeprefix("```") and list(map(column_name, row)) != header:
                yield where, dict(zip(written, row + [""] * len(header), strict=False))
            where = f"{name}:{above + reader.line_num + 1}"
    except csv.Error as error:
        raise InputError(f"{where}: not valid CSV: {error}. Check this row's quotes.") from None
