"""One mutator's turn in the edit directory, be it an agent command or a chat model."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from langchain_core.tools import BaseTool

from hillgraph.engine.measure.checkouts import Checkouts
from hillgraph.engine.mutate.briefing import Briefing
from hillgraph.engine.mutate.memory import Memory
from hillgraph.jobs.protocol import Attempt, Tree
from hillgraph.runtime.agents import calling, json_edits, tools
from hillgraph.runtime.agents import command as agent_command
from hillgraph.runtime.agents.brief import Recall
from hillgraph.runtime.agents.reply import Reply
from hillgraph.runtime.errors import InputError, Unfinished, Unusable
from hillgraph.runtime.execution.shell import Elsewhere
from hillgraph.runtime.git.command import GitError
from hillgraph.runtime.settings import Actor
from hillgraph.runtime.text.formatting import listed


class Turn:
    def __init__(self, checkouts: Checkouts, memory: Memory, attempt: Attempt, actor: Actor) -> None:
        self._checkouts, self._run, self._shell = checkouts, checkouts.run, checkouts.services.shell
        self._attempt, self._actor, notes = attempt, actor, memory.notes()
        self._briefing = Briefing(checkouts, attempt, actor, notes)
        self._rules, self._cards = self._briefing.rules, [*self._briefing.cards]
        self.start = self._shown = self._briefing.start  # the second will lack the hidden paths
        self._excerpts, self._patched = self._rules.excerpts(self.start), dict[str, bytes]()
        history = memory.history(sandboxed=self._shell.sandboxed)
        self._recall = Recall(history, notes, partial(memory.learn, attempt, notes))

    def take(self) -> tuple[Tree, Reply]:
        """What the mutator left, and what it said. Raises `CallFailed` or `Unusable`."""
        try:
            reply = self._watching_repository() if self._actor.command else self._by_model()
        except Unfinished as limit:
            if not (edited := self._shown.changes(self._snapshot())):
                raise
            paths = listed([entry.path for entry in edited], 2)
            reply = Reply(f"SUMMARY: unfinished edit of {paths}: {str(limit).partition('. ')[0]}")
            reply.by_tools = not self._actor.command
        snapshot, secrets = self._snapshot(), agent_command.secrets(self._shell, self._actor)
        for value in secrets:
            reply.text = reply.text.replace(value, "<REDACTED>")
        self._recall.learn(reply.notes)
        self._refuse_secrets(snapshot, secrets)
        # What running the project's own commands writes is no part of a change.
        written = (path for path in self._run.history.volatile if not self._rules.is_sealed(path))
        ignored = {path for path in written if not (self.start.exists(path) and self._rules.allows(path))}
        tree = self._run.workspace.edited(self.start, self._shown, snapshot, {*ignored, *self._excerpts})
        files = self._patched or self._restored(snapshot)
        return tree.with_files(files) if files else tree, reply

    def _restored(self, snapshot: Tree) -> dict[str, bytes]:
        """The hidden files whose excerpts were edited."""
        texts = {}
        for path, excerpt in self._excerpts.items():
            try:
                texts[path] = excerpt.restored(snapshot.text(path) if snapshot.exists(path) else "")
            except InputError as error:
                raise Unusable(f"the edit cannot be used: {error}") from None
        return self.start.rewritten(texts)

    def _refuse_secrets(self, snapshot: Tree, secrets: dict[str, str]) -> None:
        """Before it is committed, as every attempt's commit goes to the user's repository."""
        for entry in self._shown.changes(snapshot) if secrets else ():
            content = snapshot.read(entry.path) if snapshot.exists(entry.path) else b""
            for value, source in secrets.items():
                if os.fsencode(value) in os.fsencode(entry.path) + content and not self._holds_already(value):
                    where = entry.path.replace(value, "<REDACTED>")
                    problem = f"{where} holds the value of a secret from {source}"
                    raise Unusable(f"{problem}, so the change is not kept")

    def _holds_already(self, value: str) -> bool:
        git, tree = self._shown.store.git, self._shown.sha
        with suppress(GitError):
            return bool(git("grep", "-lF", "-f", "-", tree, stdin=os.fsencode(value)))
        return False

    def _lay(self) -> None:
        more = {path: excerpt.text.encode() for path, excerpt in self._excerpts.items()}
        self._shown = self._checkouts.lay_export(
            self._checkouts.edit, self.start, keeps_cache=True, more=more
        )

    def _changed(self) -> bool:
        return self._snapshot().sha != self._shown.sha

    def _snapshot(self) -> Tree:
        dropped: set[str] = set()

        def is_wanted(path: str) -> bool:
            if folder := self._rules.state_folder(path, self.start, self._run.config.goal):
                dropped.add(f"{folder}/")
            return not folder

        tree = self._checkouts.edit.snapshot(is_wanted)
        if dropped:
            self._run.warn(
                f"New files in {listed(sorted(dropped))} were dropped, as the agent's own state. "
                "If they are part of the work, name the folder in `scope`."
            )
        return tree

    def _watching_repository(self) -> Reply:
        fingerprint = self._run.repository.fingerprint
        before = None if self._shell.sandboxed else fingerprint()
        try:
            return self._run.meter.waiting_out_outages(self._by_agent)
        finally:
            if before and before != fingerprint():  # the user may go on working, so this is not tampering
                self._run.warn(
                    f"Your repository changed while the agent worked on attempt {self._attempt.iteration}. "
                    "If that was not you, the agent wrote there: see `git status`."
                )

    def _by_agent(self) -> Reply:
        self._lay()
        prompt = self._briefing.prompt(free=True)
        shell, directory, actor = self._shell, self._checkouts.edit, self._actor
        try:
            printed = calling.call(
                shell, directory, actor, prompt, "mutator", self._changed, recall=self._recall
            )
        except calling.Exited as failure:
            printed = failure.reply
            gives_up = self._run.referee.compares and Reply.to(prompt, printed, []).reason_to_give_up
            if not gives_up or self._changed():
                raise
        if isinstance(directory, Elsewhere):  # now, while a lost node still counts as an outage
            self._snapshot()
        return Reply.to(prompt, printed, self._cards)

    def _by_model(self) -> Reply:
        self._lay()
        run, directory, brief, actor = self._run, self._checkouts.edit, self._briefing.brief, self._actor
        root, remembering = directory.path, tools.memory_tools(self._recall)

        def ask(prompt: str, schema: dict[str, Any], kit: Sequence[BaseTool] = ()) -> dict[str, Any]:
            return run.models.ask_json("mutator", prompt, schema, actor, kit)

        if brief.patch:
            edit = brief.patch(lambda prompt, schema: ask(self._briefing.around(prompt), schema, remembering))
            # A whole hidden file stays out of the directory, as a later agent can read what was stored there.
            self._patched = {path: data for path, data in edit.files.items() if path in self._excerpts}
            rest = {path: data for path, data in edit.files.items() if path not in self._excerpts}
            edit = replace(edit, files=run.workspace.working.as_checked_out(self.start, rest))
        else:
            kit = [*tools.reading_tools(root), *tools.editing_tools(root, self._allows), *remembering]
            shell = partial(self._shell.measure, checkout=directory)
            kit += [tools.check_tool(brief.checks, shell)] if brief.checks else []
            kit += [tools.command_tool(shell)] if self._shell.sandboxed else []
            prompt = self._briefing.prompt(free=True)
            if (said := run.models.act("mutator", prompt, kit, actor, insist=True)) is not None:
                return replace(Reply.to(prompt, said, self._cards), by_tools=True)
            paths = list(filter(self._allows, brief.files[:200])) or self._rules.editable(self.start)
            aim, small = self._attempt.target.title, actor.is_local
            prompt = self._briefing.prompt(free=False)
            edit = json_edits.propose(prompt, root, paths, ask, aim=aim, small=small)
        try:
            for path, data in edit.files.items():
                tools.write(root, path, data)
        except (InputError, OSError, ValueError) as error:
            raise Unusable(f"the edit cannot be written: {error}") from None
        return Reply(" ".join(edit.description.split()), list(edit.evidence), dict(edit.data))

    def _allows(self, path: str) -> bool:
        return self._rules.allows(path, exists=self._run.tree(self._attempt.base).exists(path))
