"""`hillgraph demo`."""

import sys
from typing import Annotated, Literal

from typer import Argument

from hillgraph.cli.options import Agent, Json, MaxIterations, Model, Verbose, carry


def demo(
    job: Annotated[
        Literal["prompt", "metric", "skills", "contract"], Argument(help="Which example.")
    ] = "prompt",
    model: Model = None,
    agent: Agent = None,
    max_iterations: MaxIterations = None,
    as_json: Json = False,
    verbose: Verbose = False,
) -> None:
    """Run a bundled example, with a local model and no key."""
    from hillgraph import examples

    repo = examples.lay_out(job)
    print(f"The example repository is {repo}", file=sys.stderr)
    carry(as_json, repo=str(repo), model=model, agent=agent, max_iterations=max_iterations)
