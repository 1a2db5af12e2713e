"""`hillgraph steer`."""

from typing import Annotated

from typer import Argument, Option

from hillgraph.cli.options import find_run
from hillgraph.runtime.journal import runs

_EXTENDABLE = ("max_iterations", "plateau", "give_up", "budget", "stop_file")


def steer(
    words: Annotated[list[str], Argument(metavar="TEXT", help="What to try, or to leave alone.")],
    run: Annotated[
        str | None, Option("--run", metavar="RUN", help="Left out, this repository's latest.")
    ] = None,
) -> None:
    """Give a run guidance for all of its later attempts."""
    from hillgraph.runtime.journal import steering

    folder = find_run(run)
    steering.send(folder, " ".join(words))
    summary = runs.read_summary(folder)
    reason = summary["termination_reason"]
    if summary["outcome"] == "blocked":
        then = "It is blocked: go on with `hillgraph resume --retry`."
    elif (summary["outcome"] and reason not in _EXTENDABLE) or reason == "dry_run":
        then = f"It will make no more, but a fork gets it too: `hillgraph run --from {folder.name}`."
    elif summary["outcome"]:
        then = (
            f"It has finished: go on with `hillgraph resume --max-iterations {summary['iterations'] + 10}`."
        )
    elif runs.is_live(folder):
        then = "An agent that is at work already does not see it."
    else:
        then = "Go on with `hillgraph resume`."
    print(f"Run {folder.name} will give that to every later attempt. {then}")
