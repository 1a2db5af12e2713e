"""Bring the result branch, the views and the summary in line with the journal."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from hillgraph.engine.run import Run
from hillgraph.runtime.journal import runs
from hillgraph.runtime.disk import DiskFull
from hillgraph.runtime.errors import InputError, Unusable
from hillgraph.runtime.text.files import write_atomic
from hillgraph.runtime.journal.values import Stop
from hillgraph.runtime.report.summary import summarise


def delivers(run: Run) -> bool:
    return run.history.started["mode"] == "run" and run.history.baseline is not None


def keep_books(run: Run) -> None:
    """Commit the job's bookkeeping on top of the last accepted commit."""
    while delivers(run) and (document := run.job.document(tip := run.tree(run.history.tip), run.history)):
        try:
            tree = run.workspace.working.written(tip, document.files)
        except Unusable as error:
            raise InputError(
                f"The run's own notes cannot be committed: {error}. Fix that, and resume."
            ) from None
        if tree.sha == tip.sha:
            return
        commit = run.workspace.commit(tree, run.history.tip, document.message, "refs/bookkeeping")
        run.journal.append("documented", commit=commit)


def deliver(run: Run) -> None:
    tip = run.history.tip
    if delivers(run) and (run.delivered is None or run.delivered[0] != tip):
        branch = run.repository.deliver(run.workspace.clone.directory, tip, run.dir.name)
        run.delivered = tip, branch
        if branch != f"hillgraph/{run.dir.name}":
            run.warn(f"hillgraph/{run.dir.name} was checked out or moved, so the result is on {branch}.")


def publish(run: Run, halt: Stop | None = None, **more: Any) -> dict[str, Any]:
    deliver(run)
    summary = _summary(run, halt) | more
    for path, text in (run.job.views(run.history, summary) if delivers(run) else {}).items():
        if run.written.get(path) != text:
            _write_view(run, path, text)
            run.written[path] = text
    write_atomic(run.dir / "summary.json", json.dumps(summary) + "\n")
    return summary


def pause(run: Run, full: DiskFull) -> None:
    """Say why the run is not running, as far as that can be written. Nothing is delivered."""
    runs.note_pause(run.dir, full.detail)
    if run.history.started and not run.history.finished:  # an outcome is shown once its branch stands
        with suppress(OSError, DiskFull):
            summary = _summary(run, Stop(reason="paused", detail=full.detail))
            write_atomic(run.dir / "summary.json", json.dumps(summary) + "\n")


def _summary(run: Run, halt: Stop | None) -> dict[str, Any]:
    summary = summarise(run.history, run.dir, run.delivered and run.delivered[1], halt)
    return summary | {"board": run.job.board(run.history) if run.history.baseline else []}


def _write_view(run: Run, path: str, text: str) -> None:
    repo = run.repository.root
    inside = (repo / path).resolve() == repo / path and not Path(path).is_absolute()
    if run.config.origin.tool != "hillgraph" and inside and not run.tree(run.base).exists(path):
        run.repository.write_log(path, text, run.dir / "earlier-logs")
    else:
        write_atomic(run.dir / "logs" / (path if inside else Path(path).name), text)
