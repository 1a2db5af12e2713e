"""`hillgraph run`."""

from typing import Annotated, Literal

from typer import Option

from hillgraph.cli.options import (
    Agent,
    File,
    Json,
    MaxIterations,
    Model,
    Parallel,
    Steps,
    Verbose,
    Yes,
    carry,
    settings_from,
)
from hillgraph.runtime.errors import InputError


def run(
    file: File = None,
    model: Model = None,
    agent: Agent = None,
    max_iterations: MaxIterations = None,
    steps: Steps = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Show the first proposed change, and stop.")] = False,
    strategy: Annotated[
        Literal["targeted", "sweep", "random"] | None, Option(help="Skills: which one comes next.")
    ] = None,
    skill: Annotated[str | None, Option(metavar="NAME", help="Skills: work on this one alone.")] = None,
    parallel: Parallel = None,
    yes: Yes = False,
    as_json: Json = False,
    verbose: Verbose = False,
    fork: Annotated[
        str | None,
        Option("--from", metavar="RUN[:N]", help="Start from that run's result, or from its attempt N."),
    ] = None,
) -> None:
    """Improve the repository, and deliver a branch."""
    if fork == "":  # such as a variable that is not set
        raise InputError("--from takes a run's id, and for one attempt, RUN:3.")
    settings = settings_from(file, yes, parallel, strategy=strategy, skill=skill)
    settings["fork"] = fork
    mode = "dry_run" if dry_run else "run"
    carry(
        as_json, mode=mode, model=model, agent=agent, max_iterations=max_iterations, steps=steps, **settings
    )
