"""The user's own code: a function or a command as a scorer, and the validator of an agent's extensions."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

from hillgraph.cases.case import Case
from hillgraph.cases.marking import Unscored, share_of, text_of
from hillgraph.cases.scorers.grader import AppReply, Grader, Mark, Replies
from hillgraph.cases.scorers.settings import Script
from hillgraph.runtime.apps import process
from hillgraph.runtime.execution.units import HOSTED, Command, Invoke, Unit
from hillgraph.runtime.journal.values import Output
from hillgraph.runtime.stats.series import TRIES
from hillgraph.runtime.text.files import clip
from hillgraph.runtime.text.masking import mask
from hillgraph.runtime.text.structured import json_in


class _Script(Grader):
    needs_expected = False

    def read(self, case: Case, value: Any, output: Output) -> Mark:
        """From a score, a boolean, a score with its feedback, or several results, of which it is the mean."""
        name, shares, remarks = self.scorer.name, [], list[object]()
        value = value.get("results", value) if isinstance(value, dict) else value
        if isinstance(value, list) and len(value) > 1 and isinstance(value[1], str):
            value = {"score": value[0], "feedback": value[1]}
        are_results = isinstance(value, list) and (len(value) == 1 or {*map(type, value)} == {dict})
        for one in value if are_results else [value]:
            if isinstance(one, dict) and "score" in one:
                one, remarks = one["score"], [*remarks, *map(one.get, ("feedback", "reason", "comment"))]
            shares.append(share_of(one, 1 if self.is_hard_check else self.scale, self.on(case)))
        said = output.told("\n".join(map(str, filter(None, remarks))))
        return Mark(fmean(shares), f"low `{name}`", said and f"{name}: {said}")


class Function(_Script):
    """One process scores all the replies, as its imports may be slow.

    It is measured code, with no keys and no network. One that calls a model is treated as an app is.
    """

    @property
    def _is_app(self) -> bool:
        return bool(self.scorer.calls_model) or (self.scorer.function or "").startswith(HOSTED)

    def _id(self, replies: Replies) -> str:
        """It counts the cases too, so that a resumed run never takes another batch's scores for these."""
        return f"{self.scorer.name}:{len(replies)}:since:{replies[0][0].id}"

    def units(self, replies: Replies) -> list[Unit]:
        function = self.scorer.function or ""
        rows = [_arguments(case, reply, as_json=function.startswith(HOSTED)) for case, reply in replies]
        if not self._is_app:
            return [_calls(self._id(replies), function, rows)]
        ids = (self.unit_id(case) for case, _ in replies)
        return [Invoke(id, function, row, "scorer") for id, row in zip(ids, rows, strict=True)]

    def marks(self, replies: Replies, outputs: Mapping[str, Output]) -> list[Mark]:
        if self._is_app:
            own = ((case, outputs[self.unit_id(case)]) for case, _ in replies)
            return [self.read(case, json.loads(output.text)["reply"], output) for case, output in own]
        results = _results(output := outputs[self._id(replies)])
        if len(results) < len(replies):
            text_of(output, who := self.on(replies[len(results)][0]))
            raise Unscored("crashed", f"{who} ended without a score")
        return [
            self.read(case, one["reply"], output) for (case, _), one in zip(replies, results, strict=True)
        ]


class ShellCommand(_Script):
    def units(self, replies: Replies) -> list[Unit]:
        units: list[Unit] = []
        command = self.scorer.command or ""
        tries = 1 if self.is_hard_check else TRIES  # a hard check says no by failing
        for case, reply in replies:
            row = {"output": reply, "expected": case.expected, "input": case.input}
            text = json.dumps(row | ({"columns": case.notes} if case.notes else {}))
            units.append(Command(self.unit_id(case), command, text, parallel=True, tries=tries))
        return units

    def marks(self, replies: Replies, outputs: Mapping[str, Output]) -> list[Mark]:
        return [self._mark(case, outputs[self.unit_id(case)]) for case, _ in replies]

    def _mark(self, case: Case, output: Output) -> Mark:
        # Exit 1 is a check's way to say no, and also Python's way to crash.
        has_crashed = output.exit_code not in (0, 1) or "Traceback (most recent call last)" in output.stderr
        text = output.text if self.is_hard_check and not has_crashed else text_of(output, self.on(case))
        value, line, name = _last_value(text), _last_line(text), self.scorer.name
        if not self.is_hard_check or (isinstance(value, dict) and "score" in value):
            mark = self.read(case, value, output)
            return mark if output.ok else mark._replace(share=0)
        says_no = line in ("0", "false")
        said = "" if says_no else output.told(line or _last_line(output.stderr))
        return Mark(float(output.ok and not says_no), f"low `{name}`", said and f"{name}: {said}")


def validator_unit(script: Script, extensions: Mapping[str, Any]) -> Command:
    if script.function:
        return replace(_calls("validator", script.function, [[extensions]]), tries=1)  # it objects by raising
    return Command("validator", script.command or "", json.dumps(extensions, default=str))


def check_validation(script: Script, output: Output) -> None:
    """A command objects by its exit status. A function raises, or returns False or its complaints."""
    if output.exit_code is None:
        raise Unscored("timeout", "the validator timed out")
    complaint = "" if output.ok else _last_line(output.stderr or output.text) or f"exit {output.exit_code}"
    for result in _results(output) if script.function else ():
        complaint = "" if result["reply"] in (None, True, [], "") else json.dumps(result["reply"])
    if said := clip(mask(output.told(complaint)), 400):
        raise Unscored("rejected", f"the validator refuses the extensions: {said}")


def _as_outputs(case: Case, text: str | None) -> object:
    """An answer as LangSmith's evaluators take it: an object, where the case's own answer stood in one."""
    if case.answer_key == "messages":
        return {"messages": [{"role": "assistant", "content": text}]}
    if case.answer_key:
        return {case.answer_key: text}
    is_object = case.fields and (case.expected is None or case.expected.startswith("{"))
    return (json_in(text) or {"output": text}) if is_object and text is not None else text


def _arguments(case: Case, reply: str, *, as_json: bool) -> dict[str, object]:
    """With `as_json`, the three values keep their types, as they have in the caller's own program."""
    values: dict[str, Any] = {"output": reply, "expected": case.expected, "input": case.input}
    values |= {"outputs": _as_outputs(case, reply), "reference_outputs": _as_outputs(case, case.expected)}
    values |= {"inputs": case.given if case.fields else case.input, "columns": case.notes, "data": case.row}
    if as_json:
        values |= {"output": reply.value if isinstance(reply, AppReply) else reply, "expected": case.wanted}
        values |= {"input": case.input if case.given is None else case.given}
    is_trajectory = case.calls is not None and case.expects_list
    if isinstance(reference := case.row.get("outputs", is_trajectory and case.wanted), dict | list):
        values["reference_outputs"] = reference
    returned = reply.returned if isinstance(reply, AppReply) else None
    if isinstance(returned, dict) and (case.fields or case.expected is None or is_trajectory):
        values["outputs"] = (values["outputs"] if case.answer_key else {}) | returned
    elif is_trajectory and isinstance(returned, list):
        values["outputs"] = returned
    return values


def _calls(unit: str, function: str, arguments: Sequence[object]) -> Command:
    requests = (json.dumps({"id": n, "input": row}, default=str) + "\n" for n, row in enumerate(arguments, 1))
    return Command(unit, process.command("batch", function), "".join(requests), tries=TRIES)


def _results(output: Output) -> list[dict[str, Any]]:
    """Of a batch, as far as it got."""
    found = (_last_value(line) for line in output.text.split("\n") if line.startswith('{"id"'))
    return [result for result in found if isinstance(result, dict) and "reply" in result]


def _last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2]


def _last_value(text: str) -> Any:
    line = _last_line(text)
    try:
        return json.loads(line.lower() if line.isalpha() else line)
    except (ValueError, RecursionError):
        return line
