"""An open run: its lock, journal, workspace, processes and job. Any node opens it again from its folder."""

import hashlib
import shutil
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import filelock
from langchain_core.language_models import BaseChatModel
from langchain_core.tools import BaseTool

from hillgraph.jobs.config import Config
from hillgraph.jobs.loading import job_class
from hillgraph.jobs.protocol import Job, JobContext
from hillgraph.runtime.git import untracked_files
from hillgraph.runtime.journal import runs
from hillgraph.runtime.execution import sandbox
from hillgraph.runtime.git.checkout import Checkout, InPlace
from hillgraph.runtime.errors import InputError
from hillgraph.runtime.text.files import clip, remove
from hillgraph.runtime.git.store import Store, Tree
from hillgraph.runtime.journal.log import Journal
from hillgraph.runtime.text.masking import mask
from hillgraph.runtime.journal.budget import Meter
from hillgraph.runtime.llm.roles import Models
from hillgraph.runtime.execution.processes import MARK, Processes
from hillgraph.runtime.llm.remote import RemoteWorkers
from hillgraph.runtime.git.user_repo import Repository
from hillgraph.runtime.evidence.search import Search
from hillgraph.runtime.settings import Actor
from hillgraph.runtime.execution.shell import Shell
from hillgraph.runtime.stats.statistics import Effort
from hillgraph.runtime.git.workspace import Workspace

IDLE_SECONDS = 15  # a graph that nobody drives any more lets go of its lock and its model server

_open: dict[Path, "Run"] = {}
_opening = threading.RLock()


@dataclass(frozen=True)
class Host:
    """What the program around the graph provides. None of it can be checkpointed."""

    models: Mapping[str, BaseChatModel] = field(default_factory=dict)
    search_tools: Sequence[BaseTool] = ()
    job: Callable[[JobContext], Job] | None = None
    repos: Sequence[Path] | None = None  # if set, only these, and only with their own config files
    trusts_caller: bool = True  # if not, the input's `max_iterations` can only lower the config's


def opened(folder: Path) -> "Run | None":
    return _open.get(folder)


def attach(folder: Path, host: Host, *, alone: bool = False) -> "Run":
    """The open run, counted as busy until `detach`."""
    with _opening:
        if alone and folder in _open and _open[folder].idle_for > 1:  # cancelled between two nodes
            _open[folder].close()
        if folder in _open and alone:
            raise runs.busy(folder)
        run = _open[folder] = _open.get(folder) or Run(folder, host)
        run.busy += 1
        return run


def _content(path: Path) -> dict[Path, bytes]:
    files = path.rglob("*") if path.is_dir() else [path]
    return {
        file.relative_to(path): hashlib.sha256(file.read_bytes()).digest() for file in files if file.is_file()
    }


class Run:
    def __init__(self, folder: Path, host: Host) -> None:
        self.dir, self.host = folder, host
        self.busy, self._idle_since = 0, time.monotonic()
        self.emit: Callable[[dict[str, Any]], None] = lambda event: None
        self.batch: Any = None  # the units being measured
        self.batch_lock = threading.Lock()
        self.delivered: tuple[str, str] | None = None  # commit and branch
        self.written: dict[str, str] = {}  # the views as they last stood
        self._closed = threading.Event()
        with ExitStack() as stack:
            lock = filelock.FileLock(folder / "lock", thread_local=False)
            try:
                stack.enter_context(lock.acquire(timeout=0.5))
            except filelock.Timeout:
                raise runs.busy(folder) from None
            if (folder / "cleaned").exists():
                raise InputError(f"Run {folder.name} was cleaned. Start a new one with `hillgraph run`.")
            (folder / "stop").unlink(missing_ok=True)
            runs.reserve_pause(folder)
            self.processes = Processes(folder)
            self.processes.end_all()
            stack.callback(self.processes.end_all)
            self.journal = Journal(folder / "journal.jsonl")
            stack.callback(self.journal.close)
            self._load(stack)
            self._stack = stack.pop_all()
        threading.Thread(target=self._watch, daemon=True).start()

    def _load(self, stack: ExitStack) -> None:
        self.history = self.journal.history
        self.config = Config.model_validate_json((self.dir / "config.json").read_bytes())
        self.meter = Meter(self.config.budget, self.journal, self.tell)
        self.models = Models(self.config.models, self.config.agent, self.host.models, self.meter)
        stack.callback(self.models.close)
        mark = {MARK: f"{self.processes.mark}git"}
        self.base, repo = runs.origin(self.dir)
        self.repository = Repository(Path(repo), mark)
        self.repository.unlock(self.dir.name)
        links = () if self.config.workspace.in_place else self.config.workspace.link
        self.workspace = Workspace(self.dir, self.repository.identity() | mark, links)
        stack.callback(self.workspace.close)
        if self.config.workspace.in_place:
            self.meter.folders.append(self.repository.root)
            self.work.release()
            stack.callback(self.work.release)

    @cached_property
    def job(self) -> Job:
        build = self.host.job or (job_class(self.config.job) if self.config.job else None)
        if not build:
            raise InputError("This run has a job of its own. Resume it from the program that began it.")
        setting = JobContext(
            self.config,
            self.repository.root,
            self.tree(self.base),
            self.models,
            self._pinned,
            self.workspace.subjects,
        )
        job: Job = build(setting)
        return job

    @cached_property
    def hidden(self) -> Sequence[str]:
        return self.job.rules(None).hidden

    @cached_property
    def search(self) -> Search | None:
        explore, tools = self.config.explore, self.host.search_tools
        outside = tools or any(provider.type != "local_memory" for provider in explore.providers)
        return (
            Search(explore, self.repository.root, self.dir / "search", tools, self.hidden)
            if explore.enabled and outside
            else None
        )

    @cached_property
    def remote(self) -> RemoteWorkers | None:
        return RemoteWorkers(self.config.workers.url) if self.config.workers.url else None

    @property
    def effort(self) -> Effort:
        return "low" if self.config.noise == "none" else self.config.noise

    @property
    def cap(self) -> int:
        own = (
            self.job.policy.max_iterations
            if self.config.max_iterations is None
            else self.config.max_iterations
        )
        asked: int | None = self.history.started.get("at_most")
        return own if asked is None else min(own, asked)

    def tree(self, revision: str) -> Tree:
        return self.workspace.tree(revision)

    def _pinned(self, path: str) -> Path:
        source = (self.repository.root / Path(path).expanduser()).resolve()
        pin = self.dir / "pinned" / "".join(c if c.isalnum() else "_" for c in path)[-200:] / source.name
        if not pin.exists():
            if not source.exists():
                raise InputError(f"{path} does not exist in {self.repository.root}. Check the path.")
            draft = pin.with_name(".draft")
            remove(draft)
            draft.parent.mkdir(parents=True, exist_ok=True)
            (shutil.copytree if source.is_dir() else shutil.copy)(source, draft)
            draft.rename(pin)
        elif not self.history.finished and _content(pin) != _content(source):
            self.warn(f"{path} has changed since this run began. The run goes on with its own copy.")
        return pin

    @property
    def actors(self) -> list[tuple[str, Actor | None]]:
        """Everyone whom the run may call, by role."""
        rungs = range(max(len(self.config.models.ladder), 1))
        mutators = [("mutator", self.models.actor("mutator", rung)) for rung in rungs]
        return [*mutators, *((role, self.models.actor(role)) for role in self.job.policy.roles)]

    @cached_property
    def shell(self) -> Shell:
        settings = self.config.workspace
        if sandbox.mode(settings.sandbox) == "required" and not sandbox.is_active(settings.sandbox):
            raise InputError(
                "The sandbox is required, and bubblewrap does not work here. Install `bubblewrap`."
            )
        keys = [actor.api_key_env for _, actor in self.actors if actor and actor.api_key_env]
        outside = [Path(path) for path in self.hidden if Path(path).is_absolute()]
        hidden = [path for path in outside if len(path.parts) > 2 and path.exists()]
        return Shell(
            self.repository, settings, self.config.timeout_seconds, self.processes, self.meter, keys, hidden
        )

    def _checkout(self, name: str, store: Store, hidden: Sequence[str], base: Tree) -> Checkout:
        settings, start = self.config.workspace, self.workspace.working.start
        lacking = [*start.vacant, *start.linked]
        files = untracked_files.plan(
            self.repository,
            settings,
            self.tree(self.base),
            self.dir / name,
            hidden,
            start.submodules,
            lacking,
        )
        return Checkout(self.dir / name, store, files, (base, self._set_up) if settings.setup else None)

    def _set_up(self, checkout: Checkout) -> None:
        output = self.shell.measure(self.config.workspace.setup or "", checkout)
        if not output.ok:
            raise InputError(
                f"`workspace.setup` {output.ending}. Fix it.\n{clip(mask(output.text + output.stderr), 1500)}"
            )
        checkout.carried.made = [path for path in checkout.untracked() if path not in checkout.carried.roots]

    @cached_property
    def edit(self) -> Checkout:
        shown = self.workspace.visible(self.tree(self.base), self.hidden)
        return self._checkout("edit", self.workspace.export, self.hidden, shown)

    @cached_property
    def work(self) -> Checkout:
        """One directory serves every measurement, so that candidate and incumbent run from like places."""
        if self.config.workspace.in_place:
            return InPlace(self.repository, self.workspace.clone, self.tree(self.base), self.warn)
        return self._checkout("work", self.workspace.clone, (), self.tree(self.base))

    def lay_export(self, tree: Tree) -> Tree:
        """Put `tree` in the edit directory, as a one-commit repository without the hidden paths."""
        shown = self.workspace.visible(tree, self.hidden)
        self.shell.wipe(self.edit)
        self.edit.reset(shown, self.workspace.export.commit(shown.sha, None, "The project as it stands"))
        return shown

    def tell(self, text: str) -> None:
        self.emit({"event": "notice", "text": mask(text)})

    def warn(self, text: str) -> None:
        """Tell the user now, and again in the summary."""
        if mask(text) not in self.history.notices:
            if self.history.started:
                self.journal.append("notice", text=mask(text))
            self.tell(text)

    @property
    def idle_for(self) -> float:
        return 0 if self.busy else time.monotonic() - self._idle_since

    def _watch(self) -> None:
        while not self._closed.wait(0.1):
            if (self.dir / "stop").exists():
                self.meter.stopping.set()
            with _opening:
                if self.idle_for > IDLE_SECONDS:
                    self.close()

    def detach(self) -> None:
        with _opening:
            self.busy, self._idle_since = self.busy - 1, time.monotonic()

    def close(self) -> None:
        """Safe from any thread: a step that is still running halts at its next record."""
        self.meter.stopping.set()
        with _opening:
            if _open.get(self.dir) is self:
                self._closed.set()
                try:
                    with suppress(FileNotFoundError):
                        self._stack.close()
                finally:
                    del _open[self.dir]
