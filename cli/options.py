"""Arguments that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from hillgraph.runtime.journal import runs

File = Annotated[
    Path | None,
    Argument(
        help="hillgraph.yaml, a predecessor's file, or a folder to look in. Left out, the nearest.",
        show_default=False,
    ),
]
RunId = Annotated[
    str | None, Argument(metavar="[RUN]", help="Left out, this repository's latest.", show_default=False)
]
Model = Annotated[str | None, Option(help="A model for every role: provider:name, or local:NAME.")]
Agent = Annotated[
    str | None, Option(metavar="COMMAND", help="An agent command as the mutator, such as claude.")
]
MaxIterations = Annotated[
    int | None, Option(min=0, help="Try at most this many changes. 0 measures the baseline alone.")
]
Steps = Annotated[int | None, Option(min=1, help="Make this many attempts, then exit resumable.")]
Yes = Annotated[bool, Option("--yes", "-y", help="Confirm commands that the screen warns about.")]
Json = Annotated[bool, Option("--json", help="Print JSON alone on standard output.")]


def find_run(run: str | None) -> Path:
    return runs.find(runs.repository_root("."), run)
