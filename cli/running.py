"""The commands that start a run or carry one on: `demo`, `check`, `run`, `resume` and `answer`."""

import gc
import sys
from typing import Annotated, Any, Literal

from typer import Argument, Option

from hillgraph.cli import options, printing
from hillgraph.cli.options import (
    Agent,
    File,
    Json,
    MaxIterations,
    Model,
    Parallel,
    RunId,
    Steps,
    Verbose,
    Yes,
)
from hillgraph.runtime.errors import InputError
from hillgraph.runtime.journal import runs
from hillgraph.runtime.journal.answers import MAX_WORDING_CHARS, choices, fits

Example = Annotated[Literal["prompt", "metric", "skills", "contract"], Argument(help="Which example.")]
Strategy = Annotated[
    Literal["targeted", "sweep", "random"] | None, Option(help="Skills: which one comes next.")
]


def _carry(as_json: bool, answer: tuple[str, str] | None = None, **given: Any) -> None:
    # Importing LangGraph makes no garbage, yet collecting would take a third of its time, and again at exit.
    gc.disable()
    from hillgraph.cli import session
    from hillgraph.engine.run.state import Input

    gc.freeze()
    gc.enable()
    session.carry(Input(**{"repo": ".", **given}), as_json, answer)


def demo(
    job: Example = "prompt",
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
    _carry(as_json, repo=str(repo), model=model, agent=agent, max_iterations=max_iterations)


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
    settings = options.settings_from(file, yes, parallel)
    _carry(as_json, mode="check", model=model, agent=agent, max_iterations=max_iterations, **settings)


def run(
    file: File = None,
    model: Model = None,
    agent: Agent = None,
    max_iterations: MaxIterations = None,
    steps: Steps = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Show the first proposed change, and stop.")] = False,
    strategy: Strategy = None,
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
    settings = options.settings_from(file, yes, parallel, strategy=strategy, skill=skill)
    settings |= {"mode": "dry_run" if dry_run else "run", "fork": fork, "steps": steps}
    _carry(as_json, model=model, agent=agent, max_iterations=max_iterations, **settings)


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
    _carry(as_json, run=options.find_run(run).name, steps=steps, extend=max_iterations, retry=retry)


def answer(
    words: Annotated[list[str], Argument(metavar="[RUN] accept | edit TEXT | keep [REASON]")],
    as_json: Json = False,
    verbose: Verbose = False,
) -> None:
    """Answer a waiting run's question, and carry the run on."""
    named = len(words) > 1 and words[0].lower() not in ("accept", "edit", "keep")
    folder = options.find_run(words[0] if named else None)
    choice, text = words[named].lower(), " ".join(words[named + 1 :]).strip()
    question = runs.read_summary(folder)["question"]
    if not question:
        raise InputError(f"Run {folder.name} is not waiting for an answer. See `hillgraph status`.")
    if not fits(question, choice, text) or (text and choice == "accept"):
        edit = ", `edit TEXT`" * ("edit" in choices(question))
        advice = f"That is not an answer to it. Use `accept`{edit} or `keep [REASON]`"
        advice += f", with up to {MAX_WORDING_CHARS:,} characters."
        raise InputError(f"{printing.question_text(question)}\n{advice}")
    _carry(as_json, (choice, text), run=folder.name)
