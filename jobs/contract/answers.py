"""What a person's answers change: a criterion, or what a blocked task is told."""

import re
from collections.abc import Sequence
from copy import copy
from dataclasses import replace

from hillgraph.formats.plans.contract import Rewrite, read_rewrite
from hillgraph.formats.plans.plan_files import PlanFiles
from hillgraph.formats.plans.tasks import AS_DESCRIBED, WAIVED, Clause
from hillgraph.jobs.protocol import Answer, Question
from hillgraph.prompts import render
from hillgraph.runtime.execution.risky_commands import screen

_EXPECTED = r"(?:\s*\n\W*Expected\b.*(?:(?<=[:*])\n\s*```(?s:.*?)```)?)?"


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


def task_asked(plan_files: PlanFiles, question: Question) -> str | None:
    """None if the question is not the job's own."""
    if question.id.startswith("blocked-"):
        return question.subject.removeprefix("Task ")
    return plan_files.clause(question.subject).task if question.id.startswith("amend-") else None


def criterion_in(answer: Answer) -> str:
    """The id of the criterion that it rewrites. An answer to a blocked task may start with one."""
    if answer.question.id.startswith("amend-"):
        return answer.question.subject
    return (
        f"AC-{found[1]}" if (found := re.match(r"(?i)\W*AC[-‑– ]([\w.]*\d)\W{0,3}[:：]", answer.text)) else ""
    )


def fault_in(answer: Answer, plan_files: PlanFiles, reviewed: bool) -> str:
    """Why it cannot be used, if it cannot."""
    id, task = criterion_in(answer), task_asked(plan_files, answer.question) or ""
    if id and not any(c.id == id and c.kind == "criterion" for c in plan_files.clauses[task]):
        return f"Task {task} has no criterion {id}."
    return id and unusable(answer.text, reviewed)


def heeded(plan_files: PlanFiles, answers: Sequence[Answer], reviewed: bool) -> list[tuple[str, Answer]]:
    """The answers that change something, each with its task."""
    own = ((task_asked(plan_files, each.question), each) for each in answers if each.choice != "keep")
    return [(task, each) for task, each in own if task and not fault_in(each, plan_files, reviewed)]


def answered(plan_files: PlanFiles, answers: Sequence[Answer], reviewed: bool) -> PlanFiles:
    """As the implementer, the reviewer and the checks are to see them, whatever the files still say."""
    for id, answer in heeded(plan_files, answers, reviewed):
        plan_files, task, new = copy(plan_files), plan_files.tasks[id], None
        body, clauses = task.body, plan_files.clauses[id]
        if name := criterion_in(answer):
            new = _rewritten(old := plan_files.clause(name), read_rewrite(answer.text))
            body, clauses = _withdrawn(body, old, plan_files), [new if c is old else c for c in clauses]
            if old.is_cited:  # other tasks work towards it too
                others = plan_files.tasks.items()
                plan_files.tasks = {
                    n: replace(t, body=_withdrawn(t.body, old, plan_files)) for n, t in others
                }
            if old.is_overall:
                plan_files.background = _withdrawn(plan_files.background, old, plan_files)
        body += "\n\n" + render("contract/answer", answer=answer, clause=new)
        plan_files.tasks = plan_files.tasks | {id: replace(task, body=body)}
        plan_files.clauses = plan_files.clauses | {id: clauses}
    return plan_files


def _rewritten(old: Clause, rewrite: Rewrite) -> Clause:
    clause = replace(old, text=rewrite.text or old.text)
    if rewrite.check is None or old.placed(rewrite.check) == old.check:
        return clause
    checks = {old.lines[0]: rewrite.check} if rewrite.check else {}
    return replace(clause, lines=[*old.lines, *old.checks], checks=checks)


def _withdrawn(text: str, old: Clause, plan_files: PlanFiles) -> str:
    """Without the lines of the plan that the criterion was read from, its wording or its commands."""
    plan, at = plan_files.plan, sorted({*old.lines, *old.checks})
    demands = [rf"`+ ?{re.escape(command)} ?`+" for command in old.checks.values()]
    if old.is_cited:  # its lines are another file's, and a task quotes it in that file's spacing
        words = r"\s+".join(map(re.escape, old.text.partition(": ")[2].split()))
        demands.append(rf"(?m:^- [\d.]+: {words}$)")
    elif old.text != AS_DESCRIBED:
        demands.append(rf"(?m:^[-*\d. \t]*(?:\[.\] )?(?:AC-\S+ )?{re.escape(old.text)}$)")
        if not (plan_files.contract or at[0] == plan_files.tasks[old.task].line):
            lines = plan.lines[at[0] : max([at[-1], *plan.fenced(at[0])]) + 1]
            demands.insert(0, re.escape("\n".join(lines).strip()))
    for demand in filter(None, demands):
        text = re.sub(demand + _EXPECTED, f"[withdrawn: see {old.id}]", text)
    return text
