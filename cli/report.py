"""`hillgraph report`: a run, to read in a browser or in a pull request."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from hillgraph.cli.options import RunId, find_run
from hillgraph.runtime.errors import InputError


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
        if not path.parent.exists():
            path.parent.mkdir(parents=True)
        path.write_bytes(page)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Name another file with --out.") from None
    print(path)
