"""What any node may know of a run: its settings, job, history, commits and budget."""

import hashlib
import shutil
import threading
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from hillgraph.engine.run.host import Host
from hillgraph.engine.run.lease import Lease
from hillgraph.jobs.config import frozen_config
from hillgraph.jobs.loading import job_class
from hillgraph.jobs.protocol import History, InputError, Job, JobContext, Models, Referee, Tree
from hillgraph.jobs.referees.weighing import Version
from hillgraph.runtime.agents.command import preset_of
from hillgraph.runtime.apps import promptfoo
from hillgraph.runtime.execution import sandbox
from hillgraph.runtime.execution.processes import MARK
from hillgraph.runtime.execution.shell import Shell
from hillgraph.runtime.git.user_repo import Repository
from hillgraph.runtime.git.workspace import Workspace
from hillgraph.runtime.journal import runs
from hillgraph.runtime.journal.budget import Meter
from hillgraph.runtime.journal.records import Warned
from hillgraph.runtime.logs import Logger
from hillgraph.runtime.settings import Actor, Budget
from hillgraph.runtime.stats.noise_rule import Effort
from hillgraph.runtime.text.files import remove
from hillgraph.runtime.text.masking import holds_remembered, mask

log = Logger(__name__)


class Run:
    def __init__(self, lease: Lease, host: Host) -> None:
        self.lease, self.host, self.dir = lease, host, lease.folder
        self.journal, self.record = lease.journal, lease.journal.append
        self.emit: Callable[[dict[str, Any]], None] = lambda event: None
        self._warning = threading.Lock()
        self.config = config = frozen_config(self.dir)
        self.base, repo = runs.origin(self.dir)
        self.repo, mark = Path(repo), {MARK: f"{lease.processes.mark}git"}
        self.repository = Repository(self.repo, mark)
        self.repository.require_origin(self.dir)
        self.repository.unlock(self.dir.name)
        links = () if config.workspace.in_place else config.workspace.link
        self.workspace = Workspace(self.dir, self.repository.identity() | mark, links)
        lease.on_close(self.workspace.close)
        self.tree: Callable[[str], Tree] = self.workspace.tree
        self.moves: dict[tuple[str, int], Version | None] = {}  # weeding asks for each many times
        self.meter = Meter(self.budget, self.journal, self.tell, lease.stopping)
        self.meter.warn, self.meter.lanes = self.warn, self.lanes
        self.models = Models(config.models, config.agent, host.models, self.meter)
        lease.on_close(self.models.close)

    @property
    def history(self) -> History:
        """As it stands now. Ask again after a record."""
        return self.journal.history

    @property
    def has_job(self) -> bool:
        """`draft` opens a run without one, only for its models and its checkout."""
        return bool(self.host.job or self.config.job)

    @cached_property
    def job(self) -> Job:
        if not self.has_job:
            raise InputError("This run has a job of its own. Resume it from the program that began it.")
        return (self.host.job or job_class(self.config))(self.job_context())

    def job_context(self) -> JobContext:
        base, subjects, stored = self.tree(self.base), self.workspace.subjects, self.history.start.format
        stands = (stored, self.base, lambda: self.history.start.direction if self.history.cards else None)
        parts = self.config, self.repo, base, self.models, self.pinned, subjects
        return JobContext(*parts, *stands, listed=self.listed)

    def shell(self, *more: Any) -> Shell:
        """`more` are the fields that depend on the job, with which `Services` makes the run's own."""
        settings, seconds = self.config.workspace, self.config.timeout_seconds
        if sandbox.mode(settings.sandbox) == "required" and not sandbox.is_active(settings.sandbox):
            raise InputError(f"The sandbox is required, and does not work here. {sandbox.obstacle()}")
        return Shell(self.repository, settings, seconds, self.lease.processes, self.meter, *more)

    def listed(self, config: str) -> bytes:
        if not (file := self.dir / "pinned/promptfoo/listing.json").exists():
            promptfoo.write_listing(self.shell(), config, file)
        return file.read_bytes()

    @cached_property
    def referee(self) -> Referee:
        return self.job.referee(self)

    @cached_property
    def challenger(self) -> Actor | None:
        """Left out, it is the strongest mutator, if that can write files where it likes."""
        named, own = self.models.challenger(), self.models.actor("mutator", len(self.config.models.ladder))
        if named or not (own and self.job.policy.challenged and self.config.models.challenger is None):
            return named
        return own if (preset_of(own) if own.command else own.may_call_tools) else None

    @cached_property
    def hidden(self) -> list[str]:
        return [*(self.job.rules(None) if self.has_job else self.config.harness).hidden, *self.secret_files]

    @cached_property
    def secret_files(self) -> list[str]:
        """The config file, if it is committed with a secret in it. A Markdown one is also the task."""
        base, path = self.tree(self.base), self.config.origin.path
        if not path or path.lower().endswith(".md") or not base.exists(path):
            return []
        return [path] if holds_remembered(base.text(path)) else []

    @cached_property
    def _hidden_names(self) -> set[str]:
        return {Path(path).name for path in self.tree(self.base).checked_out.match(self.hidden)}

    def diff(self, parent: str, commit: str, context: int = 3) -> str:
        """For a model, or for the summary, which `notify` may send anywhere."""
        rules = replace(self.job.rules(None), hidden=self.hidden)
        return rules.diff(self.tree(parent), self.tree(commit), context)

    def may_reveal(self, printed: str) -> bool:
        """Whether what a measured command printed may give a hidden file away.

        Any command may run what `harness.hidden` names. What a job hides by itself, such as a hold-out's
        files, is reached only by accident, as when a test runner collects it, and the runner then names it.
        """
        return bool(self.config.harness.hidden) or self.names_hidden(printed)

    def names_hidden(self, printed: str) -> bool:
        return any(name in printed for name in self._hidden_names)

    def pinned(self, path: str) -> Path:
        """The run's own copy, made once, of a file or folder that may be untracked, such as a corpus."""
        source = (self.repo / Path(path).expanduser()).resolve()
        pin = self.dir / "pinned" / "".join(c if c.isalnum() else "_" for c in path)[-200:] / source.name
        if not pin.exists():
            if not source.exists():
                raise InputError(f"{path} does not exist in {self.repo}. Check the path.")
            remove(draft := pin.with_name(".draft"))
            draft.parent.mkdir(parents=True, exist_ok=True)
            (shutil.copytree if source.is_dir() else shutil.copy)(source, draft)
            draft.rename(pin)
        elif not self.history.finished and _digests(pin) != _digests(source):
            self.warn(f"{path} has changed since this run began. The run goes on with its own copy.")
        return pin

    @property
    def effort(self) -> Effort:
        return "low" if self.config.noise == "none" else self.config.noise

    @property
    def max_iterations(self) -> int:
        if extension := self.history.extension:
            return extension.max_iterations
        configured, asked = self.config.max_iterations, self.history.start.at_most
        own = max(self.job.policy.max_iterations, self.paid_attempts) if configured is None else configured
        return own if asked is None else min(own, asked)

    @property
    def paid_attempts(self) -> int:
        """Those that the budget buys of a slow metric. The default limits do not leave it unspent."""
        cost = self.history.measured and not self.referee.cases and self.history.costs.get("baseline")
        return self.budget.attempts(cost[0]) if cost else 0

    @property
    def budget(self) -> Budget:
        raised = self.history.extension and self.history.extension.budget
        return Budget(**raised) if raised else self.config.budget

    @property
    def lanes(self) -> int:
        is_alone = self.config.workspace.in_place or self.history.start.mode == "dry_run"
        return 1 if is_alone else self.config.search.parallel

    def tell(self, text: str) -> None:
        log.info("%s", text)
        self.emit({"event": "notice", "text": mask(text)})

    def warn(self, text: str) -> None:
        """Tell the user now, and again in the summary."""
        with self._warning:
            if mask(text) not in self.history.notices:
                if self.history.base:
                    self.record(Warned(text=mask(text)))
                self.tell(text)


def _digests(path: Path) -> dict[Path, bytes]:
    files = filter(Path.is_file, path.rglob("*") if path.is_dir() else [path])
    return {file.relative_to(path): hashlib.sha256(file.read_bytes()).digest() for file in files}
