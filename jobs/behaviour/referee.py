"""Keep a change if the cases that it can affect gain as a whole, and no group of them regresses."""

from collections import defaultdict
from collections.abc import Sequence

from hillgraph.formats.skills.results import Result
from hillgraph.jobs.behaviour import preflight
from hillgraph.jobs.behaviour.corpus import Corpus, Query
from hillgraph.jobs.behaviour.marks import Marks, by_skill
from hillgraph.jobs.protocol import Attempt, Check, Comparison, History, Repeats, RunView, Scorecard, Verdict
from hillgraph.jobs.referees.measurements import series
from hillgraph.jobs.referees.referee import Cases
from hillgraph.jobs.skills.job import SkillsJob
from hillgraph.runtime.text.formatting import count


class BehaviourReferee(Repeats):
    cases = Cases()

    def __init__(self, run: RunView, job: SkillsJob, corpus: Corpus) -> None:
        super().__init__(run)
        self.job, self.corpus = job, corpus

    def check_baseline(self, cards: Sequence[Scorecard]) -> list[Check]:
        if cards[-1].failure:
            return super().check_baseline(cards)
        tables = (Marks(**card.data).static for card in cards)
        static = [{skill: Result(composite=score) for skill, score in table.items()} for table in tables]
        return [self.job.scorer.check_repeats(static), *preflight.of_baseline(self.corpus, cards[-1])]

    def may_tie(self, attempt: Attempt) -> bool:
        return super().may_tie(attempt) or self.job.keeps_tie(attempt, self.run.history)

    def decide(self, attempt: Attempt, comparison: Comparison, history: History) -> Verdict | None:
        if (after := comparison.after).failure:
            return Verdict(status=after.failure, note=after.note)
        skill, marks = attempt.target.id, Marks(**after.data)
        old, new = (by_skill(self.corpus, card)[skill] for card in (comparison.before, after))
        note = f"{skill} {old:.3f} -> {new:.3f}"
        if not marks.ran:
            return Verdict(status="discarded", note=f"{note}, as no case can show an effect")
        groups = defaultdict(list)
        for case in map(self.corpus.by_id.__getitem__, marks.ran):
            if isinstance(case, Query):
                groups["its queries" if skill in case.wanted else "other skills' queries"].append(case.id)
            else:
                groups[f"its {case.kind}s"].append(case.id)
        starts = series(history, "baseline").cards
        whole = comparison.over(marks.ran, starts)
        parts = {name: comparison.over(ids, starts) for name, ids in groups.items()}
        answers = [whole.holds(own_noise=True) if self.job.keeps_tie(attempt, history) else whole.beats()]
        answers += [part.holds(own_noise=True) for part in parts.values()]
        if None in answers and False not in answers:
            return None
        moves = ((name, part.before.value, part.after.value) for name, part in parts.items())
        said = ", ".join(f"{name} {was:.2f} -> {now:.2f}" for name, was, now in moves if was != now)
        note += f"; {said}" if said else ", a tie"
        if copied := {*marks.pasted} - {*Marks(**history.incumbent.data).pasted}:
            note += f", with no credit for {count(len(copied), 'pasted case')}"
        return Verdict(status="accepted" if all(answers) else "discarded", note=note)

    def breach(self, cards: Sequence[Scorecard], baseline: Sequence[Scorecard]) -> str | None:
        """In the final check: losses that each passed for noise may add up, hidden by a gain elsewhere."""
        if not cards or (marks := Marks(**cards[0].data)).of[:2] != ("confirm", "dev"):
            return None
        groups = defaultdict(list)
        for case in map(self.corpus.by_id.__getitem__, marks.ran):
            name = "the trigger queries" if isinstance(case, Query) else f"the {case.kind}s of {case.skill}"
            groups[name].append(case.id)
        for name, ids in groups.items():
            if (gain := Comparison(baseline, cards).over(ids).gain()) and gain.high < 0:
                return f"{name} fell from {gain.before:.2f} to {gain.after:.2f}."
        return None
