"""Start a run, open it again, or only leave guidance for it."""

import hashlib
from pathlib import Path

from langgraph.runtime import get_runtime

from hillgraph.engine.lifecycle import aside, creation, forking, preconditions, protections, resuming
from hillgraph.engine.lifecycle.call import Call
from hillgraph.engine.lifecycle.open_run import OpenRun
from hillgraph.engine.run.host import Host
from hillgraph.engine.run.state import Context, Input, State, summarised
from hillgraph.runtime.errors import InputError
from hillgraph.runtime.journal import runs, steering
from hillgraph.runtime.journal.records import Challenged, Started, Steered
from hillgraph.runtime.journal.values import Check
from hillgraph.runtime.text.masking import mask


def preflight(own: Input, host: Host) -> State:
    """Settings in the input ask for a new run. An assistant's come with every call, so they do not."""
    given = own.over(context := get_runtime(Context).context)
    repo, is_new = creation.repository_for(given, host), own.has_settings and not host.resumes
    if given.steer is not None:
        steering.check(given.steer)
        if not (is_new or own.steps) and not given.reopens:
            steering.send(folder := runs.own(repo, given.run), given.steer)
            return {"route": "steered", "repo": str(repo)} | summarised(steering.summary(folder))
    folder, passed_over = _folder(repo, given, host, is_new)
    is_laid_out = host.rival or host.is_aside or (folder / "summary.json").exists()
    point = forking.point(repo, given.fork) if given.fork and not is_laid_out else None
    checks = [] if is_laid_out else creation.create(folder, repo, given, host, point)
    with Call.current().entered(folder, host, notifies=False) as parts:
        run = parts.run
        if run.history.base:
            _reopen(parts, given)
        else:
            _start(parts, checks, given, point)
        if passed_over and not point:
            run.warn(f"This is a new run, as {passed_over} takes no new settings. See `extend` and `fork`.")
        if given.steer:
            steering.send(folder, given.steer)
        if not run.history.outcome:
            protections.note(run, parts.services.shell)
        decided = len(run.history.attempts)
    held = context.model_dump(exclude_defaults=True) if isinstance(context, Context) else {}
    opened: State = {"route": "open", "repo": str(repo), "run": folder.name, "context": held, "halt": None}
    opened["hand_edits"] = own.hand_edits if is_laid_out or point else {}
    if point:  # the edits that it takes along are for its first attempt
        opened["iteration"] = 1
    return opened | {"until": given.steps and decided + given.steps, "decided": decided}


def _folder(repo: Path, given: Input, host: Host, is_new: bool) -> tuple[Path, str]:
    """The run's folder; and the id of the thread's earlier run, if new settings leave that behind."""
    if given.reopens and not host.trusts_caller:
        raise InputError("This server lets no caller extend a run. Use `hillgraph resume` on its machine.")
    if given.reopens or (given.steer is not None and not is_new):
        return runs.own(repo, given.run), ""
    folder = runs.run_dir(repo, given.run or runs.new_id())
    is_taken = is_new and (folder / "summary.json").exists()
    return (runs.run_dir(repo, runs.new_id()), folder.name) if is_taken else (folder, "")


def _reopen(parts: OpenRun, given: Input) -> None:
    resuming.heed(parts.run, given)
    checks = [] if parts.run.history.outcome else preconditions.roles(parts.services)
    if failed := [check for check in checks if check.blocks]:
        raise preconditions.PreflightFailed(failed)


def _start(parts: OpenRun, checks: list[Check], given: Input, point: forking.Point | None) -> None:
    run, host = parts.run, parts.run.host
    warnings = preconditions.comparable(run, host.rival) if host.rival else []
    try:
        checks, spent = checks + run.workspace.working.checks(), aside.complete_settings(run)
        more, measurable = preconditions.examine(parts.services)
    except InputError as error:
        more, measurable = [Check(name="config", passed=False, detail=str(error))], False
    checks = checks + more
    if any(check.blocks for check in checks) and not (given.mode == "check" and measurable):
        raise preconditions.refuse(run, checks)
    topic, challenger = run.job.policy.topic, run.challenger
    is_assumed = challenger and not (challenger.command or challenger.tools or run.models.challenger())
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
        fork=point.name if point else "",
        root=(point.history.start.root or point.history.base) if point else "",
        topic=topic and hashlib.sha256(topic.encode()).hexdigest()[:12],
        stepwise=given.steps is not None,
        challenger=challenger.label if challenger else "" if run.job.policy.challenged else None,
        needs_tools=bool(is_assumed and not host.rival),
        checks=checks,
    )
    run.record(started)
    for record in spent:
        run.record(record)
    for warning in warnings:
        run.warn(warning)
    if point:
        _inherit(parts, point)
    parts.publisher.publish()


def _inherit(parts: OpenRun, point: forking.Point) -> None:
    run, theirs = parts.run, point.history.start
    for id, text in point.history.steering.items():
        run.record(Steered(id=id, text=text))
    if theirs.job == run.history.start.job and run.history.start.topic in ("", theirs.topic):
        parts.memory.inherit(point.folder, point.attempts)
    else:  # what one run showed its mutator, the other may hold out
        run.warn(f"The history of {point.name} is not passed on, as its job or its cases may differ.")
    if theirs.job == run.history.start.job and (inherited := point.witnesses).witnesses:
        run.record(Challenged(iteration=0, challenge=inherited))
    for warning in point.warnings:
        run.warn(warning)
