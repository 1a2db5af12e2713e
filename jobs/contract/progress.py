"""Where each task stands: a fold of the run's attempts, answers and failed final checks."""

from collections.abc import Callable
from dataclasses import dataclass, field

from hillgraph.jobs.contract.plan_files import PlanFiles
from hillgraph.jobs.contract.verdict import Record
from hillgraph.jobs.protocol import Answer, Attempt, History


@dataclass
class Standing:
    done: bool = False
    attempts: list[Attempt] = field(default_factory=list)  # since the task was last opened
    spent: int = 0  # of those, how many count against the limit
    reopened: Record | None = None  # the smoke test or final check that sent it back
    amended: bool = False  # and not yet judged again
    failures: dict[str, int] = field(default_factory=dict)  # by clause, since its last amendment

    @property
    def checkpoint(self) -> Attempt | None:
        """The last attempt whose changes are fit to build on."""
        return next((a for a in reversed(self.attempts) if a.change and not refused(a)), None)


def refused(attempt: Attempt) -> bool:
    """A commit that passed the gate is sound, even if a check or the reviewer then wrote to its checkout."""
    return attempt.status == "rejected" or (attempt.status == "tampered" and not attempt.after)


def standings(
    plan_files: PlanFiles, history: History, amends: Callable[[Answer], bool]
) -> dict[str, Standing]:
    tasks = {id: Standing(done=task.done) for id, task in plan_files.tasks.items()}
    setbacks = [(0, history.baseline), *history.reopened]
    for count, attempt in enumerate([None, *history.attempts]):
        if attempt:
            standing = tasks[attempt.target.data["task"]]
            standing.attempts.append(attempt)
            standing.done = attempt.status == "accepted"
            if not standing.amended:
                standing.spent += 1
                for judgement in Record.of(attempt.after).judgements:
                    if judgement.met is False:
                        standing.failures[judgement.id] = standing.failures.get(judgement.id, 0) + 1
            standing.amended = False
        for answer in history.answers:
            if answer.after == count and amends(answer):
                standing = tasks[plan_files.clause(answer.question.subject).task]
                standing.spent, standing.amended = 0, True
                standing.failures.pop(answer.question.subject, None)
        for record in (Record.of(card) for after, card in setbacks if after == count):
            tasks.update({id: Standing(reopened=record) for id in record.affected})
    return tasks
