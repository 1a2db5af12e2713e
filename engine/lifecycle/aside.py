"""Temporary runs, for `compare`, `apply`, `score`, `draft` and marking a plan. They make no attempt."""

from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import filelock

from hillgraph.engine.lifecycle import cleaning, creation, preconditions
from hillgraph.engine.lifecycle.open_run import OpenRun
from hillgraph.engine.measure.bench import Bench
from hillgraph.engine.run.host import Host
from hillgraph.engine.run.run import Run
from hillgraph.jobs import loading
from hillgraph.jobs.config import Approval, BriefSettings, Config
from hillgraph.jobs.loading import subfolders
from hillgraph.jobs.protocol import InputError, JobContext
from hillgraph.runtime.execution.preparing import Plan
from hillgraph.runtime.git.user_repo import Repository
from hillgraph.runtime.journal import runs
from hillgraph.runtime.journal.records import Spent
from hillgraph.runtime.settings import SearchSettings
from hillgraph.runtime.text.files import remove

_CONFIGS = ("hillgraph.yaml", "hillgraph.yml")
_IDLE = {"max_iterations": 0, "notify": None, "brief": BriefSettings(), "approval": Approval()}


def config_near(repo: Path, folder: Path, model: str | None, agent: str | None) -> Config:
    """The nearest config at or above `folder`, for its models, its workspace and what it hides."""
    paths = (repo / above / name for above in (folder, *folder.parents) for name in _CONFIGS)
    path = next(filter(Path.is_file, paths), None)
    found = loading.load(repo, str(path), {}, own_job=True) if path else Config()
    config = loading.with_actors(found, model, agent)
    subfolders.anchor_actors(config, repo)
    return config


@contextmanager
def folder_for(
    repository: Repository,
    config: Config,
    base: str,
    *others: str,
    challenged: bool = False,
    within: Path | None = None,
) -> Iterator[Path]:
    """A run's folder that starts from `base`, has the `others` in its clone, and is removed afterwards.

    `within` is the folder of a run that has `base`, if the repository does not.
    """
    for earlier in runs.runs_folder(repository.root).glob(f"{runs.ASIDE}*"):
        with suppress(OSError, InputError):
            cleaning.remove_leftover(earlier)
    search = config.search if config.search.resources else SearchSettings()  # a GPU, say, may be elsewhere
    folder = runs.run_dir(repository.root, runs.ASIDE + runs.new_id())
    try:
        with filelock.FileLock(folder / runs.IN_USE):
            alone = {"agent": None, "models": config.models.model_copy(update={"challenger": False})}
            idle = config.model_copy(update=_IDLE | {"search": search} | ({} if challenged else alone))
            creation.lay_out(folder, repository, idle, base, *others, earlier=within)
            yield folder
    finally:
        remove(folder)


@contextmanager
def at_head(repository: Repository, config: Config, *others: str, **host: Any) -> Iterator[OpenRun]:
    """An open run. `host` are the fields of its `Host`, such as a `job` in place of the config's."""
    with folder_for(repository, config, repository.head, *others) as folder:
        parts = OpenRun(folder, Host(**host))
        with closing(parts.lease):
            yield parts


@contextmanager
def with_mutator(repository: Repository, config: Config, **host: Any) -> Iterator[OpenRun]:
    """An open run with the config's models, and no job. An agent stands as the mutator."""
    ladder = config.models.ladder[-1:] or ([config.agent] if config.agent else [])
    models = config.models.model_copy(update={"ladder": ladder})
    with at_head(repository, config.model_copy(update={"job": None, "models": models}), **host) as parts:
        if failed := [check for check in preconditions.roles(parts.services) if not check.passed]:
            raise InputError(f"A model or an agent is needed: {failed[0].detail}")
        if risky := [check for check in preconditions.screened(parts.run, parts.services) if check.blocks]:
            raise preconditions.PreflightFailed(risky)
        yield parts


@contextmanager
def bench_at_head(repository: Repository, config: Config, **host: Any) -> Iterator[tuple[JobContext, Bench]]:
    """The config's models, and a checkout to read and to run commands in."""
    with with_mutator(repository, config, **host) as parts:
        context = parts.run.job_context()
        yield context, Bench(parts.checkouts, context.base, parts.run.base, Plan(measures=True))


def complete_settings(run: Run) -> list[Spent]:
    """Freeze what only a model can add to a new run's settings, before its job is made. Returns the cost."""
    spent: list[Spent] = []

    @contextmanager
    def opener() -> Iterator[tuple[JobContext, Bench]]:
        bare = run.config.workspace.model_copy(update={"setup": None, "in_place": False})
        config = run.config.model_copy(update={"workspace": bare})
        with bench_at_head(run.repository, config, models=run.host.models) as opened:
            yield opened
            usage = opened[0].models.meter.journal.history.usage
            spent.extend(Spent(role=role, usage=used) for role, used in usage.items())

    if config := loading.completed(run.config, run.tree(run.base), opener):
        run.config = config
        creation.freeze(run.dir, config)
    return spent
