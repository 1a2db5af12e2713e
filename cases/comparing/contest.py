"""The trial for a run in which most changes break some cases while they mend others.

The failures that the mutator saw then overstate a change's gain, and a short sample misses its harm. So the
mutator is shown only a few, and both prompts run the same other cases until one is ahead.
"""

import random
from collections.abc import Collection, Mapping
from functools import cached_property
from statistics import median

from hillgraph.cases.comparing.sampling import BATCH, Batches
from hillgraph.cases.comparing.trial import Trial
from hillgraph.cases.results import Findings, Marked
from hillgraph.runtime.journal.history import History

HARM = 0.03  # the share of its sample that the usual change has to break
SHOWN = 3
SHOWN_WORTH = 0.3  # of a case, for mending one that the mutator saw
LOSS, WIN = -1, 2  # the leads, in cases, that end it


def is_contested(history: History) -> bool:
    trials = (attempt.after.data.get("trial") for attempt in history.attempts if attempt.after)
    harms = [harm for trial in trials if trial and (harm := Findings(**trial).harm) is not None]
    return bool(harms) and median(harms) >= HARM


class Contest(Trial):
    def _probes(self, pasted: Collection[str]) -> list[str]:
        return [case for case in super()._probes(pasted) if case in (self.aim.probes or ())]

    def _sample(
        self, pasted: Collection[str], marks: Mapping[str, Marked], moves: Mapping[str, float] | None
    ) -> Batches:
        if moves is None:
            yield from super()._sample(pasted, marks, moves)
        elif 2 * sum(move > 0 for move in moves.values()) >= len(moves):
            yield self._cases(self._next({*pasted, *marks}, BATCH))

    def _next(self, done: Collection[str], count: int) -> list[str]:
        """Those that the incumbent has run come first, as they cost half."""
        cases, ran = [case.id for case in self.sampling.order if case.id not in done], self.known.ran
        random.Random(f"{self.aim.probes} {len(done)}").shuffle(cases)
        return sorted(cases, key=lambda case: case not in ran)[:count]

    @cached_property
    def _sampled(self) -> list[str]:
        return [case for case in self._new if case not in self._probed]

    @cached_property
    def _estimate(self) -> float:
        lead = sum(move * (SHOWN_WORTH if case in self._probed else 1) for case, move in self._moves.items())
        return lead / len(self._sampled) if self._sampled else 0

    def _due(self, of_candidate: bool) -> set[str]:
        due, size = super()._due(of_candidate), len(self._sampled)
        if not of_candidate:
            return due | ({*self._sampled} - self._old.keys())
        room = (self.aim.limits or (size,))[0] - size
        if room > 0 and LOSS < self._estimate * size / self.rubric.scale < WIN:
            due |= {*self._next({*self._new, *self.afters[0].pasted}, min(room, max(BATCH, size // 2)))}
        return due

    def _is_settled(self) -> bool:
        return not (self._due(False) or self._due(True)) if self._sampled else bool(self.befores)
