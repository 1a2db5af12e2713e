"""Have a model write a plan's contract, or a goal's plan and contract. Code then tries each check."""

import os
import posixpath
import re
import shlex
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from hillgraph.formats.plans.commands import command_in
from hillgraph.formats.plans.contract import written
from hillgraph.formats.plans.criteria import numbered
from hillgraph.formats.plans.plan_files import Anchor, NoTasks, PlanFiles, find_plan_files, names_beside
from hillgraph.formats.plans.tasks import AS_DESCRIBED, Clause, Task
from hillgraph.formats.test_reports.results import NOT_INSTALLED, printed
from hillgraph.jobs.contract.reviewer import consult
from hillgraph.jobs.contract.toolchain import detect
from hillgraph.jobs.drafting import Drafted, Subject, in_the_way
from hillgraph.jobs.protocol import Bench, CallFailed, Check, JobContext, Tree
from hillgraph.prompts import render
from hillgraph.runtime.agents.brief import array_schema, object_schema
from hillgraph.runtime.execution.commandline import entering
from hillgraph.runtime.execution.risky_commands import screen
from hillgraph.runtime.journal.values import caution
from hillgraph.runtime.text.files import MAX_TEXT_BYTES, clip, read_bounded
from hillgraph.runtime.text.formatting import count, first_problem
from hillgraph.runtime.text.globs import matches

TASKS_A_CALL = 10
_TEXT = {"type": "string", "maxLength": 600}
_PROSE = re.compile(r"(?i)\bcheck(\**):")  # which a contract would take for a command
M = TypeVar("M", bound=BaseModel)


class _Step(BaseModel):
    title: str
    description: str
    files: list[str] = []
    needs: list[int] = []


class _Steps(BaseModel):
    tasks: list[_Step]


class _Criterion(BaseModel):
    task: str | int | float
    id: str | None = None
    text: str | None = None
    check: str | None = None


class _Criteria(BaseModel):
    criteria: list[_Criterion]


def draft(subject: Subject, context: JobContext, bench: Bench) -> Drafted:
    path, files, plan_files = subject.path, {}, None
    if subject.name:
        with suppress(NoTasks):
            found = find_plan_files(_as_on_disk(context, path), path)
            plan_files = found if found.contract or not found.reading.doubt() else None
    if not plan_files:
        stem = posixpath.splitext(subject.name)[0]
        path = posixpath.normpath(f"{subject.folder}/{stem}-plan.md" if stem else f"{subject.folder}/plan.md")
    for name in [*names_beside(path, "contract"), *([] if plan_files else [path])]:
        if os.path.lexists(context.repo / name):
            raise in_the_way(name)
    if not plan_files:
        files[path] = _plan(subject.text, context, bench)
        tree = context.base.with_files({path: files[path].encode(errors="replace")})
        plan_files = find_plan_files(tree, path)
    if plan_files.contract:
        raise in_the_way(plan_files.contract.name)
    origin = subject.settings(path, {"contract": {"plan": path}}).origin
    workdir, anchor = origin.workdir, Anchor(origin.folder, origin.workdir, context.repo)
    given = {
        tool: line for tool in ("build", "test") if (line := getattr(context.config.contract, tool, None))
    }
    tools = detect(context.base, context.repo, folder=workdir) | given
    plan_files.clauses = _criteria(plan_files, tools, workdir, context, bench)
    for clause in plan_files.every_clause:
        clause.placed = anchor.command
    if "build" in tools and not screen(tools["build"]):
        bench.shell(entering(workdir, context.repo, tools["build"]))
    notes, checks = _tried(plan_files, bench)
    parts = [written(task, plan_files.clauses[id], notes) for id, task in plan_files.tasks.items()]
    files[plan_files.contract_path] = "\n".join([f"# Contract for {posixpath.basename(path)}\n", *parts])
    then = "Read each check: it decides when a task is done, and it will be run. Then commit, and"
    command = f"hillgraph run {shlex.quote(os.path.relpath(context.repo / path))}"
    return Drafted(files, checks, f"{then} `{command}`.")


def _as_on_disk(context: JobContext, path: str) -> Tree:
    """A plan is often drafted from before it is committed."""
    folder = posixpath.dirname(path)
    paths = [path, *(posixpath.join(folder, name) for name in ("requirements.md", "bugfix.md", "spec.md"))]
    found = (each for each in paths if (context.repo / each).is_file())
    return context.base.with_files({p: read_bounded(context.repo / p, p, MAX_TEXT_BYTES) for p in found})


def ask(
    kind: type[M], template: str, schema: dict[str, Any], context: JobContext, bench: Bench, **facts: Any
) -> M:
    paths = [path for path in context.base.paths if not matches(context.config.harness.hidden, path)]

    def prompt(can: str) -> str:
        return render(f"contract/{template}", can=can, paths=paths[:200], **facts)

    try:
        return kind(**consult(context.models, bench, "mutator", prompt, {"title": template, **schema}))
    except ValidationError as error:
        raise CallFailed(f"the reply is not the JSON that was asked for ({first_problem(error)}).") from None


def _line(text: str) -> str:
    return _PROSE.sub(r"check\1 -", " ".join(text.split()))


def _plan(goal: str, context: JobContext, bench: Bench) -> str:
    files, needs = array_schema(_TEXT, 0, 10), array_schema({"type": "integer"}, 0, 10)
    step = object_schema(title=_TEXT, description=_TEXT, files=files, needs=needs)
    schema = object_schema(tasks=array_schema(step, 1, 20))
    steps = ask(_Steps, "draft_plan", schema, context, bench, goal=goal).tasks
    if not steps:
        raise CallFailed("the reply holds no task. Say more of the goal, or use another model.")
    lines = ["# Plan", "", *(f"> {line}".rstrip() for line in goal.strip().splitlines())]
    for number, each in enumerate(steps, 1):
        paths = [p for p in each.files if re.fullmatch(r"[^`\s,/][^`\n,]*", p) and ".." not in p.split("/")]
        earlier = ", ".join(f"Task {n}" for n in sorted({*each.needs}) if 0 < n < number) or "None"
        lines += ["", f"### Task {number}: {_line(each.title)}"]
        if paths:
            actions = {path: "Modify" if context.base.exists(path) else "Create" for path in paths}
            lines += ["**Files:**", *(f"- {action}: `{path}`" for path, action in actions.items()), ""]
        lines += [f"**Dependencies:** {earlier}", "", f"**Description:** {_line(each.description)}"]
    return "\n".join(lines) + "\n"


def _criteria(
    plan_files: PlanFiles, tools: dict[str, str], workdir: str, context: JobContext, bench: Bench
) -> dict[str, list[Clause]]:
    """The model may add criteria, and give a check to one that has none. It can remove or reword nothing."""
    clauses, tasks = dict(plan_files.clauses), list(plan_files.tasks.values())
    actor = context.models.actor("mutator")
    size = 1 if actor and actor.is_local else TASKS_A_CALL
    for batch in (tasks[start : start + size] for start in range(0, len(tasks), size)):
        ids = {"type": "string", "enum": [task.id for task in batch]}
        item = object_schema(task=ids, id=_TEXT | {"maxLength": 20}, text=_TEXT, check=_TEXT)
        schema = object_schema(criteria=array_schema(item, 1, 5 * size))
        listed = {task.id: _specific(clauses[task.id]) for task in batch}
        facts = {"background": plan_files.background, "tasks": batch, "listed": listed, "tools": tools}
        answer = ask(_Criteria, "draft_contract", schema, context, bench, workdir=workdir, **facts)
        for task in batch:
            given = [c for c in answer.criteria if str(c.task).lower().removeprefix("task ") == task.id]
            clauses[task.id] = _joined(task, [c for c in clauses[task.id] if c.kind != "scenario"], given)
    return numbered(clauses)


def _specific(clauses: Sequence[Clause]) -> list[Clause]:
    return [clause for clause in clauses if clause.kind == "criterion" and clause.text != AS_DESCRIBED]


def _joined(task: Task, own: list[Clause], given: Sequence[_Criterion]) -> list[Clause]:
    added: list[Clause] = []
    for each in given:
        text, check = _line(each.text or ""), re.sub(r"^`([^`]+)`$", r"\1", (each.check or "").strip())
        checks = {} if check.lower() in ("", "none", "n/a") else {0: check}
        same = [c for c in _specific([*own, *added]) if (each.id and c.id == each.id) or c.text == text]
        if same:
            same[0].checks = same[0].checks or checks
        elif text:
            added.append(Clause(text, [task.line], checks))
    # "Done as described" gives way to specific criteria, and the others are then numbered afresh.
    general = [clause for clause in own if added and clause.text == AS_DESCRIBED and not clause.checks]
    kept = [replace(clause, kind="constraint") if clause in general else clause for clause in own]
    return [replace(c, id="") if general and not c.is_overall else c for c in [*kept, *added]]


def _tried(plan_files: PlanFiles, bench: Bench) -> tuple[dict[str, str], list[Check]]:
    """Take out each check that proves nothing, so that it cannot pass a task unnoticed; and say why."""
    notes, checks = {}, []
    criteria = [clause for clause in plan_files.every_clause if clause.kind == "criterion"]
    for clause in criteria:
        if clause.checks and (flaw := _flaw(clause, plan_files, bench)):
            notes[clause.id] = f"FLAGGED and left out, as it {flaw}: {' && '.join(clause.checks.values())}"
            checks.append(caution(clause.id, clip(notes[clause.id], 400)))
            clause.checks = {}
    bare = sum(not clause.checks for clause in criteria)
    detail = f"{count(len(criteria) - bare, 'check')} kept: today, each fails if its task is open"
    checks.append(Check(name="checks", passed=bare < len(criteria), advice=True, detail=detail))
    if bare:
        cure = "Write one for each, or run with a reviewer."
        checks.append(caution("reviewer", f"{bare} of {len(criteria)} criteria have no check. {cure}"))
    return notes, checks


def _flaw(clause: Clause, plan_files: PlanFiles, bench: Bench) -> str:
    """Why this check proves nothing. Empty if it is sound."""
    for command in clause.checks.values():
        try:
            command_in(f"{'`' * 9} {command} {'`' * 9}")
        except ValueError:
            return "is not one line of plain shell"
        if finding := screen(command):
            return f"{finding.reason}, and was not run"
    if not bench.shell("sh -n", clause.check).ok:
        return "cannot run (the shell cannot parse it)"
    output, is_done = bench.shell(clause.check), plan_files.tasks[clause.task].done
    last = printed(output).rpartition("\n")[2][:120]
    is_to_come = any(posixpath.basename(path) in last for path in plan_files.planned)
    if output.ok:
        return "" if is_done else "passes already, so it proves nothing"
    if output.exit_code is None:
        return "cannot run (it timed out)"
    if output.exit_code in (126, NOT_INSTALLED) and not is_to_come:
        return f"cannot run ({last})"
    if re.search(r'(?s)(File "<string>", line \d+\n|\[eval\]:\d+\n).*^SyntaxError', printed(output), re.M):
        return "cannot run (its own code has a syntax error)"
    return "fails, though its task is marked done" if is_done else ""
