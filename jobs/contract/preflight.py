"""What must hold before the first task: a contract that can be judged, working tools and true done marks."""

from hillgraph.jobs.contract.browser import obstacle
from hillgraph.jobs.contract.clauses import strays
from hillgraph.jobs.contract.evaluation import checked
from hillgraph.jobs.contract.plan_files import PlanFiles, uncommitted
from hillgraph.jobs.contract.results import NOT_INSTALLED
from hillgraph.jobs.contract.settings import ContractSettings
from hillgraph.jobs.contract.suite import Suite, own_tests, tests_in
from hillgraph.jobs.contract.verdict import Findings, Record
from hillgraph.jobs.protocol import Check, JobContext, Rules


def check(
    plan_files: PlanFiles, settings: ContractSettings, rules: Rules, context: JobContext, reviewed: bool
) -> list[Check]:
    contract, base = plan_files.contract.name, context.base
    criteria = [c for c in plan_files.every_clause if c.kind == "criterion" and not c.waived]
    order = ", ".join(f"{id} (done)" if task.done else id for id, task in plan_files.tasks.items())
    detail = f"{', '.join(plan_files.paths)}: {len(criteria)} criteria; tasks in order: {order}"
    checks = [Check(name="plan", passed=True, detail=detail)]
    if base.exists(settings.learnings):
        base.text(settings.learnings)  # if it is unreadable, say so now and not after a paid attempt
    for path in uncommitted(plan_files, settings, base, context.repo):
        detail = f"{path} is not committed, so the run would not read it. Commit it, or move it away."
        checks.append(Check(name="plan", passed=False, advice=path == settings.learnings, detail=detail))
    if unchecked := [] if reviewed else [clause for clause in criteria if not clause.check]:
        places = ", ".join(f"{contract}:{clause.lines[0] + 1} ({clause.id})" for clause in unchecked[:10])
        detail = f"nothing can judge {places}. Give each a Check: bullet, or set `models.reviewer`."
        checks.append(Check(name="reviewer", passed=False, detail=detail))
    elif not reviewed:
        detail = "none is configured, so only Check: commands judge, and layer 4 is skipped"
        checks.append(Check(name="reviewer", passed=False, advice=True, detail=detail))
    if lines := strays(plan_files.contract):
        place = f"{contract}:{lines[0] + 1}"
        detail = f"{place}: this item is under no task, so it is not judged. Move it under one."
        checks.append(Check(name="contract", passed=False, advice=True, detail=detail))
    if plan_files.spec and not any(clause.kind == "scenario" for clause in plan_files.every_clause):
        detail = f"{plan_files.spec.name}: no scenario found. Put `### Scenario 1.1: name` under `## Task 1`."
        checks.append(Check(name="spec", passed=False, advice=True, detail=detail))
    for task in (task for task in plan_files.tasks.values() if not task.done):
        if paths := [path for path in task.files if Rules([path], rules.sealed).is_sealed(path)]:
            place = f"{plan_files.plan.name}:{task.line + 1}"
            detail = f"{place}: Task {task.id} names {paths[0]}, which is sealed."
            checks.append(Check(name="files", passed=False, advice=True, detail=detail))
    if settings.browser:
        problem = obstacle(settings.browser) if reviewed else "it needs a reviewer. Set `models.reviewer`."
        if context.config.search.cluster:
            problem = "the app would not run where it was built. Remove it, or `search.cluster`."
        checks.append(Check(name="browser", passed=not problem, detail=problem or settings.browser.url))
    return checks


def smoke_test(plan_files: PlanFiles, suite: Suite) -> Record:
    """Record the baseline, and name the tasks that are marked done but whose checks or tests fail."""
    failing = suite.results["test"].problems if "test" in suite.results else []
    issues: list[tuple[str, str]] = []
    for task in (task for task in plan_files.tasks.values() if task.done):
        for clause in plan_files.clauses[task.id]:
            if (output := suite.outputs.get(clause.id)) and not output.ok:
                issues.append((task.id, f"{clause.id} is not met: {checked(clause, output).evidence}"))
        issues += [(task.id, f"{name} fails") for name in tests_in(own_tests(task, plan_files), failing)]
    texts = [text for _, text in issues[:20]]
    feedback, headlines = "\n\n".join(texts), [text.partition("\n")[0] for text in texts]
    findings = Findings(verdict="FAIL" if issues else "PASS", feedback=feedback, blocking_issues=headlines)
    return Record(findings=findings, results=suite.results, affected=list(dict(issues)))


def check_baseline(settings: ContractSettings, record: Record) -> list[Check]:
    checks = []
    for tool in ("test", "lint", "build"):
        result, passed, advice = record.results.get(tool), False, True
        if not result:
            passed, detail = tool != "test", f"skipped: no command. `contract.{tool}` sets one."
        elif result.exit_code is None:
            advice, detail = False, f"`{result.command}` timed out. Raise `timeout_seconds`."
        elif result.exit_code == NOT_INSTALLED:
            advice = not getattr(settings, tool)
            skipped = ", so it is skipped" if advice else ""
            detail = f"`{result.command}` is not installed{skipped}. See `contract.{tool}`."
        else:
            passed, detail = not result.problems, f"`{result.command}`: {result.summary}"
            detail += "" if passed else f" already, such as {result.problems[0]}. No task is blamed for that."
        checks.append(Check(name=tool, passed=passed, advice=advice and not passed, detail=detail))
    if record.affected:
        issues = "; ".join(record.findings.blocking_issues[:3])
        detail = f"Task {', '.join(record.affected)} is marked done, but will be built again: {issues}"
        checks.append(Check(name="smoke test", passed=False, advice=True, detail=detail))
    return checks
