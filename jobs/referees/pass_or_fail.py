"""Judge each candidate alone, and at the end check that all of the work holds together."""

from hillgraph.jobs.referees.measurements import Request, next_of, scored
from hillgraph.jobs.referees.referee import UNCLEAR, Referee
from hillgraph.runtime.journal.history import History
from hillgraph.runtime.journal.records import Finished, Reopened, Result
from hillgraph.runtime.journal.values import Attempt, Scorecard, Verdict
from hillgraph.runtime.stats.comparison import Comparison


class PassOrFail(Referee):
    completion = "The work passes its final check as a whole."

    def decide(self, attempt: Attempt, comparison: Comparison, history: History) -> Verdict | None:
        return Verdict(status=comparison.after.failure or "accepted", note=comparison.after.note)

    def reopens(self, card: Scorecard, history: History) -> bool:
        """Whether a failed final check sends the run back to work."""
        return False

    def comparison(self, attempt: Attempt) -> Comparison:
        return Comparison(
            [self.history_for(attempt).incumbent], self.sides(attempt)[1].cards, self.policy.sign
        )

    def weigh(self, attempt: Attempt) -> Verdict | Request:
        if not (comparison := self.comparison(attempt)).afters:
            return self.another(attempt)
        return self.decide(attempt, comparison, self.history_for(attempt)) or UNCLEAR

    def result(self, attempt: Attempt, verdict: Verdict) -> tuple[Result, list[list[float]]]:
        if not (comparison := self.comparison(attempt)).afters:
            return Result(verdict=verdict), []
        return Result(verdict=verdict, before=comparison.before, after=comparison.after), []

    def final_measurements(self, noisy: bool) -> float:
        return 1

    def conclude(self, spent_out: str) -> Finished | Reopened | Request:
        history = self.run.history
        assert history.stop
        if history.stop.reason in ("budget", "max_iterations", "plateau") or spent_out:
            why = spent_out or history.stop.detail
            return Finished(outcome="inconclusive", conclusion=f"The work is not finished: {why}.")
        name = f"confirm.{len(history.reopened)}"
        if not (cards := scored(history, name)):
            return next_of(history, name, history.tip, "confirm")
        if not (card := cards[0]).failure:
            return Finished(outcome="complete", conclusion=self.completion, final=card)
        if self.reopens(card, history):
            return Reopened(card=card)
        return Finished(outcome="blocked", conclusion=f"The final check still fails: {card.note}", final=card)
