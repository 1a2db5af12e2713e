"""Start a run, open it again, or only leave guidance for it."""

import hashlib
from pathlib import Path

from hillgraph.engine import creation, preconditions, resuming
from hillgraph.engine.host import Host
from hillgraph.engine.open_run import OpenRun
from hillgraph.engine.run import Run
from hillgraph.engine.state import Input, State
from hillgraph.engine.step import entered
from hillgraph.runtime.errors import InputError
from hillgraph.runtime.journal import runs, steering
from hillgraph.runtime.journal.records import Protected, Started
from hillgraph.runtime.journal.values import Check
from hillgraph.runtime.report.summary import protections
from hillgraph.runtime.text.masking import mask


def preflight(given: Input, host: Host) -> State:
    repo = creation.repository_for(given, host)
    if given.reopens and not host.trusts_caller:
        raise InputError("This server lets no caller extend a run. Use `hillgraph resume` on its machine.")
    is_fresh = given.has_settings and not host.resumes
    if given.reopens or (given.steer is not None and not is_fresh):
        folder, is_fresh = _existing(repo, given.run), False
    else:
        folder = runs.run_dir(repo, given.run or runs.new_id())
    if given.steer is not None:
        steering.check(given.steer)
        if not is_fresh and not given.reopens and not given.steps:
            steering.send(folder, given.steer)
            return {"route": "steered", "repo": str(repo), "summary": steering.summary(folder)}
    passed_over = folder.name if is_fresh and (folder / "summary.json").exists() else ""
    if passed_over:  # a thread that is used again
        folder = runs.run_dir(repo, runs.new_id())
    is_laid_out = host.rival or (folder / "summary.json").exists()
    checks = [] if is_laid_out else creation.create(folder, repo, given, host)
    with entered(folder, host, alone=True) as parts:
        run, services = parts.run, parts.services
        if not run.history.base:
            _start(parts, checks, given, host)
        else:
            resuming.heed(run, services, given)
            if (
                failed := []
                if run.history.outcome
                else [c for c in preconditions.roles(run, services) if c.blocks]
            ):
                raise preconditions.PreflightFailed(failed)
        if passed_over:
            run.warn(f"This is a new run, as {passed_over} takes no new settings. See `extend` and `steer`.")
        if given.steer:
            steering.send(folder, given.steer)
        if not run.history.outcome:
            _note_protections(run, services.shell.sandboxed)
        until = given.steps and len(run.history.attempts) + given.steps
    return {"route": "open", "repo": str(repo), "run": folder.name, "until": until, "halt": None}


def _existing(repo: Path, run: str | None) -> Path:
    folder = runs.find(repo, run)
    if folder.parent != runs.runs_folder(repo):
        raise InputError(f"Run {folder.name} belongs to another repository. Give that as `repo`.")
    return folder


def _start(parts: OpenRun, checks: list[Check], given: Input, host: Host) -> None:
    run = parts.run
    try:
        checks = checks + parts.workspace.working.checks()
        more, measurable = preconditions.examine(run, parts.services)
    except InputError as error:
        more, measurable = [Check(name="config", passed=False, detail=str(error))], False
    checks = checks + more
    if any(check.blocks for check in checks) and not (given.mode == "check" and measurable):
        raise preconditions.refuse(parts.lease, checks)
    started = Started(
        run=run.dir.name,
        repo=str(run.repo),
        base=run.base,
        job=run.config.job or type(run.job).__name__,
        goal=mask(run.config.goal),
        unit=run.job.policy.unit,
        direction=run.job.policy.direction,
        at_most=given.max_iterations,
        mode="compare" if host.rival else given.mode,
        rival=host.rival,
        tolerance=host.tolerance,
        topic=hashlib.sha256(run.job.policy.topic.encode()).hexdigest()[:12],
        stepwise=given.steps is not None,
        checks=checks,
    )
    run.record(started)
    parts.publisher.publish()


def _note_protections(run: Run, sandboxed: bool) -> None:
    """A resume in a weaker setting lowers what the report claims. A stronger one does not raise it."""
    if run.history.protections and sandboxed:
        return
    now = protections(sandboxed, run.job.policy.holdout, run.config.workspace.in_place)
    if now != run.history.protections:
        run.record(Protected(protections=now))
    if not sandboxed:
        run.warn("No sandbox is in force, so cheating is detected, not prevented.")
