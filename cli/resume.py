"""`hillgraph resume`."""

from typing import Annotated

from typer import Option

from hillgraph.cli.options import Json, RunId, Steps, Verbose, carry, find_run


def resume(
    run: RunId = None,
    steps: Steps = None,
    as_json: Json = False,
    verbose: Verbose = False,
    max_iterations: Annotated[
        int | None, Option(min=0, help="A new total of attempts. A finished run goes on, on the same branch.")
    ] = None,
    retry: Annotated[bool, Option("--retry", help="Give blocked tasks their attempts again.")] = False,
) -> None:
    """Go on with a run, with the settings that it began with."""
    carry(as_json, run=find_run(run).name, steps=steps, extend=max_iterations, retry=retry)
