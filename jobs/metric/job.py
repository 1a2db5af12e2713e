"""Move the number that a shell command prints, while a guard holds."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from hillgraph.jobs.metric import logs
from hillgraph.jobs.metric.number import NoNumber, read_number
from hillgraph.jobs.metric.settings import Reading
from hillgraph.jobs.protocol import Job, Policy, Setting, Trial
from hillgraph.jobs.rules import Rules
from hillgraph.prompts import render
from hillgraph.runtime.editing import Brief
from hillgraph.runtime.files import clip
from hillgraph.runtime.gitstore import Tree
from hillgraph.runtime.globs import literal
from hillgraph.runtime.history import History
from hillgraph.runtime.records import Attempt, Check, Output, Scorecard, Stop, Target
from hillgraph.runtime.units import Command, Unit

SHIFT_AFTER = 5
KEPT_CHARS = 20_000
_BROKEN = b"hillgraph broke this file on purpose ) ] } to see that the metric notices\n"


class MetricJob(Job):
    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        assert self.config.metric
        self.metric, self.guard = self.config.metric, self.config.guard
        self.policy = Policy(
            max_iterations=50,
            patience=15,
            direction=self.metric.direction,
            min_delta=self.metric.min_delta,
            holdout=bool(self.metric.holdout),
            unit="metric",
        )

    def commands(self) -> dict[str, str]:
        named = {
            "metric": self.metric.command,
            "guard": self.guard and self.guard.command,
            "holdout": self.metric.holdout,
        }
        return {name: command for name, command in named.items() if command}

    def _named_by(self, command: str) -> list[str]:
        words = (word.removeprefix("./") for word in re.findall(r"[^\s'\";|&<>()=:]+", command))
        return [word for word in dict.fromkeys(words) if self.setting.base.exists(word)]

    @cached_property
    def _guard_files(self) -> list[str]:
        return (
            self._named_by(self.guard.command) if self.guard and self.config.origin.tool == "hs:loop" else []
        )

    @cached_property
    def _rules(self) -> Rules:
        rules = super().rules(None)
        # The hold-out's own files are hidden, unless the visible commands or the mutator need them too.
        shared = self._named_by(f"{self.metric.command} {self.guard.command if self.guard else ''}")
        hidden = [
            p for p in self._named_by(self.metric.holdout or "") if p not in shared and not rules.allows(p)
        ]
        if self.metric.holdout and self.config.origin.path:
            hidden.append(self.config.origin.path)
        sealed = [*rules.sealed, *map(literal, self._guard_files)]
        return replace(rules, sealed=sealed, hidden=[*rules.hidden, *map(literal, hidden)])

    def rules(self, target: Target | None) -> Rules:
        return self._rules

    @cached_property
    def _editable(self) -> list[str]:
        return self._rules.editable(self.setting.base)

    def check(self) -> list[Check]:
        count, scope = len(self._editable), ", ".join(self.config.scope)
        problem = f"no committed, unsealed file matches {scope}. Fix `scope`, or commit the files."
        checks = [
            Check(name="scope", passed=count > 0, detail=f"{count:,} files may change" if count else problem)
        ]
        if self._guard_files:
            checks.append(
                Check(name="guard files", passed=True, detail=f"sealed: {', '.join(self._guard_files)}")
            )
        return checks

    def check_baseline(self, cards: Sequence[Scorecard]) -> list[Check]:
        last, first = cards[-1], cards[0]
        if last.failure and not last.data:  # the graph's own finding
            return super().check_baseline(cards)
        hint = "\nIf it needs files that git ignores, name them in `workspace.copy`."
        problem = last.data["metric"]
        checks = [
            Check(
                name="metric",
                passed=not problem,
                detail=problem + hint if problem else f"gives {last.value:.6g}",
            )
        ]
        if self.guard:
            problem = first.data["guard"]
            checks.append(
                Check(name="guard", passed=not problem, detail=problem + hint if problem else "passes")
            )
        return checks

    def probes(self) -> list[Tree]:
        if not self.metric.probe or not self._editable:
            return []
        return [self.setting.base.with_files(dict.fromkeys(self._editable, data)) for data in (_BROKEN, None)]

    def next(self, tree: Tree, history: History) -> Target | Stop:
        best, goal = history.incumbent.value, self.metric.target
        if goal is not None and best is not None and self.metric.sign * (best - goal) >= 0:
            return Stop(reason="target", detail=f"{best:.6g} meets the target of {goal:g}")
        if (self.setting.repo / "loop-stop").exists():
            return Stop(reason="stop_file", detail="the repository holds a `loop-stop` file")
        target = Target(id="metric", title=self.config.goal, query=self.config.goal)
        last = history.attempts[-1] if history.attempts else None
        if last and last.status == "guard_failed" and last.gain and last.gain.mean > 0 and self.guard:
            reworks = last.target.rung
            if reworks < self.guard.rework:
                return target.model_copy(update={"builds_on": last.iteration, "rung": reworks + 1})
        target.data = {"shift": history.since_gain if history.since_gain >= SHIFT_AFTER else 0}
        return target

    def brief(self, tree: Tree, attempt: Attempt, history: History) -> Brief:
        assert history.baseline
        recent = history.attempts[-8:]
        failure = next((a.note for a in recent[-1:] if "\n" in a.note), "")
        output = history.incumbent.data["output"]
        text = render(
            "metric/brief",
            goal=self.config.goal,
            metric=self.metric,
            guard=self.guard,
            baseline=history.baseline.value,
            best=history.incumbent.value,
            output=output,
            commits=[line.rstrip() for line in self.setting.commits(history.tip, 20)],
            attempts=recent,
            failure=failure,
            rework=attempt.target.builds_on,
            shift=attempt.target.data.get("shift"),
        )
        words = dict.fromkeys(
            word.removeprefix("./") for word in re.findall(r"[\w./-]*\w", f"{output} {self.config.goal}")
        )
        editable = set(self._editable)
        files = [word for word in words if word in editable] or self._editable
        # Each attempt puts another file first, as a model without tools sees only the first few.
        turn = len(history.attempts) % len(files)
        return Brief(text, files[turn:] + files[:turn])

    def units(self, trial: Trial, outputs: Mapping[str, Output]) -> Sequence[Unit]:
        command = self.metric.holdout if trial.split == "holdout" else self.metric.command
        units = [Command("metric", command or "", keep=KEPT_CHARS)]
        first = trial.round == 0 and trial.split == "dev"
        worth_it = trial.purpose == "baseline" or (
            trial.purpose == "candidate" and "metric" in outputs and outputs["metric"].ok
        )
        if self.guard and first and worth_it:
            units.append(Command("guard", self.guard.command, keep=KEPT_CHARS))
        return units

    def score(self, trial: Trial, outputs: Mapping[str, Output]) -> Scorecard:
        output = outputs["metric"]
        value, problem = self._read("metric", output, self.metric)
        card = Scorecard(value=value, data={"metric": problem, "guard": "", "output": _printed(output, 2500)})
        if self.guard and "guard" in outputs:
            card.data["guard"] = self._guard_problem(outputs["guard"], card, trial.history)
        if problem:
            card.failure, card.note = "timeout" if output.exit_code is None else "crashed", problem
        elif card.data["guard"]:
            card.failure, card.note = "guard_failed", card.data["guard"]
        return card

    def _read(self, name: str, output: Output, reading: Reading | None) -> tuple[float | None, str]:
        if output.exit_code is None:
            return None, f"the {name} timed out after {self.config.timeout_seconds:g} s"
        if output.exit_code:
            last = clip((output.stderr.strip() or output.text.strip()).rpartition("\n")[2], 120)
            printed = _printed(output, 1500)
            headline = f"the {name} exited {output.exit_code}{': ' if last else ''}{last}"
            return None, headline if printed == last else f"{headline}\n{printed}"
        try:
            return read_number(output.text, reading.extract_pattern) if reading else None, ""
        except NoNumber as error:
            return None, f"the {name} gave no number: {error}\n{clip(output.stderr, 600)}".strip()

    def _guard_problem(self, output: Output, card: Scorecard, history: History) -> str:
        assert self.guard
        value, problem = self._read("guard", output, self.guard if self.guard.mode == "metric" else None)
        if value is not None:
            card.dimensions["guard"] = value
            floor = history.baseline.dimensions["guard"] if history.baseline else value
            if self.guard.sign * (floor - value) > self.guard.tolerance:
                return f"the guard gave {value:.6g}, past its baseline of {floor:.6g}"
        return problem

    def message(self, attempt: Attempt) -> str:
        if self.config.origin.tool == "hs:loop":
            return f"loop(iter-{attempt.iteration}): {attempt.description}"
        return super().message(attempt)

    @cached_property
    def _lock(self) -> str:
        return json.dumps(self._rules.seals(self.setting.base), indent=2) + "\n"

    def views(self, history: History, summary: Mapping[str, Any]) -> dict[str, str]:
        assert history.baseline and history.baseline.value is not None
        if self.config.origin.tool == "hs:loop":
            return logs.hs_loop(history, history.baseline.value)
        folder = ".scalar-loop/" if self.config.origin.tool == "scalar-loop" else ""
        files = logs.scalar_loop(history, history.baseline.value, summary, self._lock)
        return {folder + name: text for name, text in files.items() if folder or name != "summary.json"}


def _printed(output: Output, limit: int) -> str:
    return clip(f"{output.stderr.strip()}\n{output.text.strip()}".strip(), limit)
