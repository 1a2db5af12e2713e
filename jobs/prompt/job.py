"""The prompt job: one patch a cycle, judged on a labelled corpus."""

import json
import posixpath
import random
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import Any

from hillgraph.jobs.prompt import acceptance, examples, operators, stages
from hillgraph.jobs.prompt.agent_file import AgentFile, load_candidate, sidecar_of
from hillgraph.jobs.prompt.candidate import Candidate
from hillgraph.jobs.prompt.cases import Case
from hillgraph.jobs.prompt.corpus import Corpus, pasted
from hillgraph.jobs.prompt.corpus_pass import SCREEN_FROM, CorpusPass, Dispatch, Race
from hillgraph.jobs.prompt.diagnosis import diagnose, next_deletion, prunes
from hillgraph.jobs.prompt.mutation import Mutation
from hillgraph.jobs.prompt.rubric import Rubric
from hillgraph.jobs.prompt.scratchpad import scratchpad
from hillgraph.jobs.protocol import Attempt, Document, Job, JobContext, Measurement, Policy, Rules, Tree, Unit
from hillgraph.prompts import render
from hillgraph.runtime.agents.brief import Ask, Brief, Edit
from hillgraph.runtime.errors import InputError
from hillgraph.runtime.journal.history import History
from hillgraph.runtime.journal.values import Check, EvidenceCard, Output, Scorecard, Stop, Target, Verdict
from hillgraph.runtime.llm import chat
from hillgraph.runtime.stats.comparison import Comparison
from hillgraph.runtime.text.files import clip
from hillgraph.runtime.text.formatting import listed
from hillgraph.runtime.text.globs import literal
from hillgraph.runtime.text.masking import mask

SHOWN = 5  # failing cases that the mutator reads
GROWTH = 4000


class PromptJob(Job):
    def __init__(self, context: JobContext) -> None:
        super().__init__(context)
        if self.config.prompt is None:
            raise InputError("A prompt job needs a `prompt` section, with a `candidate` and a `corpus`.")
        self.settings = self.config.prompt
        self.path = posixpath.normpath(self.settings.candidate)
        self.first = self._candidate(context.base)
        self.corpus = Corpus.load(self.settings, self.config.seed, context.pinned, self.first.variables)
        self.rubric = Rubric(self.settings, self.corpus)
        self.menu = operators.menu(self.settings.operators)
        self.max_chars = self.settings.max_chars or self.first.length + max(self.first.length, GROWTH)
        self.needs_link = self.settings.require_evidence_link and self.config.explore.enabled
        self.policy = Policy(
            patience=None if self.settings.prune or self.settings.stages else 10,
            baseline_rounds=self._baseline_rounds(),
            holdout=bool(self.corpus.holdout),
            tuned_on_cases=True,
            needs_evidence=self.needs_link,
            roles=("worker", "judge") if any(scorer.judge for scorer in self.rubric.own) else ("worker",),
            # A note may quote a case that another split holds out.
            topic=" ".join([self.path, *sorted(case.key for case in self.corpus.holdout)]),
        )

    def _baseline_rounds(self) -> int:
        """The local server is exact at temperature 0. Elsewhere, many cases show noise in one repeat."""
        unit = self._dispatch(self.first).unit(self.corpus.tuning[0])
        worker = unit.actor or self.context.models.actor("worker")
        if unit.temperature:
            return 3
        if worker and worker.is_local and not self.rubric.own:
            return 1
        return 2 if len(self.corpus.tuning) >= 50 else 3

    def _candidate(self, tree: Tree) -> Candidate:
        def read(path: str) -> str | None:
            return tree.text(path) if tree.exists(path) else None

        return load_candidate(self.path, read, self.settings.target, self.settings.profile)

    def _dispatch(self, candidate: Candidate) -> Dispatch:
        worker = self.context.models.actor("worker")
        return Dispatch(candidate, self.rubric.schema, worker, self.settings.worker_models)

    @cached_property
    def _pasted_at_first(self) -> set[str]:
        return pasted(self.corpus.tuning, self.first.wording)

    # Preflight

    def commands(self) -> dict[str, str]:
        scripts = {"validator": self.settings.validator} | {f"scorer {s.name}": s for s in self.rubric.own}
        return {name: script.command for name, script in scripts.items() if script and script.command}

    def check(self) -> list[Check]:
        stages.check_gates(self.settings, self.rubric)
        for case in (*self.corpus.tuning, *self.corpus.holdout):
            self.first.messages(case)
        detail = f"{self.path}, {self.first.length:,} characters"
        checks = [Check(name="candidate", passed=True, detail=detail)]
        if inside := sorted(self._pasted_at_first | pasted(self.corpus.holdout, self.first.wording)):
            detail = f"The prompt already holds the input of {listed(inside)}, which flatters its score."
            checks.append(Check(name="pasted cases", passed=False, detail=detail, advice=True))
        sent = "".join(message["content"] for message in self.first.messages(self.corpus.tuning[0]))
        if unfilled := sorted(name for name in self.first.variables if f"{{{name}}}" in sent):
            detail = f"No column fills {listed(unfilled)}, so workers get the braces as they are."
            checks.append(Check(name="variables", passed=False, detail=detail, advice=True))
        workers = self.settings.worker_models.values()
        problems = (chat.problem(actor) for actor in workers if not actor.command)
        checks += [Check(name="worker_models", passed=False, detail=text) for text in problems if text]
        return checks + self.corpus.checks() + self.rubric.checks()

    def check_baseline(self, cards: Sequence[Scorecard]) -> list[Check]:
        flaws = cards[-1].data.get("flaws", {}).values()
        failed = Counter(check for flaw in flaws for check in flaw["broken"])
        detail = "Every case fails `{}`, so it vetoes nothing yet. Check that it works."
        always = (detail.format(check) for check, count in failed.items() if count == len(self.corpus.tuning))
        advice = [Check(name="hard check", passed=False, detail=text, advice=True) for text in always]
        return super().check_baseline(cards) + advice

    def rules(self, target: Target | None) -> Rules:
        harness, settings = self.config.harness, self.settings
        scope = [literal(path) for path in (self.path, sidecar_of(self.path)) if path]
        names = (settings.corpus, settings.holdout, settings.examples)
        places = [(self.context.repo / name).resolve() for name in names if isinstance(name, str)]
        root = self.context.repo.resolve()
        inside = [literal(path.relative_to(root).as_posix()) for path in places if path.is_relative_to(root)]
        return Rules(scope, harness.sealed, harness.frozen, [*harness.hidden, *inside, *map(str, places)])

    # One attempt

    def next(self, tree: Tree, history: History) -> Target | Stop:
        progress = stages.progress(history, self.settings, self.rubric)
        if progress.stage is None:
            return Stop(reason="stages_passed", detail="every stage's gates hold, with stable scores")
        candidate = self._candidate(tree)
        data: dict[str, Any] = {"stage": progress.stage.name, "focus": progress.stage.focus}
        if progress.pruning:
            return next_deletion(candidate, history.attempts[progress.since :], data)
        if not (failure := diagnose(history, progress.weakest)):
            return Stop(reason="target_reached", detail="no case that can count as a gain is left to improve")
        worst, count = failure.cases[0], len(failure.cases)
        favourite = operators.EXAMPLES[self.corpus.by_id[worst].negative] if self._can_copy(candidate) else ""
        offered = operators.offered(self.menu, history.attempts, favourite)
        change = offered[0].description if len(offered) == 1 else "address that mistake in the prompt"
        data |= {"mistake": failure.mistake, "cases": failure.cases[:50]}
        return Target(
            id=worst,
            title=f"{worst}: {failure.mistake}" + (f", like {count - 1} more" if count > 1 else ""),
            hypothesis=f"If we {change or offered[0].id}, {worst} should rise from "
            f"{history.incumbent.cases[worst]:.3g}, because it fails by: {failure.mistake}.",
            query=f"LLM prompt technique to fix {failure.mistake.partition(':')[0]}",
            data=data | {"operators": [operator.id for operator in offered]},
        )

    def _can_copy(self, candidate: Candidate) -> bool:
        usable = bool(self.corpus.spare) or self.rubric.expects_whole_replies
        return usable and examples.available(self.corpus, candidate.body)[1] > 0

    def evidence(self, tree: Tree, target: Target, history: History) -> list[EvidenceCard]:
        """The measurement itself. The cases stay out of the card, which later runs may read."""
        cases = target.data.get("cases")
        seen = f"{listed(cases)} failed alike: {target.data['mistake']}." if cases else f"{target.title}."
        card = EvidenceCard(
            provider="corpus",
            artifact=seen,
            source_ref=f"scorecard of {history.best[:12]}",
            hypothesis=target.hypothesis,
            risk="A change may fit these cases alone.",
            confidence=0.8,
        )
        return [card]

    def brief(self, tree: Tree, attempt: Attempt, history: History) -> Brief:
        candidate, data = self._candidate(tree), attempt.target.data
        failing = [self.corpus.by_id[case] for case in data.get("cases", ())]
        offered = [operator for operator in self.menu if operator.id in data["operators"]]
        flaws, seed = history.incumbent.data["flaws"], f"{self.config.seed}:{attempt.iteration}"
        shown = [(case, clip(case.input, 2000), flaws[case.id]["reply"]) for case in failing[:SHOWN]]
        goal, past = self.config.goal, history.attempts[-5:]
        situation = render("prompt/situation", goal=goal, target=attempt.target, shown=shown, past=past)
        slots: Sequence[Sequence[Case]] = []
        if len(offered) == 1 and offered[0].id in operators.EXAMPLES and self._can_copy(candidate):
            slots = examples.slots(self.corpus, failing, candidate.body, self.settings.max_examples, seed)

        def patch(ask: Ask) -> Edit:
            cards = [card for card in attempt.evidence or () if not card.rejected]
            sample = (failing or self.corpus.tuning)[0]
            order = random.Random(seed)
            mutation = Mutation(tree, candidate, situation, cards, self.needs_link, order, sample)
            if "untried" in data:
                return mutation.delete_line(ask, data["untried"])
            if slots:
                return mutation.copy_examples(ask, offered[0], slots)
            return mutation.write(ask, offered, list(self.settings.worker_models))

        values = {"situation": situation, "path": self.path, "max_chars": self.max_chars, "slots": slots}
        others = [operator for operator in self.menu if operator not in offered and operator.id != "delete"]
        text = render("prompt/agent", operators=offered + others, data=data, **values)
        return Brief(text, list(candidate.files), patch=patch)

    def validate(self, before: Tree, after: Tree, attempt: Attempt, history: History) -> str | None:
        old, new, case = self._candidate(before), self._candidate(after), self.corpus.tuning[0]
        if problem := acceptance.objection(old, new, self.max_chars, prunes(attempt)):
            return problem
        if new.model.name not in (old.model.name, *self.settings.worker_models):
            return f"prompt.worker_models has no worker for the model `{new.model.name}`"
        if self._dispatch(old).unit(case) == self._dispatch(new).unit(case):
            return "workers would get exactly the same request, so no case can show an effect"
        return None

    def _pass(self, measurement: Measurement, outputs: Mapping[str, Output]) -> CorpusPass:
        candidate, incumbent = self._candidate(measurement.tree), measurement.history.incumbent
        measure = partial(CorpusPass, self.rubric, self._dispatch(candidate))
        if measurement.split == "holdout":
            return measure(self.corpus.holdout, outputs, incumbent, holdout=True)
        inside = pasted(self.corpus.tuning, candidate.wording) - self._pasted_at_first
        is_new = measurement.purpose in ("baseline", "candidate") and not measurement.round
        validator = self.settings.validator if is_new else None
        race = self._race(measurement) if is_new else None
        return measure(self.corpus.tuning, outputs, incumbent, inside, validator, race)

    def _race(self, measurement: Measurement) -> Race | None:
        scores, screen = measurement.history.incumbent.cases, self.settings.screen
        if not (measurement.attempt and screen) or len(scores) < max(SCREEN_FROM, 2 * screen):
            return None
        mendable = any(flaw["broken"] for flaw in measurement.history.incumbent.data["flaws"].values())
        may_tie = mendable or prunes(measurement.attempt)
        gain = -1e-9 if may_tie else max(1e-9, self.settings.min_improvement - 1e-9)
        seed = f"{self.config.seed}:{measurement.attempt.iteration}"
        return Race(scores, self.rubric.scale, screen, None if measurement.history.noisy else gain, seed)

    def units(self, measurement: Measurement, outputs: Mapping[str, Output]) -> Sequence[Unit]:
        return self._pass(measurement, outputs).units()

    def score(self, measurement: Measurement, outputs: Mapping[str, Output]) -> Scorecard:
        return self._pass(measurement, outputs).scorecard()

    def decide(self, attempt: Attempt, comparison: Comparison, history: History) -> Verdict | None:
        return acceptance.verdict(comparison, self.settings, self.rubric, prunes(attempt))

    def trace(self, card: Scorecard) -> str:
        """The tuning cases that failed, without their labels."""
        rows = (
            {"case": id, "score": card.cases[id], "input": clip(self.corpus.by_id[id].input, 600)}
            | {key: flaw[key] for key in ("reply", "mistake", "broken")}
            for id, flaw in card.data.get("flaws", {}).items()
        )
        return "\n".join(json.dumps(row, ensure_ascii=False) for row in rows)

    # Between attempts, and at the end

    def document(self, tree: Tree, history: History) -> Document | None:
        agent = self._candidate(tree) if history.stop and history.accepted else None
        sidecar = sidecar_of(self.path)
        may_record = sidecar and self.rules(None).allows(sidecar)
        if not (isinstance(agent, AgentFile) and agent.is_harness and may_record):
            return None
        last = history.accepted[-1]
        parent, score = last.change and last.change.parent, round(history.incumbent.value or 0, 4)
        lineage = {"engine": "hillgraph", "cycle": last.iteration, "parent": parent}
        evolution = {**lineage, "score": score, "mutatedAt": last.at}
        recorded = agent
        for key, value in evolution.items():
            recorded = recorded.patched(f"extensions.evolution.{key}", value)
        assert recorded.composed == agent.composed, "bookkeeping must not change what was scored"
        files = tree.rewritten(recorded.files)
        return Document("hillgraph: record the prompt's evolution", files) if files else None

    def views(self, history: History, summary: Mapping[str, Any]) -> dict[str, str]:
        stage = stages.progress(history, self.settings, self.rubric).stage
        best = self._candidate(self.context.base.store.tree(history.best))
        beside = posixpath.dirname(self.config.origin.path or "")
        path = posixpath.join("" if posixpath.isabs(beside) else beside, "hacker-scratchpad.md")
        return {path: scratchpad(history, best, stage.name if stage else "all passed")}

    def closing(self, history: History) -> str:
        if not (history.accepted and history.baseline):
            return ""
        diff = self.context.base.diff(self.context.base.store.tree(history.best))
        return render("prompt/closing", history=history, diff=mask(diff))
