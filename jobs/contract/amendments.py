"""When to ask a person about a criterion or a blocked task, and what to suggest."""

import re

from hillgraph.formats.plans.outline import says_none
from hillgraph.formats.plans.tasks import WAIVED, Clause
from hillgraph.jobs.contract.answers import answered, fault_in, unusable
from hillgraph.jobs.contract.progress import Standing
from hillgraph.jobs.contract.project import Project
from hillgraph.jobs.contract.stored import Record
from hillgraph.jobs.protocol import History, Question, Tree
from hillgraph.prompts import render
from hillgraph.runtime.text.files import clip
from hillgraph.runtime.text.masking import is_secret_name


def question(project: Project, tree: Tree, standing: Standing, history: History) -> Question | None:
    """About a criterion that has failed twice, if the reviewer doubts it or there is no reviewer."""
    reviewed = project.reviewed
    for judgement in Record.of(standing.attempts[-1].after).judgements:
        failures, doubt, suggestion = standing.failures[judgement.id], judgement.doubt, judgement.rewrite
        if judgement.met is not False or failures < 2:
            continue
        if reviewed and (says_none(doubt) or judgement.is_about_edited_tests):
            continue
        plan_files = project.terms(tree, history)
        if judgement.is_about_edited_tests:  # the task may change them once one of its criteria says so
            clause = next(each for each in plan_files.clauses[judgement.task] if each.kind == "criterion")
            doubt, suggestion = clip(judgement.evidence, 1200), f"{clause.text} {suggestion}"
        else:
            clause = plan_files.clause(judgement.id)
        answers = [answer for answer in history.answers if answer.question.subject == clause.id]
        if clause.kind != "criterion" or any(answer.choice == "keep" for answer in answers):
            continue
        concern = doubt or f"It has failed {failures} times, last with: {clip(judgement.evidence, 600)}"
        if answers and (problem := unusable(answers[-1].text, reviewed)):
            concern = f"Your answer was not used: {problem}\n{concern}"
        if unusable(suggestion, reviewed):
            suggestion, origin = _fallback(clause, standing, reviewed)
            concern += f"\n{origin}"
        id, about = f"amend-{clause.id}-{len(answers) + 1}", {"subject": clause.id, "current": clause.wording}
        return Question(
            id=id,
            kind="amendment",
            **about,
            concern=concern,
            suggestion=suggestion,
            attempt=standing.attempts[-1].iteration,
        )
    return None


def about_obstacle(project: Project, id: str, standing: Standing, history: History) -> Question | None:
    """About a task that the implementer says cannot be done. None once a person has left it blocked."""
    name, subject = f"blocked-{standing.attempts[-1].iteration}-", f"Task {id}"
    since = max(history.retries, default=0)
    answers = [each for each in history.answers if each.question.subject == subject and each.after > since]
    own = [each for each in answers if each.question.id.startswith(name)]
    if (own and own[-1].choice == "keep") or len(answers) - len(own) >= project.settings.max_attempts:
        return None
    clauses = answered(project.plan_files, history.answers, project.reviewed).clauses[id]
    fault = fault_in(own[-1], project.plan_files, project.reviewed) if own else ""
    criteria = [clause for clause in clauses if clause.kind == "criterion" and not clause.waived]
    return Question(
        id=f"{name}{len(own) + 1}",
        kind="amendment",
        subject=subject,
        current=project.plan_files.tasks[id].title,
        concern=render("contract/obstacle", reason=standing.parked, fault=fault, criteria=criteria),
        suggestion="Try the task again as it is written.",
        attempt=standing.attempts[-1].iteration,
    )


def _fallback(clause: Clause, standing: Standing, reviewed: bool) -> tuple[str, str]:
    """A suggestion when no reviewer made one, and a warning of where it comes from."""
    replies = "\n".join(attempt.change.reply for attempt in standing.attempts if attempt.change)
    for text in reversed(re.findall(rf"^AMEND {re.escape(clause.id)}: *(.+)", replies, re.M)):
        if not (unusable(text, reviewed) or any(map(is_secret_name, re.findall(r"\$(\w+)", text)))):
            return text, "The suggestion is the implementer's own, and nobody has reviewed it."
    warning = "Nobody proposed a rewrite. The suggestion waives it: it would not be judged."
    return f"{WAIVED} {clause.text}", warning
