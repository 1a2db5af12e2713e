"""Measure a tree that has some commits against one that lacks them, with as few runs as will tell."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from itertools import count
from statistics import fmean
from typing import NamedTuple

from hillgraph.jobs.referees.measurements import Request, next_of, series
from hillgraph.jobs.referees.referee import Referee
from hillgraph.runtime.journal.values import Gain, Scorecard, Split
from hillgraph.runtime.stats import noise_rule
from hillgraph.runtime.stats.comparison import Comparison, varies

RISK = 0.01  # at each look
BROKEN = Gain(before=0, after=0, mean=-1, low=-1, high=-1, pairs=0)  # only the tree with the commits fails


class Version(NamedTuple):
    commit: str
    tree: str


class Wanted(Exception):
    """The answer needs this measurement."""

    def __init__(self, request: Request) -> None:
        self.request = request


class Weighing:
    def __init__(self, referee: Referee) -> None:
        self.run, self.history, self.cases = referee.run, referee.run.history, referee.cases
        self.sign, self._focused = referee.policy.sign, referee.focused
        self.is_noisy = self.history.noisy or bool(self.cases and self.cases.sampled)
        self._scatter = {"dev": [*self.history.scatter], "holdout": []}

    def cards(
        self, version: Version, runs: int, split: Split, cases: Sequence[str], purpose: object
    ) -> list[Scorecard]:
        """That many measurements, or the first failure. Only those for the purpose `guard` run the guard."""
        key = repr((version.tree, split, [*cases], purpose)).encode()
        name = f"weed-{hashlib.sha256(key).hexdigest()[:12]}"
        cards = series(self.history, name, on_trial=True).cards[:runs]
        if len(cards) < runs and not any(card.failure for card in cards):
            request = next_of(self.history, name, version.commit, "confirm", split)
            request["round"] += purpose != "guard"
            raise Wanted(request | {"cases": [*cases]} if cases else request)
        return [card for card in cards if card.failure] or cards

    def gain(
        self, old: Version, new: Version, split: Split, most: int, cases: Sequence[str] = ()
    ) -> Gain | None:
        """From at most `most` pairs. None if `old` cannot be measured. An exact score is measured once."""
        by_case = bool(self.cases) and split == "holdout"
        purpose = (old.tree, new.tree, most) if self.is_noisy and not by_case else None
        for runs in count(1):
            sides = {one: self.cards(one, runs, split, cases, purpose) for one in (old, new)[:: (-1) ** runs]}
            if sides[old][0].failure or sides[new][0].failure:
                return None if sides[old][0].failure else BROKEN
            if by_case:
                return Comparison(sides[old], sides[new], scale=self.cases.scale if self.cases else 1).gain(
                    True
                )
            # A hold-out may be noisy though the metric is not, and only a repeat shows that.
            noisy = self.is_noisy or varies(sides[old]) or varies(sides[new])
            found = Comparison(sides[old], sides[new], self.sign, noisy, self._scatter[split])
            if runs > 2 and not found.scatter:  # the baseline ran the hold-out only once
                found = replace(found, scatter=[found.differences])
            gain = _over(cases, found) if cases else self._focused(found, split).gain(risk=RISK)
            assert gain
            if not noisy and (split == "dev" or runs > 1 or self.run.config.noise == "none"):
                return gain
            pairs = runs * max(len(cases), 1)
            is_futile = split == "dev" and gain.mean <= 0 and 3 * pairs >= most
            if pairs > 1 and (gain.low > 0 or gain.high < 0 or pairs >= most or is_futile):
                self._scatter[split] += [] if cases else [found.differences]
                return gain
        raise AssertionError


def _over(cases: Sequence[str], found: Comparison) -> Gain:
    """Each run of each case is a pair."""
    old, new = (
        [card.cases[case] for card in side for case in cases] for side in (found.befores, found.afters)
    )
    moves = [after - before for before, after in zip(old, new, strict=True)]
    low, high = noise_rule.interval(moves, risk=RISK) if found.noisy else (fmean(moves), fmean(moves))
    return Gain(before=fmean(old), after=fmean(new), mean=fmean(moves), low=low, high=high, pairs=len(moves))
