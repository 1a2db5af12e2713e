"""Keep a candidate only if it beats the incumbent, measuring both for as long as the noise demands."""

import random
from collections.abc import Sequence
from statistics import median

from hillgraph.jobs.referees.final_comparison import FinalComparison
from hillgraph.jobs.referees.measurements import Request, series
from hillgraph.jobs.referees.referee import UNCLEAR, Referee
from hillgraph.runtime.journal.history import History
from hillgraph.runtime.journal.records import Finished, Result
from hillgraph.runtime.journal.values import Attempt, Change, Check, Scorecard, Verdict
from hillgraph.runtime.stats.comparison import Comparison, pooled
from hillgraph.runtime.stats.noise_rule import RECENT_SAMPLES, haste, noise
from hillgraph.runtime.text.files import clip

STALE = 20  # the attempts for which the incumbent's last sample serves, at no care
SHIFTED = 3  # this many standard deviations from its others, it does not: the machine may have changed


class Repeats(Referee):
    compares = True

    def decide(self, attempt: Attempt, comparison: Comparison, history: History) -> Verdict | None:
        before, after = comparison.before, comparison.after
        if after.failure:
            return Verdict(status=after.failure, note=after.note)
        margin = self.policy.margin(before.value or 0)
        kept = comparison.holds() if self.policy.ties == "keep" else comparison.beats(margin)
        if kept is None:
            return None
        note = f"{before.value:.6g} -> {after.value:.6g}"
        return Verdict(status="accepted" if kept else "discarded", note=note if kept else f"no gain: {note}")

    def unchanged(self, last_words: str) -> Verdict:
        said = f": {clip(last_words, 200)}" if last_words else ""
        return Verdict(status="no_change", note=f"the mutator changed nothing{said}")

    def repeated(self, change: Change) -> Verdict | None:
        if earlier := self._settled_by(change.tree):
            why = f"the same tree as attempt {earlier}"
        elif change.tree in (self.run.tree(change.parent).sha, self.run.tree(self.run.base).sha):
            why = "it only undoes earlier changes"
        else:
            return None
        return Verdict(status="discarded", note=f"{why}, so it is not measured again")

    def _settled_by(self, tree: str) -> int | None:
        """The attempt that judged this tree. One that lost within the noise gets a second chance."""
        history = self.run.history
        if not (first := history.tried.get(tree)):
            return None
        attempt = history.attempt(first)
        is_narrow = attempt.status == "discarded" and history.noisy and attempt.gain and attempt.gain.high > 0
        later = (
            a for a in history.attempts if a is not attempt and a.change and a.change.tree == tree and a.gain
        )
        return next((a.iteration for a in later), None) if is_narrow else first

    def exactness(self) -> list[Check]:
        repeated = self.run.history.trusted_measurements - self.run.history.trusted_failures > 1
        detail = (
            "none seen, so any gain can be detected" if repeated else "taken to be none, without a repeat"
        )
        return [Check(name="noise", passed=True, detail=detail)]

    def comparison(self, attempt: Attempt) -> Comparison:
        run, history, (before, after) = self.run, self.history_for(attempt), self.sides(attempt)
        # The incumbent's failure never costs the candidate: its recorded score stands in.
        befores = [history.incumbent] * len(after.cards) if before.is_broken else before.cards
        recent, may_borrow = self._recent(attempt) if history.noisy else ([], False)
        befores = befores or ([recent.pop()] if may_borrow else [])
        is_ahead = history.noisy and 0 < len(befores) < len(after.cards) and not pooled(after.cards).failure
        pairs = len(befores) if is_ahead else len(after.cards)
        return Comparison(
            befores or [history.incumbent],
            after.cards[:pairs],
            self.policy.sign,
            history.noisy,
            history.scatter,
            run.effort,
            recent=recent,
            unpaired=after.cards[pairs:],
            care=attempt.care,
        )

    def whole(self, cards: Sequence[Scorecard]) -> list[Scorecard]:
        """Those that measured all of the score. Only they are borrowed, or tell of the run's noise."""
        return [*cards]

    def _recent(self, attempt: Attempt) -> tuple[list[Scorecard], bool]:
        """The incumbent's latest measurements: against other candidates, and when it took the lead.

        And whether a short budget lets the last of them stand in for a fresh one.
        """
        history, cards, age = self.history_for(attempt), list[Scorecard](), 0
        for earlier in reversed(history.attempts):
            if len(cards) >= RECENT_SAMPLES:
                break
            if earlier.change and earlier.status == "accepted" and earlier.change.commit == history.best:
                cards = self.sides(earlier)[1].cards + cards
                break
            if earlier.change and earlier.change.parent == history.tip:
                cards = self.sides(earlier)[0].cards + cards
            age += not cards
        else:
            cards = series(history, "baseline").cards + cards
        cards = self.whole(cards)
        values = [card.value for card in cards[-RECENT_SAMPLES:] if card.value is not None]
        is_fresh = bool(values) and age < STALE * haste(attempt.care)
        return cards, is_fresh and abs(values[-1] - median(values)) <= SHIFTED * noise(history.scatter)

    def weigh(self, attempt: Attempt) -> Verdict | Request:
        comparison, (before, after) = self.comparison(attempt), self.sides(attempt)
        if not after.cards:
            return self.another(attempt)
        is_paired = before.is_broken or len(before.cards) == len(after.cards)
        is_paired = is_paired or (not before.cards and comparison.noisy and self._recent(attempt)[1])
        if comparison.noisy and not (comparison.after.failure or is_paired or comparison.unpaired):
            return self.another(attempt, of_incumbent=len(before.cards) < len(after.cards))
        verdict = self.decide(attempt, comparison, self.history_for(attempt))
        if comparison.unpaired and not (verdict and (verdict.status == "discarded" or haste(attempt.care))):
            return self.another(attempt, of_incumbent=True)
        if verdict is None and not comparison.exhausted:
            # The candidate opens the second pair too, as two of its samples may be enough to discard it.
            # After that the order alternates, so that drift and warm-up favour neither side.
            return self.another(attempt, of_incumbent=len(after.cards) % 2 == 0 and not before.is_broken)
        if verdict and verdict.status == "accepted" and after.in_doubt:
            # Whether it fails more often than the incumbent takes runs of both, in an order with no rhythm.
            coin = random.Random(f"{attempt.iteration}.{len(after.drawn)}").choice((1, 0))
            is_behind = len(before.drawn) < len(after.drawn) + coin and not before.is_broken
            return self.another(attempt, of_incumbent=is_behind)
        return verdict or UNCLEAR

    def result(self, attempt: Attempt, verdict: Verdict) -> tuple[Result, list[list[float]]]:
        if not (comparison := self.comparison(attempt)).afters:
            return Result(verdict=verdict), []
        result = Result(
            verdict=verdict, before=comparison.before, after=comparison.after, gain=comparison.gain()
        )
        befores, afters = (self.whole(side.cards) for side in self.sides(attempt))
        recent = self._recent(attempt)[0]
        measured = Comparison(befores, afters, self.policy.sign, self.run.history.noisy, recent=recent)
        return result, [] if comparison.after.failure else measured.added_scatter

    def final_measurements(self, noisy: bool) -> float:
        return FinalComparison(self).size(noisy)

    def conclude(self, spent_out: str) -> Finished | Request:
        return FinalComparison(self).conclude(spent_out)
