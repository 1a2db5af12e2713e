"""What a run may still spend, and how long it waits for a provider."""

import random
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import wait
from contextlib import contextmanager, suppress
from typing import TypeVar

from hillgraph.runtime.disk import require_room
from hillgraph.runtime.errors import Halt, Outage
from hillgraph.runtime.journal.log import Journal
from hillgraph.runtime.text.masking import mask
from hillgraph.runtime.journal.values import Usage
from hillgraph.runtime.settings import Budget
from hillgraph.runtime.threads import in_background

T = TypeVar("T")


class Meter:
    def __init__(self, budget: Budget, journal: Journal, tell: Callable[[str], None]) -> None:
        self.budget, self.journal, self.tell = budget, journal, tell
        self.kept_seconds, self.kept = 0.0, Usage()  # held back for the final comparison
        self.folders = [journal.path.parent]  # where commands write
        self.stopping = threading.Event()
        self._largest: dict[str, Usage] = {}
        self._pending: list[Usage] = []
        self._lock = threading.Lock()

    @property
    def seconds_left(self) -> float | None:
        return self.budget.seconds and self.budget.seconds - self.journal.elapsed

    def check(self) -> None:
        if self.stopping.is_set():
            raise Halt("interrupted", "The run was stopped.")
        if self.seconds_left is not None and self.seconds_left <= self.kept_seconds:
            raise Halt("budget", f"budget.seconds ({self.budget.seconds:g}) is spent")
        require_room(*self.folders)  # a command that fails for want of space says nothing about the candidate

    def afford(self, wanted: Usage) -> None:
        total = sum(self._pending, self.journal.history.spent + self.kept + wanted)
        for name in ("calls", "tokens", "dollars"):
            cap = getattr(self.budget, name)
            if cap is not None and getattr(total, name) > cap * (1 + 1e-9):
                raise Halt("budget", f"budget.{name} ({cap:g}) is spent")

    @contextmanager
    def call(self, role: str, estimate: Usage) -> Iterator[None]:
        """Set aside what a call may cost, so that calls in flight cannot pass a cap together."""
        self.check()
        with self._lock:
            wanted = max(estimate, self._largest.get(role, estimate), key=_size)
            self.afford(wanted)
            self._pending.append(wanted)
        try:
            yield
        except Halt:
            with suppress(Halt, OSError):  # a call that was cut short is paid for all the same
                self.spend(role, wanted)
            raise
        finally:
            with self._lock:
                self._pending.remove(wanted)

    def spend(self, role: str, usage: Usage) -> None:
        with self._lock:
            self._largest[role] = max(usage, self._largest.get(role, usage), key=_size)
            self.journal.append("spent", role=role, usage=usage)

    def watching(self, call: Callable[[], T]) -> T:
        """A model call cannot be cancelled, so it runs aside: a stop or a deadline does not wait for it."""
        done = in_background(call)
        while not wait([done], 0.1).done:
            self.check()
        return done.result()

    def waiting_out_outages(self, ask: Callable[[], T]) -> T:
        """Wait out an outage, with backoff, and then pause the run."""
        retried, pause, began = False, 0.5, self.journal.elapsed
        while True:
            try:
                return ask()
            except Outage as outage:
                reason, left = mask(str(outage)), self.budget.outage_seconds - (self.journal.elapsed - began)
                if left <= 0 and retried:  # a call that hung for all of the budget still gets its retry
                    raise Halt("paused", f"The provider is unavailable: {reason}") from None
                if pause >= 4:
                    self.tell(f"Waiting {pause:g} s for the provider: {reason}")
            self.sleep(max(0, min(pause * random.uniform(0.8, 1.2), left)))
            retried, pause = True, min(pause * 2, 120)

    def sleep(self, seconds: float) -> None:
        left = self.seconds_left
        self.stopping.wait(seconds if left is None else min(seconds, left - self.kept_seconds))
        self.check()


def _size(usage: Usage) -> tuple[float, int]:
    return usage.dollars, usage.tokens
