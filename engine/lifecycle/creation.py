"""Make a new run's folder: its frozen settings, and its private clone."""

import os
from pathlib import Path

from hillgraph import examples
from hillgraph.engine.lifecycle import resuming
from hillgraph.engine.lifecycle.forking import Point
from hillgraph.engine.lifecycle.preconditions import PreflightFailed
from hillgraph.engine.run.host import Host
from hillgraph.engine.run.state import Input
from hillgraph.jobs import loading
from hillgraph.jobs.config import Config
from hillgraph.jobs.loading import subfolders
from hillgraph.runtime.errors import InputError
from hillgraph.runtime.execution import sandbox
from hillgraph.runtime.git import workspace
from hillgraph.runtime.git.user_repo import Repository
from hillgraph.runtime.journal import runs, vault
from hillgraph.runtime.journal.values import Check, caution
from hillgraph.runtime.settings import validated


def repository_for(given: Input, host: Host) -> Path:
    if host.repos is not None:
        repo = Path(given.repo).expanduser().resolve() if given.repo else host.repos[0]
        file = given.file and f":(literal){(repo / given.file).resolve()}"
        is_own = repo in host.repos and (not file or Repository(repo).git.maybe("ls-files", "--", file))
        if not is_own or given.config or given.agent or given.model or given.example:
            names = ", ".join(map(str, host.repos))
            raise InputError(
                f"This server works only on {names}, and only with their committed config files."
            )
        return repo
    if given.example:
        return examples.lay_out(given.example)
    if not given.repo:
        raise InputError("Give `repo`, the path of a git repository, or choose an `example`.")
    return runs.repository_root(given.repo)


def settings_for(repo: Path, given: Input, host: Host, inherited: Config | None = None) -> Config:
    """A fork has the `inherited` settings. If a file is named, it takes only actors that the file lacks."""
    capped = given.max_iterations is not None and host.trusts_caller
    inline = (given.config or {}) | ({"max_iterations": given.max_iterations} if capped else {})
    if inherited and not given.file:
        inline.pop("origin", None)
        config = validated(Config, loading.merged(inherited.model_dump(exclude_unset=True), inline), "config")
    else:
        config = loading.load(repo, given.file, inline, own_job=host.job is not None)
    if inherited and {"agent", "models"}.isdisjoint(config.model_fields_set):
        config = config.model_copy(update={"agent": inherited.agent, "models": inherited.models})
    config = loading.with_actors(config, given.model, given.agent)
    subfolders.anchor_actors(config, repo)
    return config


def create(folder: Path, repo: Path, given: Input, host: Host, point: Point | None) -> list[Check]:
    repository = Repository(repo)
    checks, config = [repository.check_usable()], Config()
    usable = checks[0].passed
    try:
        config = settings_for(repo, given, host, point.config if point else None)
        if point and config.workspace.in_place:
            advice = "Apply that run, and start a new one."
            raise InputError(f"`workspace.in_place` starts from your checkout. {advice}")
        if point and not given.file and point.is_edited(repo):
            detail = f"{config.origin.path} has changed since, and is not used. Name the file to use it."
            checks.append(caution("fork", detail))
        sandbox.mode(config.workspace.sandbox)
    except InputError as error:
        if usable and isinstance(error, loading.MissingFields):
            raise
        checks.append(Check(name="config", passed=False, detail=str(error)))
    loaded = not any(check.blocks for check in checks)
    if usable:
        checks += repository.check_state(feature_branch=config.needs_feature_branch)
    if runs.home().is_relative_to(repo):
        raise InputError(f"Runs would be kept inside the repository, in {runs.home()}. Set $HILLGRAPH_HOME.")
    if not loaded or (config.workspace.in_place and any(check.blocks for check in checks)):
        raise PreflightFailed(checks)
    base, earlier = (point.commit, point.folder) if point else (repository.head, None)
    lay_out(folder, repository, config, base, earlier=earlier)
    if given.file or not point:
        vault.write(folder / "source.json", resuming.as_written(repo, config))
    elif (point.folder / "source.json").exists():  # the file may be gone by now, or say something else
        vault.write(folder / "source.json", vault.read(point.folder / "source.json"))
    return checks


def lay_out(
    folder: Path, repository: Repository, config: Config, base: str, *others: str, earlier: Path | None = None
) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    folder.chmod(0o700)
    workspace.create(folder, repository, base, *others, earlier=earlier)
    (folder / "origin").write_bytes(os.fsencode(f"{base}\n{repository.root}"))
    freeze(folder, config)


def freeze(folder: Path, config: Config) -> None:
    vault.write(folder / "config.json", config.model_dump(mode="json", exclude_unset=True))
