"""Run a challenger's scripts on the trees before and after a change. Only this can refute one."""

import re
import shlex
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

from hillgraph.engine.measure.bench import Bench
from hillgraph.engine.measure.checkouts import Checkouts
from hillgraph.jobs.protocol import Attempt, Call, CallFailed, Command, History, Output, Scorecard, Tree
from hillgraph.runtime.execution.preparing import Plan
from hillgraph.runtime.execution.risky_commands import screen
from hillgraph.runtime.journal.records import Ruled
from hillgraph.runtime.journal.witnesses import Finding, Ruling, Witness
from hillgraph.runtime.stats.slowdown import surely_slower
from hillgraph.runtime.text.files import clip

RUNS = 5  # on each tree. A script that tosses a coin holds once in a thousand times.
_UNIT = "witness "
_VARIES = "it passes on some runs, and fails on others"
_NOT_FOUND = re.compile(r"\.sh: (line )?\d+: .*not found")  # the shell says so, and goes on


def seconds_allowed(history: History, timeout: float) -> float:
    """For one run of a script, which may have to compile as much as the guard does."""
    return min(timeout, 60 + 3 * sum(history.guards.values()))


def _unpacking(script: str, files: Mapping[str, str]) -> str:
    """The files travel on standard input, so that they reach a Ray node, and never lie in the tree."""
    lines = ['export HILLGRAPH_WITNESSES="$(mktemp -d)"']
    for name, text in files.items():
        path = f'"$HILLGRAPH_WITNESSES"/{shlex.quote(name)}'
        lines += [f'mkdir -p "$(dirname {path})"'] if "/" in name else []
        lines.append(f"printf %s {shlex.quote(text)} > {path}")
    lines.append('chmod -R u+x "$HILLGRAPH_WITNESSES"')
    return "\n".join([*lines, f'exec sh "$HILLGRAPH_WITNESSES"/{shlex.quote(script)} < /dev/null\n'])


@dataclass(frozen=True)
class Trial:
    checkouts: Checkouts
    before: Tree
    after: Tree
    commit: str  # both checkouts have it as their HEAD, so that git cannot tell a script where it is
    plan: Plan
    history: History  # that holds the scripts
    attempt: Attempt | None = None  # that made `after`

    @property
    def standing(self) -> list[Witness]:
        return self.history.standing_for(self.attempt)

    def tried(self, witness: Witness) -> Witness:
        """The same witness, with what came of it here. One that has held before is a guard by now."""
        run, began = self.checkouts.run, time.monotonic()
        files = self.history.challenges[witness.attempt].files
        limit = seconds_allowed(self.history, run.config.timeout_seconds)
        unit = Command("", "sh", _unpacking(witness.script, files), kind="plain", timeout=limit)
        risk = screen(files[witness.script])
        if risk and (risk.refused or not self.checkouts.services.shell.sandboxed):
            return witness.found("void", f"it is not run, as it {risk.reason}")
        found = witness.found(*self._finding(unit, witness))
        return found.model_copy(update={"seconds": round(time.monotonic() - began, 3)})

    def _once(self, unit: Command, tree: Tree) -> Output:
        """Each run has a fresh checkout, and the next measurement is laid out afresh too."""
        run, services, checkout = self.checkouts.run, self.checkouts.services, self.checkouts.disposable
        run.meter.check()
        try:
            services.preparer.lay(checkout, run.tree(run.base), tree, self.commit, self.plan)
            with services.turn:
                output = services.shell.measure(unit, checkout)
        except CallFailed as failure:
            output = Output(exit_code=1, stderr=str(failure))
        output.private = bool(run.hidden)  # a script that nobody vetted has run beside the hidden files
        return output

    def _finding(self, unit: Command, witness: Witness) -> tuple[Finding, str]:
        is_guard, afters = witness.finding == "holds", [self._once(unit, self.after)]
        if afters[0].ok and not is_guard and _NOT_FOUND.search(afters[0].stderr):
            return "void", f"it uses a command that was not found, though {_said(afters[0])}"
        if afters[0].ok and (witness.target or (is_guard and not witness.is_timed)):
            return "passes", ""
        runs = RUNS if afters[0].exit_code is not None else 2  # timeouts cost the most
        if witness.target and self._is_demanded(witness):
            is_steady = not any(self._once(unit, self.after).ok for _ in range(1 if is_guard else runs - 1))
            return ("holds", _said(afters[0])) if is_steady else ("void", _VARIES)
        befores = [self._once(unit, self.before)]
        if afters[0].ok and befores[0].ok:
            return self._timing(unit, befores, afters) if witness.is_timed else ("passes", "")
        while len(afters) < runs and befores[-1].ok and (is_guard or not afters[-1].ok):
            self._another_pair(unit, befores, afters)
        if not befores[-1].ok:
            return "void", f"it fails without the change too: {_said(befores[-1])}"
        failures = [output for output in afters if not output.ok]
        if len(failures) < (2 if is_guard else runs):
            return "void", _VARIES
        return "holds", _said(failures[0])

    def _is_demanded(self, witness: Witness) -> bool:
        """Whether the tree has to pass it even if the one before does not: its own task's, or the result."""
        return witness.target == self.attempt.target.id if self.attempt else self.commit == self.history.tip

    def ruled(self, witness: Witness) -> Ruling | None:
        """What the job's reviewer says of a witness that holds, if it is disputed. It is asked once."""
        run, name = self.checkouts.run, witness.name
        reasons = [dispute.reason for dispute in run.history.disputes if name in dispute.witnesses]
        if reasons and name not in run.history.rulings:
            bench = Bench(self.checkouts, self.after, self.commit, self.plan)
            if ruling := run.referee.ruling(witness, reasons[0], bench):
                run.record(Ruled(witness=name, ruling=ruling))
            bench.finish(trusted=False)
        return run.history.rulings.get(name)

    def _another_pair(self, unit: Command, befores: list[Output], afters: list[Output]) -> None:
        sides = [(befores, self.before), (afters, self.after)]
        for outputs, tree in sides if len(afters) % 2 else reversed(sides):
            outputs.append(self._once(unit, tree))

    def _timing(self, unit: Command, befores: list[Output], afters: list[Output]) -> tuple[Finding, str]:
        while all(output.ok for output in (*befores, *afters)):
            old, new = ([output.seconds for output in side] for side in (befores, afters))
            if (is_slower := surely_slower(old, new)) is not None:
                took = f"it takes {min(new):.3g} s at best, and {min(old):.3g} s without the change"
                return ("holds", took) if is_slower else ("passes", "")
            self._another_pair(unit, befores, afters)
        return "void", _VARIES


def _said(output: Output) -> str:
    return f"it {output.ending}\n{clip(output.told(output.text + output.stderr), 1500)}".strip()


def units(trial: Trial, witnesses: list[Witness]) -> list[Call]:
    """Witnesses that have held, as guards. Each fails only if it holds against this tree too."""

    def guard(witness: Witness, _: object) -> Output:
        if (found := trial.tried(witness)).finding != "holds":
            return Output()
        if not (ruling := trial.ruled(found)):
            return Output(exit_code=1, text=found.objection)
        text = f"{found.objection}\nThe reviewer upholds it: {ruling.reason}"
        return Output(exit_code=1, text=text) if ruling.stands else Output()

    return [Call(_UNIT + each.name, partial(guard, each)) for each in witnesses]


def tries(trial: Trial) -> list[Call]:
    """For a commit that weeding has rebuilt: the scripts that the branch passed when it was challenged."""
    history = trial.history
    turns = (history.challenges.get(attempt.iteration) for attempt in history.accepted)
    passed = (each for turn in turns if turn for each in turn.witnesses if each.finding == "passes")
    guards = [each.found("holds", "") for each in passed if not each.is_timed]
    return units(replace(trial, before=trial.checkouts.run.tree(history.best)), guards)


def refusal(outputs: Mapping[str, Output]) -> Scorecard | None:
    held = [output.text for id, output in outputs.items() if id.startswith(_UNIT) and not output.ok]
    return Scorecard(failure="refuted", note="\n".join(held)) if held else None
