"""The judge's request and reply, and measurements made in steps, any of which may end without a score."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from hillgraph.prompts import render
from hillgraph.runtime.execution.units import Chat, Unit
from hillgraph.runtime.journal.values import Output, Status
from hillgraph.runtime.text.files import clip
from hillgraph.runtime.text.masking import mask
from hillgraph.runtime.text.structured import json_in, json_objects

MAX_NOTE_CHARS = 50_000  # of one column, for the judge
_SCORE = re.compile(r"score\W{1,9}(\d+(?:\.\d+)?)", re.I)
_OPENING = re.compile(  # `Score: 2` or `**Score:** 2/10`, and not `Score: 2/5` or `Score: 7-8`
    r"[#* ]*score[* ]*:[* ]*(\d+(?:\.\d+)?+)(?: ?/ ?10| out of 10)?(?=[* ]*(?:$|\n|[.,;]\**(?:\s|$)))", re.I
)


class Unscored(Exception):
    """The measurement ends here, without a score."""

    def __init__(self, status: Status, note: str) -> None:
        super().__init__(note)
        self.status = status


def due(steps: Iterable[Sequence[Unit]], outputs: Mapping[str, Output]) -> list[Unit]:
    """The units of each step, as far as the first that still lacks an output."""
    units: list[Unit] = []
    with suppress(Unscored):
        for step in steps:
            units += step
            if any(unit.id not in outputs for unit in step):
                break
    return units


def text_of(output: Output, who: str) -> str:
    if not output.ok:
        how = "timed out" if output.exit_code is None else f"failed (exit {output.exit_code})"
        detail = clip(mask((output.error or output.told(output.stderr or output.text)).strip()), 600)
        raise Unscored("timeout" if output.exit_code is None else "crashed", f"{who} {how}: {detail}")
    return output.text


def judging(
    unit: str,
    criteria: Sequence[str],
    asked: str,
    reply: str,
    columns: Mapping[str, str],
    answers: Sequence[str] = (),
    notes: Sequence[str] = (),
) -> Chat:
    """`columns` are other facts of the case, `answers` are right ones, and `notes` say what is good."""
    columns = {name: clip(text, MAX_NOTE_CHARS) for name, text in columns.items()}
    case = {"asked": asked, "columns": columns, "answers": answers, "notes": notes}
    text = render("judge", criteria=criteria, reply=reply, **case)
    room = min(300, 1200 // len(criteria))  # a local model's whole reply is short
    schema = _holding({"reason": {"type": "string", "maxLength": room}, "score": {"enum": list(range(11))}})
    if criteria[1:]:
        schema = _holding({str(n): schema for n in range(1, len(criteria) + 1)})
    return Chat(unit, [{"role": "user", "content": text}], "judge", None, schema, 0)


def _holding(fields: dict[str, Any]) -> dict[str, Any]:
    return {"type": "object", "properties": fields, "required": [*fields]}


def opinions(text: str, count: int, who: str, graded: str) -> list[tuple[float, str]]:
    """One for each of `count` criteria. Verdicts that the `graded` text holds are only quoted."""
    if count == 1:
        return [opinion(text, who, graded)]
    numbers, quoted = [str(n) for n in range(1, count + 1)], [*json_objects(graded)]
    own = [found for found in json_objects(text) if found.keys() == {*numbers} and found not in quoted]
    if len(own) != 1 or not all(isinstance(one, dict) for one in own[0].values()):
        given = clip(mask(text), 200)
        raise Unscored("crashed", f"{who} must grade each of {count} criteria once, but gave {given!r}")
    return [(share_of(own[0][n].get("score"), 10, who), str(own[0][n].get("reason") or "")) for n in numbers]


def opinion(text: str, who: str, graded: str) -> tuple[float, str]:
    """The share of full marks in a judge's reply, and its reason.

    The judge may quote a score from the `graded` text. So JSON amid prose counts only if it has the reply's
    only score, and a reason in the judge's own words.
    """
    bare = re.sub(r"^```\w*|```$", "", text.strip()).strip()
    if opening := _OPENING.match(bare):
        return share_of(float(opening[1]), 10, who), bare[opening.end() :].strip(" .*\n")
    verdict, scores = json_in(bare) or {}, {*_SCORE.findall(bare)}
    try:
        json.loads(bare, strict=False)
    except (ValueError, RecursionError):
        words = {*re.findall(r"\w+", str(verdict.get("reason") or ""))}
        is_quoted = scores <= {*_SCORE.findall(graded)} and words <= {*re.findall(r"\w+", graded)}
        verdict = verdict if len(scores) == 1 and words and not is_quoted else {}
    return share_of(verdict.get("score", text), 10, who), str(verdict.get("reason") or "")


def share_of(value: object, scale: int, who: str) -> float:
    if isinstance(value, bool):
        return float(value)
    if not isinstance(value, int | float) or not 0 <= value <= scale:
        given = mask(str(value))[:100]
        raise Unscored("crashed", f"{who} must give a number from 0 to {scale}, but gave {given!r}")
    return value / scale


def whole_json(reply: str) -> Any:
    """The JSON that is all of a reply, perhaps in a code fence. Raises `ValueError`."""
    fenced = re.fullmatch(r"```\w*(.*)```", reply.strip(), re.S)
    try:
        return json.loads(fenced[1] if fenced else reply)
    except RecursionError:
        raise ValueError("nested too deeply") from None
