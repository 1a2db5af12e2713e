"""Protect what does the judging: the scripts and tests that the metric, the guard and the hold-out use."""

import re
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

from hillgraph.jobs.protocol import Config, Rules, Tree
from hillgraph.jobs.rules import TEST_FILES
from hillgraph.runtime.execution.commandline import WORD, paths_in
from hillgraph.runtime.text.globs import literal, matches, matching, under

_RUNNER = r"\b(?:(?:ba|z)?sh|python[\d.]*|node|tsx|ruby|perl|run)(?:\s+-\w+)*\s"
_RUNS = re.compile(rf"(?:^|[;|&(]|{_RUNNER})\s*(?=({WORD}))")
_TEST_FOLDER = re.compile(r"(^|/)(__)?(tests?|specs?|bench(es|marks?)?)(__)?$")
_JUDGE = re.compile(
    r"(?i)(?<![a-z])(bench|test|spec|eval|measure|metric|score|check|verify|timer|count|lint)"
)
_NAMES_TESTS = re.compile(r"(?<![a-z])(test|spec)(s|data)?(?![a-z-])|benches|\.bench|jmh")
BENCHMARK_FILES = ["*.bench.*", "*.benchmark.*", "**/benches/**", "**/src/jmh/**"]


@dataclass(frozen=True)
class Harness:
    rules: Rules
    sealed: list[str]  # files, folders and globs that are protected although the config does not list them
    exposed: list[str]  # scripts that are run, and that scope leaves open


def _named(command: str | None, base: Tree, pattern: str | re.Pattern[str] = WORD) -> list[str]:
    """The tracked files and folders among a command's words, those of submodules too."""
    base = base.checked_out
    return [path for path in paths_in(command or "", pattern) if base.exists(path) or base.has_folder(path)]


def scripts_run(command: str | None, base: Tree) -> list[str]:
    """The tracked files that a command runs, as opposed to those that it reads."""
    return [path for path in _named(command, base, _RUNS) if base.exists(path)]


def harness(config: Config, rules: Rules, base: Tree) -> Harness:
    assert config.metric
    guard, editable = config.guard.command if config.guard else "", rules.editable(base)
    commands = (config.metric.command, guard, config.metric.build)
    named = [path for command in commands for path in _named(command, base)]
    scripts = [path for command in commands for path in scripts_run(command, base) if path in editable]

    def inside(path: str) -> list[str]:
        return [file for file in editable if PurePosixPath(file).is_relative_to(path)]

    # A script or a test folder that only a catch-all pattern puts in scope was not meant to be there.
    catch_alls = ("*", "./*", under(config.origin.folder, "**")[:-1])
    specific = [glob for glob in rules.scope if not glob.startswith(catch_alls)]
    judges = [*scripts, *(path for path in named if _TEST_FOLDER.search(path) and inside(path))]
    sealed = [path for path in judges if not matching(specific, inside(path)) and [path] != editable]
    if rules.sealed or rules.frozen:  # whoever lists seals may have left a program open on purpose
        sealed = list(filter(_JUDGE.search, sealed))
    if config.origin.tool == "hs:loop":
        sealed += filter(base.exists, _named(guard, base))
    files = [*rules.sealed, *(literal(path) for path in sealed if base.exists(path))]
    folders = [*rules.frozen, *(literal(path) for path in sealed if not base.exists(path))]

    # Existing tests and benchmarks are frozen, except where the scope names them.
    opened = [glob for glob in rules.scope if _NAMES_TESTS.search(glob) and glob[:1] != "!"]
    kinds = [*TEST_FILES] if guard or "test" in config.metric.command else []
    kinds += BENCHMARK_FILES if re.search("bench|jmh", config.metric.command) else []
    tests = [path for path in matching(kinds, editable) if not matches([*opened, *files, *folders], path)]
    if tests and tests != editable:
        globs = [glob for glob in kinds if matching([glob], tests)]
        folders = [*globs, *(f"!{glob}" for glob in opened), *folders]
        sealed += globs

    # The hold-out's own files are hidden, unless the other commands or the mutator need them too.
    needed = {str(place) for path in named for place in (PurePosixPath(path), *PurePosixPath(path).parents)}
    hidden = [path for path in _named(config.metric.holdout, base) if path not in needed and not inside(path)]
    if config.metric.holdout and config.origin.path:
        hidden.append(config.origin.path)
    rules = replace(rules, sealed=files, frozen=folders, hidden=[*rules.hidden, *map(literal, hidden)])
    exposed = [path for path in dict.fromkeys(scripts) if path not in sealed]
    return Harness(rules, list(dict.fromkeys(sealed)), exposed)
