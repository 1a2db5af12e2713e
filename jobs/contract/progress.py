"""Where each task stands, from the run's attempts, answers and failed final checks; and which goes next."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field

from hillgraph.formats.plans.plan_files import PlanFiles
from hillgraph.jobs.contract.answers import criterion_in, heeded
from hillgraph.jobs.contract.project import Project
from hillgraph.jobs.contract.stored import Assignment, Record, obstacle
from hillgraph.jobs.protocol import Attempt, History
from hillgraph.runtime.execution.preparing import DEPENDENCY_FILES
from hillgraph.runtime.text.globs import matching


@dataclass
class Standing:
    done: bool = False
    attempts: list[Attempt] = field(default_factory=list)  # since the task was last opened
    spent: int = 0  # of those, how many count against the limit
    reopened: Record | None = None  # the smoke test or final check that sent it back
    amended: bool = False  # and not yet judged again
    outdated: int = 0  # of its attempts, how many came before its last amendment
    parked: str = ""  # why the implementer says that it cannot be done
    failures: Counter[str] = field(default_factory=Counter)  # by clause, since its last amendment

    @property
    def checkpoint(self) -> int | None:
        """The last attempt whose changes are fit to build on."""
        return next((a.iteration for a in reversed(self.attempts) if a.change and not refused(a)), None)


def refused(attempt: Attempt) -> bool:
    """Whether it broke the rules. It did not if only a check or the reviewer wrote to its checkout."""
    is_rejected = attempt.status == "rejected" and not attempt.note.startswith("BLOCKED: ")
    return is_rejected or (attempt.status == "tampered" and not attempt.after)


def standings(project: Project, history: History) -> dict[str, Standing]:
    tasks = {id: Standing(done=task.done) for id, task in project.plan_files.tasks.items()}
    setbacks = [(0, history.baseline), *history.reopened]
    answers = heeded(project.plan_files, history.answers, project.reviewed)
    for count, attempt in enumerate([None, *history.attempts]):
        if attempt:
            _count(tasks[Assignment.of(attempt.target).task], attempt)
        for standing, answer in ((tasks[id], answer) for id, answer in answers if answer.after == count):
            standing.spent, standing.amended, standing.parked = 0, not standing.parked, ""
            if id := criterion_in(answer):
                standing.outdated = len(standing.attempts)
                del standing.failures[id]
        for record in (Record.of(card) for after, card in setbacks if after == count):
            tasks.update({id: Standing(reopened=record) for id in record.affected})
        for standing in tasks.values() if count in history.retries else ():
            standing.spent, standing.failures, standing.parked = 0, Counter(), ""
    for id, standing in tasks.items():
        if standing.parked and standing.spent < project.settings.max_attempts:
            standing.parked = "" if _was_early(project.plan_files, id, tasks, history) else standing.parked
    return tasks


def _count(standing: Standing, attempt: Attempt) -> None:
    standing.attempts.append(attempt)
    standing.done = attempt.status == "accepted"
    if not standing.amended and attempt.status not in ("conflicted", "abandoned"):
        standing.spent += 1
        judgements = [] if standing.done else Record.of(attempt.after).judgements
        standing.failures.update([judgement.id for judgement in judgements if judgement.met is False])
    standing.amended, standing.parked = False, "" if standing.done else obstacle(attempt)


def _was_early(plan_files: PlanFiles, id: str, tasks: Mapping[str, Standing], history: History) -> bool:
    """Whether an earlier task, which this one may need without saying so, landed after its turn began."""
    tips, order = [*history.tips], [*tasks]
    later = tips[tips.index(tasks[id].attempts[-1].base) + 1 :]
    changes = (attempt.change for each in order[: order.index(id)] for attempt in tasks[each].attempts)
    return not plan_files.tasks[id].lists_needs and any(each and each.commit in later for each in changes)


def reopenings(history: History) -> int:
    """How often the final check has failed since the last `resume --retry`."""
    return sum(after > max(history.retries, default=-1) for after, _ in history.reopened)


def under_way(history: History) -> set[str]:
    return {Assignment.of(attempt.target).task for attempt in history.under_way.values()}


def next_task(
    plan_files: PlanFiles, tasks: Mapping[str, Standing], stuck: Collection[str], history: History, limit: int
) -> str | None:
    """The first task that can be begun now. `stuck` are those that are blocked, or wait for a person.

    Plans leave dependencies unsaid. So one that has failed waits for the earlier tasks that can still move.
    If it states what it needs, only its last attempt does.
    """
    free = (id for id, holder in held_by(plan_files, tasks) if not (holder or id in stuck))
    for place, id in enumerate(free):
        may_overtake = tasks[id].spent < (max(limit - 1, 1) if plan_files.tasks[id].lists_needs else 1)
        if id not in under_way(history) and (may_overtake or not place):
            return id
    return None


def held_by(plan_files: PlanFiles, tasks: Mapping[str, Standing]) -> Iterator[tuple[str, str]]:
    """Each open task, and the last open one that must come first, if there is one."""
    has_dependencies = any(task.needs for task in plan_files.tasks.values())
    places: dict[str, int] = {}  # of the open tasks so far
    users: dict[str, str] = {}  # the last of them, by file
    previous = installing = ""
    for task in (task for id, task in plan_files.tasks.items() if not tasks[id].done):
        holders = [
            *task.needs,
            *(users.get(path, "") for path in task.files),
            previous if task.closes else "",
        ]
        if not (has_dependencies or task.lists_needs):
            holders.append(installing if task.lists_files else previous)
        yield task.id, max(places.keys() & holders, key=places.__getitem__, default="")
        places[task.id], previous = len(places), task.id
        users |= dict.fromkeys(task.files, task.id)
        installing = task.id if matching(DEPENDENCY_FILES, task.files) else installing
