"""One measurement of one prompt: which cases to run next, and then the scorecard."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from statistics import fmean

from hillgraph.cases.case import Case
from hillgraph.cases.comparing.sampling import FEWEST, known
from hillgraph.cases.comparing.screening import Screening
from hillgraph.cases.marking import Unscored
from hillgraph.cases.pasting import pasted
from hillgraph.cases.results import Marked, Results
from hillgraph.cases.scorers.own import check_validation, validator_unit
from hillgraph.cases.splitting import alike, shuffled
from hillgraph.jobs.prompt.setup import Setup
from hillgraph.jobs.prompt.stored import Aim
from hillgraph.jobs.prompt.traces import Traces
from hillgraph.jobs.prompt.worker import Answer
from hillgraph.jobs.protocol import Attempt, Measurement, Output, Scorecard, Unit, mask
from hillgraph.runtime.text.files import clip


class CorpusPass:
    def __init__(self, setup: Setup, measurement: Measurement, outputs: Mapping[str, Output]) -> None:
        self.setup, self.measurement, self.outputs = setup, measurement, outputs
        self.candidate, self.known = setup.candidate(measurement.tree), known(measurement.history)
        self.worker, self.traces = setup.worker(self.candidate), Traces(self.candidate)
        self.marks: dict[str, Marked] = {}
        self.answers: dict[str, Answer] = {}
        self.cases, self.is_holdout = setup.corpus.tuning, measurement.split == "holdout"
        self.pasted = set() if self.is_holdout else setup.newly_pasted(self.candidate.wording)
        if measurement.cases:
            self.cases = [setup.corpus.by_id[case] for case in measurement.cases]
        elif self.is_holdout or (setup.sampling and measurement.purpose == "confirm"):
            # Both sides run the same cases: those that the result has not copied in.
            best = setup.candidate_at(measurement.history.best)
            inside = pasted(setup.final, best.wording) - pasted(setup.final, setup.first.wording)
            self.cases = [case for case in setup.final if case.id not in inside]

    def steps(self) -> Iterator[Sequence[Unit]]:
        """Yields units, and may be resumed only once they all have outputs."""
        rubric, validator, answers = self.setup.rubric, self.setup.settings.validator, self.answers
        is_new = self.measurement.purpose in ("baseline", "candidate") and not self.measurement.round
        if validator and is_new and not self.is_holdout:
            yield [unit := validator_unit(validator, self.candidate.extensions)]
            check_validation(validator, self.outputs[unit.id])
        for cases in [self.cases] if self.is_holdout else self._batches():
            yield [self.worker.unit(case) for case in cases]
            answers |= {case.id: self.worker.answer(case, self.outputs) for case in cases}
            replies = [(case, answers[case.id].reply) for case in cases]
            yield rubric.units(replies)
            marks = rubric.marks(replies, self.outputs)
            for case in cases:
                marked = marks[case.id]
                self.marks[case.id] = self._capped(case.id, marked) if case.id in self.pasted else marked

    def _batches(self) -> Iterable[Sequence[Case]]:
        setup, measurement, attempt = self.setup, self.measurement, self.measurement.attempt
        is_candidate, screen = measurement.purpose == "candidate", setup.settings.screen
        if setup.sampling and attempt:
            trial = setup.trial(attempt, measurement.befores, measurement.afters, self.known)
            return trial.batches(is_candidate, self.pasted, self.marks)
        if setup.sampling and measurement.purpose == "baseline" and not setup.vetoes.exist:
            return setup.sampling.baseline(self.marks)
        is_worth_screening = screen and len(self.known.marks) >= max(FEWEST, 2 * screen)
        if attempt and is_candidate and not measurement.round and is_worth_screening:
            return self._screening(attempt).batches(self.marks)
        return [self.cases]

    def _screening(self, attempt: Attempt) -> Screening:
        setup, history, scale = self.setup, self.measurement.history, self.setup.rubric.scale
        may_tie = setup.may_tie(attempt) or any(flaw.broken for flaw in self.known.flaws.values())
        gain = -1e-9 if may_tie else max(1e-9, setup.settings.min_improvement - 1e-9)
        order = shuffled(self.cases, f"{setup.config.seed}:{attempt.iteration}")
        scores = history.incumbent.cases
        probes = [] if may_tie or attempt.move != "new" else Aim.of(attempt).probes or []
        shown, needed = [case for case in probes if scores[case] < scale], None if history.noisy else gain
        return Screening(order, scores, self.pasted, shown, scale, setup.settings.screen, needed)

    def _capped(self, case: str, marked: Marked) -> Marked:
        """A case that is in the prompt can lose, but never gain. One that has had no score gets none."""
        old = self.known.marks.get(case, Marked(0))
        capped = {name: min(new, old.score_in(name)) for name, new in marked.dimensions.items()}
        return replace(marked, score=min(marked.score, old.score), dimensions=capped)

    def scorecard(self) -> Scorecard:
        if not self.cases:
            return Scorecard(failure="crashed", note="every one of its cases has been pasted into the prompt")
        try:
            for _ in self.steps():
                pass
        except Unscored as unscored:
            return Scorecard(failure=unscored.status, note=str(unscored))
        ran = [case for case in self.cases if case.id in self.marks]
        results, rubric = self._of_answers(ran), self.setup.rubric
        if self.is_holdout:
            self._add_holdout(results)
        else:
            results = results.with_marks({case.id: self.marks[case.id] for case in ran}, rubric.scale)
            results.flaws = {case: self._shortened(case, rank) for rank, case in enumerate(results.flaws)}
        return rubric.scorecard(results)

    def _of_answers(self, cases: Sequence[Case]) -> Results:
        results = Results(flaws={}, pasted=sorted(self.pasted), length=self.candidate.length)
        answers = [self.answers[case.id] for case in cases]
        if self.setup.settings.minimize:
            results.costs = {case.id: self.worker.cost(case, self.answers[case.id]) for case in cases}
        if any(case.expects_list for case in cases):
            results.gives_lists = any("[" in answer.reply for answer in answers)
        if steps := [step for answer in answers for step in answer.steps if step["kind"] == "model"]:
            results.sent = sorted({name for step in steps for name in self.traces.prompts_in(step)})
        if answers and all(answer.fields for answer in answers):
            results.fields = [mask(name) for name in answers[0].fields[:20]]
        return results

    def _add_holdout(self, results: Results) -> None:
        marks, history = self.marks, self.measurement.history
        checks = sorted({check for marked in marks.values() for check in marked.broken})
        results.broken = {check: [id for id in marks if check in marks[id].broken] for check in checks}
        bests = filter(None, (history.baseline, *(attempt.before for attempt in history.attempts)))
        flaws = (flaw for best in bests for flaw in Results.of(best).flaws.values())
        results.broken_before = sorted({check for flaw in flaws for check in flaw.broken})
        # Cases with the same input count as one, or they would narrow the interval.
        scores = {twins[0].id: fmean(marks[case.id].score for case in twins) for twins in alike(self.cases)}
        results.marks = {id: replace(marks[id], score=score) for id, score in scores.items()}

    def _shortened(self, case: str, rank: int) -> Marked:
        """A flaw as it is stored. Only the worst cases keep much of their reply, to spare the journal."""
        marked, answer, is_long = self.marks[case], self.answers[case], self.setup.is_free and rank < 40
        room, more = (80, 240) if rank >= 100 else (6000, 6000) if is_long else (600, 1600)
        feedback = clip(mask(marked.feedback), more) if marked.feedback else None
        trace = mask(self.traces.told(answer.steps, more)) if answer.steps else None
        return replace(marked, reply=clip(mask(answer.reply.strip()), room), feedback=feedback, trace=trace)
