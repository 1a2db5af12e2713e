"""What the metric's own commands imply about seals, beyond what the config says."""

import re
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

from hillgraph.jobs.config import Config
from hillgraph.jobs.rules import Rules
from hillgraph.runtime.execution.commandline import WORD, paths_in
from hillgraph.runtime.git.store import Tree
from hillgraph.runtime.text.globs import literal, matches, under

_RUNS = re.compile(
    rf"(?:^|[;|&(]|\b(?:(?:ba|z)?sh|python[\d.]*|node|tsx|ruby|perl|run)(?:\s+-\w+)*\s)\s*(?=({WORD}))"
)
_TESTS = re.compile(r"(^|/)(__)?(tests?|specs?|bench(es|marks?)?)(__)?$")


@dataclass(frozen=True)
class Harness:
    rules: Rules
    sealed: list[str]  # files and folders that nobody listed
    exposed: list[str]  # scripts that are run, and that scope leaves open


def _named(command: str | None, base: Tree, pattern: str | re.Pattern[str] = WORD) -> list[str]:
    """The tracked files and folders among a command's words, those of submodules too."""
    base = base.checked_out
    return [path for path in paths_in(command or "", pattern) if base.exists(path) or base.has_folder(path)]


def harness(config: Config, rules: Rules, base: Tree) -> Harness:
    assert config.metric
    metric, guard = config.metric.command, config.guard.command if config.guard else ""
    catch_alls = ("*", "./*", under(config.origin.folder, "**")[:-1])
    aimed = replace(rules, scope=[glob for glob in rules.scope if not glob.startswith(catch_alls)])
    shared = [*_named(metric, base), *_named(guard, base)]
    editable = rules.editable(base)

    def holds_editable(path: str, within: Rules) -> bool:
        return any(
            matches(within.scope, file) for file in editable if PurePosixPath(file).is_relative_to(path)
        )

    # A script or a test folder that only a catch-all pattern puts in scope was not meant to be there.
    scripts = [
        path for command in (metric, guard) for path in _named(command, base, _RUNS) if path in editable
    ]
    tests = [path for path in shared if _TESTS.search(path) and holds_editable(path, rules)]
    sealed = [path for path in (*scripts, *tests) if not holds_editable(path, aimed) and [path] != editable]
    if rules.sealed or rules.frozen:  # whoever lists seals has made up their own mind
        sealed = []
    if config.origin.tool == "hs:loop":
        sealed += filter(base.exists, _named(guard, base))
    sealed = list(dict.fromkeys(sealed))

    # The hold-out's own files are hidden, unless the visible commands or the mutator need them too.
    hidden = [
        path
        for path in _named(config.metric.holdout, base)
        if not holds_editable(path, rules)
        and not any(PurePosixPath(other).is_relative_to(path) for other in shared)
    ]
    if config.metric.holdout and config.origin.path:
        hidden.append(config.origin.path)
    return Harness(
        replace(
            rules,
            sealed=[*rules.sealed, *(literal(path) for path in sealed if base.exists(path))],
            frozen=[*rules.frozen, *(literal(path) for path in sealed if not base.exists(path))],
            hidden=[*rules.hidden, *map(literal, hidden)],
        ),
        sealed,
        [path for path in dict.fromkeys(scripts) if path not in sealed],
    )
