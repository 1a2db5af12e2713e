"""`hillgraph stop`."""

import time

from hillgraph.cli.options import RunId, find_run
from hillgraph.runtime.errors import InputError
from hillgraph.runtime.journal import runs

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
