"""A person's edits to the graph's state: which can be honoured where, and what each makes of an attempt."""

from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import NonNegativeInt, TypeAdapter, ValidationError

from hillgraph.engine.run.run import Run
from hillgraph.engine.run.state import State
from hillgraph.runtime.errors import InputError
from hillgraph.runtime.journal.records import Edited
from hillgraph.runtime.journal.values import Attempt, EvidenceCard, Remarks, Target, Verdict
from hillgraph.runtime.text.files import clip

# The nodes before which each can be edited.
BEFORE = {
    "target": ("explorer", "mutator"),
    "evidence": ("mutator",),
    "verdict": ("decide", "challenge", "accept", "rollback", "retry"),
}
_WORDING = {"title", "hypothesis"}  # of a target. The rest is the job's own bookkeeping.


def shown(cards: Sequence[EvidenceCard]) -> list[dict[str, Any]]:
    return [card.model_dump() | {"artifact": clip(card.artifact, 200)} for card in cards[:10]]


def check(key: str, value: Any, attempt: Attempt | None) -> None:
    """Raises `ValueError`, so that a bad edit is refused when it is made."""
    try:
        if key == "max_iterations":
            TypeAdapter(NonNegativeInt).validate_python(value, strict=True)
        elif attempt:
            {"target": _target, "evidence": _evidence, "verdict": _verdict}[key](value, attempt)
    except ValidationError as error:
        first = error.errors()[0]
        raise ValueError(f"`{'.'.join(map(str, (key, *first['loc'])))}`: {first['msg']}.") from None


def _target(value: Any, attempt: Attempt) -> Target:
    old = attempt.target.model_dump()
    new = TypeAdapter(dict[str, Any]).validate_python({"title": value} if isinstance(value, str) else value)
    if fixed := [name for name in new if name not in _WORDING and new[name] != old.get(name, ...)]:
        raise ValueError(f"`target.{fixed[0]}` cannot be edited. Only its `title` and `hypothesis` can.")
    return Target(**old | new)


def _evidence(value: Any, attempt: Attempt) -> list[EvidenceCard]:
    """A card that is as it was shown keeps its whole text. A bare string is a new card."""
    old, cards = attempt.evidence or [], []
    whole = {row["artifact"]: card.artifact for row, card in zip(shown(old), old, strict=False)}
    for n, given in enumerate(TypeAdapter(list[dict[str, Any] | str]).validate_python(value), 1):
        fields = {"artifact": given} if isinstance(given, str) else given
        card = EvidenceCard(**{"provider": "person", "source_ref": "the owner"} | fields)
        card.id, card.artifact = f"E{n}", whole.get(card.artifact, card.artifact)
        cards.append(card)
    return cards


def _verdict(value: Any, attempt: Attempt) -> Verdict:
    fields = {"status": value} if isinstance(value, str) else value
    if isinstance(fields, Mapping) and fields.get("status") == "accept":  # as the node is called
        fields = {**fields, "status": "accepted"}
    return Verdict.model_validate(fields)


def of_the_brief(state: State, run: Run) -> State:
    """Journal an edited target or evidence, before the mutator reads them."""
    edits, attempt = dict(state.get("hand_edits") or {}), run.history.attempt(state["iteration"])
    target, evidence = edits.pop("target", None), edits.pop("evidence", None)
    if target is None and evidence is None:
        return {}
    if isinstance(target, Mapping):  # a fork's attempt has a target of its own
        target = {name: target[name] for name in _WORDING & {*target}}
    record = Edited(
        iteration=attempt.iteration,
        target=None if target is None else _target(target, attempt),
        evidence=None if evidence is None else _evidence(evidence, attempt),
    )
    if not (attempt.change or attempt.verdict):
        run.record(record)
        what = " and ".join(run.history.attempt(attempt.iteration).edited)
        run.warn(f"Attempt {attempt.iteration}: a person edited its {what}.")
    elif not attempt.edited:
        raise _too_late(attempt)
    return {"hand_edits": edits}


def overriding(given: Any, attempt: Attempt, own: Verdict, has_score: bool) -> Verdict:
    """A person's verdict in place of the run's `own`."""
    new = _verdict(given, attempt)
    if attempt.verdict and attempt.status != new.status:
        raise _too_late(attempt)
    if new.status == "accepted" and own.status != "accepted" and not has_score:
        raise InputError(f"Attempt {attempt.iteration} has no score, so it cannot be accepted: {own.note}")
    why = f", saying: {new.note}" if new.note and new.note != own.note else ""
    note = f"overridden by a person{why} (it was {own.status}: {own.note})"
    return Verdict(status=new.status, note=note, data=own.data).with_remarks(Remarks(overridden=own.status))


def _too_late(attempt: Attempt) -> InputError:
    return InputError(
        f"Attempt {attempt.iteration} went on elsewhere before this edit. Edit it again, to fork."
    )
