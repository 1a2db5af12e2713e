"""`hillgraph init`: a first config, from a look at the repository."""

import json
import os
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Exit, Option, echo

from hillgraph.cli.options import Agent, Model
from hillgraph.runtime.errors import CallFailed, Halt, InputError, Unusable
from hillgraph.runtime.journal import runs

if TYPE_CHECKING:
    from hillgraph.jobs.protocol import Check
    from hillgraph.jobs.scaffold import Draft
    from hillgraph.runtime.git.user_repo import Repository

Job = Literal["metric", "prompt", "skills", "contract"] | None
Direction = Literal["higher", "lower"] | None
_METRIC = Option(metavar="COMMAND", help="Or one of: speed, memory, loss, accuracy, size, coverage, lint.")
_CANDIDATE = Option(metavar="FILE[:NAME]", help="Prompt: what to improve. Repeat it for more.")
_SCOPE = Option(metavar="GLOB", help="Files that may change. Repeat it for more.")


def init(
    job: Annotated[Job, Option(help="Left out, the one that the flags or the repository suggest.")] = None,
    goal: Annotated[str | None, Option(help="What should improve, in a sentence.")] = None,
    metric: Annotated[str | None, _METRIC] = None,
    direction: Annotated[Direction, Option(help="Which is better, for your own metric.")] = None,
    guard: Annotated[str | None, Option(metavar="COMMAND", help="Must keep passing. Or none.")] = None,
    scope: Annotated[list[str] | None, _SCOPE] = None,
    plan: Annotated[Path | None, Option(metavar="FILE", help="Contract: the plan.")] = None,
    candidate: Annotated[list[Path] | None, _CANDIDATE] = None,
    app: Annotated[
        Path | None, Option(metavar="FILE:NAME", help="Prompt: your function or runnable.")
    ] = None,
    corpus: Annotated[Path | None, Option(metavar="PATH", help="Prompt: the labelled cases.")] = None,
    agent: Agent = None,
    model: Model = None,
    schema: Annotated[bool, Option("--schema", help="Write the JSON Schema too, for your editor.")] = False,
    check: Annotated[bool, Option(help="Try the config's commands, as `check` does.")] = True,
    yes: Annotated[bool, Option("--yes", "-y", help="Take the proposals, and ask nothing.")] = False,
    force: Annotated[bool, Option("--force", help="Replace an existing config.")] = False,
) -> None:
    """Write a short hillgraph.yaml for this folder."""
    from hillgraph.cli import session
    from hillgraph.cli.printing import check_lines, plain
    from hillgraph.cli.schema import FILE, config_schema
    from hillgraph.engine.run.state import Input
    from hillgraph.jobs import scaffold
    from hillgraph.runtime.git.user_repo import Repository
    from hillgraph.runtime.text.files import write_atomic

    repository = Repository(runs.repository_root("."))
    here = Path.cwd().resolve()
    repository.require_usable()
    if not force:
        _refuse_to_replace(here, ["hillgraph.yaml", FILE] if schema else ["hillgraph.yaml"])
    files = {"plan": plan, "app": app, "corpus": corpus}
    given = {"job": job, "goal": goal, "metric": metric, "direction": direction, "guard": guard}
    given |= {"scope": ", ".join(scope or ()), "agent": agent, "model": model}
    given |= {name: _inside(repository.root, path) for name, path in files.items() if path}
    given["candidate"] = "\n".join(_inside(repository.root, path) for path in candidate or ())
    answers = {name: str(value).strip() for name, value in given.items() if value}
    if guard == "":
        answers["guard"] = "none"
    folder = "/".join(here.relative_to(repository.root).parts)
    ask = session.ask if session.can_ask() and not yes else None
    if ask:
        echo("A few questions. Enter takes the proposal in brackets.", err=True)
    try:
        draft = scaffold.draft(repository, answers, ask, folder)
    except EOFError:
        raise InputError("The questions were left unanswered, so nothing was written.") from None
    text, checks = draft.text, _write_benchmark(repository, draft) if draft.unwritten else []
    if schema:
        text = f"# yaml-language-server: $schema={FILE}\n{text}"
        write_atomic(here / FILE, json.dumps(config_schema(), indent=2) + "\n")
    write_atomic(here / "hillgraph.yaml", text)
    print(plain(f"{text}\nWrote {here / 'hillgraph.yaml'}."), flush=True)
    if draft.unwritten:
        print(check_lines(each.model_dump() for each in checks))
        print("Read the benchmark and the hold-out, and commit them. Then `hillgraph run` starts the run.")
        raise Exit(2 if any(each.blocks for each in checks) else 0)
    if repository.dirty():
        print("Commit your changes. Then try it with `hillgraph check`, and start it with `hillgraph run`.")
    elif not check or draft.job == "prompt":  # a prompt's baseline calls the model, which costs money
        print("Try it with `hillgraph check`, and start it with `hillgraph run`.")
    else:
        print("Checking it. Once no line says FAIL, start it with `hillgraph run`.\n", flush=True)
        session.carry(Input(repo=str(here), mode="check"), as_json=False)


def _write_benchmark(repository: "Repository", draft: "Draft") -> list["Check"]:
    from hillgraph.cli import printing, session
    from hillgraph.engine.lifecycle import benchmark_writing
    from hillgraph.jobs import drafting, loading
    from hillgraph.jobs.loading import subfolders
    from hillgraph.runtime.text.structured import load_bare

    assert draft.unwritten
    root, (folder, number) = repository.root, draft.unwritten
    if os.path.lexists(root / folder):
        raise drafting.in_the_way(folder)
    config = loading.load(root, None, loading.started_in(".", load_bare(draft.text, "hillgraph.yaml")) or {})
    subfolders.anchor_actors(config, root)
    echo(f"No benchmark was found for this, so the mutator is writing one in {folder}.", err=True)
    try:
        files, checks = benchmark_writing.write(
            repository, config, folder, number, partial(session.checked, repository)
        )
    except (CallFailed, Halt, Unusable) as error:
        echo(printing.plain(f"Nothing was written: {error}"), err=True)
        raise Exit(3) from None
    for name, data in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(data)
        print(printing.plain(f"Wrote {name}"))
    return checks


def _refuse_to_replace(folder: Path, names: list[str]) -> None:
    from hillgraph.formats.configs.finding import config_in

    for path in (folder / name for name in names):
        if os.path.lexists(path):
            raise InputError(f"{path} exists. Edit it, or replace it with --force.")
    found = config_in(folder)
    if found and found.name != "plan.md":
        advice = "To put a hillgraph.yaml ahead of it, pass --force."
        raise InputError(f"`hillgraph run` reads {found} as it is. {advice}")


def _inside(root: Path, path: Path) -> str:
    """From the working directory, or absolute if outside the repository. `app.py:NAME` keeps its name."""
    file = Path(str(path).partition(":")[0])
    is_module = file != path and file.suffix not in (".py", ".yaml", ".yml", ".json")
    if not (is_module or file.exists() or path.exists()):
        raise InputError(f"{file} does not exist. Check the path.")
    real = path.resolve()
    return os.path.relpath(real) if real.is_relative_to(root) else str(real)
