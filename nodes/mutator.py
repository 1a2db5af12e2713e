"""Have a model or an agent change the export, and commit what it left."""

import re
from dataclasses import dataclass, field, replace
from typing import Any

from hillgraph.jobs.rules import Rules
from hillgraph.engine.run import Run
from hillgraph.engine.state import State
from hillgraph.prompts import render
from hillgraph.runtime.agents import calling
from hillgraph.runtime.llm import chat
from hillgraph.runtime.agents import json_edits
from hillgraph.runtime.agents import tools
from hillgraph.runtime.agents.brief import Brief
from hillgraph.runtime.errors import CallFailed, Halt, InputError, Unfinished, Unusable
from hillgraph.runtime.text.files import clip
from hillgraph.runtime.git.store import Tree
from hillgraph.runtime.text.masking import mask, mask_keys
from hillgraph.runtime.llm.provider_errors import Refused
from hillgraph.runtime.journal.values import Attempt, Change, Status, Stop, Verdict
from hillgraph.runtime.stats.series import TRIES
from hillgraph.runtime.settings import Actor
from hillgraph.runtime.text.formatting import listed, uncoloured

_GIVE_UP = re.compile(r"(?:SCALAR_LOOP|HILLGRAPH)_GIVE_UP:(.*)")


@dataclass
class Proposal:
    reply: str = ""  # the mutator's own lines, less any echo of the prompt
    evidence: list[str] = field(default_factory=list)
    data: dict[str, Any] = field(default_factory=dict)


def mutator(run: Run, state: State) -> State:
    attempt = run.history.attempt(state["iteration"])
    if not attempt.change and not attempt.verdict:
        if run.history.stop:
            return {"route": "give up"}
        ending = _propose(run, attempt)
        if run.journal.was_written():
            return _failed("tampered", "the journal was written during the attempt, and was restored")
        if ending:
            return ending
    shown = {"commit", "description", "files", "evidence"}
    return {
        "route": "proposed",
        "change": attempt.change.model_dump(include=shown) if attempt.change else None,
    }


def _failed(status: Status, note: str) -> State:
    return {"route": "rollback", "verdict": Verdict(status=status, note=note).model_dump()}


def _propose(run: Run, attempt: Attempt) -> State | None:
    history, target = run.history, attempt.target
    start = tip = run.tree(history.tip)
    earlier = history.attempt(target.builds_on).change if target.builds_on else None
    if earlier:
        start = tip.with_entries(run.tree(earlier.parent).changes(run.tree(earlier.commit)))
    actor = run.models.actor("mutator", target.rung)
    assert actor, "preflight found a mutator"
    tree, proposal = start, Proposal(earlier.description if earlier else "")
    if not target.rejudge:
        session = _Session(run, attempt, actor, start)
        try:
            proposal = session.work()
            tree = run.workspace.edited(start, session.shown, session.snapshot(), session.by_products())
        except CallFailed as error:
            _pause_if_repeated(run, error)
            return _failed("timeout" if isinstance(error, calling.TimedOut) else "crashed", str(error))
        except Unusable as error:
            run.meter.check()  # a full disk is not the candidate's fault
            return _failed("rejected", str(error))
    lines = [line.rstrip() for line in proposal.reply.splitlines() if line.strip()]
    quitting = [match[1].strip() or "no reason given" for line in lines if (match := _GIVE_UP.match(line))]
    gave_up = quitting[-1] if quitting and run.job.policy.compares else ""
    if tree.sha == start.sha and run.job.policy.compares:
        if not gave_up:
            return _failed(
                "no_change", f"the mutator changed nothing{': ' + clip(lines[-1], 200) if lines else ''}"
            )
        run.journal.append("stopped", stop=Stop(reason="give_up", detail=gave_up))
        return {"route": "give up"}
    files = [entry.path for entry in tip.changes(tree)]
    change = Change(
        commit="",
        parent=history.tip,
        tree=tree.sha,
        files=files,
        description=_description(lines, files),
        author="" if target.rejudge else actor.label,
        reply=clip(mask(proposal.reply), 4000),
        gave_up=gave_up,
        evidence=proposal.evidence,
        data=proposal.data,
    )
    message = run.job.message(attempt.model_copy(update={"change": change}))
    change.commit = run.workspace.commit(tree, history.tip, message, f"refs/attempts/{attempt.iteration}")
    run.journal.append("proposed", iteration=attempt.iteration, change=change)
    return None


def _pause_if_repeated(run: Run, error: CallFailed) -> None:
    """A mutator that cannot start would otherwise fail through every attempt of the night."""

    def gist(text: str) -> str:
        return re.sub(r"\S*\d\S*", "", mask(text))  # less times, ids and paths with a number

    times = max(2, min(TRIES, run.cap))
    earlier = [a for a in run.history.attempts[1 - times :] if a.status == "crashed" and not a.change]
    is_same = [gist(attempt.note) for attempt in earlier] == [gist(str(error))] * (times - 1)
    if is_same and isinstance(error, calling.Exited | Refused | Unfinished):
        advice = "Fix that and resume, or start a new run if its settings must change."
        raise Halt("paused", f"The mutator failed in the same way {times} times: {error}\n{advice}")


def _description(lines: list[str], files: list[str]) -> str:
    summaries = [
        match[1] for line in lines if (match := re.match(r"(?i)\W{0,4}summary\W{0,3}:\W*(.+)", line))
    ]
    said = (
        summaries[-1:]
        or [line for line in lines if not _GIVE_UP.match(line) and re.search("[A-Za-z]", line)][-1:]
    )
    text = said[0] if said else f"edit {', '.join(files[:3]) or 'nothing'}"
    text = "".join(filter(str.isprintable, " ".join(uncoloured(mask(text)).split())))
    return text if len(text) <= 120 else text[:117] + "..."


class _Session:
    """One mutator's turn in the edit directory."""

    def __init__(self, run: Run, attempt: Attempt, actor: Actor, start: Tree) -> None:
        self.run, self.attempt, self.actor, self.start = run, attempt, actor, start
        self.rules: Rules = run.job.rules(attempt.target)
        self.brief: Brief = run.job.brief(start, attempt, run.history)
        self.cards = [card for card in attempt.evidence or [] if not card.rejected]
        self.shown = start

    def _prompt(self, *, free: bool) -> str:
        may_give_up = self.run.job.policy.compares and (free or not chat.is_local(self.actor))
        return mask_keys(
            render(
                "mutator",
                brief=self.brief.text,
                rules=self.rules,
                cards=self.cards,
                free=free,
                may_give_up=may_give_up,
            )
        )

    def _changed(self) -> bool:
        return self.snapshot().sha != self.shown.sha

    def snapshot(self) -> Tree:
        dropped: set[str] = set()

        def is_wanted(path: str) -> bool:
            folder = self.rules.state_folder(path, self.start, self.run.config.goal)
            dropped.update([folder] if folder else [])
            return not folder

        tree = self.run.edit.snapshot(is_wanted)
        if dropped:
            self.run.warn(
                f"New files in {listed([f'{folder}/' for folder in sorted(dropped)])} were dropped, as the "
                "agent's own state. If they are part of the work, name the folder in `scope`."
            )
        return tree

    def by_products(self) -> set[str]:
        """What running the project's own commands writes. It is no part of a change."""
        paths = (path for path in self.run.history.volatile if not self.rules.is_sealed(path))
        return {path for path in paths if not (self.start.exists(path) and self.rules.allows(path))}

    def work(self) -> Proposal:
        try:
            return self._watched()
        except Unfinished as limit:
            if not (edited := self.shown.changes(self.snapshot())):
                raise
            paths = listed([entry.path for entry in edited], 2)
            return Proposal(f"SUMMARY: unfinished edit of {paths}: {str(limit).partition('. ')[0]}")

    def _watched(self) -> Proposal:
        run = self.run
        if not self.actor.command:
            self.shown = run.lay_export(self.start)
            return self._by_model()
        before = None if run.shell.sandboxed else run.repository.fingerprint()
        try:
            return run.meter.waiting_out_outages(self._by_agent)
        finally:
            # The user may go on working, so this is never called tampering.
            if before and before != run.repository.fingerprint():
                run.warn(
                    f"Your repository changed while the agent worked on attempt {self.attempt.iteration}. "
                    "If that was not you, the agent wrote there: see `git status`."
                )

    def _read(self, reply: str, prompt: str) -> Proposal:
        echo = set(prompt.splitlines())
        own = "\n".join(line for line in chat.answer_in(reply, prompt).splitlines() if line not in echo)
        return Proposal(own, [card.id for card in self.cards if re.search(rf"\b{card.id}\b", own)])

    def _by_agent(self) -> Proposal:
        self.shown, prompt = self.run.lay_export(self.start), self._prompt(free=True)
        try:
            reply = calling.call(self.run.shell, self.run.edit, self.actor, prompt, "mutator", self._changed)
        except calling.Exited as failure:
            reply = self._read(failure.reply, prompt).reply
            quits = self.run.job.policy.compares and any(map(_GIVE_UP.match, reply.splitlines()))
            if not quits or self._changed():
                raise
        return self._read(reply, prompt)

    def _by_model(self) -> Proposal:
        run, root, brief = self.run, self.run.edit.path, self.brief

        def ask(prompt: str, schema: dict[str, Any]) -> dict[str, Any]:
            return run.models.ask_json("mutator", prompt, schema, self.actor)

        if brief.patch:
            edit = brief.patch(ask)
            edit = replace(edit, files=run.workspace.working.as_checked_out(self.start, edit.files))
        else:
            kit = tools.reading_tools(root) + tools.editing_tools(root, self._allows)
            if brief.checks:
                kit.append(
                    tools.check_tool(brief.checks, lambda command: run.shell.measure(command, run.edit))
                )
            prompt = self._prompt(free=True)
            reply = run.models.act("mutator", prompt, kit, self.actor, insist=True)
            if reply is not None:
                return self._read(reply, prompt)
            aim, small = self.attempt.target.title, chat.is_local(self.actor)
            paths = [path for path in brief.files[:200] if self._allows(path)] or self.rules.editable(
                self.start
            )
            edit = json_edits.propose(self._prompt(free=False), root, paths, ask, aim=aim, small=small)
        try:
            for path, data in edit.files.items():
                tools.write(root, path, data)
        except (InputError, OSError, ValueError) as error:
            raise Unusable(f"the edit cannot be written: {error}") from None
        return Proposal(" ".join(edit.description.split()), list(edit.evidence), dict(edit.data))

    def _allows(self, path: str) -> bool:
        return self.rules.allows(path, exists=self.run.tree(self.run.history.tip).exists(path))
