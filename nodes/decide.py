"""Weigh the candidate against the incumbent, and say what is to become of it."""

import random

from hillgraph.engine.publisher import publish
from hillgraph.engine.executor import measure, next_draw, series
from hillgraph.engine.run import Run
from hillgraph.engine.state import State
from hillgraph.runtime.stats.comparison import Comparison
from hillgraph.runtime.journal.values import Attempt, Gain, Question, Verdict
from hillgraph.runtime.stats.series import Series

ROUTES = {"accepted": "accept", "retry": "retry"}


def _sides(run: Run, attempt: Attempt) -> tuple[Series, Series]:
    return series(run, f"{attempt.iteration}.before"), series(
        run, f"{attempt.iteration}.after", on_trial=True
    )


def comparison_of(run: Run, attempt: Attempt) -> Comparison:
    history, (before, after) = run.history, _sides(run, attempt)
    # The incumbent's failure never costs the candidate: its recorded score stands in.
    befores = [history.incumbent] * len(after.cards) if before.is_broken else before.cards
    noisy = history.noisy and run.job.policy.compares
    return Comparison(
        befores or [history.incumbent], after.cards, run.job.policy.sign, noisy, history.scatter, run.effort
    )


def decide(run: Run, state: State) -> State:
    attempt = run.history.attempt(state["iteration"])
    if attempt.verdict:  # a replay
        return _routed(attempt.verdict)
    comparison, (before, after) = comparison_of(run, attempt), _sides(run, attempt)
    if not after.cards:
        return _resample(run, attempt, "after")
    is_paired = before.is_broken or len(before.cards) == len(after.cards)
    if comparison.noisy and not (comparison.after.failure or is_paired):
        return _resample(run, attempt, "before" if len(before.cards) < len(after.cards) else "after")
    verdict = run.job.decide(attempt, comparison, run.history)
    if verdict is None and not comparison.exhausted:
        # The order within a pair alternates, so that drift and warm-up favour neither side.
        return _resample(run, attempt, "before" if len(after.cards) % 2 and not before.is_broken else "after")
    if verdict and verdict.status == "accepted" and after.in_doubt and run.job.policy.compares:
        # Whether it fails more often than the incumbent takes draws of both, in an order with no rhythm.
        coin = random.Random(f"{attempt.iteration}.{len(after.drawn)}").choice((-0.5, 0.5))
        is_behind = len(before.drawn) + coin < len(after.drawn) and not before.is_broken
        return _resample(run, attempt, "before" if is_behind else "after")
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


def _resample(run: Run, attempt: Attempt, side: str) -> State:
    assert attempt.change
    wanted = next_draw(
        run,
        f"{attempt.iteration}.{side}",
        attempt.change.commit if side == "after" else attempt.change.parent,
        "candidate" if side == "after" else "incumbent",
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
