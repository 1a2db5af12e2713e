"""The final check. The search's own figures are biased by selection, so the headline is measured afresh."""

from hillgraph.nodes.measuring import draw, measure, scored
from hillgraph.nodes.run import Run
from hillgraph.nodes.state import Draw, State
from hillgraph.runtime import statistics
from hillgraph.runtime.comparison import Comparison, pooled, varies
from hillgraph.runtime.records import Gain, Outcome, Scorecard, Split

REDRAWS = 2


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
    splits: list[Split] = ["dev", "holdout"] if run.job.policy.holdout else ["dev"]
    for split in splits:
        found = _compare(run, split)
        if not isinstance(found, Comparison):
            return _unmeasured(run, spent_out, gains) if spent_out else measure(run, found)
        gain = found.gain(by_case=split == "holdout")
        if gain is None or found.before.failure or found.after.failure:
            return _unmeasured(run, found.after.note if found.after.failure else found.before.note, gains)
        gains.append(gain)
        if any(
            card.failure for side in ("before", "after") for card in scored(run, f"confirm.{split}.{side}")
        ):
            run.warn("A measurement failed during the final comparison, and was drawn again.")
    return finish(
        run, *_judged(run, *gains), gains=gains, final=pooled(_surviving(scored(run, "confirm.dev.after")))
    )


def _unmeasured(run: Run, reason: str, gains: list[Gain]) -> State:
    if gains and gains[0].low > 0:
        return finish(
            run,
            "dev_only",
            f"The gain held on fresh runs, but the hold-out gave no score: {reason}",
            gains=gains,
        )
    return finish(run, "inconclusive", f"The final comparison could not be made: {reason}", gains=gains)


def _surviving(cards: list[Scorecard]) -> list[Scorecard]:
    """One passing crash must not cost the night's verdict, so that round is drawn again."""
    passing = [card for card in cards if card.failure in ("crashed", "timeout")]
    return [card for card in cards if card not in passing] if len(passing) <= REDRAWS else cards


def _compare(run: Run, split: Split) -> Comparison | Draw:
    history = run.history
    drawn = {side: scored(run, f"confirm.{split}.{side}") for side in ("before", "after")}
    befores, afters = (_surviving(cards) for cards in drawn.values())
    noisy = varies(befores) or varies(afters) or (history.noisy and split == "dev")
    if split == "holdout" and run.job.policy.tuned_on_cases:
        rounds = 1  # its interval is over cases, which takes the noise in
    elif noisy:
        rounds = statistics.CONFIRM_PAIRS[run.effort]
    else:  # one round, if it repeats what the search recorded; else a second, to see whether it is noise
        assert history.baseline
        recorded = (
            split == "dev"
            and not varies([history.baseline, *befores])
            and not varies([history.incumbent, *afters])
        )
        rounds = 1 if recorded or run.config.noise == "none" else 2
    turn = min(len(befores), len(afters))
    if turn >= rounds or any(card.failure for card in (*befores, *afters)):
        scatter = history.scatter if history.noisy and split == "dev" else ()
        return Comparison(
            befores or afters, afters or befores, run.job.policy.sign, noisy, scatter, run.effort
        )
    first = len(befores) < len(afters) or (len(befores) == len(afters) and turn % 2 == 0)
    side, revision = ("before", run.base) if first else ("after", history.best)
    return draw(f"confirm.{split}.{side}", revision, "confirm", len(drawn[side]), split)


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
