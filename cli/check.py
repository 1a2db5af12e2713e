"""`hillgraph check`."""

from hillgraph.cli.options import (
    Agent,
    File,
    Json,
    MaxIterations,
    Model,
    Parallel,
    Verbose,
    Yes,
    carry,
    settings_from,
)


def check(
    file: File = None,
    model: Model = None,
    agent: Agent = None,
    max_iterations: MaxIterations = None,
    parallel: Parallel = None,
    yes: Yes = False,
    as_json: Json = False,
    verbose: Verbose = False,
) -> None:
    """Print PASS or FAIL for each precondition, and the noise."""
    carry(
        as_json,
        mode="check",
        model=model,
        agent=agent,
        max_iterations=max_iterations,
        **settings_from(file, yes, parallel),
    )
