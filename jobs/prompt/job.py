"""The prompt job: improve a prompt one change at a time, judged on labelled cases."""

from collections.abc import Mapping, Sequence
from functools import partial

from hillgraph.cases.marking import due
from hillgraph.jobs.prompt import edits, preflight, saving, stages
from hillgraph.jobs.prompt.corpus_pass import CorpusPass
from hillgraph.jobs.prompt.menu import pruning
from hillgraph.jobs.prompt.menu.patching import Patching
from hillgraph.jobs.prompt.mutation import Mutation
from hillgraph.jobs.prompt.referee import PromptReferee, TrialReferee
from hillgraph.jobs.prompt.reporter import PromptReporter
from hillgraph.jobs.prompt.rewriting import Rewriting
from hillgraph.jobs.prompt.setup import Setup
from hillgraph.jobs.prompt.stored import Aim
from hillgraph.jobs.protocol import Brief, History, Job, JobContext, Measurement, Policy, Rules, Tree, Unit
from hillgraph.jobs.referees.referee import Referee, RunView
from hillgraph.runtime.journal.values import Attempt, Check, EvidenceCard, Output, Scorecard, Stop, Target
from hillgraph.runtime.text.formatting import count, listed


class PromptJob(Job):
    def __init__(self, context: JobContext) -> None:
        super().__init__(context)
        self.setup = setup = Setup(context)
        self.search = Rewriting(setup) if setup.is_free else Patching(setup)
        self.reporter = PromptReporter(setup)
        settings, calls = setup.settings, self.config.budget.calls or 0
        ends_itself = settings.prune or settings.stages or settings.minimize
        self.policy = Policy(
            max_iterations=max(20, calls // 10 if setup.sampling or setup.is_free else 0),
            patience=None if ends_itself else 30 if setup.sampling else 10,
            baseline_rounds=setup.baseline_rounds,
            holdout=bool(setup.corpus.holdout),
            needs_evidence=setup.needs_link,
            roles=(*(() if settings.app else ("worker",)), *(("judge",) if setup.is_judged else ())),
            # A note may quote a case that another split holds out.
            topic=" ".join([setup.first.name, *sorted(case.key for case in setup.corpus.holdout)]),
        )

    def commands(self) -> dict[str, str]:
        scorers = {f"scorer {scorer.name}": scorer for scorer in self.setup.rubric.scorers}
        scripts = {"validator": self.setup.settings.validator, **scorers}
        return {name: script.command for name, script in scripts.items() if script and script.command}

    def check(self) -> list[Check]:
        stages.check_gates(self.setup.settings, self.setup.rubric)
        return list(preflight.of_setup(self.setup))

    def rules(self, target: Target | None) -> Rules:
        return self.setup.rules()

    def next(self, tree: Tree, history: History) -> Target | Stop:
        setup, minimize = self.setup, self.setup.settings.minimize
        progress = stages.progress(history, setup.settings, setup.rubric)
        if progress.stage is None:
            return Stop(reason="stages_passed", detail="every stage's gates hold, with stable scores")
        candidate, aim = setup.candidate(tree), Aim(stage=progress.stage.name, focus=progress.stage.focus)
        if setup.sampling:
            aim.limits = setup.sampling.limits(history)
        if progress.pruning:
            return pruning.target(candidate, history.attempts[progress.since :], aim)
        has_stalled = minimize and history.since_gain >= saving.TRIES
        if not has_stalled and (target := self.search.target(candidate, history, progress.weakest, aim)):
            return target
        if minimize:
            return saving.target(history, minimize, setup.menu, aim)
        return Stop(reason="target_reached", detail="no case that can count as a gain is left to improve")

    def evidence(self, tree: Tree, target: Target, history: History) -> list[EvidenceCard]:
        """The measurement itself. The cases stay out of the card, which later runs may read."""
        aim = Aim.model_validate(target.data)
        which = count(len(aim.cases), "case") if self.setup.is_free else listed(aim.cases)
        seen = f"{which} {self.search.pattern}: {aim.mistake}" if aim.cases else target.title
        card = EvidenceCard(
            provider="corpus",
            artifact=f"{seen}.",
            source_ref=f"scorecard of {history.best[:12]}",
            hypothesis=target.hypothesis,
            risk="A change may fit these cases alone.",
            confidence=0.8,
        )
        return [card]

    def brief(self, tree: Tree, attempt: Attempt, history: History) -> Brief:
        mutation = Mutation(self.setup, tree, attempt, history, self.search.shown(attempt, history))
        edit = pruning.edit if mutation.aim.untried else self.search.edit
        return Brief(mutation.for_agent(), list(mutation.candidate.files), patch=partial(edit, mutation))

    def validate(self, before: Tree, after: Tree, attempt: Attempt, history: History) -> str | None:
        return edits.refusal(self.setup, before, after, is_pruning=bool(Aim.of(attempt).untried))

    def units(self, measurement: Measurement, outputs: Mapping[str, Output]) -> Sequence[Unit]:
        return due(CorpusPass(self.setup, measurement, outputs).steps(), outputs)

    def score(self, measurement: Measurement, outputs: Mapping[str, Output]) -> Scorecard:
        return CorpusPass(self.setup, measurement, outputs).scorecard()

    def referee(self, run: RunView) -> Referee:
        return (TrialReferee if self.setup.sampling else PromptReferee)(run, self.setup)
