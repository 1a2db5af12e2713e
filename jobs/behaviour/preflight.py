"""Checks of the evals and the worker, before a run starts."""

import os
import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from hillgraph.cases import splitting
from hillgraph.jobs.behaviour.corpus import HELD_SHARE, SPLIT_FROM, Case, Corpus, TaskCase
from hillgraph.jobs.behaviour.eval_pass import NO_ANSWER, chooser
from hillgraph.jobs.behaviour.marks import Marks
from hillgraph.jobs.protocol import Check, JobContext, Models, Scorecard
from hillgraph.runtime.agents.command import preset_of
from hillgraph.runtime.journal.values import caution
from hillgraph.runtime.stats.over_cases import fewest, risk
from hillgraph.runtime.text.formatting import count, listed

_MORE = f"Add evals: {HELD_SHARE:.0%} of a skill's tasks, or queries, are held out once it has {SPLIT_FROM}."


def _judgements(cases: Sequence[Case]) -> int:
    tasks = (case for case in cases if isinstance(case, TaskCase))
    return sum(any(one.is_judged for one in task.expectations) for task in tasks)


def roles(corpus: Corpus, models: Models) -> tuple[str, ...]:
    needed = {"worker": bool(corpus.tasks), "judge": bool(_judgements(corpus.tasks))}
    needed[chooser(models)] |= bool(corpus.queries)
    return tuple(role for role, is_needed in needed.items() if is_needed)


def is_exact(corpus: Corpus, models: Models) -> bool:
    """Whether one baseline is enough: the local server is deterministic at temperature 0."""
    actors = map(models.actor, roles(corpus, models))
    has_checks = any(one.check for task in corpus.tasks for one in task.expectations)
    return not has_checks and all(a and a.is_local and not (a.temperature or a.tools) for a in actors)


def _sizes(cases: Sequence[Case]) -> str:
    tasks = sum(isinstance(case, TaskCase) for case in cases)
    return f"{count(tasks, 'task')} and {len(cases) - tasks:,} queries"


def checks(corpus: Corpus, context: JobContext) -> list[Check]:
    tuning, judged = corpus.tuning, _judgements(corpus.tuning)
    sizes = f"{_sizes(tuning)} to tune on; {_sizes(corpus.holdout)} held out"
    calls = f"{len(tuning) + judged:,} to measure every skill once: one for each task and query"
    calls += f", and {judged:,} for the judge" if judged else ""
    return [
        Check(name="evals", passed=True, detail=sizes),
        Check(name="calls", passed=True, detail=f"{calls}. A task with tools takes several."),
        splitting.size_check(len(corpus.holdout), _MORE),
        *_too_few(corpus),
        *warnings(corpus),
        *_shadowed(corpus, context),
    ]


def _too_few(corpus: Corpus) -> Iterator[Check]:
    held = Counter(case.skill for case in corpus.holdout if isinstance(case, TaskCase))
    if few := [id for id in corpus.homes if corpus.has_tasks(id) and held[id] < fewest(1, risk())]:
        offer = f"`hillgraph draft {shlex.quote(corpus.homes[few[0]].path)}` has a model write more."
        yield caution("few tasks", f"Too few are held out to confirm a gain in {listed(few, 4)}. {offer}")


def warnings(corpus: Corpus) -> Iterator[Check]:
    if skills := listed(corpus.left_out):
        yield caution("no evals", f"Left alone: {skills}. `hillgraph draft` writes evals for a SKILL.md.")
    if evals := listed(corpus.not_tasks, 3):
        yield caution("not run", f"{evals}. A request that needs no skill belongs in evals/triggers.json.")
    if files := listed(corpus.model_written, 4):
        yield caution("model-written", f"{files}. A score is only as good as they are, so read them.")


def _shadowed(corpus: Corpus, context: JobContext) -> list[Check]:
    """An agent also finds its user's own skills, and may load one of those in place of the candidate."""
    worker = context.models.actor("worker")
    if not (preset := worker and preset_of(worker)) or not preset.skills:
        return []
    env = {**os.environ, **{name: value for name, value in context.config.workspace.env.items() if value}}
    folders = [Path.home() / preset.skills, *(folder / "skills" for folder in preset.folders_in(env))]
    names = dict.fromkeys(corpus.skills[task.skill].folder for task in corpus.tasks)
    twins = sorted({str(folder / name) for folder in folders for name in names if (folder / name).exists()})
    detail = f"The worker could load {listed(twins, 3)} in place of the skill on trial. Move it away for now."
    return [Check(name="installed skills", passed=False, detail=detail)] if twins else []


def of_baseline(corpus: Corpus, card: Scorecard) -> Iterator[Check]:
    yield from splitting.room_checks(len(corpus.holdout), card.value or 0, _MORE)
    marks = Marks(**card.data)
    if lacking := listed(sorted({line for flaw in marks.flaws.values() for line in flaw.unrunnable}), 3):
        yield caution("checks", f"Not found (exit 127): {lacking}. Install it, unless the worker makes it.")
    if silent := [*marks.chosen.values()].count(NO_ANSWER):
        asked = len(marks.chosen)
        detail = f"For {silent} of {asked} queries the reply named no skill, nor none. Use another model."
        yield Check(name="triggering", passed=False, advice=silent < asked, detail=detail)
