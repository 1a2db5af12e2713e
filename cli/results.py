"""The commands for what a run has left: `report`, `apply`, `compare` and `clean`."""

import json
import re
import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from hillgraph.cli import printing
from hillgraph.cli.options import Json, Model, RunId, Verbose, Yes, find_run, settings_from
from hillgraph.runtime.errors import InputError
from hillgraph.runtime.journal import runs


def report(
    run: RunId = None,
    markdown: Annotated[bool, Option("--markdown", help="Print a pull request's description.")] = False,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Write here, not to the run's folder or standard output.")
    ] = None,
) -> None:
    """Write a run's report as one HTML page, and print its path."""
    from hillgraph.runtime.report import pages

    folder = find_run(run)
    page = (pages.markdown if markdown else pages.html)(folder).encode(errors="replace")
    if markdown and out is None:
        sys.stdout.buffer.write(page)
        return
    path = (out or folder / "report.html").expanduser().absolute()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(page)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Name another file with --out.") from None
    print(path)


def apply(
    run: RunId = None,
    allow_main: Annotated[bool, Option("--allow-main", help="Merge even into main or master.")] = False,
    only: Annotated[
        list[str] | None, Option(metavar="N,M", help="Take these attempts alone, and measure them together.")
    ] = None,
    no_verify: Annotated[bool, Option("--no-verify", help="Run no guard, and measure nothing.")] = False,
) -> None:
    """Merge a run's result into the current branch, if the guard passes on the merged files."""
    from hillgraph.engine.lifecycle.applying import Refused, merge_result

    def measure(*arguments: Any) -> tuple[bool, str]:
        from hillgraph.cli import session

        result = session.compare(*arguments)
        return result["regression"], printing.comparison_text("", result)

    typed = " ".join(only or [])
    if only and not re.fullmatch(r"[\s,]*([0-9]{1,9}([\s,]+|$))+", typed):
        raise InputError(f"--only takes the numbers of attempts, such as 2,5, not {typed!r}.")
    chosen = {*map(int, re.findall("[0-9]+", typed))}
    root, picked = runs.repository_root("."), (chosen, measure) if chosen else None
    try:
        said = merge_result(root, find_run(run), allow_main=allow_main, verify=not no_verify, only=picked)
    except Refused as reason:
        print(printing.plain(f"{reason}\nNothing was merged. `--no-verify` merges anyway."), file=sys.stderr)
        raise typer.Exit(4) from None
    print(printing.plain(said))


def compare(
    before: Annotated[str, Argument(metavar="A", help="A branch, tag or commit: the baseline.")],
    after: Annotated[str, Argument(metavar="B", help="The one that is judged against it.")],
    file: Annotated[
        Path | None, Option("--file", metavar="FILE", help="The config. Left out, the nearest.")
    ] = None,
    fail_on_regression: Annotated[
        bool,
        Option("--fail-on-regression", help="Exit 4 if B is surely worse, fails its guard or is refuted."),
    ] = False,
    tolerance: Annotated[
        str, Option(metavar="AMOUNT", help="A loss that is no regression, such as 0.5 or 2%.")
    ] = "0",
    model: Model = None,
    agent: Annotated[
        str | None, Option(metavar="COMMAND", help="An agent command as the challenger, such as claude.")
    ] = None,
    no_challenge: Annotated[bool, Option("--no-challenge", help="Only measure, and call no agent.")] = False,
    yes: Yes = False,
    as_json: Json = False,
    verbose: Verbose = False,
) -> None:
    """Say whether B is better than A, by interleaved runs of both, and whether it behaves the same."""
    from pydantic import TypeAdapter, ValidationError

    from hillgraph.cli import session
    from hillgraph.jobs import loading
    from hillgraph.jobs.config.metric import Amount, amount
    from hillgraph.jobs.loading import subfolders
    from hillgraph.runtime.git.user_repo import Repository
    from hillgraph.runtime.settings import Actor

    try:
        allowed: float | str = TypeAdapter(Amount).validate_python(tolerance)
    except ValidationError:
        raise InputError(f"--tolerance takes an amount such as 0.5 or 2%, not {tolerance!r}.") from None
    given = settings_from(file, yes)
    repository = Repository(runs.repository_root(given["repo"]))
    repository.require_usable()
    base, rival = map(repository.commit, (before, after))
    inline = loading.started_in(given["repo"], given["config"]) or {}
    config = loading.load(repository.root, given["file"], inline, only_measures=True)
    config = loading.with_actors(config, model, None)
    if agent:
        config.models = config.models.model_copy(update={"challenger": Actor(command=agent)})
    subfolders.anchor_actors(config, repository.root)
    loss = (0, amount(allowed, of=1)) if isinstance(allowed, str) else (allowed, 0)
    result = session.compare(repository, config, base, rival, loss, challenged=not no_challenge)
    title = f"{after} ({rival[:10]}) against {before} ({base[:10]})"
    print(json.dumps(result, indent=2) if as_json else printing.comparison_text(title, result))
    raise typer.Exit(4 if fail_on_regression and result["regression"] else 0)


def clean(
    run: Annotated[str | None, Argument(metavar="[RUN]", help="Left out, all of this repository's.")] = None,
    everywhere: Annotated[bool, Option("--all", help="The runs of every repository.")] = False,
    unfinished: Annotated[
        bool, Option("--unfinished", help="Unfinished runs too. They cannot be resumed afterwards.")
    ] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Say what would go, and remove nothing.")] = False,
) -> None:
    """Remove finished runs' workspaces and what killed commands left. Journals stay."""
    from hillgraph.engine.lifecycle.cleaning import clean_run, is_leftover, remove_leftover

    if run and everywhere:
        raise InputError("Give a run or --all, not both.")
    if run:
        folders = [find_run(run)]
    else:
        here = runs.runs_folder(runs.repository_root("."))
        folders = sorted(filter(Path.is_dir, runs.home().glob("runs/*/*") if everywhere else here.glob("*")))
    sizes = []
    for folder in folders:
        try:
            if is_leftover(folder):
                size = remove_leftover(folder, dry_run=dry_run)
            elif (folder / "summary.json").exists():
                size = clean_run(folder, unfinished=unfinished, dry_run=dry_run)
            else:
                continue
        except InputError as reason:
            if run:
                raise
            print(f"Kept: {reason}")
            continue
        if size is not None:
            sizes.append(size)
            print(f"{'Would clean' if dry_run else 'Cleaned'} {folder.name}: {size / 1e6:,.1f} MB")
    total = f"{sum(sizes) / 1e6:,.1f} MB in all. Journals, logs, diffs and result branches stay."
    print(total if sizes else "Nothing to clean.")
