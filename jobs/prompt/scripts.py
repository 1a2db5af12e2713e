"""Units for the user's own scorers, the judge and the validator, and how to read what they give."""

import json
import shlex
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from hillgraph.jobs.prompt.cases import Case
from hillgraph.jobs.prompt.settings import Dimension, Scorer, Script
from hillgraph.jobs.protocol import Chat, Command, Output, Unit, mask
from hillgraph.prompts import render
from hillgraph.runtime.journal.values import Status
from hillgraph.runtime.stats.series import TRIES
from hillgraph.runtime.text.files import clip, json_in

_OPINION = {"reason": {"type": "string", "maxLength": 300}, "score": {"enum": list(range(11))}}
_VERDICT = {"type": "object", "properties": _OPINION, "required": [*_OPINION]}


class Unscored(Exception):
    """The measurement ends here, without a score."""

    def __init__(self, status: Status, note: str) -> None:
        super().__init__(note)
        self.status = status


def text_of(output: Output, who: str) -> str:
    if not output.ok:
        how = "timed out" if output.exit_code is None else f"failed (exit {output.exit_code})"
        detail = clip(mask((output.error or output.stderr or output.text).strip()), 600)
        raise Unscored("timeout" if output.exit_code is None else "crashed", f"{who} {how}: {detail}")
    return output.text


def _last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2]


def _calls(unit: str, function: str, arguments: Sequence[Sequence[Any]]) -> Command:
    driver = shlex.join([str(Path(__file__).with_name("call_function.py")), function])
    python = f'python=.venv/bin/python; [ -x "$python" ] || python={shlex.quote(sys.executable)}; "$python"'
    return Command(unit, f"{python} {driver}", json.dumps(arguments, default=str), tries=TRIES)


def validator_unit(script: Script, extensions: Mapping[str, Any]) -> Command:
    if script.function:
        return replace(_calls("validator", script.function, [[extensions]]), tries=1)  # it objects by raising
    return Command("validator", script.command or "", json.dumps(extensions, default=str))


def check_validation(script: Script, output: Output) -> None:
    """A command objects by its exit status. A function raises, or returns False or its complaints."""
    if output.exit_code is None:
        raise Unscored("timeout", "the validator timed out")
    complaint = "" if output.ok else _last_line(output.stderr or output.text) or f"exit {output.exit_code}"
    if output.ok and script.function and _last_line(output.text) not in ("[null]", "[true]", "[[]]", '[""]'):
        complaint = _last_line(output.text)[1:-1]
    if complaint:
        raise Unscored("rejected", f"the validator refuses the extensions: {clip(mask(complaint), 400)}")


def scorer_units(scorer: Scorer, replies: Sequence[tuple[Case, str]]) -> list[Unit]:
    """One process serves a function, whose imports may be slow. The others get a unit a case."""
    if scorer.function:
        rows = [[reply, case.expected, case.input] for case, reply in replies]
        # The id counts the cases too, so that a resume never takes another heat's scores for these.
        unit = f"{scorer.name}:{len(replies)}:from:{replies[0][0].id}" if replies else ""
        return [_calls(unit, scorer.function, rows)] if replies else []
    units: list[Unit] = []
    for case, reply in replies:
        unit = f"{scorer.name}:of:{case.id}"
        if scorer.command:
            row = json.dumps({"output": reply, "expected": case.expected, "input": case.input})
            tries = TRIES if isinstance(scorer, Dimension) else 1  # a hard check says no by failing
            units.append(Command(unit, scorer.command, row, parallel=True, tries=tries))
        else:
            notes = [label.notes for label in case.labels or () if label.notes]
            text = render("prompt/judge", criterion=scorer.judge, case=case, notes=notes, reply=reply)
            units.append(Chat(unit, [{"role": "user", "content": text}], "judge", None, _VERDICT, 0))
    return units


def shares(scorer: Scorer, outputs: Sequence[Output], scale: int) -> list[float]:
    """Each case's share of full marks, in the order of `scorer_units`."""
    who = f"the scorer `{scorer.name}`"
    is_check = not isinstance(scorer, Dimension)
    if is_check and scorer.command:
        for output in outputs:
            if not _answered(output):
                text_of(output, who)
        return [float(output.ok and _last_line(output.text) not in ("0", "false")) for output in outputs]
    texts = [text_of(output, who) for output in outputs]
    if scorer.judge:
        marks = [_share((json_in(text) or {}).get("score", text), 10, who) for text in texts]
        return [float(mark > 0.5) for mark in marks] if is_check else marks
    values = [_json(_last_line(text)) for text in texts]
    if scorer.function and values and isinstance(values[0], list):
        values = values[0]
    return [_share(value, 1 if is_check else scale, who) for value in values]


def _answered(output: Output) -> bool:
    """Exit 1 is a check's way to say no, and also Python's way to crash."""
    return output.exit_code in (0, 1) and "Traceback (most recent call last)" not in output.stderr


def _json(text: str) -> Any:
    try:
        return json.loads(text.lower())
    except (ValueError, RecursionError):
        return text


def _share(value: object, scale: int, who: str) -> float:
    if isinstance(value, bool):
        return float(value)
    if not isinstance(value, int | float) or not 0 <= value <= scale:
        given = mask(str(value))[:100]
        raise Unscored("crashed", f"{who} must give a number from 0 to {scale}, but gave {given!r}")
    return value / scale
