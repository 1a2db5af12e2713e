"""A challenger's turn: in a disposable copy of the candidate, it writes scripts that show what broke."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from hillgraph import prompts
from hillgraph.engine.measure.checkouts import Checkouts
from hillgraph.engine.measure.witnesses import seconds_allowed
from hillgraph.jobs.protocol import CallFailed, InputError, Scorecard, Tree
from hillgraph.runtime.agents import calling, tools
from hillgraph.runtime.agents import command as agent_command
from hillgraph.runtime.execution.own_settings import read_unlinked
from hillgraph.runtime.journal.witnesses import Challenge, Witness
from hillgraph.runtime.llm.roles import MAX_AGENT_CALLS
from hillgraph.runtime.settings import Actor
from hillgraph.runtime.text.files import clip, remove
from hillgraph.runtime.text.formatting import duration
from hillgraph.runtime.text.masking import mask_credentials, mask_keys, mask_known

MAX_SCRIPTS, MAX_FILES, MAX_BYTES = 20, 100, 256_000  # of one turn
MAX_DIFF_CHARS, MAX_NAME_BYTES = 40_000, 200
# Inside the copy, where every agent may write, and with a dot, so that test runners pass them by.
PARENT, WITNESSES = ".challenge/parent", ".challenge/witnesses"


@dataclass(frozen=True)
class Subject:
    """The change that is challenged, with its measurements."""

    iteration: int
    parent: Tree
    tree: Tree
    commit: str
    before: Scorecard | None
    after: Scorecard | None


class Turn:
    def __init__(self, checkouts: Checkouts, subject: Subject, actor: Actor) -> None:
        self._checkouts, self._run, self._shell = checkouts, checkouts.run, checkouts.services.shell
        self._subject, self._actor, self._root = subject, actor, checkouts.challenge.path
        self._earlier = self._run.history.challenges.get(subject.iteration)
        self._attempt = self._run.history.attempt(subject.iteration) if subject.iteration else None
        self._demands = self._attempt and self._run.referee.demands(self._attempt)

    def take(self) -> Challenge:
        """What a challenger that failed had written by then may still refute the change."""
        problem, is_last = "", False
        remove(self._root / ".challenge")
        try:
            self._run.meter.waiting_out_outages(self._by_agent) if self._actor.command else self._by_model()
        except CallFailed as error:
            problem, is_last = str(error), isinstance(error, calling.TimedOut)
        except InputError as error:
            if not self._run.history.start.rival:  # a run is resumed once that is mended
                raise
            problem, is_last = str(error), True
        files, excess = self._collected()
        scripts = [name for name in files if name.endswith(".sh") and "/" not in name]
        if scripts[MAX_SCRIPTS:] or excess:
            limits = f"{MAX_SCRIPTS} scripts, {MAX_FILES} files and {MAX_BYTES // 1000} kB"
            problem = problem or f"the challenger wrote more than the limit of {limits}"
        gone = rf"(?m)^[^#\n]*(HILLGRAPH_PARENT|{re.escape(PARENT)}|{re.escape(str(self._root))})"
        for name, text in files.items():  # it might compare the change with itself, and pass
            if not problem and not name.endswith((".md", ".log", ".txt")) and (used := re.search(gone, text)):
                problem = f"{name} uses {used[1]}, which is there only during the turn"
        files |= {name: _portable(files[name], files) for name in scripts}
        n, turn = self._subject.iteration, self._earlier.turn + 1 if self._earlier else 1
        target = self._attempt.target.id if self._attempt and self._demands else ""
        witnesses = [Witness(attempt=n, script=s, claim=_claim(files[s]), target=target) for s in scripts]
        return Challenge(
            by=self._actor.label,
            turn=turn,
            files=files,
            problem=problem,
            is_last=is_last or turn > 1,
            witnesses=witnesses[:MAX_SCRIPTS],
        )

    def _lay(self) -> str:
        """Lay out the candidate, with its parent as the commit before. Returns the brief."""
        run, subject, checkout = self._run, self._subject, self._checkouts.challenge
        parent = run.workspace.visible(subject.parent, run.hidden)
        first = run.workspace.export.commit(parent.sha, None, "Before the change")
        shown = self._checkouts.lay_export(checkout, subject.tree, parent=first)
        remove(self._root / ".challenge")
        (self._root / WITNESSES).mkdir(parents=True)
        git = checkout.git.using(GIT_INDEX_FILE=str(checkout.scratch / "index"))
        git("read-tree", parent.sha)
        git("checkout-index", "--all", f"--prefix={PARENT}/")
        return self._brief(parent.diff(shown))

    def _brief(self, diff: str) -> str:
        run, subject, actor, history = self._run, self._subject, self._actor, self._run.history
        sides = [card.dimensions if card else {} for card in (subject.before, subject.after)]
        known = self._demands.checks if self._demands else run.job.commands()
        commands = {name: line for name, line in known.items() if name != "holdout"}
        aim = self._attempt and self._attempt.target.id
        waived = [
            each.claim
            for each in history.witnesses
            if each.name in history.rulings and each not in history.standing
        ]
        text = prompts.render(
            "challenger",
            goal=run.config.goal,
            demands=self._demands and self._demands.text,
            steering=[*history.steering.values()],
            diff=clip(mask_credentials(diff), MAX_DIFF_CHARS),
            commands={name: mask_credentials(line) for name, line in commands.items()},
            values=[card and card.value for card in (subject.before, subject.after)],
            numbers={name: (sides[0][name], new) for name, new in sides[1].items() if name in sides[0]},
            standing=history.standing_for(self._attempt),
            outdated=[each for each in history.witnesses if each.target == aim and history.is_outdated(each)],
            allowed=[*(answer.text for answer in history.waivers), *waived],
            earlier=self._earlier and self._earlier.failure,
            parent=PARENT,
            witnesses=WITNESSES,
            most=MAX_SCRIPTS,
            seconds=duration(seconds_allowed(history, run.config.timeout_seconds)),
            turn=duration(actor.timeout_seconds or calling.TIMEOUT)
            if actor.command
            else f"{actor.max_calls or MAX_AGENT_CALLS} replies",
            is_agent=bool(actor.command),
        )
        return mask_keys(text)

    def _by_agent(self) -> None:
        brief, root = self._lay(), self._root
        env = {"HILLGRAPH_PARENT": str(root / PARENT), "HILLGRAPH_WITNESSES": str(root / WITNESSES)}
        shell, checkout = self._shell, self._checkouts.challenge
        calling.call(shell, checkout, self._actor, brief, "challenger", lambda: any(self._paths()), env)

    def _by_model(self) -> None:
        brief, shell = self._lay(), partial(self._shell.measure, checkout=self._checkouts.challenge)
        kit = [*tools.reading_tools(self._root), *tools.editing_tools(self._root, lambda path: True)]
        kit += [tools.command_tool(shell)] if self._shell.sandboxed else []
        if self._run.models.act("challenger", brief, kit, self._actor) is None:
            raise CallFailed(f"{self._actor.label} cannot call tools")

    def _paths(self) -> Iterator[Path]:
        """No link is followed, as it could have us read what the sandbox hides."""
        top = self._root.parent.resolve() / self._root.name / WITNESSES
        for folder, folders, names in os.walk(top) if top.resolve() == top else ():
            folders[:] = sorted({*folders} - {"__pycache__", "node_modules"})
            yield from (Path(folder, name).relative_to(top) for name in sorted(names) if name.isprintable())

    def _collected(self) -> tuple[dict[str, str], bool]:
        """The text files, without any secret; and whether there were too many to take them all."""
        secrets, files, size = agent_command.secrets(self._shell, self._actor), dict[str, str](), 0
        for number, path in enumerate(self._paths(), 1):
            data = read_unlinked(self._root / WITNESSES / path)
            if (size := size + len(data) * (b"\0" not in data)) > MAX_BYTES or number > MAX_FILES:
                return files, True
            name, text = path.as_posix(), mask_known(data.decode(errors="replace"))
            for value in secrets:
                name, text = name.replace(value, "REDACTED"), text.replace(value, "<REDACTED>")
            is_input = not (name.endswith(".sh") or (self._root / WITNESSES / path).is_symlink())
            is_named_well = name.isprintable() and len(name.encode()) <= MAX_NAME_BYTES
            if (text.strip() or is_input) and "\0" not in text and is_named_well:
                files[name] = text
        return files, False


def _portable(script: str, files: dict[str, str]) -> str:
    """So that `sh` runs it as its author did, here and among the user's tests."""
    script = script.removeprefix("\ufeff").replace("\r\n", "\n")
    shebang = script[: script.find("\n") + 1] if script.startswith("#!") else ""
    added = ['[ -n "$BASH_VERSION" ] || exec bash "$0"\n'] if "bash" in shebang else []
    if any("HILLGRAPH_WITNESSES" in text for text in files.values()):
        added.append('export HILLGRAPH_WITNESSES="$(cd "$(dirname "$0")" && pwd)"\n')
    return "".join([shebang, *added, script.removeprefix(shebang)])


def _claim(script: str) -> str:
    """Its first comment, which may run over several lines."""
    comment = re.search(r"(?m)(?:^[ \t]*#(?!!)[ \t]*\S.*\n?)+", script)
    words = re.sub(r"(?m)^\s*#+", "", comment[0]).split() if comment else ["(it states no claim)"]
    return " ".join(words).removeprefix("Claim: ")[:500]
