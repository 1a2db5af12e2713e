"""Notice that a run was resumed in a shell that lacks a variable it needs, before an attempt is spent."""

import os
import re

from hillgraph.engine.run.run import Run
from hillgraph.jobs.referees.measurements import Request, next_of, scored, series
from hillgraph.runtime.errors import Halt
from hillgraph.runtime.journal.history import RECHECK
from hillgraph.runtime.journal.records import Variables
from hillgraph.runtime.journal.values import Scorecard
from hillgraph.runtime.text.formatting import listed
from hillgraph.runtime.text.masking import is_secret_name

UNUSED = re.compile(r"_|(OLD)?PWD|SHLVL|(GIT|HILLGRAPH)_.*")  # commands do not get these from the user


def _present() -> set[str]:
    """Names, never values; and the folders on PATH, which start with a slash."""
    folders = filter(os.path.isabs, os.environ.get("PATH", "").split(os.pathsep))
    return {name for name in os.environ if not UNUSED.fullmatch(name)} | {*folders}


def lost(run: Run, named_in: str | None = None) -> list[str]:
    """What the run once had and this process lacks. With `named_in`, only what that text mentions."""
    names = sorted(set[str]().union(*run.history.variables) - _present(), key=lambda n: (n[0] == "/", n))
    return [n for n in names if named_in is None or re.search(rf"(?<!\w){re.escape(n)}(?!\w)", named_in)]


def pause(names: list[str], problem: str) -> Halt:
    shown = listed([f"{name} on $PATH" if name[0] == "/" else f"${name}" for name in names], 12)
    advice = "Set what is needed, and resume. To do without a variable, set it to an empty value."
    return Halt("paused", f"This shell lacks {shown}, which the run had before. {problem}\n{advice}")


def recheck(run: Run, *, just_measured: bool) -> Request | None:
    """The measurement that shows whether a lost variable matters. Raises `Halt` if it does."""
    history, now = run.history, _present()
    used = " ".join(re.findall(r"\$\{?(\w+)", run.config.model_dump_json(exclude={"goal"})))
    passed_on = " ".join(name for name, value in run.config.workspace.env.items() if value is None)
    if names := lost(run, f"{used} {passed_on}"):
        raise pause(names, "The config uses it.")
    missing = history.variables[-1] - now if history.variables else frozenset()
    if history.baseline and missing:
        cards = scored(history, RECHECK)
        problem = _difference(run, cards[-1]) if just_measured else ""
        if problem and len(cards) % 2 == 0:  # the first of two failures may be an accident
            names = lost(run, problem) or _likely(run) or lost(run)
            raise pause(names, f"The starting commit no longer measures as it did: {problem}")
        # A measurement that calls models costs money, so it needs a likely cause.
        if problem or (not just_measured and (not history.costs["baseline"][1].calls or _likely(run))):
            return next_of(history, RECHECK, run.base, "baseline") | {"round": 0}
    if not history.variables or history.variables[-1] != now:
        run.record(Variables(names=sorted(now)))
    return None


def _likely(run: Run) -> list[str]:
    """The lost variables that hold keys, or that the project's files mention."""
    git, names = run.repository.git, [name for name in lost(run) if name[0] != "/"]
    words = [word for name in names for word in ("-e", name)]
    found = names and git.maybe("grep", "-IohwF", *words, run.base)
    return [name for name in names if is_secret_name(name) or name in (found or "").split()]


def _difference(run: Run, card: Scorecard) -> str:
    history = run.history
    passed = {check.name for check in history.checks if check.passed}
    for check in run.referee.check_baseline([card]):
        if not check.passed and (check.blocks or check.name in passed):
            return f"{check.name}: {check.detail}"
    earlier = series(history, "baseline").cards
    if not card.failure and not history.noisy and len(earlier) > 1 and card.value != earlier[0].value:
        return f"its score was {earlier[0].value}, and is now {card.value}."
    return (card.note or card.failure) if card.failure else ""
