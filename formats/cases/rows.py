"""One case a row: plain tables, LangSmith's examples and runs, and the samples of OpenAI evals."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from hillgraph.cases.case import Case
from hillgraph.cases.cells import Columns, as_text, cell, column_name, texts_of
from hillgraph.cases.conversations import calls_in, turns_in
from hillgraph.formats.cases.tables import ANSWERS, ANY_OF, INPUTS, Source, picked
from hillgraph.runtime.apps.tracing import call_of
from hillgraph.runtime.errors import InputError
from hillgraph.runtime.text.structured import load_json

_RECORD_KEEPING = ("created_at", "modified_at", "dataset_id", "source_run_id")  # LangSmith's
# A row with one of these records a run of an app. Its output is what the app said, right or wrong.
_OF_A_RUN = {"run_type", "trace_id", "traceid", "dotted_order", "feedback_stats", "reference_example_id"}
_OF_ITS_REPLY = re.compile(
    r"^(outputs?($|_)|feedback|correction|reference_outputs|(events|child_runs|scores?|tool_calls)$)"
)
_REFERENCE = "reference_outputs"  # in the export of an experiment, beside what the app said
_CALLS = ("expected_tool_calls", "tool_calls", "expected_trajectory")


def read(source: Source) -> Iterator[Case]:
    """Of runs that people have corrected, those that nobody did are left out, as they have no label."""
    rows, columns = list(source.rows()), source.columns
    cases = (_row_case(where, row, columns) for where, row in rows)
    runs = (row for _, row in rows if _less_own_output(row, columns) is not row)
    is_corrected = any(map(_correction, runs))
    return (case for case in cases if not is_corrected or case.expected is not None)


def read_as_text(source: Source) -> Iterator[Case]:
    """For a run of the first release, in which every cell was text. Its cases and its split must not move."""
    columns, answers = source.columns, [name for name in ANSWERS if name not in ("outputs", *ANY_OF)]
    choices = (columns.inputs or INPUTS, [columns.expected] if columns.expected else answers)
    for where, row in source.rows():
        cells = texts_of(row)
        given, wanted = (next((k for k in map(column_name, keys) if k in cells), "") for keys in choices)
        withheld = {wanted, *answers, "id", "type"} - {given}
        others = {key: text for key, text in cells.items() if key not in withheld}
        case = replace(_blank(where, cells), columns=others)
        yield replace(case, input=cells.get(given, ""), expected=cells.get(wanted))


def _blank(where: str, cells: Mapping[str, str]) -> Case:
    kind = column_name(cells.get("type", "")).replace("_", "-")
    return Case(" ".join(cells.get("id", "").split()), where, "", None, kind)


def _correction(run: Mapping[str, Any]) -> Any:
    """The last answer that a person gave in place of a run's own. A correction of a score is none."""
    feedback, own = cell(run, "feedback") or cell(run, "feedbacks"), cell(run, "outputs")
    for one in reversed([run, *(feedback if isinstance(feedback, list) else [feedback])]):
        said = cell(one, "correction.outputs") or cell(one, "correction")
        if said and cell(said, "score") is None and cell(one, "feedback_source.type") in (None, "app", "api"):
            is_field = isinstance(own, dict) and len(own) == 1 and "messages" not in own
            return dict.fromkeys(own, said) if is_field and isinstance(said, str) else said
    return None


def _less_own_output(row: Mapping[str, Any], columns: Columns) -> Mapping[str, Any]:
    """A run without what the app said, or its ratings, which would mislead a judge. Any reference stays."""
    named = {column_name(key): value for key, value in row.items()}
    marks = named.keys() & {*_OF_A_RUN, _REFERENCE, "feedback", "feedbacks"} - {
        *map(column_name, columns.inputs)
    }
    if columns.expected or not (marks and named.keys() & {"output", "outputs", _REFERENCE}):
        return row
    kept = {key: value for key, value in row.items() if not _OF_ITS_REPLY.search(column_name(key))}
    return kept | {"outputs": _correction(row) or named.get(_REFERENCE)}


def _row_case(where: str, row: Mapping[str, Any], columns: Columns) -> Case:
    row = _less_own_output(row, columns)
    cells = texts_of(row)
    paths = columns.inputs or [next((key for key in INPUTS if key in cells), INPUTS[0])]
    wanted = columns.expected or next((key for key in ANSWERS if key in cells), "")
    if any(wanted.lower().startswith(f"{path.lower()}.") for path in paths):
        advice = "Name the input's own fields in `prompt.columns.input`."
        raise InputError(f"{where}: the input holds the expected answer, `{wanted}`. {advice}")
    chosen, case = picked(row, paths, where), _blank(where, cells)
    named = cell(row, "inputs") if isinstance(cell(row, "inputs"), dict) else {}  # LangSmith's
    if len(paths) > 1 or (named and column_name(paths[0]) == "inputs" and "outputs" in map(column_name, row)):
        case = case.with_inputs(chosen if len(paths) > 1 else named)
    else:
        case = case.with_input(*chosen.values())
    asked = {column_name(path) for path in paths}
    labels = {column_name(wanted), column_name(wanted.partition(".")[0]), *ANSWERS, *_CALLS}
    withheld = {*labels, "id", "type", "metadata"} - asked
    usable = {key: text for key, text in cells.items() if key not in withheld}
    leaf = column_name(wanted.rpartition(".")[2]) if wanted.lower().startswith("inputs.") else ""
    usable |= {key: text for key, text in texts_of(named).items() if key != leaf} | case.fields
    if case.earlier or turns_in(case.given, where):  # its variable stands for the last turn
        usable |= dict.fromkeys([*asked, *case.fields], case.input)
    told = {*asked, column_name(wanted), "id", "type", *_RECORD_KEEPING}
    notes = {key: text for key, text in cells.items() if key not in told and text}
    expected = cell(row, wanted) if wanted else None
    case = replace(case, columns=usable, notes=notes, row=row)
    return _expecting(replace(case, calls=_expected_calls(case, expected)), wanted, expected)


def _expected_calls(case: Case, expected: Any) -> list[dict[str, Any]] | None:
    """From a column of calls or of tools' names, or from an expected conversation."""
    paths = [*_CALLS, *(f"outputs.{name}" for name in (*_CALLS, "trajectory"))]
    if (listed := next((one for path in paths if (one := cell(case.row, path)) is not None), None)) is None:
        is_chat = calls_in(expected) or turns_in(cell(expected, "messages"), case.where)
        before = calls_in(case.given)
        return [call for call in calls_in(expected) if call not in before] if is_chat else None
    if isinstance(listed, str):
        is_json = listed.lstrip().startswith(("[", "{"))
        listed = load_json(listed, case.where) if is_json else re.findall(r"[^\s,;]+", listed)
    if turns_in(listed, case.where):
        return calls_in(listed)
    items = listed if isinstance(listed, list) else [listed]
    return [call_of(item if isinstance(item, dict) else {"name": item}) for item in items]


def _expecting(case: Case, path: str, value: Any) -> Case:
    root, _, key = path.partition(".")
    if column_name(path) == "outputs" and isinstance(value, dict) and len(value) == 1:
        ((key, value),) = value.items()
    case = replace(case, answer_key=key if column_name(root) == "outputs" else "")
    is_output = column_name(root) in ("outputs", *ANY_OF)
    if is_output and (turns := turns_in([value] if isinstance(value, dict) else value, case.where)):
        value = turns[-1]["content"]
    case = replace(case, wanted=value)
    if value and isinstance(value, list):
        if column_name((key or path).rpartition(".")[2]) in ANY_OF:
            first, *others = map(as_text, value)
            return replace(case, expected=first, also_right=others)
        case = replace(case, expects_list=True)
    return replace(case, expected=None if value is None else as_text(value))
