"""The commands that end a run, take its result and clear up after it."""

import time
from typing import Annotated

from typer import Argument, Option

from hillgraph.cli.options import RunId, find_run
from hillgraph.runtime.journal import runs
from hillgraph.runtime.errors import InputError

STOP_SECONDS = 30


def stop(run: RunId = None) -> None:
    """Stop a running run, and leave it resumable."""
    folder = find_run(run)
    if not runs.is_live(folder):
        print(f"Run {folder.name} is not running.")
        return
    (folder / "stop").touch()
    deadline = time.monotonic() + STOP_SECONDS
    while runs.is_live(folder):
        if time.monotonic() > deadline:
            raise InputError(f"Run {folder.name} was asked to stop, and has not yet. See `hillgraph status`.")
        time.sleep(0.05)
    print(f"Run {folder.name} is stopped. Go on with `hillgraph resume`.")


def apply(
    run: RunId = None,
    allow_main: Annotated[bool, Option("--allow-main", help="Merge even into main or master.")] = False,
) -> None:
    """Merge a run's result into the current branch."""
    from hillgraph.cli.printing import plain
    from hillgraph.cli.merging import merge_result

    print(plain(merge_result(runs.repository_root("."), find_run(run), allow_main=allow_main)))


def clean(
    run: Annotated[
        str | None, Argument(metavar="[RUN]", help="Left out, all of this repository's.", show_default=False)
    ] = None,
    everywhere: Annotated[bool, Option("--all", help="The runs of every repository.")] = False,
    unfinished: Annotated[
        bool, Option("--unfinished", help="Unfinished runs too. They cannot be resumed afterwards.")
    ] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Say what would go, and remove nothing.")] = False,
) -> None:
    """Remove finished runs' workspaces, and keep their journals."""
    from hillgraph.cli.cleaning import clean_run

    if run and everywhere:
        raise InputError("Give a run or --all, not both.")
    if everywhere:
        folders = sorted(path.parent for path in runs.home().glob("runs/*/*/summary.json"))
    else:
        folders = [find_run(run)] if run else runs.all_runs(runs.repository_root("."))
    sizes = []
    for folder in folders:
        try:
            size = clean_run(folder, unfinished=unfinished, dry_run=dry_run)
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
