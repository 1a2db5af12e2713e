"""The search's own figures are biased by selection, so the baseline and the result are compared afresh."""

from dataclasses import replace

from hillgraph.jobs.referees.measurements import Measurement, Request, next_of, scored, series
from hillgraph.jobs.referees.referee import Referee
from hillgraph.runtime.journal.records import Finished
from hillgraph.runtime.journal.values import Gain, Outcome, Split
from hillgraph.runtime.stats import noise_rule, over_cases, stall_watch
from hillgraph.runtime.stats.bounds import Finding
from hillgraph.runtime.stats.comparison import Comparison, varies
from hillgraph.runtime.stats.series import Series
from hillgraph.runtime.text.formatting import count, gain_in_words


class FinalComparison:
    """It keeps no state: each step reads the measurements so far from the history."""

    def __init__(self, referee: Referee) -> None:
        self.referee, self.run, self.history = referee, referee.run, referee.run.history
        self.policy, self.cases = referee.policy, referee.cases
        self.is_sampled = bool(self.cases and self.cases.sampled)
        # The final comparisons made before the run was extended. One commit is never compared twice.
        compared = [commit for commit in self.history.concluded if commit != self.history.base]
        self.repeats = [*dict.fromkeys([*compared, self.history.best])].index(self.history.best)

    # The outcome

    def conclude(self, spent_out: str) -> Finished | Request:
        if not (self.history.accepted or self.history.start.rival):
            why = (
                "No accepted change earned its place." if self.history.left_out else "No change was accepted."
            )
            return Finished(outcome="no_gain", conclusion=why)
        comparisons, trees = list[Comparison](), self.history.trees
        gains: dict[Split, Gain] = {}
        for split in self.referee.splits:
            found = self._compared(split)
            if not isinstance(found, Comparison):
                return _unmeasured(spent_out, gains.get("dev")) if spent_out else found
            if isinstance(gain := self._gain(split, found, gains.get("dev")), Finished):
                return gain
            comparisons.append(found)
            gains[split] = gain
            first, fresh, holdout = comparisons[0], next(iter(gains.values())), gains.get("holdout")
            figures = {"fresh": fresh, "holdout": holdout, "first": first.before, "final": first.after}
            is_sure = first.generalises() if self.is_sampled else first.is_sure
            saving = self.referee.saving(found.before, found.after)
            if fresh.low > 0 and not is_sure and not saving:
                level = f"{100 - 0.5**self.repeats:.10g}%"
                why = f"the gain is likely, but short of the {level} that it takes to confirm it."
                return Finished(outcome="inconclusive", conclusion=f"On fresh runs {why}", **figures)
        outcome, why = self._judged(fresh, holdout, bool(holdout) and comparisons[-1].generalises(trees))
        if saving and not (outcome == "confirmed" and is_sure):
            cheaper = self._cheaper(saving, comparisons[-1])
            if (outcome, cheaper[0]) != ("dev_only", "inconclusive"):
                outcome, why = cheaper
        if outcome in ("confirmed", "dev_only") and first.watch and first.watch.is_short:
            runs = count(len(first.watch.afters), "run")
            why += f" The budget allowed {runs} of the result, too few to rule out an occasional bad one."
        if hasty := [a for a in self.history.accepted if noise_rule.haste(a.care) and self.history.noisy]:
            self.run.warn(
                f"To fit the budget, {count(len(hasty), 'change')} on the branch won on very few runs. The "
                "final comparison tests only their sum, so one of them may do nothing, or a little harm."
            )
        return Finished(outcome=outcome, conclusion=why, **figures)

    def _gain(self, split: Split, found: Comparison, on_dev: Gain | None) -> Gain | Finished:
        """One split's gain; or the end, if a bound, a failure or a stall rules out any claim."""
        if (split == "dev" or self.cases) and (breach := self._breach(found)):
            where, seen = ("fresh runs", found.gain()) if split == "dev" else ("the hold-out", on_dev)
            return Finished(outcome="inconclusive", conclusion=f"On {where}, {breach}", fresh=seen)
        risk = noise_rule.REPORTED_RISK / (self.history.trees if split == "holdout" else 1)
        gain = found.gain(by_case=split == "holdout" or self.is_sampled, risk=risk)
        if gain is None or found.before.failure or found.after.failure:
            return _unmeasured(found.after.note if found.after.failure else found.before.note, on_dev)
        if any(side.failures for side in self._sides(split)):
            self.run.warn("A measurement failed during the final comparison, and was drawn again.")
        if found.watch and not found.watch.is_cleared:
            why = f"On fresh runs {found.watch}, which may cost more than it gains."
            return Finished(outcome="inconclusive", conclusion=why, fresh=gain)
        if found.whole and gain.low > 0 and (overall := found.whole.gain()):
            went = f"the whole score went {gain_in_words(overall.model_dump())}"
            if not found.whole.is_no_worse:
                why = f"A part of the score gained, but a loss in the rest may outweigh it: {went}."
                return Finished(outcome="inconclusive", conclusion=why, fresh=on_dev or gain)
            self.run.warn(f"{found.after.note} With the noise of the rest, {went}.")
        if stalls := len(found.stalls):
            self.run.warn(f"The final comparison leaves out {count(stalls, 'pair')} that a stall hit.")
        return gain

    def _judged(self, fresh: Gain, holdout: Gain | None, agrees: bool) -> tuple[Outcome, str]:
        kept = self.history.accepted
        if fresh.low <= 0 <= fresh.high and kept and not any(attempt.gained for attempt in kept):
            return "no_gain", "The score is as it was. The changes were kept as ties, such as a shorter text."
        if fresh.high <= 0:
            return "no_gain", "On fresh runs the final commit is no better than the baseline."
        if fresh.low <= 0:
            return "inconclusive", "On fresh runs the gain cannot be told from noise."
        if agrees:
            return "confirmed", "The gain held on fresh runs, and on the hold-out."
        if holdout:
            how = "is too small to be sure of on" if holdout.mean > 0 else "did not carry over to"
            return "dev_only", f"The gain held on what it was tuned on, but {how} the hold-out."
        if self.cases:
            why = "The gain held on the cases that it was tuned on. There is no hold-out to agree."
            return "dev_only", why
        return "confirmed", "The gain held on fresh runs."

    def _cheaper(self, saving: str, found: Comparison) -> tuple[Outcome, str]:
        """The outcome for a result that costs less, which only has to rule out a loss of score."""
        is_held_out, risk = self.policy.holdout, noise_rule.REPORTED_RISK / 2**self.repeats
        gain = found.gain(by_case=is_held_out or self.is_sampled, risk=risk / self.history.trees)
        assert gain and self.cases
        where = "the hold-out" if is_held_out else "the cases that it was tuned on"
        if gain.low <= -self.cases.tolerance:
            why = f"It uses {saving}, but a loss of {-gain.low:.2g} on {where} cannot be ruled out."
            return "inconclusive", why
        why = f"It uses {saving}, and a loss of {self.cases.tolerance:g} or more on {where} is ruled out."
        return "confirmed" if is_held_out else "dev_only", why

    def _breach(self, found: Comparison) -> str | None:
        if found.before.failure or found.after.failure:
            return found.after.note if found.after.failure in ("guard_failed", "refuted") else None
        objections = (finding.objection for finding in self._findings() if finding)
        return self.referee.breach(found.afters, found.befores) or next(filter(None, objections), None)

    def _findings(self) -> list[Finding | None]:
        """What the fresh runs say of each bound. None asks for another pair."""
        before, after = self._sides("dev")
        bounds = self.referee.bounds(series(self.history, "baseline").cards) if after.cards else []
        return [bound.judged(before.cards, after.cards, self.run.effort, self.repeats) for bound in bounds]

    @property
    def breaks_holdout(self) -> bool:
        before, after = self._sides("holdout")
        return after.is_broken and not before.is_broken

    def is_regression(self) -> bool | None:
        """For `compare`: the rival fails, breaks a bound, or is surely worse. None if the base failed."""
        found = self._compared(self.referee.splits[0])
        if not isinstance(found, Comparison) or found.before.failure:
            return None
        if found.after.failure or self.referee.breach(found.afters, found.befores):
            return True
        if any(finding and finding.is_broken for finding in self._findings()):
            return True
        held, (amount, share) = self.history.holdout, self.history.start.tolerance
        if held and held.high < -(amount + share * abs(held.before)):
            return True
        if self.is_sampled and (gain := found.gain(by_case=True, risk=over_cases.risk())):
            return gain.high < -found.tolerance
        return found.is_surely_worse(found.tolerance)

    # What to measure

    def _name(self, split: Split) -> str:
        return f"confirm-{self.repeats}.{split}" if self.repeats else f"confirm.{split}"

    def _sides(self, split: Split) -> tuple[Series, Series]:
        name = self._name(split)
        return series(self.history, f"{name}.before"), series(self.history, f"{name}.after", on_trial=True)

    @property
    def fresh_runs(self) -> tuple[Series, Series]:
        return self._sides("dev")

    def _compared(self, split: Split) -> Comparison | Request:
        history, (before, after) = self.history, self._sides(split)
        befores, afters = before.cards, after.cards
        was_noisy, (amount, share) = history.noisy and split == "dev", history.start.tolerance
        comparison = Comparison(
            befores,
            afters,
            self.policy.sign,
            noisy=was_noisy or varies(befores) or varies(afters),
            scatter=history.scatter if was_noisy else (),
            effort=self.run.effort,
            is_final=True,
            scale=self.cases.scale if self.cases else 1,
            may_stall=split == "dev" and self._may_stall,
            repeats=self.repeats,
            allowed=self._allowed(split),
            tolerance=amount + share * abs((history.baseline and history.baseline.value) or 0),
        )
        if any(card.failure for card in (*befores, *afters)):
            return replace(comparison, befores=befores or afters, afters=afters or befores)
        comparison = self.referee.focused(comparison, split)
        pairs = min(self._pairs(split, comparison), max(comparison.looks))
        is_short = min(len(befores), len(afters)) < pairs or (after.failures and after.in_doubt)
        is_short = is_short or (split == "dev" and None in self._findings())
        if not is_short and comparison.whole and comparison.first(pairs).generalises():
            # A gain in a part of the score may have been paid for by a small loss in all the rest.
            whole = comparison.whole.settled(pairs)
            if whole and not whole.is_no_worse:
                is_worse = (gain := whole.gain()) and gain.high < 0
                return whole if is_worse else replace(comparison.first(pairs), whole=whole)
            is_short, comparison = not whole, replace(comparison, whole=whole)
        if isinstance(found := comparison.turn if is_short else comparison.watched(pairs), Comparison):
            return found
        revision = self.run.base if found == "before" else history.best
        return next_of(history, f"{self._name(split)}.{found}", revision, "confirm", split)

    def _allowed(self, split: Split) -> int:
        """The measurements that the budget has for this split. A run that gave no score is lost to it."""
        if (limit := self.history.limit) is None:
            return stall_watch.UNLIMITED
        made = {each: sum(len(side.cards) for side in self._sides(each)) for each in self.referee.splits}
        left = limit - self.history.measured + made[split]
        if split == "holdout" or "holdout" not in made:
            return left
        left += made["holdout"]
        fewest = max(2 * noise_rule.HOLDOUT_PAIRS, left // 3) if self.history.noisy else left // 2
        return left - min(fewest, 2 * noise_rule.CONFIRM_PAIRS[self.run.effort])

    def _pairs(self, split: Split, so_far: Comparison) -> int:
        if (split == "holdout" and self.cases) or self.is_sampled:
            return 1  # its interval is over cases, which takes the noise in
        if so_far.noisy:
            return so_far.final_pairs
        starts = series(self.history, "baseline" if split == "dev" else "holdout").cards
        ends = [self.history.incumbent] if split == "dev" and self.history.accepted else []
        if varies([*starts, *so_far.befores]) or varies([*ends, *so_far.afters]):
            return noise_rule.CONFIRM_PAIRS[self.run.effort]  # whatever `noise` says
        return max(self._exact_pairs, 1 if ends else 2)

    @property
    def _has_cases(self) -> bool:
        return any(card.cases for card in scored(self.history, "baseline"))

    @property
    def _exact_pairs(self) -> int:
        """The pairs for a score that has not varied. One number can repeat by chance, unlike many cases."""
        return 1 if self.run.config.noise == "none" or self._has_cases else self.policy.baseline_rounds

    @property
    def _may_stall(self) -> bool:
        """A score over cases or from a model's answers has no stalls, and costs too much to watch."""
        return not (self.history.costs["baseline"][1].calls or self._has_cases)

    def size(self, noisy: bool) -> float:
        """What it is likely to cost, in measurements of the baseline."""
        run = self.run

        def units(split: Split) -> int:
            return len(run.job.units(Measurement(run.tree(run.base), "confirm", self.history, split), {}))

        if self.is_sampled:
            return 2 * units(self.referee.splits[0]) / len(series(self.history, "baseline").cards[0].cases)
        measurements = 2.0 * (noise_rule.CONFIRM_PAIRS[run.effort] if noisy else self._exact_pairs)
        if self.policy.holdout and self.cases:
            return measurements + 2 * units("holdout") / max(units("dev"), 1)
        watch = stall_watch.runs(run.effort) - measurements / 2 if noisy and self._may_stall else 0
        return measurements + watch + (max(measurements, 4) if self.policy.holdout else 0)


def _unmeasured(reason: str, fresh: Gain | None) -> Finished:
    if fresh and fresh.low > 0:
        why = f"The gain held on fresh runs, but the hold-out gave no score: {reason}"
        return Finished(outcome="dev_only", conclusion=why, fresh=fresh)
    why = f"The final comparison could not be made: {reason}"
    return Finished(outcome="inconclusive", conclusion=why, fresh=fresh)
