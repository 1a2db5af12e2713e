"""Drive the graph from the command line: questions, signals, output and the exit status."""

import json
import os
import shutil
import signal
import sys
from collections.abc import Callable
from concurrent.futures import wait
from contextlib import redirect_stdout, suppress
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

import typer

from hillgraph.cli import printing
from hillgraph.cli.live import View
from hillgraph.engine.lifecycle import aside
from hillgraph.engine.lifecycle.open_run import opened
from hillgraph.engine.lifecycle.preconditions import RISKY, PreflightFailed
from hillgraph.engine.run.host import Host
from hillgraph.engine.run.state import Input
from hillgraph.graph import driver
from hillgraph.jobs.config import Config
from hillgraph.jobs.loading import MissingFields, merged, started_in
from hillgraph.runtime.errors import InputError
from hillgraph.runtime.git.user_repo import Repository
from hillgraph.runtime.journal import runs
from hillgraph.runtime.journal.answers import choices, fits
from hillgraph.runtime.journal.values import Check
from hillgraph.runtime.threads import in_background

GRACE_SECONDS = 3  # for the graph to halt by itself, which it cannot in the middle of a long copy


def can_ask() -> bool:
    return sys.stdin is not None and sys.stdin.isatty() and sys.stderr.isatty()


def ask(prompt: str) -> str:
    print(prompt, end=" ", file=sys.stderr, flush=True)
    line = sys.stdin.readline()
    if not line:
        raise EOFError
    return line.strip()


def _at_terminal(question: dict[str, Any]) -> tuple[str, str] | None:
    print(printing.question_text(question), file=sys.stderr)
    offered = choices(question)
    with suppress(EOFError):
        while True:
            word, _, text = ask(f"{', '.join(offered)} [REASON] or later?").partition(" ")
            fitting = (name for name in (*offered, "later") if word and name.startswith(word.lower()))
            choice = next(fitting, None)
            if choice == "later":
                break
            if choice == "edit":
                text = text or ask("The new wording:")
            if choice and fits(question, choice, text):
                return choice, text
    return None


def interruptible(
    work: Callable[[], dict[str, Any]], folder: Path, view: View, as_json: bool
) -> dict[str, Any]:
    """The graph runs in a thread of its own, so that a signal is always acted on at once."""
    signalled: list[int] = []
    numbers = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # `nohup` asks us to go on
        numbers.append(signal.SIGHUP)
    before = {number: signal.signal(number, lambda number, _: signalled.append(number)) for number in numbers}
    done = in_background(work)
    try:
        with view.showing(), redirect_stdout(sys.stderr):  # Ray, for one, prints there
            while not (done.done() or signalled):
                wait([done], 0.05)
            if signalled and (run := opened(folder)):
                run.lease.stopping.set()
                wait([done], GRACE_SECONDS)
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
    if not done.done():
        _abandon(folder, as_json)
    return done.result()


def _abandon(folder: Path, as_json: bool) -> NoReturn:
    if run := opened(folder):
        run.abandon()
    if (folder / "summary.json").exists():
        summary = runs.read_summary(folder)
        show(summary | {"termination_reason": summary["termination_reason"] or "interrupted"}, as_json)
    else:
        shutil.rmtree(folder, ignore_errors=True)
    sys.stdout.flush()
    os._exit(130)  # the step that is still running would hold up an ordinary exit


def show(summary: dict[str, Any], as_json: bool) -> None:
    print(json.dumps(summary, indent=2) if as_json else printing.summary_text(summary))


def _show_checks(checks: list[Check], as_json: bool, summary: dict[str, Any] | None = None) -> NoReturn:
    rows, passed = [check.model_dump() for check in checks], not any(check.blocks for check in checks)
    result = {"ok": passed, "checks": rows, "baseline": summary and summary["baseline"]}
    print(json.dumps(result, indent=2) if as_json else printing.check_lines(rows))
    raise typer.Exit(0 if passed else 2)


def _supplied(error: MissingFields | PreflightFailed) -> dict[str, Any]:
    """The settings that a person at a terminal adds, so that the run can start: fields, or their consent."""
    more: dict[str, Any] = {}
    if isinstance(error, MissingFields):
        print("A few things are missing:", *error.fields.values(), sep="\n  ", end="\n\n", file=sys.stderr)
        for key, question in error.fields.items():
            while not (value := ask(f"{question}:")):
                pass
            more |= {"metric": {"command": value}} if key == "metric.command" else {key: value}
    elif all(check.name == RISKY for check in error.checks if check.blocks):
        risks = (check.model_dump() | {"advice": True} for check in error.checks if check.blocks)
        print(printing.check_lines(risks), file=sys.stderr)
        if ask("Run anyway? [y/N]").lower() in ("y", "yes"):
            more["allow_risky_commands"] = True
    return more


def carry(given: Input, as_json: bool, answer: tuple[str, str] | None = None) -> NoReturn:
    view, answers = View(show_checks=given.mode != "check"), [answer] if answer else []
    given = given.model_copy(update={"config": started_in(given.repo, given.config)})

    def answerer(question: dict[str, Any]) -> tuple[str, str] | None:
        if answers or not can_ask():
            return answers.pop() if answers else None
        with view.showing(False):
            return _at_terminal(question)

    while True:
        folder = driver.folder_for(given, Host())
        try:
            work = partial(driver.drive, folder, given, Host(), view.on_event, answerer)
            summary = interruptible(work, folder, view, as_json)
            break
        except (MissingFields, PreflightFailed) as error:
            more = {}
            with suppress(EOFError):
                more = _supplied(error) if can_ask() else {}
            if not more:
                if isinstance(error, PreflightFailed) and given.mode == "check":
                    _show_checks(error.checks, as_json)
                raise
        given = given.model_copy(update={"config": merged(given.config or {}, more)})
    if given.mode == "check" and summary["checks"]:
        _show_checks([Check(**check) for check in summary["checks"]], as_json, summary)
    show(summary, as_json)
    raise typer.Exit(printing.exit_status(summary))


def checked(repository: Repository, config: Config, base: str, within: Path) -> list[Check]:
    """What `check` says of a commit that only the run in `within` has."""
    with aside.folder_for(repository, config, base, within=within) as folder:
        given, view = Input(repo=str(repository.root), run=folder.name, mode="check"), View(show_checks=False)
        work = partial(driver.drive, folder, given, Host(is_aside=True), view.on_event)
        try:
            summary = interruptible(work, folder, view, as_json=False)
        except PreflightFailed as refusal:
            return refusal.checks
    if not summary["checks"]:
        raise typer.Exit(printing.exit_status(summary))
    return [Check(**check) for check in summary["checks"]]


def compare(
    repository: Repository,
    config: Config,
    base: str,
    rival: str,
    tolerance: tuple[float, float] = (0, 0),
    *,
    challenged: bool = False,
) -> dict[str, Any]:
    """Have the graph make only its final comparison, of `rival` with `base`."""
    with aside.folder_for(repository, config, base, rival, challenged=challenged) as folder:
        view, given = View(show_checks=False), Input(repo=str(repository.root), run=folder.name)
        work = partial(driver.drive, folder, given, Host(rival=rival, tolerance=tolerance), view.on_event)
        summary = interruptible(work, folder, view, as_json=False)
    if not summary["outcome"]:
        typer.echo(printing.plain(f"Nothing was decided. {summary['termination_detail']}"), err=True)
        raise typer.Exit(printing.exit_status(summary))
    if summary["regression"] is None:
        raise InputError(summary["conclusion"])
    keys = "outcome conclusion unit direction baseline final delta fresh holdout numbers base_commit"
    keys += " regression challenge scripts warnings"
    result = {key: summary[key] for key in keys.split()} | {"commit": rival}
    # Without fresh figures, the summary gives the baseline's for both.
    return result if summary["fresh"] else result | {"final": None, "delta": None, "numbers": {}}
