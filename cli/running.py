"""The commands that run the graph."""

import gc
import sys
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from hillgraph.cli.options import Agent, File, Json, MaxIterations, Model, RunId, Steps, Yes, find_run
from hillgraph.runtime.journal import runs
from hillgraph.runtime.journal.answers import MAX_WORDING_CHARS, choices, fits
from hillgraph.runtime.errors import InputError

_CHOICES = ("accept", "edit", "keep")


def _carry(as_json: bool, answer: tuple[str, str] | None = None, **given: Any) -> None:
    # Imports make no garbage, yet looking for it would take a third of their time, and again at exit.
    gc.disable()
    from hillgraph.cli import session
    from hillgraph.engine.state import Input

    gc.freeze()
    gc.enable()
    session.carry(Input(**{"repo": ".", **given}), as_json, answer)


def _settings(file: Path | None, yes: bool, **skills: str | None) -> dict[str, Any]:
    config: dict[str, Any] = {"allow_risky_commands": True} if yes else {}
    if chosen := {name: value for name, value in skills.items() if value}:
        config["skills"] = chosen
    # A file in another repository means that repository, unless we stand in one.
    elsewhere = file and file.is_file() and not (runs.repository_root(".") / ".git").exists()
    repo = runs.repository_root(file.resolve().parent) if file and elsewhere else Path()
    if file and file.is_dir():
        repo, file = file, None
    return {"repo": str(repo), "file": file and str(file.absolute()), "config": config or None}


def demo(
    job: Annotated[
        Literal["prompt", "metric", "skills", "contract"], Argument(help="Which example.")
    ] = "prompt",
    model: Model = None,
    agent: Agent = None,
    max_iterations: MaxIterations = None,
    as_json: Json = False,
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
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Print PASS or FAIL for each precondition, and the noise."""
    _carry(
        as_json, mode="check", model=model, agent=agent, max_iterations=max_iterations, **_settings(file, yes)
    )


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
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Improve the repository, and deliver a branch."""
    settings = _settings(file, yes, strategy=strategy, skill=skill)
    mode = "dry_run" if dry_run else "run"
    _carry(
        as_json, mode=mode, model=model, agent=agent, max_iterations=max_iterations, steps=steps, **settings
    )


def resume(run: RunId = None, steps: Steps = None, as_json: Json = False) -> None:
    """Go on with a run, with the settings that it began with."""
    _carry(as_json, run=find_run(run).name, steps=steps)


def answer(
    words: Annotated[list[str], Argument(metavar="[RUN] accept | edit TEXT | keep")], as_json: Json = False
) -> None:
    """Answer a waiting run's question, and carry the run on."""
    named = len(words) > 1 and words[0].lower() not in _CHOICES
    folder = find_run(words[0] if named else None)
    choice, text = words[named].lower(), " ".join(words[named + 1 :]).strip()
    question = runs.read_summary(folder)["question"]
    if not question:
        raise InputError(f"Run {folder.name} is not waiting for an answer. See `hillgraph status`.")
    if not fits(question, choice, text) or (text and choice != "edit"):
        from hillgraph.cli.printing import question_text

        edit = f", `edit TEXT` (up to {MAX_WORDING_CHARS:,} characters)" * ("edit" in choices(question))
        raise InputError(
            f"{question_text(question)}\nThat is not an answer to it. Use `accept`{edit} or `keep`."
        )
    _carry(as_json, (choice, text), run=folder.name)
