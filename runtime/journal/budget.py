"""What a run may still spend, and how long it waits for a provider."""

import itertools
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import wait
from contextlib import contextmanager, suppress
from functools import partial
from typing import TypeVar

import tenacity

from hillgraph.runtime.disk import require_room
from hillgraph.runtime.errors import Halt, Interrupted, Outage, Unanswered
from hillgraph.runtime.journal.history import dearer
from hillgraph.runtime.journal.log import Journal
from hillgraph.runtime.journal.records import Charged, Reserved, Spent
from hillgraph.runtime.journal.values import Usage
from hillgraph.runtime.logs import Logger
from hillgraph.runtime.settings import Budget
from hillgraph.runtime.text.masking import mask
from hillgraph.runtime.threads import in_background

T = TypeVar("T")
UNKNOWN_CALLS = 2  # of one role, under a cap on dollars or tokens
log = Logger(__name__)


class Meter:
    def __init__(
        self, budget: Budget, journal: Journal, tell: Callable[[str], None], stopping: threading.Event
    ) -> None:
        self.budget, self.journal, self.tell, self.stopping = budget, journal, tell, stopping
        self.warn, self.lanes = tell, 1
        self.folders = [journal.path.parent]  # where commands write
        self.reserve(0, Usage())
        self._lock, self._numbers = threading.Lock(), itertools.count(1)
        for held in journal.history.reserved.values():  # an earlier process ended with these in flight
            self._settle(held, is_partial=True)

    def reserve(self, seconds: float, usage: Usage, measurements: int = 0) -> None:
        """Hold this much back from the search, for the final check."""
        self._reserved_seconds, self._reserved, self._reserved_measurements = seconds, usage, measurements

    @property
    def is_capped(self) -> bool:
        return bool(self.left())

    def left(self) -> dict[str, float]:
        """For the search, under each cap that is set."""
        used = self.journal.history.spent + self._reserved
        spent = {"seconds": self.journal.elapsed + self._reserved_seconds}
        spent |= {name: getattr(used, name) for name in ("calls", "tokens", "dollars")}
        spent["measurements"] = self.journal.history.measured + self._reserved_measurements
        caps = ((name, getattr(self.budget, name)) for name in spent)
        return {name: max(cap - spent[name], 0) for name, cap in caps if cap}

    def dollars_for_turn(self) -> float | None:
        """A lane's share of what is left, for an agent that can be told where to stop."""
        left = self.left().get("dollars")
        return left and max(left / self.lanes, self.likely("mutator").dollars)

    @property
    def seconds_left(self) -> float | None:
        return self.budget.seconds and self.budget.seconds - self.journal.elapsed

    def has_room(self, role: str, times: int, besides: Usage) -> bool:
        """For this many of the role's largest call, each with `besides`, whatever is in flight among them."""
        return not (self._is_unsized(role) or self._cap_passed_by([self.likely(role) + besides] * times))

    def check(self) -> None:
        self._check_time()
        require_room(*self.folders)  # a command that fails for want of space says nothing about the candidate

    def _check_time(self) -> None:
        if self.stopping.is_set():
            raise Interrupted()
        if self.seconds_left is not None and self.seconds_left <= self._reserved_seconds:
            raise Halt("budget", f"budget.seconds ({self.budget.seconds:g}) is spent")

    def _cap_passed_by(self, more: list[Usage]) -> str | None:
        total = sum(more, self.journal.history.spent + self._reserved)
        caps = ((name, getattr(self.budget, name)) for name in ("calls", "tokens", "dollars"))
        return next((name for name, cap in caps if cap and getattr(total, name) > cap * (1 + 1e-9)), None)

    def afford(self, wanted: Usage) -> None:
        held = (self.likely(one.role, one.usage) for one in self.journal.history.reserved.values())
        if name := self._cap_passed_by([*held, wanted]):
            raise Halt("budget", f"budget.{name} ({getattr(self.budget, name):g}) is spent")

    def afford_measurements(self, wanted: int) -> None:
        if self.left().get("measurements", wanted) < wanted:
            raise Halt("budget", f"budget.measurements ({self.budget.measurements}) is spent")

    def charge_measurement(self) -> None:
        with self._lock:
            self.afford_measurements(1)
            self.journal.append(Charged())

    def likely(self, role: str, estimate: Usage | None = None) -> Usage:
        """As much as the role's dearest call. A challenger's first is taken to cost what a mutator's does."""
        estimate, largest = estimate or Usage(calls=1), self.journal.history.largest
        like = "mutator" if role == "challenger" and role not in largest else role
        return dearer(estimate, largest.get(like, estimate))

    def _is_unsized(self, role: str) -> bool:
        """Until one call has shown what a call costs, several at once could pass a cap several times over."""
        return bool(self.budget.dollars or self.budget.tokens) and role not in self.journal.history.largest

    def _require_figures(self, role: str) -> None:
        """A cap cannot hold if calls go on without saying what they cost. An extension allows a few more."""
        history, name = self.journal.history, "dollars" if self.budget.dollars else "tokens"
        unpriced = history.usage.get(role, Usage()).unpriced_calls
        unknown = unpriced if self.budget.dollars else history.unsized.get(role, 0)
        if getattr(self.budget, name) and unknown >= UNKNOWN_CALLS * (len(history.concluded) + 1):
            why = "they were cut short, printed no usage, or used a model that needs a `price`"
            what = f"the cost of {unknown} calls of the {role} is unknown ({why})"
            raise Halt("budget", f"{what}, so budget.{name} ({getattr(self.budget, name):g}) may be spent")

    def _reserve_call(self, role: str, estimate: Usage) -> Reserved:
        while True:
            self.check()
            with self._lock:
                in_flight = self.journal.history.reserved.values()
                if not (self._is_unsized(role) and any(one.role == role for one in in_flight)):
                    self._require_figures(role)
                    self.afford(wanted := self.likely(role, estimate))
                    self.journal.append(held := Reserved(call=next(self._numbers), role=role, usage=wanted))
                    return held
            self.stopping.wait(0.05)

    def _settle(self, held: Reserved, usage: Usage | None = None, *, is_partial: bool = False) -> None:
        """A call that did not say all that it cost counts as the role's dearest so far, at least."""
        if is_partial:
            likely = self.likely(held.role, held.usage)
            usage = dearer(likely, usage or likely)
        with self._lock:
            if held.call in self.journal.history.reserved:
                self.journal.append(
                    Spent(call=held.call, role=held.role, usage=usage, is_estimate=is_partial)
                    if usage
                    else Reserved(call=held.call, role=held.role)
                )

    @contextmanager
    def call(self, role: str, estimate: Usage) -> Iterator[Callable[..., None]]:
        """Set aside what a call may cost, and yield the function that records what it did cost.

        The reservation is in the journal, so it holds for other lanes, and is charged after a kill.
        """
        held, is_lost = self._reserve_call(role, estimate), False
        try:
            yield partial(self._settle, held)
        except (Halt, Unanswered, KeyboardInterrupt):
            is_lost = True
            raise
        finally:
            with suppress(Halt, OSError):  # the next process settles it
                self._settle(held, is_partial=is_lost)

    def watching(self, call: Callable[[], T]) -> T:
        """A model call cannot be cancelled, so it has a thread: a stop or a deadline does not wait for it."""
        done = in_background(call)
        while not wait([done], 0.1).done:
            self._check_time()
        return done.result()

    def waiting_out_outages(self, ask: Callable[[], T]) -> T:
        """Ask again, with backoff, for `budget.outage_seconds`, and then pause the run."""
        backoff = tenacity.wait_exponential(0.5, 120) + tenacity.wait_random(0, 0.2)
        patience = self.budget.outage_seconds

        def pause(state: tenacity.RetryCallState) -> float:
            return max(0, min(backoff(state), patience - (state.seconds_since_start or 0)))

        def announce(state: tenacity.RetryCallState) -> None:
            reason = state.outcome and state.outcome.exception()
            text = f"Waiting {state.upcoming_sleep:.0f} s for the provider: {reason}"
            self.tell(text) if state.attempt_number > 3 else log.info("%s", text)

        # A call that hung for all of that time still gets one retry.
        stop = tenacity.stop_after_delay(patience) & tenacity.stop_after_attempt(2)
        retry = tenacity.retry_if_exception_type(Outage)
        try:
            return tenacity.Retrying(self.sleep, stop, pause, retry, before_sleep=announce, reraise=True)(ask)
        except Outage as outage:
            raise Halt("paused", f"The provider is unavailable: {mask(str(outage))}") from None

    def sleep(self, seconds: float) -> None:
        left = self.seconds_left
        self.stopping.wait(seconds if left is None else min(seconds, left - self._reserved_seconds))
        self.check()
