"""Start a run, or open it again."""

import os
from pathlib import Path

from hillgraph import examples
from hillgraph.jobs import loading
from hillgraph.jobs.config import Config
from hillgraph.engine.publisher import publish
from hillgraph.engine.preconditions import PreflightFailed, examine, refuse, roles
from hillgraph.engine.run import Host, Run
from hillgraph.engine.state import Input, State
from hillgraph.engine.step import entered
from hillgraph.runtime.journal import runs
from hillgraph.runtime.execution import sandbox
from hillgraph.runtime.git import workspace
from hillgraph.runtime.errors import InputError
from hillgraph.runtime.text.files import write_atomic
from hillgraph.runtime.text.masking import mask
from hillgraph.runtime.journal.values import Check
from hillgraph.runtime.git.user_repo import Repository
from hillgraph.runtime.report.summary import protections


def preflight(given: Input, host: Host) -> State:
    repo = _repository(given, host)
    folder = runs.run_dir(repo, given.run or runs.new_id())
    if (folder / "summary.json").exists() and given.has_settings:  # a thread that is used again
        folder = runs.run_dir(repo, runs.new_id())
    checks = [] if (folder / "summary.json").exists() else _create(folder, repo, given, host)
    with entered(folder, host, alone=True) as run:
        if not run.history.started:
            _start(run, checks, given)
        elif not run.history.outcome and (failed := [check for check in roles(run) if check.blocks]):
            raise PreflightFailed(failed)
        _note_protections(run)
        until = given.steps and len(run.history.attempts) + given.steps
    return {"repo": str(repo), "run": folder.name, "until": until, "halt": None}


def _repository(given: Input, host: Host) -> Path:
    if host.repos is not None:
        repo = Path(given.repo).expanduser().resolve() if given.repo else host.repos[0]
        file = given.file and (repo / given.file).resolve()
        own = repo in host.repos and (
            not file or Repository(repo).git.maybe("ls-files", "--", f":(literal){file}")
        )
        if not own or given.config or given.agent or given.model or given.example:
            names = ", ".join(map(str, host.repos))
            raise InputError(
                f"This server works only on {names}, and only with their own committed config files."
            )
        return repo
    if given.example:
        return examples.lay_out(given.example)
    if not given.repo:
        raise InputError("Give `repo`, the path of a git repository, or choose an `example`.")
    return runs.repository_root(given.repo)


def settings_for(repo: Path, given: Input, host: Host) -> Config:
    capped = given.max_iterations is not None and host.trusts_caller
    inline = (given.config or {}) | ({"max_iterations": given.max_iterations} if capped else {})
    config = loading.load(repo, given.file, inline, own_job=host.job is not None)
    config = loading.with_actors(config, given.model, given.agent)
    loading.anchor_local_models(config, repo)
    return config


def _create(folder: Path, repo: Path, given: Input, host: Host) -> list[Check]:
    repository = Repository(repo)
    checks, config = [repository.check_usable()], Config()
    usable = checks[0].passed
    try:
        config = settings_for(repo, given, host)
        sandbox.mode(config.workspace.sandbox)
    except InputError as error:
        if usable and isinstance(error, loading.MissingFields):
            raise
        checks.append(Check(name="config", passed=False, detail=str(error)))
    loaded = all(check.passed for check in checks)
    if usable:
        checks += repository.check_state(feature_branch=config.needs_feature_branch)
    if runs.home().is_relative_to(repo):
        raise InputError(f"Runs would be kept inside the repository, in {runs.home()}. Set $HILLGRAPH_HOME.")
    if not loaded or (config.workspace.in_place and any(check.blocks for check in checks)):
        raise PreflightFailed(checks)
    folder.mkdir(parents=True, exist_ok=True)
    folder.chmod(0o700)
    base = repository.head
    workspace.create(folder, repository, base)
    (folder / "origin").write_bytes(os.fsencode(f"{base}\n{repo}"))
    write_atomic(folder / "config.json", config.model_dump_json(indent=2, exclude_unset=True))
    return checks


def _start(run: Run, checks: list[Check], given: Input) -> None:
    try:
        checks = checks + run.workspace.working.checks()
        more, measurable = examine(run)
    except InputError as error:
        raise refuse(run, [*checks, Check(name="config", passed=False, detail=str(error))]) from None
    checks, job = checks + more, run.job
    if any(check.blocks for check in checks) and not (given.mode == "check" and measurable):
        raise refuse(run, checks)
    run.journal.append(
        "started",
        run=run.dir.name,
        repo=str(run.repository.root),
        base=run.base,
        job=run.config.job or type(job).__name__,
        goal=mask(run.config.goal),
        unit=job.policy.unit,
        direction=job.policy.direction,
        at_most=given.max_iterations,
        mode=given.mode,
        stepwise=given.steps is not None,
        checks=checks,
    )
    publish(run)


def _note_protections(run: Run) -> None:
    """A resume in a weaker setting lowers what the report claims. A stronger one does not raise it."""
    if run.history.outcome or (run.history.protections and run.shell.sandboxed):
        return
    now = protections(run.shell.sandboxed, run.job.policy.holdout, run.config.workspace.in_place)
    if now != run.history.protections:
        run.journal.append("protected", protections=now)
    if not run.shell.sandboxed:
        run.warn("No sandbox is in force, so cheating is detected, not prevented.")
