"""Calls of the user's own app or scorer: timed, metered, and patient with its model's provider."""

import json
import os
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import Future, wait
from functools import partial
from typing import Any

from hillgraph.runtime.apps import serve, tracing
from hillgraph.runtime.errors import CallFailed, InputError
from hillgraph.runtime.execution.shell import Shell
from hillgraph.runtime.execution.units import Invoke
from hillgraph.runtime.journal.values import Output, Usage
from hillgraph.runtime.llm.prices import counted, priced
from hillgraph.runtime.llm.provider_errors import Refused, classified
from hillgraph.runtime.settings import Actor
from hillgraph.runtime.text.files import clip
from hillgraph.runtime.text.masking import mask
from hillgraph.runtime.threads import in_background, isolated

Reply = dict[str, Any]


class App(ABC):
    def __init__(self, shell: Shell, unit: Invoke, worker: Actor | None) -> None:
        self._shell, self._name, self._worker = shell, unit.app, worker
        # A case costs one call at least, as an app may reach a model in a way that leaves no trace.
        self._least = Usage(calls=int(unit.role == "worker"))
        self._ended: Future[Reply] = Future()

    @abstractmethod
    def _ask(self, unit: Invoke) -> Future[Reply]: ...

    def _exchange(self, unit: Invoke) -> Reply:
        replied, deadline = self._ask(unit), time.monotonic() + self._shell.timeout
        while not wait([replied, self._ended], 0.1, "FIRST_COMPLETED").done:
            self._shell.meter.check()
            if time.monotonic() > deadline:
                limit = f"`timeout_seconds` ({self._shell.timeout:g})"
                raise CallFailed(f"{self._name} gave no answer within {limit}")
        return (replied if replied.done() else self._ended).result()

    def _usage(self, reply: Reply) -> Usage:
        total, worker = Usage(), self._worker
        for model, counts in reply["models"] or [("", None)] * self._least.calls:
            known = worker if worker and (worker.is_local or (worker.price and counts)) else None
            total += priced(known or Actor(name=(counts and model) or "untraced"), *counted(counts or {}))
        return total

    def _once(self, unit: Invoke) -> Reply:
        meter = self._shell.meter
        with meter.call(unit.role, self._least) as spend:
            try:
                reply = self._exchange(unit)
            except CallFailed:
                if not self._ended.done():  # it timed out, perhaps in a loop of model calls
                    spend(self._least, is_partial=True)
                raise
            if reply["models"] or (self._least.calls and "error" not in reply):
                spend(usage := self._usage(reply))
                if usage.unpriced_calls and meter.budget.dollars:
                    problem = (
                        f"`budget.dollars` cannot be enforced, as a call in {unit.app} has no known price."
                    )
                    role = "worker" if unit.role == "worker" else "judge"
                    raise InputError(f"{problem} Give `models.{role}` a `price`, or cap `calls`.")
        if error := reply.get("error"):
            self._raise_if_providers(error)
        return reply

    def _raise_if_providers(self, error: dict[str, Any]) -> None:
        """A provider's outage or refusal is no score. The error's text is read only with an HTTP status."""
        fields = {"status_code": error["status"], "code": " ".join(error["classes"])}
        likeness = type("Error", (Exception,), fields)
        try:
            with classified(f"{self._name}: {'' if error['status'] else error['text']}".rstrip(": ")):
                raise likeness(error["text"] if error["status"] else "")
        except Refused:
            if error["status"]:
                raise

    def answer(self, unit: Invoke) -> Output:
        """JSON with the `reply` and the `steps`. A second error ends the measurement."""
        for _ in range(2):
            if "error" not in (reply := self._shell.meter.waiting_out_outages(lambda: self._once(unit))):
                steps = reply["steps"] if unit.role == "worker" else []
                return Output(text=json.dumps({"reply": reply["reply"], "steps": steps}, ensure_ascii=False))
        raise CallFailed(f"{self._name} failed: {clip(mask(reply['error']['text']), 600)}")


class Hosted(App):
    """A function of the program that runs hillgraph. One that hangs is left behind in its thread."""

    def __init__(
        self, shell: Shell, unit: Invoke, worker: Actor | None, function: Callable[[Any], Any]
    ) -> None:
        super().__init__(shell, unit, worker)
        self._function = function
        serve.event_loop()
        tracing.install()

    def _ask(self, unit: Invoke) -> Future[Reply]:
        call = partial(self._function, json.loads(json.dumps(unit.input)))  # a copy, which it may change
        return in_background(partial(isolated, partial(serve.answer, call, os.getcwd() + os.sep)))
