"""The prompt job: one patch a cycle, judged on a labelled corpus."""

import json
import posixpath
import random
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache, partial
from statistics import fmean
from typing import Any

from hillgraph.jobs.prompt import acceptance, examples, operators, preflight, saving, stages, working_set
from hillgraph.jobs.prompt.agent_file import AgentFile, sidecar_of
from hillgraph.jobs.prompt.candidate import Candidate
from hillgraph.jobs.prompt.cases import Case
from hillgraph.jobs.prompt.corpus import Corpus, pasted
from hillgraph.jobs.prompt.corpus_pass import CorpusPass, Dispatch, Heats
from hillgraph.jobs.prompt.diagnosis import (
    BATCH,
    WORN,
    batch,
    diagnose,
    next_deletion,
    prunes,
    showings,
    shown_to,
)
from hillgraph.jobs.prompt.locating import located, trespass
from hillgraph.jobs.prompt.mutation import Mutation
from hillgraph.jobs.prompt.race import FEWEST, Race
from hillgraph.jobs.prompt.rubric import Rubric
from hillgraph.jobs.prompt.scratchpad import scratchpad
from hillgraph.jobs.prompt.trial import Trial
from hillgraph.jobs.prompt.working_set import Sampling, known
from hillgraph.jobs.protocol import (
    Attempt,
    Chat,
    Document,
    Job,
    JobContext,
    Measurement,
    Policy,
    Rules,
    Tree,
    Unit,
)
from hillgraph.jobs.splitting import shuffled
from hillgraph.prompts import render
from hillgraph.runtime.agents.brief import Ask, Brief, Edit
from hillgraph.runtime.errors import InputError
from hillgraph.runtime.journal.history import History
from hillgraph.runtime.journal.values import (
    Check,
    EvidenceCard,
    Output,
    Scorecard,
    Stop,
    Target,
    Verdict,
    caution,
)
from hillgraph.runtime.llm import chat
from hillgraph.runtime.stats.comparison import Comparison
from hillgraph.runtime.text.files import clip
from hillgraph.runtime.text.formatting import listed
from hillgraph.runtime.text.globs import literal
from hillgraph.runtime.text.masking import mask

GROWTH = 4000


class PromptJob(Job):
    def __init__(self, context: JobContext) -> None:
        super().__init__(context)
        if self.config.prompt is None:
            raise InputError("A prompt job needs a `prompt` section, with a `candidate` and a `corpus`.")
        self.settings = self.config.prompt
        self.first = self._candidate(context.base)
        self.corpus = Corpus.load(
            self.settings,
            self.config.seed,
            context.pinned,
            self.first.variables,
            flat=context.journal_format == 1,
        )
        self.rubric = Rubric(self.settings, self.corpus)
        mutator = context.models.actor("mutator")
        needs_menu = self.config.origin.tool == "hacker" or bool(mutator and mutator.is_local)
        self.menu = operators.menu(self.settings.operators or ([] if needs_menu else [operators.REWRITE]))
        self.is_free = self.menu == [operators.REWRITE]
        self._pasted = lru_cache(8)(partial(pasted, self.corpus.tuning))
        self.max_chars = self.settings.max_chars or self.first.length + max(self.first.length, GROWTH)
        self.needs_link = self.settings.require_evidence_link and self.config.explore.enabled
        judged = any(map(self.rubric.judgements, (*self.corpus.tuning, *self.corpus.holdout)))
        rounds = self._baseline_rounds(judged)
        self.may_vary = rounds > 1 and self.config.noise != "none"
        budget, tuning, sampling = self.config.budget, self.corpus.tuning, None
        may_sample = self.settings.screen and (self.may_vary or self.is_free)
        if may_sample and working_set.is_tight(budget, len(tuning), self._calls_a_case):
            sampling = Sampling(
                tuning, self.corpus.holdout, budget.calls, self._calls_a_case, self.config.seed
            )
        self.sampling = sampling
        ends_itself = self.settings.prune or self.settings.stages or self.settings.minimize
        self.policy = Policy(
            max_iterations=max(20, (budget.calls or 0) // 10 if sampling or self.is_free else 0),
            patience=None if ends_itself else 30 if sampling else 10,
            baseline_rounds=1 if sampling else rounds,
            holdout=bool(self.corpus.holdout),
            tuned_on_cases=True,
            needs_evidence=self.needs_link,
            roles=(*(() if self.settings.app else ("worker",)), *(("judge",) if judged else ())),
            # A note may quote a case that another split holds out.
            topic=" ".join([self.first.name, *sorted(case.key for case in self.corpus.holdout)]),
            cases_an_attempt=working_set.USUAL if sampling else 0,
            tolerance=saving.MARGIN * self.rubric.scale,
        )

    def _baseline_rounds(self, judged: bool) -> int:
        """The local server is exact at temperature 0. Elsewhere, many cases show noise in one repeat."""
        if isinstance(unit := self._dispatch(self.first).unit(self.corpus.tuning[0]), Chat):
            worker = unit.actor or self.context.models.actor("worker")
            if unit.temperature:
                return 3
            if (
                worker
                and worker.is_local
                and not (judged or any(s.kind != "assertions" for s in self.rubric.own))
            ):
                return 1
        return 2 if len(self.corpus.tuning) >= 50 else 3

    @cached_property
    def _calls_a_case(self) -> float:
        """Before the baseline, an app is taken to call a model once for each prompt."""
        worker = len(self.first.members) if self.settings.app else 1
        return worker + fmean(map(self.rubric.judgements, self.corpus.tuning))

    def _candidate(self, tree: Tree) -> Candidate:
        return located(self.settings.candidates, tree, self.settings.target, self.settings.profile)

    def _dispatch(self, candidate: Candidate) -> Dispatch:
        worker, settings = self.context.models.actor("worker"), self.settings
        folder = self.config.origin.workdir or ""
        return Dispatch(candidate, self.rubric.schema, worker, settings.worker_models, settings.app, folder)

    @cached_property
    def _pasted_at_first(self) -> set[str]:
        return pasted(self.corpus.tuning, self.first.wording)

    # Preflight

    def commands(self) -> dict[str, str]:
        scripts = {"validator": self.settings.validator} | {f"scorer {s.name}": s for s in self.rubric.own}
        return {name: script.command for name, script in scripts.items() if script and script.command}

    def check(self) -> list[Check]:
        stages.check_gates(self.settings, self.rubric)
        preflight.refuse_shared_files(self.first, self.rules(None))
        detail = f"{self.first.name}, {self.first.length:,} characters"
        checks = [Check(name="candidate", passed=True, detail=detail)]
        if inside := sorted(self._pasted_at_first | pasted(self.corpus.holdout, self.first.wording)):
            detail = f"The prompt already holds the input of {listed(inside)}, which flatters its score."
            checks.append(caution("pasted cases", detail))
        if self.settings.app:
            checks += preflight.of_app(self.settings.app, self.config.models.worker)
        else:
            checks += preflight.of_template(self.first, [*self.corpus.tuning, *self.corpus.holdout])
        workers = self.settings.worker_models.values()
        problems = (chat.problem(actor) for actor in workers if not actor.command)
        checks += [Check(name="worker_models", passed=False, detail=text) for text in problems if text]
        if self.settings.minimize == "dollars":
            checks += preflight.of_prices([self.context.models.actor("worker"), *workers])
        if self.sampling:
            detail = "To fit the budget, each change runs a sample of the cases, and the final check "
            detail += f"{len(self.sampling.final)} {'held-out' if self.corpus.holdout else 'tuning'} cases."
            checks.append(caution("sample", detail))
        return checks + self.corpus.checks() + self.rubric.checks()

    def check_baseline(self, cards: Sequence[Scorecard]) -> list[Check]:
        found = (
            []
            if cards[-1].failure
            else preflight.of_baseline(cards[-1], self.first, self.corpus, self.rubric)
        )
        return super().check_baseline(cards) + found

    def rules(self, target: Target | None) -> Rules:
        harness, paths = self.config.harness, dict.fromkeys(prompt.path for prompt in self.first.members)
        scope = [literal(path) for own in paths for path in (own, sidecar_of(own)) if path]
        places = [(self.context.repo / name).resolve() for name in self.corpus.files]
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
        if self.sampling:
            data["limits"] = self.sampling.limits(history)
        if progress.pruning:
            return next_deletion(candidate, history.attempts[progress.since :], data)
        failure = (batch if self.is_free else diagnose)(history, progress.weakest)
        if self.settings.minimize and (not failure or saving.is_due(history)):
            usable = [operator.id for operator in self.menu if not operator.id.startswith("add")]
            usable = usable or [operator.id for operator in self.menu]
            return saving.next_saving(history.attempts, self.settings.minimize, data | {"operators": usable})
        if not failure:
            return Stop(reason="target_reached", detail="no case that can count as a gain is left to improve")
        worst, count = failure.cases[0], len(failure.cases)
        if self.sampling or self.is_free:
            data["probes"] = failure.cases[:BATCH]
            tries = showings(history) + Counter(data["probes"])
            data["worn"] = sorted(case for case in known(history).data["flaws"] if tries[case] >= WORN)
        favourite = operators.EXAMPLES[self.corpus.by_id[worst].negative] if self._can_copy(candidate) else ""
        offered = operators.offered(self.menu, history.attempts, favourite)
        change = offered[0].description if len(offered) == 1 else "address that mistake in the prompt"
        link = "and" if self.is_free else "like"
        data |= {"mistake": failure.mistake, "cases": failure.cases[:50]}
        return Target(
            id=worst,
            title=f"{worst}: {failure.mistake}" + (f", {link} {count - 1} more" if count > 1 else ""),
            hypothesis=f"If we {change or offered[0].id}, {worst} should rise from "
            f"{known(history).cases[worst]:.3g}, because it fails by: {failure.mistake}.",
            query=f"LLM prompt technique to fix {failure.mistake.partition(':')[0]}",
            data=data | {"operators": [operator.id for operator in offered]},
        )

    def _can_copy(self, candidate: Candidate) -> bool:
        usable = bool(self.corpus.spare) or self.rubric.expects_whole_replies
        return usable and examples.available(self.corpus, candidate.body)[1] > 0

    def evidence(self, tree: Tree, target: Target, history: History) -> list[EvidenceCard]:
        """The measurement itself. The cases stay out of the card, which later runs may read."""
        cases = target.data.get("cases")
        how = "failed, most often" if self.is_free else "failed alike"
        seen = f"{listed(cases)} {how}: {target.data['mistake']}." if cases else f"{target.title}."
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
        offered = [operator for operator in self.menu if operator.id in data["operators"]] or self.menu
        seed = f"{self.config.seed}:{attempt.iteration}"
        shown = shown_to(attempt, history, self.corpus.by_id, self.is_free)
        told = {"goal": self.config.goal, "past": history.attempts[-5:], "minimize": self.settings.minimize}
        situation = render("prompt/situation", target=attempt.target, shown=shown, **told)
        slots: Sequence[Sequence[Case]] = []
        is_free = offered == [operators.REWRITE]
        copies = is_free or (len(offered) == 1 and offered[0].id in operators.EXAMPLES)
        if copies and failing and self._can_copy(candidate):
            slots = examples.slots(self.corpus, failing, candidate.body, self.settings.max_examples, seed)

        def patch(ask: Ask) -> Edit:
            cards = [card for card in attempt.evidence or () if not card.rejected]
            sample = (failing or self.corpus.tuning)[0]
            order = random.Random(seed)
            mutation = Mutation(tree, candidate, situation, cards, self.needs_link, order, sample)
            if "untried" in data:
                return mutation.delete_line(ask, data["untried"])
            if is_free:
                models, spare = list(self.settings.worker_models), [slot[0] for slot in slots]
                return mutation.rewrite(
                    ask, spare, models, max_chars=self.max_chars, has_failures=bool(shown)
                )
            if slots:
                return mutation.copy_examples(
                    ask, offered[0], slots, examples.homes(candidate, history.attempts)
                )
            return mutation.write(ask, offered, list(self.settings.worker_models))

        values = {"situation": situation, "max_chars": self.max_chars, "slots": slots, "is_free": is_free}
        values["names"] = [prompt.name for prompt in candidate.members]
        values["strings"] = any(prompt.name != prompt.path for prompt in candidate.members)
        others = [operator for operator in self.menu if operator not in offered and operator.id != "delete"]
        text = render("prompt/agent", operators=offered + others, data=data, **values)
        return Brief(text, list(candidate.files), patch=patch)

    def validate(self, before: Tree, after: Tree, attempt: Attempt, history: History) -> str | None:
        old, new, case = self._candidate(before), self._candidate(after), self.corpus.tuning[0]
        pairs = zip(old.members, new.members, strict=True)
        each = (acceptance.objection(was, now, now.length, pruning=False) for was, now in pairs)
        whole = acceptance.objection(old, new, self.max_chars, prunes(attempt))
        spoilt = trespass(old, new, before, after, has_app=bool(self.settings.app))
        if problem := next(filter(None, each), whole) or spoilt:
            return problem
        if self.settings.app:
            is_same = [one.parts for one in old.members] == [one.parts for one in new.members]
            return "the prompts read exactly as before, so no case can show an effect" if is_same else None
        if new.model.name not in (old.model.name, *self.settings.worker_models):
            return f"prompt.worker_models has no worker for the model `{new.model.name}`"
        if self._dispatch(old).unit(case) == self._dispatch(new).unit(case):
            return "workers would get exactly the same request, so no case can show an effect"
        return None

    def _pass(self, measurement: Measurement, outputs: Mapping[str, Output]) -> CorpusPass:
        candidate, card = self._candidate(measurement.tree), known(measurement.history)
        dispatch, minimize = self._dispatch(candidate), self.settings.minimize
        measure = partial(CorpusPass, self.rubric, dispatch, is_wordy=self.is_free, minimize=minimize)
        cases = self.corpus.tuning if measurement.split == "dev" else self.corpus.holdout
        if self.sampling and (measurement.purpose == "confirm" or measurement.split == "holdout"):
            cases = [case for case in self.sampling.final if case.id not in card.data.get("pasted", ())]
        if measurement.split == "holdout":
            return measure(cases, outputs, card, holdout=True)
        inside = self._pasted(candidate.wording) - self._pasted_at_first
        is_new = measurement.purpose in ("baseline", "candidate") and not measurement.round
        validator = self.settings.validator if is_new else None
        return measure(cases, outputs, card, inside, validator, self._heats(measurement, inside))

    def _heats(self, measurement: Measurement, inside: set[str]) -> Heats | None:
        attempt, history, screen = measurement.attempt, measurement.history, self.settings.screen
        if self.sampling and measurement.purpose == "baseline":
            return partial(working_set.opening, self.sampling, self.rubric.scale)
        if not attempt:
            return None
        is_candidate, scores = measurement.purpose == "candidate", history.incumbent.cases
        if self.sampling:
            trial = self._trial(attempt, measurement.befores, measurement.afters, history)
            return partial(trial.heats, is_candidate, inside)
        if measurement.round or not (is_candidate and screen) or len(scores) < max(FEWEST, 2 * screen):
            return None
        may_tie = self._may_tie(attempt) or any(
            flaw["broken"] for flaw in known(history).data["flaws"].values()
        )
        gain = -1e-9 if may_tie else max(1e-9, self.settings.min_improvement - 1e-9)
        order = shuffled(self.corpus.tuning, f"{self.config.seed}:{attempt.iteration}")
        shown = () if may_tie or attempt.move != "new" else attempt.target.data.get("probes", ())
        shown = [case for case in shown if scores[case] < self.rubric.scale]
        return Race(
            order, scores, inside, shown, self.rubric.scale, screen, None if history.noisy else gain
        ).heats

    def _may_tie(self, attempt: Attempt) -> bool:
        if not (self.settings.minimize and attempt.change) or saving.economises(attempt):
            return prunes(attempt) or saving.economises(attempt)
        trees = map(self.context.base.store.tree, (attempt.change.parent, attempt.change.commit))
        old, new = map(self._candidate, trees)
        return new.length < old.length or new.model != old.model

    def _trial(
        self, attempt: Attempt, befores: Sequence[Scorecard], afters: Sequence[Scorecard], history: History
    ) -> Trial:
        assert self.sampling
        aim, may_tie = attempt.target.data, self._may_tie(attempt)
        return Trial(self.rubric, self.sampling, known(history), befores, afters, aim, self.may_vary, may_tie)

    def units(self, measurement: Measurement, outputs: Mapping[str, Output]) -> Sequence[Unit]:
        return self._pass(measurement, outputs).units()

    def score(self, measurement: Measurement, outputs: Mapping[str, Output]) -> Scorecard:
        return self._pass(measurement, outputs).scorecard()

    def summed(
        self, attempt: Attempt, befores: Sequence[Scorecard], afters: Sequence[Scorecard], history: History
    ) -> tuple[Scorecard, Scorecard]:
        return self._trial(attempt, befores, afters, history).cards()

    def saving(self, before: Scorecard, after: Scorecard) -> str:
        return saving.saved(before, after, self.settings.minimize)

    def decide(self, attempt: Attempt, comparison: Comparison, history: History) -> Verdict | None:
        return acceptance.verdict(comparison, self.settings, self.rubric, prunes(attempt))

    def trace(self, card: Scorecard) -> str:
        """The tuning cases that failed, without their labels, or the feedback that may quote them."""
        rows = (
            {"case": id, "score": card.cases[id], "input": clip(self.corpus.by_id[id].input, 600)}
            | {key: flaw[key] for key in ("reply", "mistake", "broken", "trace") if key in flaw}
            for id, flaw in card.data.get("flaws", {}).items()
        )
        return "\n".join(json.dumps(row, ensure_ascii=False) for row in rows)

    # Between attempts, and at the end

    def document(self, tree: Tree, history: History) -> Document | None:
        agent = self._candidate(tree) if history.stop and history.accepted else None
        sidecar = sidecar_of(self.first.path)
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
