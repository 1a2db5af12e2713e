"""`hillgraph apply`."""

from typing import Annotated

from typer import Option

from hillgraph.cli import printing
from hillgraph.cli.options import RunId, find_run
from hillgraph.runtime.journal import runs


def apply(
    run: RunId = None,
    allow_main: Annotated[bool, Option("--allow-main", help="Merge even into main or master.")] = False,
) -> None:
    """Merge a run's result into the current branch."""
    from hillgraph.cli.applying import merge_result

    print(printing.plain(merge_result(runs.repository_root("."), find_run(run), allow_main=allow_main)))
