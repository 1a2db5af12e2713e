"""The job for `skills.behaviour`: the skills job's search, with the evals deciding what is kept."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from statistics import fmean

from hillgraph.cases.marking import Unscored, due
from hillgraph.formats.skills.results import Assertion, Dimension, Result
from hillgraph.jobs.behaviour import preflight, pruning
from hillgraph.jobs.behaviour.corpus import EVALS, Case, Corpus, Query, every_skill
from hillgraph.jobs.behaviour.eval_pass import EvalPass
from hillgraph.jobs.behaviour.marks import Mark, Marks, by_skill, dimensions, of_skills
from hillgraph.jobs.behaviour.pasting import pasted
from hillgraph.jobs.behaviour.referee import BehaviourReferee
from hillgraph.jobs.behaviour.reporter import BehaviourReporter
from hillgraph.jobs.protocol import Brief, History, JobContext, Measurement, Referee, RunView, Tree, Unit
from hillgraph.jobs.skills.catalog import MAIN
from hillgraph.jobs.skills.job import SkillsJob
from hillgraph.jobs.skills.strategy import Aim
from hillgraph.prompts import render
from hillgraph.runtime.journal.values import Attempt, Check, Output, Scorecard, Stop, Target
from hillgraph.runtime.text.files import clip
from hillgraph.runtime.text.globs import literal

SHOWN = 5  # failing cases that the mutator reads


class BehaviourJob(SkillsJob):
    may_reword = True

    def __init__(self, context: JobContext) -> None:
        super().__init__(context)
        base, tree = context.base, context.base.store.tree
        skills = every_skill(base, self.config.harness.hidden, context.repo.name)
        evals = [literal(home.full(EVALS)) for home in skills.values()]
        self.run_rules = replace(self.run_rules, hidden=[*self.run_rules.hidden, *evals])
        self.corpus = Corpus(base, skills, {home.path for home in self.homes.values()}, self.config.seed)
        self.homes = self.corpus.homes
        self.reporter = BehaviourReporter(self.settings, self.program, self.mutation_of, self.corpus, tree)
        self._pasted = lru_cache(8)(lambda revision: pasted(self.corpus, base, tree(revision)))
        is_exact = preflight.is_exact(self.corpus, context.models) and not self.settings.scorer
        self.policy = replace(
            self.policy,
            baseline_rounds=1 if is_exact else 3,
            unit="behavioural score",
            holdout=bool(self.corpus.holdout),
            roles=preflight.roles(self.corpus, context.models),
            # An agent's notes may quote a case, so only runs with the same hold-out share them.
            topic=" ".join(["behaviour", *sorted(case.key for case in self.corpus.holdout)]),
        )

    def commands(self) -> dict[str, str]:
        checks = ((task.id, one.check) for task in self.corpus.tasks for one in task.expectations)
        named = {f"{id}, check {n}": line for n, (id, line) in enumerate(checks, 1) if line}
        return super().commands() | named

    def check(self) -> list[Check]:
        return super().check() + preflight.checks(self.corpus, self.context)

    def referee(self, run: RunView) -> Referee:
        return BehaviourReferee(run, self, self.corpus)

    # Choosing, and making a change

    def standings(self, history: History) -> dict[str, Result]:
        """Each skill as a scorer would report it, with its worst cases as the failing checks."""
        card, results = history.incumbent, {}
        kept = (Marks(**c.data) for c in (history.baseline, *(a.after for a in history.accepted)) if c)
        flaws = {id: flaw for marks in kept for id, flaw in marks.flaws.items()}
        fixable, composites = flaws.keys() - Marks(**card.data).pasted, by_skill(self.corpus, card)
        for skill, own in of_skills(self.corpus, card).items():
            results[skill] = Result(skill=skill, composite=composites[skill])
            for name, ids in own.items():
                failing = (id for id in ids if card.cases[id] < 1 and id in fixable)
                worst = sorted(failing, key=card.cases.__getitem__)[:SHOWN]
                found = [_as_check(self.corpus.by_id[id], flaws[id], skill) for id in worst]
                score = fmean(card.cases[id] for id in ids)
                results[skill].dimensions[name] = Dimension(score=score, assertions=found)
        return results

    def next(self, tree: Tree, history: History) -> Target | Stop:
        found = super().next(tree, history)
        if isinstance(found, Stop) and self.settings.ties == "shorter":
            tested = (home for home in self.homes.values() if self.corpus.has_tasks(home.id))
            return next(filter(None, (pruning.target(self, home, tree, history) for home in tested)), found)
        return found

    def brief(self, tree: Tree, attempt: Attempt, history: History) -> Brief:
        if section := Aim.of(attempt).section:
            return pruning.brief(self.homes[attempt.target.id], tree, section)
        return super().brief(tree, attempt, history)

    def validate(self, before: Tree, after: Tree, attempt: Attempt, history: History) -> str | None:
        if problem := super().validate(before, after, attempt, history):
            return problem
        home = self.homes[attempt.target.id]
        old, new = home.page(before), home.page(after)
        if old.field("description") != new.field("description") and not self.corpus.has_queries(home.id):
            return f"it changes the description, and {home.id} has no trigger query to show what that does"
        others = any(home.name_of(entry.path) != MAIN for entry in before.changes(after))
        if (others or old.body != new.body) and not self.corpus.has_tasks(home.id):
            return f"it changes the instructions, and {home.id} has no task to show what that does"
        return None

    # Measuring

    def _due(self, measurement: Measurement) -> tuple[Sequence[Case], Scorecard | None]:
        """The cases to run, and the scorecard that stands for those which the change cannot affect."""
        history, attempt, corpus = measurement.history, measurement.attempt, self.corpus
        cases, rest = corpus.tuning if measurement.split == "dev" else corpus.holdout, None
        if attempt and attempt.change:
            return corpus.affected(cases, attempt.change.parent, attempt.change.tree), history.incumbent
        if measurement.cases:
            return [corpus.by_id[id] for id in measurement.cases], history.baseline
        if measurement.purpose == "confirm" and history.accepted:
            cases, rest = corpus.affected(cases, history.base, history.best), history.baseline
        if measurement.split == "dev":
            return cases, rest
        return [case for case in cases if case.id not in self._pasted(history.best)], None

    def _steps(self, measurement: Measurement, evals: EvalPass, marks: Marks) -> Iterator[Sequence[Unit]]:
        """The static score comes first, and is noted in `marks`. If it has fallen, no model is called."""
        if measurement.purpose == "baseline" or (measurement.purpose, measurement.round) == ("candidate", 0):
            yield super().units(measurement, evals.outputs)
            for skill, result in self.scorer.results(self.measured(measurement), evals.outputs).items():
                if result.composite < (old := marks.static.get(skill, 0)):
                    why = "; ".join(str(check) for d in result.dimensions.values() for check in d.failing)
                    fall = f"the static score fell, {old:.3f} -> {result.composite:.3f}."
                    raise Unscored("discarded", f"{fall} {clip(why, 600)}".strip())
                marks.static[skill] = result.composite
        yield from evals.steps()

    def units(self, measurement: Measurement, outputs: Mapping[str, Output]) -> Sequence[Unit]:
        cases, rest = self._due(measurement)
        evals = EvalPass(self.context, self.corpus, measurement.tree, cases, outputs)
        return due(self._steps(measurement, evals, Marks(**rest.data) if rest else Marks()), outputs)

    def score(self, measurement: Measurement, outputs: Mapping[str, Output]) -> Scorecard:
        cases, rest = self._due(measurement)
        if not (cases or rest):
            return Scorecard(failure="crashed", note="none of its cases concerns what was changed")
        evals = EvalPass(self.context, self.corpus, measurement.tree, cases, outputs)
        marks = Marks(**rest.data) if rest else Marks()
        try:
            list(self._steps(measurement, evals, marks))
        except Unscored as unscored:
            return Scorecard(failure=unscored.status, note=str(unscored))
        fresh, is_tuning = evals.marks, measurement.split == "dev"
        scores = (rest.cases if rest else {}) | {id: mark.score for id, mark in fresh.items()}
        marks.of, marks.ran = (measurement.purpose, measurement.split, measurement.tree.sha), [*fresh]
        marks.chosen |= {id: mark.chosen for id, mark in fresh.items() if mark.chosen}
        marks.flaws = {id: mark for id, mark in fresh.items() if mark.score < 1 and is_tuning}
        # A case that was copied into the skill can lose score, but never gain it.
        marks.pasted = sorted(self._pasted(measurement.tree.sha) & {*scores})
        scores |= {id: min(scores[id], measurement.history.incumbent.cases[id]) for id in marks.pasted}
        figures = dimensions(self.corpus, scores, marks.chosen, self.homes)
        data = marks.model_dump(mode="json")
        return Scorecard(value=fmean(scores.values()), cases=scores, dimensions=figures, data=data)


def _as_check(case: Case, flaw: Mark, skill: str) -> Assertion:
    """The check's type chooses the mutations that a chat model is offered."""
    kind, desc = ("description_triggers", "a request") if isinstance(case, Query) else ("task", "a task")
    is_due = isinstance(case, Query) and case.wanted.get(skill)
    text = render("skills/flaw", prompt=clip(case.prompt, 600), is_due=is_due, flaw=flaw)
    return Assertion(type=kind, desc=desc, passed=False, evidence=text)
