"""Where the units of one measurement run, and how each kind of unit is carried out."""

import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeVar

from tenacity import Retrying, retry_if_exception_type, stop_after_attempt, wait_exponential

from hillgraph.engine.measure import tasks
from hillgraph.engine.measure.checkouts import Checkouts
from hillgraph.engine.measure.guards import GuardRuns
from hillgraph.jobs.protocol import CallFailed, InputError, Output, Tree
from hillgraph.runtime.agents import calling
from hillgraph.runtime.apps import promptfoo
from hillgraph.runtime.apps.app import App, Hosted
from hillgraph.runtime.apps.process import AppProcess
from hillgraph.runtime.execution.preparing import Plan
from hillgraph.runtime.execution.units import HOSTED, Call, Chat, Command, Invoke, Message, Task, Unit, Work
from hillgraph.runtime.git.checkout import Checkout
from hillgraph.runtime.llm import chat
from hillgraph.runtime.settings import Actor
from hillgraph.runtime.stats.series import TRIES
from hillgraph.runtime.text.masking import mask_keys

T = TypeVar("T")


class Bench:
    """The checkout is reset once a measurement, so a guard finds what the metric built."""

    def __init__(self, checkouts: Checkouts, tree: Tree, commit: str, plan: Plan) -> None:
        self._checkouts, self._run, self._services = checkouts, checkouts.run, checkouts.services
        self._tree, self._commit, self._plan = tree, commit, plan
        self._base = self._run.tree(self._run.base)
        self._laid: Tree | None = None
        self.parent = None if tree.sha == self._base.sha else self._base  # shows whether a guard is flaky
        self.guard_runs: Callable[[float], int] | None = None  # that must all pass, by the seconds of one
        self._exported = False
        self._apps: dict[tuple[str, str], AppProcess] = {}
        self._ran: list[Command] = []
        self._lock, self._examining = threading.Lock(), threading.Lock()

    def _checkout(self, tree: Tree | None = None) -> Checkout:
        tree, work = tree or self._tree, self._checkouts.work
        with self._lock:
            if self._laid != tree:
                self._laid = None
                try:
                    self._services.preparer.lay(work, self._base, tree, self._commit, self._plan)
                except CallFailed as failure:
                    work.release()
                    if self._plan.is_on_trial and self._run.may_reveal(str(failure)):
                        ending, _, said = str(failure).partition("\n")
                        raise CallFailed(f"{ending} {Output(private=True).told(said)}") from None
                    raise
                self._laid = tree
        return work

    @property
    def path(self) -> Path:
        return self._checkout().path

    def _shown(self) -> Checkout:
        return self._export() if self._run.hidden else self._checkout()

    def visible(self) -> Path:
        return self._shown().path

    def shell(self, command: str, stdin: str = "") -> Output:
        return self._command(Command("", command, stdin))

    def _measured(self, unit: Command) -> Output:
        services, checkout = self._services, self._checkout(unit.tree)
        with services.turn:
            output = services.shell.measure(unit, checkout)
        if self._plan.is_first and self._laid == self._base:
            with self._examining:
                output = services.examiner.examined(unit, checkout, output, afresh=self._afresh)
        return output

    def _afresh(self, keeps_caches: bool, tree: Tree | None = None) -> None:
        """Lay the checkout out again, with what this measurement's earlier commands made."""
        if keeps_caches:
            self._services.preparer.keep_caches(self._checkouts.work, self._base)
        self._laid = None
        for unit in self._ran:
            self._services.shell.measure(unit, self._checkout(tree))
        self._checkout(tree)

    def serving(self, command: str) -> AbstractContextManager[None]:
        return self._services.shell.serving(command, self._checkout())

    def agent(self, role: str, prompt: str) -> str:
        actor = self._run.models.actor(role)
        assert actor and actor.command
        reply = self._run.meter.waiting_out_outages(
            lambda: calling.call(self._services.shell, self._shown(), actor, mask_keys(prompt), role)
        )
        return chat.answer_in(reply, prompt)

    def created(self) -> list[str]:
        return self._checkouts.work.created()[:1000] if self._laid else []

    def finish(self, *, trusted: bool) -> None:
        while self._apps:
            self._apps.popitem()[1].close()
        if self._laid == self._base and self._plan.is_first:  # so it is older than any candidate's files
            self._services.preparer.keep_caches(self._checkouts.work, self._base)
        if self._laid:
            self._services.preparer.measured(self._checkouts.work, self._base, trusted=trusted)
            self._checkouts.work.release()
            self._laid = None

    def perform(self, unit: Unit) -> Output:
        began = time.monotonic()
        try:
            match unit:
                case Command():
                    output = self._guard(unit) if unit.faults or unit.kind == "guard" else self._command(unit)
                    self._ran += [] if unit.tree or unit.parallel else [unit]
                case Call():
                    output = unit.function(self)
                case Chat():
                    output = self._answer(unit)
                case Task():
                    output = Output(text=self._task(unit).model_dump_json())
                case Invoke():
                    output = self._started(unit).answer(unit)
        except CallFailed as error:
            output = Output(error=str(error))
        output.text = output.text.encode(errors="replace").decode()
        output.seconds = round(output.seconds or time.monotonic() - began, 4)
        output.touched = [*dict.fromkeys([*output.touched, *self._touched()])][:1000]
        return output

    def _touched(self) -> list[str]:
        return self._checkouts.work.touched() if self._laid else []

    def _guard(self, unit: Command) -> Output:
        def run(tree: Tree | None, is_fresh: bool) -> Output:
            self._run.meter.check()
            if is_fresh:
                self._afresh(False, tree or unit.tree)
            output = self._command(replace(unit, tree=tree or unit.tree))
            return output.model_copy(update={"touched": self._touched()})

        runs = GuardRuns(unit, run, None if unit.tree else self.parent)
        return runs.output(self.guard_runs, self._run.warn)

    def _command(self, unit: Command) -> Output:
        for _ in range(unit.tries):
            output = self._measured(unit)
            if not output.exit_code:
                break
        output.private = self._run.may_reveal(output.text + output.stderr)
        return output

    def _answer(self, unit: Chat) -> Output:
        actor = unit.actor or self._run.models.actor(unit.role)
        assert actor, "preflight found a model for each role"
        if actor.command:
            text = chat.answer_in(self._by_command(unit, actor), _flat(unit.messages))
            return Output(text=text, sent=chat.digest(unit.messages))
        options = {"temperature": unit.temperature, "max_tokens": unit.max_tokens}
        actor = actor.model_copy(update={name: value for name, value in options.items() if value is not None})
        remote = self._services.remote if unit.role == "worker" else None
        through = (lambda: remote.request(actor, unit.messages, unit.schema)) if remote else None
        reply = self._run.models.request(unit.role, unit.messages, unit.schema, actor, through)
        return Output(text=reply.text, sent=reply.sent)

    def _export(self) -> Checkout:
        """The files without the hidden paths, laid out once for all the cases."""
        with self._lock:
            if not self._exported:
                self._checkouts.lay_export(self._checkouts.answer, self._tree)
                self._exported = True
        return self._checkouts.answer

    def _started(self, unit: Invoke) -> App:
        shell, models, key = self._services.shell, self._run.config.models, (unit.role, unit.app)
        actor = models.worker if unit.role == "worker" else models.judge
        if unit.app.startswith(HOSTED):
            if not (function := self._run.host.functions.get(unit.app)):
                raise InputError("This run calls Python functions. Resume it with `hillgraph.optimize`.")
            with self._lock:
                return Hosted(shell, unit, actor, function)
        checkout = self._checkout() if promptfoo.config_of(unit) else self._export()  # it needs its tests
        with self._lock:
            if key not in self._apps:
                self._apps[key] = AppProcess(
                    shell, checkout, unit, actor, self._run.models.environment(actor)
                )
            return self._apps[key]

    def _by_command(self, unit: Chat, actor: Actor) -> str:
        shell, checkout, prompt = self._services.shell, self._export(), _flat(unit.messages)
        env = {
            "HILLGRAPH_INPUT": calling.fitted(shell, actor, unit.messages[-1]["content"], "HILLGRAPH_INPUT")
        }
        return self._patiently(partial(calling.call, shell, checkout, actor, prompt, unit.role, env=env))

    def _task(self, unit: Task) -> Work:
        actor = self._run.models.actor("worker")
        assert actor, "preflight found a model for each role"
        actor = actor.model_copy(update={"temperature": actor.temperature or 0})
        plain = Chat(unit.id, unit.messages, actor=actor)
        work = partial(tasks.carry_out, unit, actor, self._services, lambda: self._answer(plain).text)
        return self._patiently(work) if actor.command else work()

    def _patiently(self, ask: Callable[[], T]) -> T:
        """An agent command may fail by accident."""
        meter = self._run.meter
        retrying = Retrying(
            sleep=meter.sleep,
            stop=stop_after_attempt(TRIES),
            wait=wait_exponential(0.25),
            retry=retry_if_exception_type(CallFailed),
            reraise=True,
        )
        return retrying(lambda: meter.waiting_out_outages(ask))


def _flat(messages: list[Message]) -> str:
    """Chat turns as one text, for a command. Roles are named only where there are example turns."""
    if all(message["role"] in ("system", "user") for message in messages):
        return "\n\n".join(message["content"] for message in messages) + "\n"
    return "".join(f"{message['role']}: {message['content']}\n\n" for message in messages)
