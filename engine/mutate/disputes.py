"""A mutator may contest a witness. It stands until the search ends, and then a person keeps or waives it."""

import re

from hillgraph.jobs.protocol import Attempt, History, Question
from hillgraph.runtime.journal.records import Disputed, Targeted
from hillgraph.runtime.journal.witnesses import Dispute, Witness
from hillgraph.runtime.text.files import clip


def raised(history: History, iteration: int, reply: str) -> Disputed | None:
    """Against the witnesses that it names, or else those that last refuted an attempt. Each only once."""
    if not (reason := " ".join(re.findall(r"(?m)^DISPUTE:(.*)", reply)).strip()):
        return None
    own = history.attempt(iteration)
    refuted = (each for each in reversed(history.attempts) if each.status == "refuted")
    last = next((each.note for each in refuted if each.target.locks == own.target.locks), "")
    standing = history.standing_for(own)
    named = [each for each in standing if each.is_named_in(reason)]
    named = named or [each for each in standing if each.is_named_in(reason, briefly=True)]
    meant = named or [each for each in standing if each.is_named_in(last)]
    earlier = {name for dispute in history.disputes for name in dispute.witnesses}
    if not (names := [each.name for each in meant if each.name not in earlier]):
        return None
    id = f"dispute-{len(history.disputes) + 1}"
    return Disputed(iteration=iteration, dispute=Dispute(id=id, witnesses=names, reason=clip(reason, 1500)))


def question(history: History) -> Question | None:
    met = {attempt.target.id: attempt.iteration for attempt in history.accepted}
    for dispute in history.disputes:
        meant = (each for each in history.standing if each.name in dispute.witnesses)
        left = [each for each in meant if met.get(each.target, -1) < each.attempt]  # or it is past deciding
        if left and not history.answer_to(dispute.id):
            claims = " ".join(each.claim for each in left)
            choice = "To accept is to waive it, and the change that it refuted is then judged again."
            return Question(
                id=dispute.id,
                kind="amendment",
                subject=f"witness {', '.join(dispute.witnesses)}",
                current=claims,
                concern=f"The mutator disputes it: {dispute.reason}\n{choice}",
                suggestion=f"This need not hold: {claims}",
            )
    return None


def retrial(history: History) -> Targeted | None:
    """After a waiver, the last attempt that those witnesses refuted is judged again, with no mutator."""
    again = {attempt.target.builds_on for attempt in history.begun if attempt.target.rejudge}
    for answer in history.waivers:
        names = next(each.witnesses for each in history.disputes if each.id == answer.question.id)
        waived = [each for each in history.witnesses if each.name in names]
        refuted = [one for one in history.attempts[: answer.after] if _is_refuted_by(one, waived)]
        if refuted and (n := refuted[-1].iteration) not in again:
            target = refuted[-1].target.model_copy(update={"builds_on": n, "rejudge": True})
            number = len(history.begun) + 1
            return Targeted(iteration=number, target=target, base=history.tip, move="retry", parents=[n])
    return None


def _is_refuted_by(attempt: Attempt, witnesses: list[Witness]) -> bool:
    return attempt.status == "refuted" and any(each.is_named_in(attempt.note) for each in witnesses)
