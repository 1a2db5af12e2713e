"""`hillgraph status`."""

import json

from hillgraph.cli import printing
from hillgraph.cli.options import Json, RunId, find_run
from hillgraph.runtime.journal import runs

RECENT = 10


def status(run: RunId = None, as_json: Json = False) -> None:
    """Say where a run stands."""
    folder = find_run(run)
    summary = runs.status(folder, live := runs.is_live(folder))
    if as_json:
        print(json.dumps(summary | {"running": live}, indent=2))
    else:
        print(
            *map(printing.attempt_line, summary["attempts"][-RECENT:]),
            printing.summary_text(summary),
            f"Debug log: {folder / 'debug.log'}",
            sep="\n",
        )
