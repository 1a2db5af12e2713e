"""`hillgraph notes`."""

import os
import shlex
import subprocess
import sys
from typing import Annotated

from typer import Option

from hillgraph.cli import printing
from hillgraph.cli.options import RunId, find_run
from hillgraph.runtime.errors import InputError


def notes(
    run: RunId = None,
    edit: Annotated[bool, Option("--edit", help="Open them in $VISUAL or $EDITOR.")] = False,
    clear: Annotated[bool, Option("--clear", help="Delete them.")] = False,
) -> None:
    """Show what agents have noted for a run's repository and goal."""
    from hillgraph.runtime.journal.log import history_of
    from hillgraph.runtime.journal.notes import Notes

    if edit and clear:
        raise InputError("Give --edit or --clear, not both.")
    kept = Notes(history_of(find_run(run)).start)
    if clear:
        kept.clear()
        print("The notes are cleared.")
    elif edit:
        editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
        kept.path.touch()
        if subprocess.call(f"{editor} {shlex.quote(str(kept.path))}", shell=True):
            raise InputError(f"`{editor}` failed. Set $EDITOR, or open {kept.path} yourself.")
    else:
        print(printing.plain(kept.read().rstrip()) or "There are no notes.")
        print(f"They are kept in {kept.path}", file=sys.stderr)
