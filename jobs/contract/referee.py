"""Accept a task that passes its evaluation, and reopen the tasks that the final check fails."""

from collections.abc import Sequence
from contextlib import suppress

from pydantic import ValidationError

from hillgraph.formats.plans.tasks import AS_DESCRIBED
from hillgraph.jobs.contract import preflight
from hillgraph.jobs.contract.progress import reopenings
from hillgraph.jobs.contract.project import Project
from hillgraph.jobs.contract.reviewer import consult
from hillgraph.jobs.contract.stored import Assignment, Record
from hillgraph.jobs.protocol import (
    Attempt,
    Bench,
    Brief,
    CallFailed,
    Check,
    Comparison,
    History,
    PassOrFail,
    RunView,
)
from hillgraph.prompts import render
from hillgraph.runtime.agents.brief import object_schema
from hillgraph.runtime.journal.values import Scorecard, Verdict
from hillgraph.runtime.journal.witnesses import Ruling, Witness
from hillgraph.runtime.text.files import clip
from hillgraph.runtime.text.formatting import count, listed


class ContractReferee(PassOrFail):
    def __init__(self, run: RunView, project: Project) -> None:
        super().__init__(run)
        self.project = project
        left = [clause.id for clause in project.plan_files.unchecked if clause.text != AS_DESCRIBED]
        partly = "Every check holds." + (f" Nothing judged {listed(left)}." if left else "")
        is_whole = project.reviewed or not project.plan_files.unchecked
        self.completion = "The whole contract holds." if is_whole else partly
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

    def demands(self, attempt: Attempt) -> Brief:
        assert attempt.change
        tree = self.run.tree(attempt.change.commit)
        plan_files = self.project.terms(tree, self.run.history)
        task = plan_files.tasks[Assignment.of(attempt.target).task]
        checks = {c.id: c.check for c in plan_files.clauses[task.id] if c.check and not c.waived}
        text = render("contract/task", plan_files=plan_files, task=task)
        return Brief(text, checks=self.project.tools(tree) | checks)

    def ruling(self, witness: Witness, reason: str, bench: Bench) -> Ruling | None:
        if not self.project.reviewed:
            return None
        history = self.run.history
        task = self.demands(history.attempt(witness.attempt)).text
        files = history.challenges[witness.attempt].files.items()
        shown = {
            name: clip(text, 6000) for name, text in files if name == witness.script or name[-3:] != ".sh"
        }
        case = {"task": task, "witness": witness, "reason": reason, "files": dict([*shown.items()][:12])}
        schema = object_schema(reason={"type": "string", "maxLength": 400}, stands={"type": "boolean"})

        def prompt(can: str) -> str:
            return render("contract/ruling", can=can, **case)

        with suppress(CallFailed, ValidationError):  # it stands, and is left to a person
            models = self.project.context.models
            return Ruling(**consult(models, bench, "reviewer", prompt, {"title": "ruling", **schema}))
        return None

    def reopens(self, card: Scorecard, history: History) -> bool:
        # One more than the limit: `next` then blocks, after the failing tasks have lost their done marks.
        return bool(Record.of(card).affected) and reopenings(history) <= self.project.settings.max_reopens
