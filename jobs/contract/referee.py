"""Accept a task that passes its evaluation, and reopen the tasks that the final check fails."""

from collections.abc import Sequence

from hillgraph.formats.plans.tasks import AS_DESCRIBED
from hillgraph.jobs.contract import preflight
from hillgraph.jobs.contract.progress import reopenings
from hillgraph.jobs.contract.project import Project
from hillgraph.jobs.contract.stored import Record
from hillgraph.jobs.protocol import Attempt, Check, Comparison, History, PassOrFail, RunView
from hillgraph.runtime.journal.values import Scorecard, Verdict
from hillgraph.runtime.text.formatting import count, listed


class ContractReferee(PassOrFail):
    def __init__(self, run: RunView, project: Project) -> None:
        super().__init__(run)
        self.project = project
        left = [clause.id for clause in project.plan_files.unchecked if clause.text != AS_DESCRIBED]
        partly = f"Every check holds. Nothing judged {listed(left)}."
        self.completion = partly if left and not project.reviewed else "The whole contract holds."
        if errands := project.plan_files.errands:
            self.completion += f" Left for a person: {count(len(errands), 'step')}."

    def check_baseline(self, cards: Sequence[Scorecard]) -> list[Check]:
        if cards[-1].failure:
            return super().check_baseline(cards)
        return list(preflight.check_baseline(self.project, Record.of(cards[-1])))

    def workload(self, baseline: Scorecard) -> tuple[int, int]:
        tasks = {*Record.of(baseline).affected, *(task.id for task in self.project.plan_files.open_tasks)}
        return len(tasks), len(tasks) * self.project.settings.max_attempts

    def decide(self, attempt: Attempt, comparison: Comparison, history: History) -> Verdict:
        card = comparison.after
        findings = Record.of(card).findings.model_dump() if card.data else {}
        return Verdict(status=card.failure or "accepted", note=card.note, data=findings)

    def reopens(self, card: Scorecard, history: History) -> bool:
        # One more than the limit: `next` then blocks, after the failing tasks have lost their done marks.
        return bool(Record.of(card).affected) and reopenings(history) <= self.project.settings.max_reopens
