"""Where each task stands, from the run's attempts, answers and failed final checks; and which goes next."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from hillgraph.formats.plans.contract import read_rewrite
from hillgraph.formats.plans.plan_files import PlanFiles
from hillgraph.formats.plans.tasks import WAIVED
from hillgraph.jobs.contract.project import Project
from hillgraph.jobs.contract.stored import Assignment, Record
from hillgraph.jobs.protocol import Answer, Attempt, History
from hillgraph.runtime.execution.preparing import DEPENDENCY_FILES
from hillgraph.runtime.execution.risky_commands import screen
from hillgraph.runtime.text.globs import matching


@dataclass
class Standing:
    done: bool = False
    attempts: list[Attempt] = field(default_factory=list)  # since the task was last opened
    spent: int = 0  # of those, how many count against the limit
    reopened: Record | None = None  # the smoke test or final check that sent it back
    amended: bool = False  # and not yet judged again
    failures: Counter[str] = field(default_factory=Counter)  # by clause, since its last amendment

    @property
    def checkpoint(self) -> int | None:
        """The last attempt whose changes are fit to build on."""
        return next((a.iteration for a in reversed(self.attempts) if a.change and not refused(a)), None)


def refused(attempt: Attempt) -> bool:
    """Whether it broke the rules. It did not if only a check or the reviewer wrote to its checkout."""
    return attempt.status == "rejected" or (attempt.status == "tampered" and not attempt.after)


def unusable(rewrite: str, reviewed: bool) -> str:
    """Why this wording must not go into the contract. Empty if it may."""
    if "<REDACTED" in rewrite:
        return "part of it was masked as a secret. Write the wording out, without the secret."
    try:
        text, check = read_rewrite(rewrite)
    except ValueError as error:
        return str(error)
    if check == "" and not reviewed and not text.lower().startswith(WAIVED):
        return "with no reviewer, a criterion needs a check."
    finding = check and screen(check)
    return f"its check {finding.reason}. Put such a command in a committed script." if finding else ""


def amends(answer: Answer, reviewed: bool) -> bool:
    return (
        answer.question.kind == "amendment"
        and answer.choice != "keep"
        and not unusable(answer.text, reviewed)
    )


def standings(project: Project, history: History) -> dict[str, Standing]:
    tasks = {id: Standing(done=task.done) for id, task in project.plan_files.tasks.items()}
    setbacks = [(0, history.baseline), *history.reopened]
    for count, attempt in enumerate([None, *history.attempts]):
        if attempt:
            standing = tasks[Assignment.of(attempt.target).task]
            standing.attempts.append(attempt)
            if not standing.amended and attempt.status not in ("conflicted", "abandoned"):
                standing.spent += 1
                standing.failures.update(j.id for j in Record.of(attempt.after).judgements if j.met is False)
            standing.done, standing.amended = attempt.status == "accepted", False
        for answer in history.answers:
            if answer.after == count and amends(answer, project.reviewed):
                standing = tasks[project.plan_files.clause(answer.question.subject).task]
                standing.spent, standing.amended = 0, True
                del standing.failures[answer.question.subject]
        for record in (Record.of(card) for after, card in setbacks if after == count):
            tasks.update({id: Standing(reopened=record) for id in record.affected})
        for standing in tasks.values() if count in history.retries else ():
            standing.spent, standing.failures = 0, Counter()
    return tasks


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
    free = [id for id, holders in held_by(plan_files, tasks).items() if not (holders or id in stuck)]
    for id in (id for id in free if id not in under_way(history)):
        if id == free[0] or tasks[id].spent < (max(limit - 1, 1) if plan_files.tasks[id].lists_needs else 1):
            return id
    return None


def held_by(plan_files: PlanFiles, tasks: Mapping[str, Standing]) -> dict[str, list[str]]:
    """For each open task, the open ones that must come first."""
    waiting = [task for id, task in plan_files.tasks.items() if not tasks[id].done]
    has_dependencies = any(task.needs for task in plan_files.tasks.values())
    installing = {task.id for task in waiting if matching(DEPENDENCY_FILES, task.files)}
    held = {}
    for place, task in enumerate(waiting):
        is_stated, needs = has_dependencies or task.lists_needs, {*task.needs}
        held[task.id] = [
            other.id
            for other in waiting[:place]
            if other.id in needs
            or task.closes
            or other.files.keys() & task.files.keys()
            or not (is_stated or (task.lists_files and other.id not in installing))
        ]
    return held
