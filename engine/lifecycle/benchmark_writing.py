"""For `init`: have the mutator write a benchmark and a hold-out, and try them before anyone commits them."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from hillgraph import prompts
from hillgraph.engine.lifecycle import aside
from hillgraph.engine.lifecycle.open_run import OpenRun
from hillgraph.jobs.protocol import Check, Config, InputError
from hillgraph.runtime.agents import calling, tools
from hillgraph.runtime.git.user_repo import Repository

TURNS = 3
_OF_THE_BENCHMARK = ("metric", "suite", "direction", "reads the workspace", "noise", "steadiness", "kept out")
Checker = Callable[[Config, str, Path], list[Check]]
"""What `check` says of a config, at a commit that only this run's folder has."""


def write(
    repository: Repository, config: Config, folder: str, number: str, check: Checker
) -> tuple[dict[str, bytes], list[Check]]:
    """The new files, all in `folder`, and what trying them showed. `number` says what they must print."""
    assert config.metric
    commands = {"benchmark": config.metric.command, "hold-out": config.metric.holdout}
    problems: list[Check] = []
    with aside.with_mutator(repository, config) as parts:
        run, edit = parts.run, parts.checkouts.edit
        shown = parts.checkouts.lay_export(edit, base := run.tree(run.base), keeps_cache=True)
        for turn in range(TURNS):
            words = {"config": config, "folder": folder, "number": number, "problems": problems}
            _take_turn(parts, prompts.render("metric/benchmark", **words), folder)
            snapshot = edit.snapshot(lambda path: path.startswith(folder))
            strays = {
                e.path for e in shown.changes(snapshot) if not (e.is_file and e.path.startswith(folder))
            }
            tree = run.workspace.edited(base, shown, snapshot, strays)
            commit, checks = run.workspace.commit(tree, run.base, "Benchmark", f"refs/attempts/{turn}"), []
            for name, command in commands.items():
                alone = config.metric.model_copy(update={"command": command, "holdout": None})
                found = check(config.model_copy(update={"metric": alone, "guard": None}), commit, run.dir)
                told = (each for each in found if each.blocks or each.name in _OF_THE_BENCHMARK)
                checks += [each.model_copy(update={"name": f"{name}, {each.name}"}) for each in told]
            # A busy machine is no fault of the benchmark's, so a warning gets only one more turn.
            if not (problems := [each for each in checks if each.blocks or not (each.passed or turn)]):
                break
        if not (files := {entry.path: tree.read(entry.path) for entry in base.changes(tree)}):
            raise InputError(f"The mutator wrote nothing in {folder}. Try another, or give a --metric.")
        return files, checks


def _take_turn(parts: OpenRun, prompt: str, folder: str) -> None:
    run, shell, edit = parts.run, parts.services.shell, parts.checkouts.edit
    actor = run.models.actor("mutator")
    assert actor
    if actor.command:
        calling.call(shell, edit, actor, prompt, "mutator", lambda: (edit.path / folder).exists())
        return
    kit = [*tools.reading_tools(edit.path), *tools.editing_tools(edit.path, lambda p: p.startswith(folder))]
    kit += [tools.command_tool(partial(shell.measure, checkout=edit))] if shell.sandboxed else []
    if run.models.act("mutator", prompt, kit, actor, insist=True) is None:
        raise InputError(f"{actor.label} calls no tools, so it cannot write a benchmark. Pass --agent.")
