"""Say what is to become of the candidate, or have it measured once more."""

from hillgraph.engine.deliver import approvals
from hillgraph.engine.deliver.publisher import Publisher
from hillgraph.engine.measure.executor import Executor
from hillgraph.engine.run.run import Run
from hillgraph.engine.run.state import State
from hillgraph.runtime.journal.values import Attempt, Question, Verdict

_ROUTES = {"accepted": "accept", "retry": "retry"}


def decide(state: State, run: Run, executor: Executor, publisher: Publisher) -> State:
    attempt = run.history.attempt(state["iteration"])
    verdict = attempt.verdict or run.referee.weigh(attempt)  # a replay has its verdict
    if not attempt.verdict and isinstance(verdict, Verdict) and verdict.status in ("accepted", "discarded"):
        verdict = run.referee.breached(attempt, is_winner=verdict.status == "accepted") or verdict
    if not isinstance(verdict, Verdict):
        return executor.start(verdict) | {"route": "resample"}
    is_open = not attempt.verdict and "verdict" not in state.get("hand_edits", {})
    if is_open and verdict.status == "accepted" and attempt.change and run.history.is_challenged:
        found = run.history.challenges.get(attempt.iteration)
        if not found or found.tree != attempt.change.tree:
            return {"route": "a winner"}
        if found.held:
            verdict = Verdict(status="refuted", note="\n".join(each.objection for each in found.held))
        elif found.failure:
            run.warn(f"Attempt {attempt.iteration} could not be challenged: {found.failure.splitlines()[0]}")
    if is_open and verdict.status == "accepted":
        # An answer stands, even if a merge has since left nothing to ask about.
        answer = run.history.answer_to(f"approval-{attempt.iteration}")
        if answer and answer.choice != "accept":
            note = f"a person declined it ({verdict.note}){answer.reason and ': '}{answer.reason}"
            verdict = Verdict(status="rejected", note=note)
        elif not answer and (question := _hold(run, attempt, verdict)):
            if not run.history.question:  # or another lane's comes first, and this one waits behind it
                run.record(approvals.asked(run, question))
            publisher.publish()
            return {"route": "amend", "question": question.model_dump()}
    return {"route": _ROUTES.get(verdict.status, "rollback"), "verdict": verdict.model_dump()}


def _hold(run: Run, attempt: Attempt, verdict: Verdict) -> Question | None:
    approval, gain = run.config.approval, run.referee.comparison(attempt).gain()
    if approval.gain_over is not None and gain and gain.mean > approval.gain_over * abs(gain.before):
        concern = f"The gain is over {approval.gain_over:.0%}: {verdict.note}."
    elif approval.every_accept:
        concern = f"Every accept waits for a person: {verdict.note}."
    else:
        return None
    return Question(
        id=f"approval-{attempt.iteration}",
        kind="approval",
        subject=f"attempt {attempt.iteration}",
        current=attempt.description,
        concern=concern,
        attempt=attempt.iteration,
    )
