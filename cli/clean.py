"""`hillgraph clean`."""

from typing import Annotated

from typer import Argument, Option

from hillgraph.cli.options import find_run
from hillgraph.runtime.errors import InputError
from hillgraph.runtime.journal import runs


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
