"""`hillgraph resume`."""

from hillgraph.cli.options import Json, RunId, Steps, Verbose, carry, find_run


def resume(run: RunId = None, steps: Steps = None, as_json: Json = False, verbose: Verbose = False) -> None:
    """Go on with a run, with the settings that it began with."""
    carry(as_json, run=find_run(run).name, steps=steps)
