"""What must hold before the first task: a contract that can be judged, working tools and true done marks."""

import posixpath
from collections.abc import Collection, Iterator, Mapping, Sequence

from hillgraph.formats.plans.errands import only_checks
from hillgraph.formats.plans.outline import item_in
from hillgraph.formats.plans.plan_files import MAX_BACKGROUND, PlanFiles, names_beside
from hillgraph.formats.plans.showing import how_read
from hillgraph.formats.plans.tasks import AS_DESCRIBED, Clause, titled
from hillgraph.formats.test_reports.results import NOT_INSTALLED, tests_in
from hillgraph.jobs.contract.blind_spots import blind_spots
from hillgraph.jobs.contract.browser import obstacle
from hillgraph.jobs.contract.marking import kept_at
from hillgraph.jobs.contract.project import Project
from hillgraph.jobs.contract.stored import Findings, Record
from hillgraph.jobs.contract.suite import Suite, check_units, checked
from hillgraph.jobs.protocol import Check, Command, Output, Rules
from hillgraph.runtime.journal.values import caution
from hillgraph.runtime.text.formatting import count, listed


def check_plan(project: Project, rules: Rules) -> Iterator[Check]:
    plan_files, settings, plan = project.plan_files, project.settings, project.plan_files.plan.name
    kept = f"\nTo have it marked again, delete {kept_at(plan_files.plan)}" if plan_files.marking else ""
    yield Check(name="plan", passed=True, detail=how_read(plan_files) + kept)
    yield from _unread(plan_files)
    if project.base.exists(project.learnings):
        project.base.text(project.learnings)  # if it is unreadable, say so now and not after a paid attempt
    wanted = [posixpath.join(posixpath.dirname(plan), name) for name in plan_files.reading.companion_names]
    wanted += [project.learnings]
    wanted += [] if plan_files.contract else names_beside(plan, "contract")
    wanted += [] if plan_files.spec else names_beside(plan, "sdd-spec")
    for path in wanted:
        if (project.context.repo / path).is_file() and not project.base.exists(path):
            detail = f"{path} is not committed, so the run would not read it. Commit it, or move it away."
            yield Check(name="plan", passed=False, advice=path == project.learnings, detail=detail)
    if not project.reviewed:
        yield _without_reviewer(plan_files)
    for task in (task for task in plan_files.open_tasks if task.lists_files):
        if paths := [path for path in task.files if Rules([path], rules.sealed).is_sealed(path)]:
            place = f"{plan}:{task.line + 1}"
            yield caution("files", f"{place}: Task {task.id} names {paths[0]}, which is sealed.")
    if browser := settings.browser:
        problem = obstacle(browser) if project.reviewed else "it needs a reviewer. Set `models.reviewer`."
        if project.config.search.cluster:
            problem = "the app would not run where it was built. Remove it, or `search.cluster`."
        yield Check(name="browser", passed=not problem, detail=problem or browser.url)


def _unread(plan_files: PlanFiles) -> Iterator[Check]:
    """Warnings of what the files hold that no model is told, or that nothing judges."""
    clauses, contract = plan_files.every_clause, plan_files.contract
    for name, text in plan_files.backgrounds.items():
        if len(text) > MAX_BACKGROUND:
            cure = "so prompts leave out their middle. Move the rules for every task to the top."
            yield caution("plan", f"{name} has over {MAX_BACKGROUND:,} characters outside its tasks, {cure}")
    for warning in plan_files.reading.warnings():
        yield caution("plan", f"{plan_files.plan.name}: {warning}")
    if errands := [f"\n{titled(errand.text)}" for errand in plan_files.errands]:
        yield caution("plan", f"these are left to you, and block nothing:{''.join(errands)}")
    if contract:
        read = {index for clause in clauses if clause.id.startswith("AC-All.") for index in clause.lines}
        outside = contract.unowned(contract.tasks())
        if strays := [index for index, line in outside if index not in read and item_in(line)["box"]]:
            problem = "this item is under no task, so it is not judged. Move it under one."
            yield caution("contract", f"{contract.name}:{strays[0] + 1}: {problem}")
    if plan_files.spec and not any(clause.kind == "scenario" for clause in clauses):
        cure = "Put `### Scenario 1.1: name` under `## Task 1`."
        yield caution("spec", f"{plan_files.spec.name}: no scenario found. {cure}")


def _without_reviewer(plan_files: PlanFiles) -> Check:
    """Every criterion then needs a check."""
    left = plan_files.unchecked
    if not (due := [clause for clause in left if clause.kind == "criterion" or clause.is_overall]):
        detail = "none is configured, so only Check: commands judge, and layer 4 is skipped"
        return caution("reviewer", detail + (f". Not judged: {listed([c.id for c in left])}" if left else ""))
    if not plan_files.contract:
        ids = {clause.task for clause in due}
        why = f"{len(ids)} of {count(len(plan_files.tasks), 'task')} cannot be judged by checks alone"
        return _needs_reviewer(plan_files, why, ids, due)
    files = ((plan_files.plan if c.id.startswith("AC-Plan.") else plan_files.contract, c) for c in due[:10])
    places = ", ".join(f"{file.name}:{clause.lines[0] + 1} ({clause.id})" for file, clause in files)
    detail = f"nothing can judge {places}. Give each a Check: bullet, or set `models.reviewer`."
    return Check(name="reviewer", passed=False, detail=detail)


def _needs_reviewer(
    plan_files: PlanFiles, why: str, ids: Collection[str], due: Sequence[Clause] = ()
) -> Check:
    name, lines = plan_files.plan.name, [f"there is none, and {why}:"]
    for task in (task for task in plan_files.tasks.values() if task.id in ids):
        lines.append(f"  {name}:{task.line + 1}: Task {task.id}: {task.title}")
        own = (clause for clause in due if clause.task == task.id and clause.text != AS_DESCRIBED)
        lines += [f"    {clause.id}: {titled(clause.text)}" for clause in own]
    lines.append(
        "Have a reviewer judge them: pass `--model`, or set `models.reviewer`. "
        f"Or have checks written for you to read: `hillgraph draft {name} --agent COMMAND`."
    )
    return Check(name="reviewer", passed=False, detail="\n".join(lines))


def baseline_units(project: Project) -> list[Command]:
    """The suite, and the checks of the done tasks. Where a plan's own commands alone judge, all of them."""
    plan_files = project.plan_files
    tries_all = not (plan_files.contract or project.reviewed)
    clauses = (c for c in plan_files.every_clause if tries_all or plan_files.tasks[c.task].done)
    return [*Suite(project.tools(), {}, {}).units(), *check_units(clauses)]


def baseline_record(project: Project, outputs: Mapping[str, Output]) -> Record:
    """The old failures, the tasks that are marked done but fail, and those whose checks prove nothing."""
    plan_files, suite = project.plan_files, Suite(project.tools(), {}, outputs)
    failing = suite.test_result().problems
    issues: list[tuple[str, str]] = []
    unprovable, earlier = [], set[str]()
    for task in plan_files.tasks.values():
        tried = [clause for clause in plan_files.clauses[task.id] if clause.id in outputs]
        unmet = [clause for clause in tried if not outputs[clause.id].ok]
        if task.done:
            issues += [(task.id, f"{c.id} is not met: {checked(c, outputs[c.id]).evidence}") for c in unmet]
            own = tests_in(plan_files.own_tests(task), failing)
            issues += [(task.id, f"{outputs['test'].told(name)} fails") for name in own]
        elif checks := {clause.check for clause in tried if not clause.is_overall}:
            # A plan's commands were not written to judge it: one may pass today, or with an earlier task.
            proving = {clause.check for clause in unmet if not clause.is_overall} - earlier
            if not (proving or only_checks(task) or plan_files.asks_for_tests(task, project.base)):
                unprovable.append(task.id)
            earlier |= checks
    texts = [text for _, text in issues[:20]]
    feedback, headlines = "\n\n".join(texts), [text.partition("\n")[0] for text in texts]
    return Record(
        findings=Findings(verdict="FAIL" if issues else "PASS", feedback=feedback, blocking_issues=headlines),
        results=suite.results,
        affected=list(dict(issues)),
        unprovable=unprovable,
        blind_spots=blind_spots(project, suite),
    )


def check_baseline(project: Project, record: Record) -> Iterator[Check]:
    for tool in ("test", "lint", "build"):
        yield _check_tool(tool, record, is_set=bool(getattr(project.settings, tool)))
    if record.affected:
        ids, issues = ", ".join(record.affected), "; ".join(record.findings.blocking_issues[:3])
        yield caution("smoke test", f"Task {ids} is marked done, but will be built again: {issues}")
    if record.unprovable:
        why = "these tasks' commands would pass with nothing built"
        yield _needs_reviewer(project.plan_files, why, record.unprovable)


def _check_tool(tool: str, record: Record, *, is_set: bool) -> Check:
    if not (result := record.results.get(tool)):
        detail = f"skipped: no command. `contract.{tool}` sets one."
        return caution(tool, detail) if tool == "test" else Check(name=tool, passed=True, detail=detail)
    command = f"`{result.command}`"
    if why := record.blind_spots.get(tool):
        return Check(name=tool, passed=False, detail=f"a regression could go unseen, as {command} {why}")
    if result.exit_code is None:
        return Check(name=tool, passed=False, detail=f"{command} timed out. Raise `timeout_seconds`.")
    if result.exit_code == NOT_INSTALLED:
        detail = f"{command} is not installed{'' if is_set else ', so it is skipped'}. See `contract.{tool}`."
        return Check(name=tool, passed=False, advice=not is_set, detail=detail)
    if not result.problems:
        return Check(name=tool, passed=True, detail=f"{command}: {result.summary}")
    fate = "The plan has to mend what cannot run yet." if result.unrun else "No task is blamed for that."
    return caution(tool, f"{command}: {result.summary} already, such as {result.problems[0]}. {fate}")
