"""The final check. The search's own figures are biased by selection, so the headline is measured afresh."""

from hillgraph.engine import forecast
from hillgraph.engine.executor import draw, measure, next_draw, scored, series
from hillgraph.engine.run import Run
from hillgraph.engine.state import Draw, State
from hillgraph.runtime.stats import statistics
from hillgraph.runtime.stats.comparison import Comparison, varies
from hillgraph.runtime.journal.values import Gain, Outcome, Scorecard, Split
from hillgraph.runtime.stats.series import Series
from hillgraph.runtime.text.formatting import count


def confirm(run: Run, state: State) -> State:
    history = run.history
    if history.finished or not history.stop:
        return {"route": "finish" if history.finished else "reopen"}
    spent_out = (state.get("halt") or {}).get("detail", "")  # the budget ran out during this very check
    if not run.job.policy.compares:
        return _whole(run, spent_out)
    if not history.accepted:
        return finish(run, "no_gain", "No change was accepted.")
    gains: list[Gain] = []
    compared: list[Comparison] = []
    splits: list[Split] = ["dev", "holdout"] if run.job.policy.holdout else ["dev"]
    for split in splits:
        found = _compare(run, split)
        if not isinstance(found, Comparison):
            return _unmeasured(run, spent_out, gains) if spent_out else measure(run, found)
        gain = found.gain(by_case=split == "holdout")
        if gain is None or found.before.failure or found.after.failure:
            return _unmeasured(run, found.after.note if found.after.failure else found.before.note, gains)
        if any(side.failures for side in _sides(run, split)):
            run.warn("A measurement failed during the final comparison, and was drawn again.")
        if found.stalls:
            run.warn(f"The final comparison leaves out {count(len(found.stalls), 'pair')} that a stall hit.")
        gains.append(gain)
        compared.append(found)
        if split == "dev" and gain.low > 0 and not found.is_sure:
            why = "On fresh runs the gain is likely, but short of the 99% that it takes to confirm it."
            return finish(run, "inconclusive", why, gains=gains, final=found.after)
    return finish(run, *_judged(run, *gains), gains=gains, final=compared[0].after)


def _unmeasured(run: Run, reason: str, gains: list[Gain]) -> State:
    if gains and gains[0].low > 0:
        return finish(
            run,
            "dev_only",
            f"The gain held on fresh runs, but the hold-out gave no score: {reason}",
            gains=gains,
        )
    return finish(run, "inconclusive", f"The final comparison could not be made: {reason}", gains=gains)


def _sides(run: Run, split: Split) -> tuple[Series, Series]:
    return series(run, f"confirm.{split}.before"), series(run, f"confirm.{split}.after", on_trial=True)


def _compare(run: Run, split: Split) -> Comparison | Draw:
    history, policy = run.history, run.job.policy
    before, after = _sides(run, split)
    befores, afters = before.cards, after.cards
    is_noisy = history.noisy and split == "dev"
    comparison = Comparison(
        befores or afters,
        afters or befores,
        policy.sign,
        is_noisy or varies(befores) or varies(afters),
        history.scatter if is_noisy else (),
        run.effort,
        is_final=True,
    )
    if any(card.failure for card in (*befores, *afters)):
        return comparison
    if len(befores) == len(afters) >= _pairs(run, split, comparison) and not (
        after.failures and after.in_doubt
    ):
        return comparison
    first = len(befores) < len(afters) or (len(befores) == len(afters) and len(afters) % 2 == 0)
    side, revision = ("before", run.base) if first else ("after", history.best)
    return next_draw(run, f"confirm.{split}.{side}", revision, "confirm", split)


def _pairs(run: Run, split: Split, so_far: Comparison) -> int:
    if split == "holdout" and run.job.policy.tuned_on_cases:
        return 1  # its interval is over cases, which takes the noise in
    if so_far.noisy:
        return so_far.final_pairs
    if split == "holdout":
        starts, ends = series(run, "holdout").cards, []
    else:
        starts, ends = series(run, "baseline").cards, [run.history.incumbent]
    if varies([*starts, *so_far.befores]) or varies([*ends, *so_far.afters]):
        return statistics.CONFIRM_PAIRS[run.effort]  # it has been seen to vary, whatever `noise` says
    return max(forecast.exact_pairs(run), 1 if ends else 2)


def _judged(run: Run, fresh: Gain, holdout: Gain | None = None) -> tuple[Outcome, str]:
    if fresh.low <= 0 <= fresh.high and not any(attempt.gained for attempt in run.history.attempts):
        return "no_gain", "The score is as it was. The changes were kept as ties, such as a shorter text."
    if fresh.high <= 0:
        return "no_gain", "On fresh runs the final commit does not score above the baseline."
    if fresh.low <= 0:
        return "inconclusive", "On fresh runs the gain cannot be told from noise."
    if holdout and holdout.low > 0:
        return "confirmed", "The gain held on fresh runs, and on the hold-out."
    if holdout:
        how = "is too small to be sure of on" if holdout.mean > 0 else "did not carry over to"
        return "dev_only", f"The gain held on what it was tuned on, but {how} the hold-out."
    if run.job.policy.tuned_on_cases:
        return "dev_only", "The gain held on the cases that it was tuned on. There is no hold-out to agree."
    return "confirmed", "The gain held on fresh runs."


def _whole(run: Run, spent_out: str) -> State:
    """For a job that compares nothing: is all of the work there, together?"""
    history = run.history
    assert history.stop
    if history.stop.reason in ("budget", "max_iterations", "plateau") or spent_out:
        return finish(run, "inconclusive", f"The work is not finished: {spent_out or history.stop.detail}.")
    name = f"confirm.{len(history.reopened)}"
    if not (cards := scored(run, name)):
        return measure(run, draw(name, history.tip, "confirm"))
    if not cards[0].failure:
        return finish(run, "complete", "The whole contract holds.", final=cards[0])
    if run.job.reopens(cards[0], history):
        run.journal.append("reopened", card=cards[0])
        return {"route": "reopen"}
    return finish(run, "blocked", f"The final check still fails: {cards[0].note}", final=cards[0])


def finish(
    run: Run,
    outcome: Outcome,
    conclusion: str,
    gains: list[Gain] | None = None,
    final: Scorecard | None = None,
) -> State:
    fresh, holdout, *_ = [*(gains or []), None, None]
    run.journal.append(
        "finished", outcome=outcome, conclusion=conclusion, final=final, fresh=fresh, holdout=holdout
    )
    return {"route": "finish", "halt": None}
