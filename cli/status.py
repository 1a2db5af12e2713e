"""`hillgraph status`."""

import json

from hillgraph.cli import printing
from hillgraph.cli.options import (
    Json,
    RunId,
    find_run,
)
from hillgraph.runtime.journal import runs

RECENT = 10


def status(run: RunId = None, as_json: Json = False) -> None:
    """Say where a run stands."""
    folder = find_run(run)
    summary, live = runs.read_summary(folder), runs.is_live(folder)
    if not (live or summary["outcome"] or summary["termination_reason"] == "dry_run"):
        summary["termination_reason"], summary["termination_detail"] = runs.why_idle(summary)
    if as_json:
        print(json.dumps(summary | {"running": live}, indent=2))
    else:
        print(
            *map(printing.attempt_line, summary["attempts"][-RECENT:]),
            printing.summary_text(summary),
            f"Debug log: {folder / 'debug.log'}",
            sep="\n",
        )
