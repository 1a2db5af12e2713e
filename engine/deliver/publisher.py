"""Bring the result branch, the views and the summary in line with the journal."""

import json
import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from hillgraph.engine.run.run import Run
from hillgraph.jobs.protocol import History, Tree
from hillgraph.runtime.disk import DiskFull
from hillgraph.runtime.errors import InputError, Unusable
from hillgraph.runtime.journal import runs
from hillgraph.runtime.journal.records import Documented
from hillgraph.runtime.journal.values import Stop
from hillgraph.runtime.report import scrutiny
from hillgraph.runtime.report.summary import summarise
from hillgraph.runtime.text.files import remove, write_atomic


class Publisher:
    def __init__(self, run: Run) -> None:
        self._run, self._repository, self._workspace = run, run.repository, run.workspace
        self._delivered, self._branch = "", ""
        self._lock = threading.RLock()
        self._written: dict[str, str] = {}  # the views as they last stood
        self._scripts: dict[str, str] | None = None

    @property
    def _delivers(self) -> bool:
        return self._run.history.start.mode == "run" and self._run.history.baseline is not None

    def commit_documents(self) -> None:
        """Put the job's bookkeeping on top of the last accepted commit."""
        run = self._run
        if self._delivers and (run.history.stop or not run.job.reporter.folds_documents):
            for message, tree in self.documented(run.tree(run.history.tip), run.history):
                commit = self._workspace.commit(tree, run.history.tip, message, "refs/bookkeeping")
                run.record(Documented(commit=commit))

    def documented(self, tip: Tree, history: History) -> Iterator[tuple[str, Tree]]:
        """Each of the job's documents that the tree lacks: its message, and the tree with it."""
        while document := self._run.job.reporter.document(tip, history):
            try:
                tree = self._workspace.working.written(tip, document.files)
            except Unusable as error:
                raise InputError(
                    f"The run's notes cannot be committed: {error}. Fix that, and resume."
                ) from None
            if tree.sha == tip.sha:
                return
            yield document.message, (tip := tree)

    def deliver(self, *, afresh: bool = False) -> None:
        """`afresh`: look again, as the user may have moved the branch."""
        with self._lock:
            tip, name = self._run.history.tip, self._run.dir.name
            if self._delivers and (afresh or self._delivered != tip):
                history, clone = self._run.history, self._workspace.clone.directory
                for number, commit in enumerate(history.unweeded, 1):  # what was left out stays reachable
                    self._repository.receive(clone, commit, f"refs/hillgraph/{name}/unweeded-{number}")
                self._branch = self._repository.deliver(
                    clone, tip, name, history.tips if history.left_out else ()
                )
                self._delivered = tip
                if self._branch != f"hillgraph/{name}":
                    moved = f"hillgraph/{name} was checked out or moved"
                    self._run.warn(f"{moved}, so the result is on {self._branch}.")

    def deliver_checkpoint(self, commit: str) -> str:
        ref = f"refs/hillgraph/{self._run.dir.name}/checkpoint"
        # Forced, as a retry may block again.
        self._repository.receive(self._workspace.clone.directory, f"+{commit}", ref)
        return ref

    def publish(self, halt: Stop | None = None, **more: Any) -> dict[str, Any]:
        with self._lock:
            self.deliver()
            run, summary = self._run, self._summary(halt) | more
            views = run.job.reporter.views(run.history, summary) if self._delivers else {}
            for path, text in views.items():
                if self._written.get(path) != text:
                    self._write_view(path, text)
                    self._written[path] = text
            if (scripts := scrutiny.files(run.history)) != self._scripts:
                remove(folder := run.dir / "witnesses")
                for name, text in scripts.items():
                    write_atomic(folder / name, text)
                self._scripts = scripts
            write_atomic(run.dir / "summary.json", json.dumps(summary) + "\n")
            return summary

    def pause(self, full: DiskFull) -> None:
        """Say why the run is not running, as far as that can be written. Nothing is delivered."""
        run = self._run
        runs.note_pause(run.dir, full.detail)
        if run.history.base and not run.history.finished:  # an outcome is shown once its branch stands
            with suppress(OSError, DiskFull):
                summary = self._summary(Stop(reason="paused", detail=full.detail))
                write_atomic(run.dir / "summary.json", json.dumps(summary) + "\n")

    def _summary(self, halt: Stop | None) -> dict[str, Any]:
        history = self._run.history
        summary = summarise(history, self._run.dir, self._branch or None, halt)
        if not (history.baseline and (board := (reporter := self._run.job.reporter).board(history))):
            return summary | {"board": []}
        so_far = {"closing": reporter.closing(history)} if history.question else {}  # for the morning
        return summary | {"board": board, "title": reporter.title} | so_far

    def _write_view(self, path: str, text: str) -> None:
        run = self._run
        inside = (run.repo / path).resolve() == run.repo / path and not Path(path).is_absolute()
        has_logs = run.config.origin.tool not in ("hillgraph", "promptfoo")
        if has_logs and inside and not run.tree(run.base).exists(path):
            self._repository.write_log(path, text, run.dir / "earlier-logs")
        else:
            write_atomic(run.dir / "logs" / (path if inside else Path(path).name), text)
