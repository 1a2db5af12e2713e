"""All that a mutator is told: the job's brief, with what the run and its owner add to it."""

import os
import posixpath
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from hillgraph import prompts
from hillgraph.engine.measure.checkouts import Checkouts
from hillgraph.engine.mutate import candidates, profiling
from hillgraph.engine.run.run import Run
from hillgraph.jobs.protocol import Attempt, Check, Tree
from hillgraph.runtime.agents import calling
from hillgraph.runtime.agents.command import preset_of
from hillgraph.runtime.errors import InputError
from hillgraph.runtime.settings import Actor
from hillgraph.runtime.stats import noise_rule
from hillgraph.runtime.text.files import clip, read_text
from hillgraph.runtime.text.formatting import count, duration, listed
from hillgraph.runtime.text.globs import matches
from hillgraph.runtime.text.masking import mask_credentials, mask_keys

MAX_DIFF_CHARS = 8000
MAX_CONTEXT_CHARS = 100_000
MAX_INSTRUCTION_CHARS = 12_000
LATEST_NOTE_CHARS = 2000
_INSTRUCTIONS = ("AGENTS.md", "CLAUDE.md")


def _own_file(run: Run, path: str) -> str:
    source = (run.repo / Path(path).expanduser()).resolve()
    inside = source.is_relative_to(run.repo) and matches(run.hidden, str(source.relative_to(run.repo)))
    if inside or any(source.is_relative_to(hidden) for hidden in run.hidden if Path(hidden).is_absolute()):
        raise InputError(f"{path} is hidden from the mutator, so it cannot be part of the brief.")
    if source.is_dir():
        raise InputError(f"{path} is a folder. Name its files, or use a pattern such as `{path}/*.md`.")
    return read_text(run.pinned(path), path)


def _context(run: Run) -> dict[str, str]:
    """A pattern stands for the committed files that it matches."""
    base, files = run.tree(run.base), dict[str, str]()
    for given in run.config.brief.context:
        found = base.match([given]) if "*" in given else []
        for path in [path for path in found if not matches(run.hidden, path)] or [given]:
            files[path] = mask_credentials(_own_file(run, path))
            if sum(map(len, files.values())) > MAX_CONTEXT_CHARS:
                raise InputError(f"`brief.context` is over {MAX_CONTEXT_CHARS:,} characters. Name less.")
    return files


def _followed(tree: Tree, path: str) -> str:
    """Git keeps a symbolic link as the path that it leads to."""
    if path in tree.file_modes():
        return path
    return posixpath.normpath(posixpath.join(posixpath.dirname(path), os.fsdecode(tree.read(path))))


def _worded(run: Run, task: str, iteration: int) -> str:
    if not (path := run.config.brief.template):
        return task
    history = run.history
    values = {"task": task, "goal": run.config.goal, "scope": run.config.scope, "iteration": iteration}
    if history.baseline:
        values |= {"baseline": history.baseline.value or 0.0, "best": history.incumbent.value or 0.0}
    else:  # it is only being tried, and may divide by either
        values |= {"baseline": 1.0, "best": 2.0}
    try:
        return prompts.render_own(_own_file(run, path), path, values)
    except ValueError as error:
        raise InputError(str(error)) from None


def checks(run: Run) -> list[Check]:
    try:
        _worded(run, "", 1)
        files = [*filter(None, [run.config.brief.template]), *_context(run)]
    except InputError as error:
        return [Check(name="brief", passed=False, detail=str(error))]
    return [Check(name="brief", passed=True, detail=f"with {listed(files)}")] if files else []


class Briefing:
    def __init__(self, checkouts: Checkouts, attempt: Attempt, actor: Actor, notes: str) -> None:
        self._run = run = checkouts.run
        self._checkouts, self._attempt, self._actor = checkouts, attempt, actor
        self.start, conflicts = candidates.starting_tree(run, attempt)
        self.brief = run.job.brief(self.start, attempt, run.history.at(attempt.base))
        self.rules = run.job.rules(attempt.target)
        self.cards = {card.id: card for card in attempt.evidence or [] if not card.rejected}
        latest = notes if len(notes) <= LATEST_NOTE_CHARS else notes[-LATEST_NOTE_CHARS:].split("\n", 1)[-1]
        guidance = prompts.render(
            "guidance",
            profile=self.brief.profile
            and profiling.profile(checkouts, run.tree(attempt.base), self.brief.profile),
            instructions=dict(self._instructions()),
            context=_context(run),
            aim=attempt.target if "target" in attempt.edited else None,
            notes=latest.strip(),
            steering=[*run.history.steering.values()],
            declined=[answer for answer in run.history.answers if answer.reason],
        )
        self._additions = [self._situation(conflicts), guidance]

    def _situation(self, conflicts: list[str]) -> str:
        """What the search adds to the job's brief: nothing, for one greedy lane."""
        run, attempt, diffs = self._run, self._attempt, []
        carried = candidates.carried(run.history, attempt)
        if conflicts and attempt.move in ("repair", "retry") and (change := carried[0].change):
            sides = (run.diff(change.parent, side) for side in (change.commit, attempt.base))
            diffs = [clip(mask_credentials(side), MAX_DIFF_CHARS) for side in sides]
        others = [other for n, other in run.history.under_way.items() if n != attempt.iteration]
        team = {"lanes": run.lanes, "lane": self._checkouts.lane, "others": others}
        merge = {"carried": carried, "conflicts": conflicts, "diffs": diffs}
        return prompts.render("situation", attempt=attempt, **merge, **team)

    def _instructions(self) -> Iterator[tuple[str, str]]:
        """The repository's own, but for one that the agent reads by itself, or that is being improved."""
        run, preset = self._run, preset_of(self._actor)
        base, folder = run.tree(run.base), PurePosixPath(run.config.origin.folder)
        names = () if self._actor.is_local else _INSTRUCTIONS  # a small model would lose the task among them
        paths = [str(place / name) for place in (*reversed(folder.parents), folder) for name in names]
        sources = {path: _followed(base, path) for path in paths if base.exists(path)}
        texts = {
            path: base.read(source).decode(errors="replace").strip()
            for path, source in sources.items()
            if base.exists(source) and not (matches(run.hidden, path) or matches(run.hidden, source))
        }
        known = {texts.get(preset.reads)} if preset else set()
        for path, text in texts.items():
            is_link = text.removeprefix("@") in _INSTRUCTIONS
            if text and not (text in known or is_link or (self.brief.patch and path in self.brief.files)):
                known.add(text)
                yield path, clip(mask_credentials(text), MAX_INSTRUCTION_CHARS)

    def _scatter(self) -> noise_rule.Scatter:
        """The best version's own noise, as a large gain changes it."""
        history, referee = self._run.history.at(self._attempt.base), self._run.referee
        start, best = history.baseline and history.baseline.value, history.incumbent.value
        if referee.cases or not (start and best and history.accepted):
            return history.scatter
        own = noise_rule.baseline_scatter(
            [card.value or 0 for card in referee.comparison(self._attempt).recent]
        )
        # Until it has had a few runs, the baseline's noise counts too, in proportion as a time's would be.
        return [own] if own[5:] else [[each * best / start for each in history.scatter[0]], own]

    def around(self, task: str) -> str:
        """`task` in the owner's wording, with the situation and the guidance after it."""
        worded = _worded(self._run, task, self._attempt.iteration)
        return "\n\n".join(filter(None, [worded, *self._additions]))

    def prompt(self, *, free: bool) -> str:
        """`free`: the mutator edits the files itself, and can look around."""
        run, history, actor = self._run, self._run.history, self._actor
        left = run.meter.left()
        words = {"seconds": duration, "dollars": "${:,.2f}".format}
        budget = [words.get(name, f"{{:,.0f}} {name}".format)(amount) for name, amount in left.items()]
        text = prompts.render(
            "mutator",
            brief=self.around(self.brief.text),
            rules=self.rules,
            cards=self.cards.values(),
            free=free,
            witnesses=[
                (each, history.challenges[each.attempt].files[each.script])
                for each in history.standing_for(self._attempt)
            ],
            may_give_up=run.referee.compares and (free or not actor.is_local),
            is_agent=bool(actor.command),
            sandboxed=self._checkouts.services.shell.sandboxed,
            commands={name: mask_credentials(line) for name, line in self.brief.checks.items()},
            noise=history.noisy and noise_rule.noise(scatter := self._scatter()),
            detectable=history.noisy and noise_rule.detectable(scatter, run.effort),
            left=[count(max(run.max_iterations - self._attempt.iteration, 0), "more attempt"), *budget],
            turn=duration(actor.timeout_seconds or calling.TIMEOUT),
        )
        return mask_keys(text)
