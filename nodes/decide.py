"""Weigh the candidate against the incumbent, and say what is to become of it."""

from hillgraph.nodes.delivery import publish
from hillgraph.nodes.measuring import draw, measure, scored
from hillgraph.nodes.run import Run
from hillgraph.nodes.state import State
from hillgraph.runtime.comparison import Comparison
from hillgraph.runtime.records import Attempt, Gain, Question, Verdict

ROUTES = {"accepted": "accept", "retry": "retry"}


def comparison_of(run: Run, attempt: Attempt) -> Comparison:
    history, afters = run.history, scored(run, f"{attempt.iteration}.after")
    befores = scored(run, f"{attempt.iteration}.before") or [history.incumbent]
    noisy = history.noisy and run.job.policy.compares
    return Comparison(befores, afters, run.job.policy.sign, noisy, history.scatter, run.effort)


def decide(run: Run, state: State) -> State:
    attempt = run.history.attempt(state["iteration"])
    if attempt.verdict:  # a replay
        return _routed(attempt.verdict)
    comparison = comparison_of(run, attempt)
    befores, afters = len(scored(run, f"{attempt.iteration}.before")), len(comparison.afters)
    if comparison.noisy and not comparison.after.failure:
        if comparison.before.failure:
            return _routed(
                Verdict(
                    status="crashed", note=f"the incumbent could not be measured: {comparison.before.note}"
                )
            )
        if befores != afters:
            return _resample(run, attempt, "before" if befores < afters else "after", min(befores, afters))
    verdict = run.job.decide(attempt, comparison, run.history)
    if verdict is None and not comparison.exhausted:
        # The order within a pair alternates, so that drift and warm-up favour neither side.
        return _resample(run, attempt, "before" if afters % 2 else "after", afters)
    verdict = verdict or Verdict(status="discarded", note="no clear gain within the sampling limit")
    if verdict.status == "accepted" and (question := _hold(run, attempt, comparison.gain(), verdict)):
        answer = run.history.answer_to(question.id)
        if answer is None:
            run.journal.append("asked", question=question)
            publish(run)
            return {"route": "amend", "question": question.model_dump()}
        if answer.choice != "accept":
            verdict = Verdict(status="rejected", note=f"a person declined it ({verdict.note})")
    return _routed(verdict)


def _routed(verdict: Verdict) -> State:
    return {"route": ROUTES.get(verdict.status, "rollback"), "verdict": verdict.model_dump()}


def _resample(run: Run, attempt: Attempt, side: str, turn: int) -> State:
    assert attempt.change
    revision = attempt.change.commit if side == "after" else attempt.change.parent
    wanted = draw(
        f"{attempt.iteration}.{side}",
        revision,
        "candidate" if side == "after" else "incumbent",
        turn,
        iteration=attempt.iteration,
    )
    return measure(run, wanted) | {"route": "resample"}


def _hold(run: Run, attempt: Attempt, gain: Gain | None, verdict: Verdict) -> Question | None:
    approval = run.config.approval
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
        concern=f"{concern} `hillgraph show {attempt.iteration}` has the diff.",
    )
