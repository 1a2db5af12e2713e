"""Where each task stands: a fold of the run's attempts, answers and failed final checks."""

from collections.abc import Callable, Mapping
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
            if not standing.amended and attempt.status not in ("conflicted", "abandoned"):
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


def next_task(plan_files: PlanFiles, tasks: Mapping[str, Standing], history: History) -> tuple[str, bool]:
    """The first task that can be begun now; or else the first that is not done, and False.

    Plans leave dependencies unsaid. So a task overtakes only if it shares no file with those before it,
    and not once it has failed. If it names no file and the plan no dependency, nothing says that it may.
    """
    busy = {attempt.target.data["task"] for attempt in history.under_way.values()}
    waiting = [task for id, task in plan_files.tasks.items() if not tasks[id].done]
    has_dependencies = any(task.needs for task in plan_files.tasks.values())
    for place, task in enumerate(waiting):
        earlier = waiting[:place]
        is_held = any(other.id in task.needs or other.files.keys() & task.files.keys() for other in earlier)
        may_overtake = (task.files or has_dependencies) and not tasks[task.id].spent
        if task.id not in busy and (not earlier or (may_overtake and not is_held)):
            return task.id, True
    return waiting[0].id, False
