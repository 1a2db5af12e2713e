"""From scorecards to a verdict: the mean must rise, or the prompt get cheaper, and no case may veto it."""

from collections.abc import Sequence

from hillgraph.cases.comparing.sampling import USUAL, known
from hillgraph.cases.results import Results
from hillgraph.jobs.prompt import preflight
from hillgraph.jobs.prompt.saving import MARGIN, saved
from hillgraph.jobs.prompt.setup import Setup
from hillgraph.jobs.prompt.stored import Aim
from hillgraph.jobs.protocol import Attempt, Cases, Check, History, Repeats, RunView, Scorecard, Verdict
from hillgraph.jobs.referees.measurements import Request
from hillgraph.jobs.referees.referee import UNCLEAR
from hillgraph.runtime.stats import over_cases
from hillgraph.runtime.stats.comparison import Comparison
from hillgraph.runtime.text.formatting import count

VETO_ROUNDS = 5  # under noise, a veto rests on the median of this many
TURNS = 16  # measurements of each side in one trial


class PromptReferee(Repeats):
    """Where every case runs, the mean is one number, and noise is judged by repeating it."""

    def __init__(self, run: RunView, setup: Setup) -> None:
        super().__init__(run)
        self.setup, scale = setup, setup.rubric.scale
        # Where winners run every case, about one attempt in three is taken to win.
        usual = USUAL + setup.vetoes.exist * len(setup.corpus.tuning) // 3 if setup.sampling else 0
        self.cases = Cases(scale, usual, MARGIN * scale)

    def check_baseline(self, cards: Sequence[Scorecard]) -> list[Check]:
        checks = [] if cards[-1].failure else preflight.of_baseline(self.setup, Results.of(cards[-1]))
        return [*super().check_baseline(cards), *checks]

    def saving(self, before: Scorecard, after: Scorecard) -> str:
        return saved(Results.of(before), Results.of(after), self.setup.settings.minimize, over_cases.risk())

    def may_tie(self, attempt: Attempt) -> bool:
        old, new = (
            _hard_failures(Results.of(card), ()) if card else 0 for card in (attempt.before, attempt.after)
        )
        return self.setup.may_tie(attempt) or new < old

    def breach(self, cards: Sequence[Scorecard], baseline: Sequence[Scorecard]) -> str | None:
        if not (cards and baseline):
            return None
        return self.setup.vetoes.on_holdout(Results.of(baseline[0]), Results.of(cards[0]))

    def decide(self, attempt: Attempt, comparison: Comparison, history: History) -> Verdict | None:
        if failure := comparison.after.failure:
            return Verdict(status=failure, note=comparison.after.note)
        before, after = Results.of(comparison.before), Results.of(comparison.after)
        settings, is_pruning = self.setup.settings, bool(Aim.of(attempt).untried)
        saving = saved(before, after, settings.minimize)
        note, least, mended = f"{before.value:.4g} -> {after.value:.4g}", settings.min_improvement, 0
        if trial := after.trial:
            is_ahead = trial.gain > 0 and trial.gain >= least * (1 - 1e-9)
            is_kept = (trial.gain >= 0 if is_pruning or saving else is_ahead) and comparison.holds()
            kept = bool(is_kept) if trial.is_settled else None
            note += f"; of {len(after.ran)} cases run, {trial.rose} rose and {trial.fell} fell"
        else:
            # A hard check carries no score, so mending one is worth a tie. Under noise it may be luck.
            old, new = (_hard_failures(side, after.pasted) for side in (before, after))
            mended = 0 if comparison.noisy else max(0, old - new)
            kept = comparison.holds() if is_pruning or mended or saving else comparison.beats(least)
        if kept is None:
            return None
        if pasted := len({*after.pasted} - {*before.pasted}):
            note += f", with no credit for {count(pasted, 'pasted case')}"
        sides = ([*map(Results.of, side)] for side in (comparison.befores, comparison.afters))
        veto = self.setup.vetoes.first(*sides)
        if not kept:
            bar = f" of {least:g} or more" if least and not is_pruning else ""
            return Verdict(status="discarded", note=f"no gain{bar}: {note}" + (f"; {veto}" if veto else ""))
        if veto:
            settled = comparison.exhausted or len(comparison.afters) >= VETO_ROUNDS
            return Verdict(status="guard_failed", note=f"{veto} ({note})") if settled else None
        note += f", {before.length - after.length} characters shorter" if is_pruning else ""
        note += f", hard-check failures down by {mended}" if mended else ""
        return Verdict(status="accepted", note=f"{note}, {saving}" if saving else note)


def _hard_failures(results: Results, pasted: Sequence[str]) -> int:
    return sum(len(results.flaws[case].broken) for case in results.flaws.keys() - pasted)


class TrialReferee(PromptReferee):
    """Under a tight budget, the two sides take turns on the cases that their `Trial` asks for."""

    def exactness(self) -> list[Check]:
        detail = "a case that moves is run again, if answers can vary"
        return [Check(name="noise", passed=True, detail=detail)]

    def comparison(self, attempt: Attempt) -> Comparison:
        history, (befores, afters) = self.history_for(attempt), (side.drawn for side in self.sides(attempt))
        failed = [card for card in afters if card.failure]
        if failed or not afters:
            return Comparison([history.incumbent], failed)
        scored = [card for card in befores if not card.failure]
        before, after = self.setup.trial(attempt, scored, afters, known(history)).cards()
        return Comparison([before], [after])

    def weigh(self, attempt: Attempt) -> Verdict | Request:
        befores, afters = (len(side.drawn) for side in self.sides(attempt))
        if afters and (verdict := self.decide(attempt, self.comparison(attempt), self.history_for(attempt))):
            return verdict
        return UNCLEAR if befores >= TURNS else self.another(attempt, of_incumbent=befores < afters)
