"""What people read: commit messages, the board of tasks, the verdicts, and the closing report."""

import json
import re
from collections import Counter
from collections.abc import Mapping
from pathlib import PurePosixPath
from textwrap import fill
from typing import Any

from hillgraph.jobs.contract.answers import answered, task_asked
from hillgraph.jobs.contract.automated_checks import DOCS
from hillgraph.jobs.contract.bookkeeping import Books
from hillgraph.jobs.contract.progress import Standing, held_by, reopenings, standings, under_way
from hillgraph.jobs.contract.project import Project
from hillgraph.jobs.contract.stored import Assignment, Findings, Record, Step, feedback
from hillgraph.jobs.contract.subjects import in_style
from hillgraph.jobs.protocol import Attempt, Document, History, Reporter, Scorecard, Tree
from hillgraph.prompts import render
from hillgraph.runtime.text.formatting import cell, count
from hillgraph.runtime.text.globs import matches, matching

_LAYERS = ("1. Automated checks", "2. Stub detection", "3. Contract compliance", "4. Quality scores")
_NOT_FOUND = r"No module named|Cannot find (module|package)|ERR_MODULE_NOT_FOUND|no required module provides"


class ContractReporter(Reporter):
    def __init__(self, project: Project, books: Books) -> None:
        self.project, self.books, self.folds_documents = project, books, not project.keeps_books
        plan = project.plan_files.plan
        self.title = next((title for _, level, title in plan.headings if level == 1), plan.name)

    def trace(self, card: Scorecard) -> str:
        return Record.of(card).findings.feedback

    def message(self, attempt: Attempt) -> str:
        project, assignment = self.project, Assignment.of(attempt.target)
        task = project.task(attempt.target)
        if project.keeps_books:
            result = "PASS" if attempt.status == "accepted" else f"attempt {assignment.number} checkpoint"
            return f"task-{task.id}: {task.title} — {result}"
        reply, files = (attempt.change.reply, attempt.change.files) if attempt.change else ("", [])
        title = f"Repair {task.title}" if assignment.repairs else task.title
        is_summary = re.search(r"(?im)^\W*summary\W*:", reply) and len(attempt.description) <= 72
        words, tests = attempt.description if is_summary else title, matching(project.test_files, files)
        code = [path for path in files if path not in tests and not matches(DOCS, path)]
        kind = "test" if tests else "docs" if files else "chore"
        kind = kind if not code else "fix" if re.match(r"(?i)fix|repair", words) else "feat"
        area = PurePosixPath([*code, *files, "plan"][0])
        subject = in_style(words, kind, area.parent.name or area.stem, project.subjects)
        return f"{subject}\n\n" + fill(f"Task {task.id} of {project.plan_files.plan.name}: {task.title}", 72)

    def document(self, tree: Tree, history: History) -> Document | None:
        for message, texts in self.books.due(tree, history):
            if files := tree.rewritten(texts):
                if self.folds_documents and history.stop:  # no task's commit is left to carry it
                    words = message.partition(": ")[2].partition(" — ")[0]
                    message = in_style(words, "chore", "plan", self.project.subjects)
                return Document(message, files)
        return None

    def views(self, history: History, summary: Mapping[str, Any]) -> dict[str, str]:
        if not self.project.keeps_books:
            return {}
        rows, finals = [], [*history.reopened, (len(history.attempts), history.final)]
        for done, attempt in enumerate([None, *history.attempts]):
            if attempt and attempt.verdict and attempt.verdict.data:
                findings = Findings(**attempt.verdict.data).model_dump(exclude_unset=True)
                assignment = Assignment.of(attempt.target).data()
                rows.append({"iteration": attempt.iteration, **assignment, **findings})
            cards = (card for after, card in finals if after == done and card and card.data)
            rows += [{"task": "all", **Record.of(card).findings.model_dump()} for card in cards]
        return {
            ".easyharness/verdicts.json": json.dumps(rows, indent=2, ensure_ascii=False) + "\n",
            ".easyharness/completion-report.md": self.closing(history) + "\n",
        }

    def board(self, history: History) -> list[dict[str, str]]:
        plan_files, settings, stop = self.project.plan_files, self.project.settings, history.stop
        tasks, asked, rows = standings(self.project, history), history.question, []
        held = dict(held_by(plan_files, tasks) if stop or asked else ())
        busy = set() if stop else under_way(history)
        waiting = {task_asked(plan_files, asked), *busy} if asked else busy
        is_undone = bool(stop and stop.blocked and reopenings(history) > settings.max_reopens)
        tries = Counter(Assignment.of(attempt.target).task for attempt in history.attempts)
        for id, standing in tasks.items():
            state, note = "pending", f"after Task {held[id]}" if held.get(id) else ""
            if standing.attempts:
                note = standing.attempts[-1].note
            elif standing.reopened:
                note = "reopened: " + "; ".join(standing.reopened.findings.blocking_issues[:3])
            if standing.done:
                state, note = "done", count(tries[id], "attempt") if tries[id] else "done before this run"
            elif (asked and id in waiting) or (standing.parked and not stop):
                state = "waiting"
            elif (
                standing.spent >= settings.max_attempts
                or standing.parked
                or (is_undone and standing.reopened)
            ):
                state = "blocked"
            elif id in busy or (standing.attempts and not stop):
                state = "active"
            rows.append({"id": id, "title": plan_files.tasks[id].title, "state": state, "note": note})
        return rows

    def closing(self, history: History) -> str:
        project, rows, tasks = self.project, self.board(history), standings(self.project, history)
        is_blocked = history.stop and history.stop.blocked
        ids = [row["id"] for row in rows if is_blocked and row["state"] == "blocked"]
        final = Record.of(history.final) if history.final and history.final.data else None
        steps: list[tuple[str, Step]] = []
        if final:
            layers = final.findings.layer_results
            steps = [(name, step) for name, (_, step) in zip(_LAYERS, layers, strict=True)]
            steps[1:1] = [(f"1. {name}", step) for name, step in layers.automated_checks.checks.items()]
        kept = [(Assignment.of(each.target).task, Record.of(each.after), each) for each in history.accepted]
        judged = {j.id: j for _, record, _ in kept for j in record.judgements if tasks[j.task].done}
        judged |= {judgement.id: judgement for judgement in (final.judgements if final else ())}
        terms = answered(project.plan_files, history.answers, project.reviewed)
        return render(
            "contract/report",
            project=project,
            history=history,
            rows=rows,
            blocked=[(project.plan_files.tasks[id], tasks[id], _cause(tasks[id])) for id in ids],
            final=final,
            steps=steps,
            baseline=Record.of(history.baseline).results,
            answers=[answer for answer in history.answers if task_asked(terms, answer.question)],
            terms=terms,
            built=[(id, attempt, self.message(attempt).partition("\n")[0]) for id, _, attempt in kept],
            judged=[(clause, judged[clause.id]) for clause in terms.every_clause if clause.id in judged],
            changed_tests={name: id for id, record, _ in kept for name in record.outdated},
            outside={path: id for id, record, _ in kept for path in record.findings.outside_files},
            assignment=Assignment.of,
            feedback=feedback,
            plain=lambda text: cell(" ".join(text.split())[:300]),
        )


def _cause(standing: Standing) -> str:
    """Why a task is blocked, as far as its last attempt shows. The report has advice for each cause."""
    if not standing.attempts or (last := standing.attempts[-1]).status == "accepted":
        return "undone"
    record = Record.of(last.after)
    layers, said = record.findings.layer_results, record.findings.feedback
    failed = [judgement for judgement in record.judgements if judgement.met is False]
    endings = " ".join(each.evidence.partition("\n")[0][-12:] for each in failed if each.by == "check")
    steps = [name for name, step in layers.automated_checks.checks.items() if step.status == "FAIL"]
    signs = {
        "parked": standing.parked,
        "refuted": last.status == "refuted",
        "agent": last.status in ("crashed", "timeout") and not last.change,
        "install": last.status == "crashed" and re.search(r"workspace\.setup|installing the", last.note),
        "sealed": last.status in ("tampered", "rejected") and "sealed file changed" in last.note,
        "writes": last.status == "tampered" and "while it was being measured" in last.note,
        "refused": last.status != "retry",
        "reviewer": record.unreviewed,
        "idle": not any(attempt.change and attempt.change.files for attempt in standing.attempts),
        "slow": "timed out" in endings or re.search(r"(?m)^\w+: `.*` timed out$", said),
        "program": re.search(r"exited 12[67]", endings),
        "import": re.search(_NOT_FOUND, said),
        "untested": steps == ["new_tests"],
        "suite": steps,
        "shortcut": layers.stub_detection.status == "FAIL",
        "outdated": any(judgement.is_about_edited_tests for judgement in failed),
        "criterion": failed,
    }
    return next((name for name, holds in signs.items() if holds), "quality")
