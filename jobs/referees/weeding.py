"""Leave out the accepted commits that do nothing, help only the benchmark, or harm the hold-out.

It keeps no state: each call replays its decisions from the history, as far as the first missing measurement.
"""

import math
from collections.abc import Callable, Collection, Sequence
from functools import cached_property
from typing import Any

from hillgraph.jobs.referees.final_comparison import FinalComparison
from hillgraph.jobs.referees.measurements import Request, series
from hillgraph.jobs.referees.referee import Referee
from hillgraph.jobs.referees.weighing import BROKEN, Version, Wanted, Weighing
from hillgraph.runtime.journal.records import Finished, Weeded
from hillgraph.runtime.journal.values import Attempt, Gain, Scorecard, Split
from hillgraph.runtime.stats import noise_rule
from hillgraph.runtime.text.formatting import pair

CARRIED = 1 / 3  # a gain helps only the benchmark if the hold-out surely gets less of it than this
CASE_PAIRS, MOST_CASES = 12, 4  # for one commit, where a pair is one case; more for several
Move = Callable[[str, int], Version | None]
"""An attempt's change on top of another commit, unless it conflicts there."""


def size(referee: Referee, commits: float, noisy: bool) -> float:
    """What weeding this many commits is likely to cost, in measurements of the baseline."""
    history, cases = referee.run.history, referee.cases
    if cases and cases.sampled:  # most rewrites of a prompt overlap, so few can be weighed alone
        return 4 * CASE_PAIRS / len(history.cards["baseline.0"].cases)
    if not referee.compares or commits < 2:
        return 0
    each = 6 if noisy and not cases else 1.5
    return commits * each * (2 if referee.policy.holdout else 1) + (12 if noisy else 0)


class Weeding:
    def __init__(self, referee: Referee, move: Move) -> None:
        self.referee, self.move, self.run, self.history = referee, move, referee.run, referee.run.history
        self.cases, self.weighing = referee.cases, Weighing(referee)
        self.is_sampled = bool(self.cases and self.cases.sampled)
        self.pairs = noise_rule.EARLY_PAIRS[self.run.effort], noise_rule.MAX_PAIRS[self.run.effort]
        # What an earlier end of the run delivered stays, as it may have been merged by now.
        attempts = self.history.attempts if referee.compares else ()
        since = max((made for made in self.history.weeded if made < len(attempts)), default=0)
        self.attempts = {a.iteration: a for a in attempts[since:] if a.status == "accepted"}
        self.changes = {n: attempt.change for n, attempt in self.attempts.items() if attempt.change}
        self.pinned = {n for n, a in self.attempts.items() if a.verdict and a.verdict.remarks.overridden}
        self.left_out = {n: why for n, why in self.history.left_out.items() if n in self.attempts}
        self.doubts: dict[Split, dict[int, float]] = {"dev": {}, "holdout": {}}  # left out, and their gains
        self.proven = {*self.pinned}
        self.choices = 0  # that the hold-out has made

    @property
    def is_due(self) -> bool:
        return bool(self.attempts) and len(self.history.attempts) not in self.history.weeded

    def step(self, spare: float) -> Weeded | Request:
        """`spare`: the measurements that the budget has room for, besides the final comparison."""
        is_first = self.history.accepted[0].iteration in self.attempts
        is_alone = is_first and len(self.attempts) == 1
        waiting = [] if is_alone else [n for n in self.attempts if n not in self.pinned]
        try:
            self._leave_out_the_refuted()
            if is_first and self.is_sampled:  # a tight budget may pay for one test, so the whole comes first
                whole = self._gain([], self.kept, "dev", is_joint=True)
                self.proven.update(self.kept if whole and whole.low > 0 else ())
                waiting = waiting if self.proven else []
            for n in reversed([n for n in waiting if n in self.kept]):
                self._examine(n)
            self._reconsider("dev")
            self._reconsider("holdout")
        except Wanted as wanted:
            if spare > len(self._rewritten()):  # those have yet to be guarded
                return wanted.request
            self.run.warn("The budget ran out before every accepted change could be weighed again.")
            doubts = self.doubts["dev"] | self.doubts["holdout"]
            self._restore([n for n, gain in doubts.items() if gain > 0 or self.is_sampled])
        if is_doubted := is_first and self.proven.isdisjoint(self.kept):
            self._restore(self.doubts["dev"])  # the final comparison has the last word on them all
        try:
            card = self._guarded()
        except Wanted as wanted:
            if spare > 0:
                return wanted.request
            self.run.warn(
                "The budget ran out before the branch could be guarded without its useless commits."
            )
            card, self.left_out = None, {n: self.left_out[n] for n in self._after(self.kept[-1])}
        # Cases share their risk among the trees that they might have chosen. A metric's runs are fresh.
        trees = 4 * 2**self.choices * math.comb(len(self.attempts), self.choices)
        return self._record(card, is_doubted=is_doubted, trees=trees if self.cases and self.choices else 1)

    def withdrawal(self, end: Finished) -> Weeded | None:
        """Leave the rest out too, if the final comparison holds that against them."""
        if not (self.kept and end.fresh) or end.outcome == "confirmed" or self.pinned:
            return None
        claim = None if any(self.referee.may_tie(self.attempts[n]) for n in self.kept) else end.fresh
        held = BROKEN if FinalComparison(self.referee).breaks_holdout else end.holdout
        why = held and self._objection(held, claim, is_final=True)
        if end.fresh.high < 0 or (claim and claim.low <= 0 and (claim.mean < 0 or self.history.is_doubted)):
            why = f"the final comparison shows no gain {_figures(end.fresh)}"
            why += f". {end.conclusion}" if end.outcome == "inconclusive" else ""
        self.left_out |= dict.fromkeys(self.kept, why) if why else {}
        return self._record(None, compared=self.history.best) if why else None

    def _record(self, card: Scorecard | None, **more: Any) -> Weeded:
        commits = {n: version.commit for n, version in self._rewritten().items()}
        tip = self._tip(self.kept).commit
        return Weeded(left_out=self.left_out, commits=commits, tip=tip, card=card, **more)

    # The branch, with some of its commits

    @property
    def kept(self) -> list[int]:
        return [n for n in self.attempts if n not in self.left_out]

    def _after(self, n: int) -> list[int]:
        return [*self.attempts][[*self.attempts].index(n) + 1 :]

    @cached_property
    def _root(self) -> Version:
        parent = next(iter(self.changes.values())).parent
        return Version(parent, self.run.tree(parent).sha)

    def _branch(self, wanted: Collection[int], *, skips: bool = False) -> dict[int, Version]:
        """Their commits, in order, as far as the first change that conflicts, unless that is skipped."""
        branch, tip = dict[int, Version](), self._root
        for place, (n, change) in enumerate(self.changes.items()):
            own = Version(change.commit, change.tree) if len(branch) == place else None
            if n in wanted and (version := own or self.move(tip.commit, n)):
                branch[n] = tip = version
            elif n in wanted and not skips:
                break
        return branch

    def _tip(self, wanted: Collection[int]) -> Version:
        return [self._root, *self._branch(wanted, skips=True).values()][-1]

    def _rewritten(self) -> dict[int, Version]:
        return {n: one for n, one in self._branch(self.kept).items() if one.commit != self.changes[n].commit}

    def _restore(self, attempts: Collection[int]) -> None:
        if (back := self._branch([*self.kept, *attempts], skips=True)).keys() >= {*self.kept}:
            self.left_out = {n: why for n, why in self.left_out.items() if n not in back}

    # Each commit, and then the doubtful ones together

    def _leave_out_the_refuted(self) -> None:
        """A lane may find a witness after another has landed a change with the same fault."""

        def is_refuted(n: int) -> bool:
            return self._card(n, self._branch(self.kept)[n]).failure == "refuted"

        is_possible = self.history.standing and self.run.config.search.parallel > 1 and not self.pinned
        while is_possible and self.kept and is_refuted(self.kept[-1]):
            n = next(filter(is_refuted, self.kept))
            group = self.kept - self._branch({*self.kept} - {n}, skips=True).keys()
            self.left_out |= dict.fromkeys(group, f"it builds on attempt {n}")
            self.left_out[n] = "a witness that another lane found holds against it"

    def _examine(self, n: int) -> None:
        kept, others = self.kept, [m for m in self.kept if m != n]
        claim = None if self.referee.may_tie(self.attempts[n]) else self.attempts[n].gain
        if len(self._branch(others)) < len(others):
            self._examine_with_dependents(n, claim)
            return
        # A commit that games the benchmark hides an honest gain there, but not on the hold-out.
        held = None if self.cases else self._held(others, kept)
        is_known = (held and held.low > 0) or (n == kept[-1] and not self.weighing.is_noisy)
        gain = self._gain(others, kept, "dev") if claim and not is_known else None
        if gain and gain.low <= 0:
            where = " on the cases that it mended" if self.cases else ""
            self.left_out[n] = f"it shows no gain{where} {_figures(gain)}"
            self.doubts["dev"] |= {n: gain.mean} if gain.low < gain.high else {}
        elif (held := held or self._held(others, kept)) and (why := self._objection(held, claim)):
            self.left_out[n], self.choices = why, self.choices + 1
            self.doubts["holdout"] |= {n: held.mean} if held.high > 0 and not self.cases else {}
        else:
            self.proven.add(n)

    def _examine_with_dependents(self, n: int, claim: Gain | None) -> None:
        """Later commits change its lines, so it is judged where it stands, and can only go with them."""
        earlier = self.kept[: self.kept.index(n)]
        if not ((held := self._held(earlier, [*earlier, n])) and (why := self._objection(held, claim))):
            return
        rest = [*self._branch({*self.kept} - {n}, skips=True)]
        group = [m for m in self.kept if m not in rest]
        if self.pinned.isdisjoint(group) and (together := self._held(rest, self.kept)) and together.mean <= 0:
            self.left_out |= dict.fromkeys(group, f"it builds on attempt {n}") | {n: why}
            self.choices += 1
        else:
            self.run.warn(f"Attempt {n} stays, as attempt {group[1]} builds on it, though {why}.")

    def _reconsider(self, split: Split) -> None:
        """Gains that are each lost in the noise may add up. While they do, the likelier half comes back."""
        while doubts := self.doubts[split]:
            gain = self._gain(self.kept, [*self.kept, *doubts], split, is_joint=True)
            if not gain or gain.low <= 0:
                return
            likelier = sorted(doubts, key=doubts.__getitem__)[len(doubts) // 2 :]
            back = likelier if self._branch([*self.kept, *likelier]).keys() >= {*likelier} else [*doubts]
            self._restore(back)
            self.proven.update(back)
            self.doubts[split] = {n: gain for n, gain in doubts.items() if n not in back}

    def _gain(self, old: list[int], new: list[int], split: Split, is_joint: bool = False) -> Gain | None:
        cases, most = [], self.pairs[is_joint]
        if self.cases and split == "dev" and (self.is_sampled or not is_joint):
            times = 1 + is_joint if self.is_sampled else 3
            cases = _mended([self.attempts[n] for n in new if n not in old]) or self._some_cases
            cases, most = cases[: MOST_CASES * times], CASE_PAIRS * times
        return self.weighing.gain(self._tip(old), self._tip(new), split, most, cases)

    @property
    def _some_cases(self) -> list[str]:
        return (
            [*self.history.baseline.cases][: 2 * CASE_PAIRS] if self.history.baseline and self.cases else []
        )

    def _held(self, old: list[int], new: list[int]) -> Gain | None:
        """A tight budget pays for the hold-out only once, in the final comparison."""
        is_paid_for = self.referee.policy.holdout and not self.is_sampled
        return self._gain(old, new, "holdout") if is_paid_for else None

    def _objection(self, held: Gain, claim: Gain | None, is_final: bool = False) -> str:
        """What the hold-out has against a change that gained `claim` on the benchmark."""
        if held is BROKEN:
            return "the hold-out fails with it"
        is_believed = claim and self.cases and (is_final or not self.weighing.is_noisy)
        if held.high < 0 or (held.mean < 0 and is_believed):
            return f"it harms the hold-out {_figures(held)}"
        if not claim or claim.mean <= 0 or held.low > 0 or self.is_sampled:
            return ""
        scale = 1 if self.cases else abs(held.before / claim.before) if claim.before else 0
        is_lost = held.high <= CARRIED * claim.mean * scale
        return f"it helps the benchmark, but not the hold-out {_figures(held)}" if is_lost else ""

    # What remains

    def _guarded(self) -> Scorecard | None:
        """Bring back what a rewritten commit needs to pass the guard. Returns the last one's scorecard."""
        while failing := next((n for n, one in self._rewritten().items() if self._fails(n, one)), None):
            missing = [n for n in reversed(self.attempts) if n in self.left_out and failing in self._after(n)]
            tries = ((n, self._branch([*self.kept, n])) for n in missing)
            whole = ((n, branch[failing]) for n, branch in tries if branch.keys() > {*self.kept})
            for n in next(([n] for n, version in whole if not self._fails(failing, version)), missing):
                why = self.left_out.pop(n)
                self.run.warn(f"Attempt {n} stays, as attempt {failing} fails without it, though {why}.")
            stranded = self.kept - self._branch(self.kept, skips=True).keys()
            self.left_out |= dict.fromkeys(stranded, "it conflicts with the rest")
        return next((self._card(n, one) for n, one in reversed(self._rewritten().items())), None)

    def _card(self, n: int, version: Version) -> Scorecard:
        """An extended run goes on from the last one's. For the others, one case is enough."""
        cases = self._some_cases[: 1 if n != self.kept[-1] else None if self.is_sampled else 0]
        return self.weighing.cards(version, 1, "dev", cases, "guard")[0]

    def _fails(self, n: int, version: Version) -> bool:
        card, starts = self._card(n, version), series(self.history, "baseline").cards
        found = (bound.judged(starts, [card], self.run.effort) for bound in self.referee.bounds(starts))
        return bool(card.failure) or any(finding and finding.is_broken for finding in found)


def _mended(attempts: Sequence[Attempt]) -> list[str]:
    """The cases that rose when they were accepted, by most first."""
    sides = [(a.before.cases, a.after.cases) for a in attempts if a.before and a.after]
    rises = [(old[case] - new[case], case) for old, new in sides for case in new.keys() & old.keys()]
    return [*dict.fromkeys(case for fall, case in sorted(rises) if fall < 0)]


def _figures(gain: Gain) -> str:
    return "" if gain is BROKEN else "({} without it, {} with it)".format(*pair(gain.before, gain.after))
