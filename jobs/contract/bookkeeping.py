"""What a run writes besides its code: amendments, done marks and learnings."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache

from hillgraph.formats.plans.contract import amended, read_rewrite
from hillgraph.formats.plans.outline import Outline
from hillgraph.formats.plans.tasks import Task
from hillgraph.jobs.contract.answers import criterion_in, heeded
from hillgraph.jobs.contract.progress import standings
from hillgraph.jobs.contract.project import Project
from hillgraph.jobs.contract.stored import Assignment, Record
from hillgraph.jobs.protocol import Attempt, History, Tree
from hillgraph.runtime.text.files import clip

MOST_LEARNINGS = 5  # in one brief


class Books:
    def __init__(self, project: Project) -> None:
        self.project = project
        self._entries: dict[int, str] = {}  # by iteration

    def due(self, tree: Tree, history: History) -> Iterator[tuple[str, dict[str, str]]]:
        """Each update's message, and what its files should hold by now. The tree may hold that already."""
        project, plan_files, message = self.project, self.project.plan_files.at(tree), ""
        for _, answer in heeded(project.plan_files, history.answers, project.reviewed):
            if (id := criterion_in(answer)) and (contract := plan_files.contract):
                text = amended(contract, plan_files.clause(id), read_rewrite(answer.text))
                if text != "\n".join(contract.lines):
                    plan_files = replace(plan_files, contract=Outline(text, contract.name))
                reason = "rewrite accepted" if answer.choice == "accept" else "rewritten by hand"
                message = f"contract: amend {id} — {reason}\n\n{answer.question.concern}"
        if message and (contract := plan_files.contract):
            yield message, {contract.name: "\n".join(contract.lines)}
        for id, standing in standings(project, history).items():
            is_marked = (done := standing.done) == plan_files.tasks[id].done
            if is_marked and not (done and standing.reopened):  # a repaired task never lost its mark
                continue
            texts = {} if is_marked else {plan_files.plan.name: plan_files.reading.marked(id, done)}
            if contract := plan_files.contract:
                judged = Record.of(standing.attempts[-1].after).judgements if done else []
                met = {judgement.id for judgement in judged if judgement.met}
                own = (
                    c for c in plan_files.clauses[id] if c.kind != "scenario" and (c.id in met or not done)
                )
                texts[contract.name] = contract.ticked({clause.lines[0]: done for clause in own})
            yield f"plan: mark task {id} done" if done else f"plan: reopen task {id}", texts
        if history.attempts and (project.keeps_books or (project.settings.learnings and not history.stop)):
            last = project.task(history.attempts[-1].target)
            yield f"learnings: task {last.id} {last.title}", {project.learnings: self.learnings(history)}

    def learnings(self, history: History) -> str:
        base, path = self.project.base, self.project.learnings
        old = base.text(path) if base.exists(path) else "# Learnings\n"
        return "\n".join([old.removesuffix("\n") + "\n", *map(self.learning, history.attempts)])

    def learning(self, attempt: Attempt) -> str:
        if attempt.iteration not in self._entries:
            self._entries[attempt.iteration] = _entry(self.project.task(attempt.target), attempt)
        return self._entries[attempt.iteration]


def _entry(task: Task, attempt: Attempt) -> str:
    """An attempt's entry: the implementer's own notes where it left any, and otherwise what was observed."""
    passed, feedback = attempt.status == "accepted", Record.of(attempt.after).findings.feedback
    reply, files = (attempt.change.reply, attempt.change.files[:10]) if attempt.change else ("", [])
    notes = {
        "Pattern": f"{attempt.description} ({', '.join(files)})" if passed and files else "",
        "Gotcha": "" if passed or feedback else attempt.note,
        "Codebase note": "",
    }
    for key in notes:
        if said := re.findall(rf"^[-* ]*{key}\**:\**[ \t]*([^<\s].*)", reply, re.M | re.I):
            notes[key] = said[-1]
    notes["Evaluator insight"] = "" if passed else feedback
    result = "PASS" if passed else f"FAIL attempt {Assignment.of(attempt.target).number}"
    lines = [f"- **{key}**: {' '.join(clip(text, 500).split())}\n" for key, text in notes.items() if text]
    return f"### Task {task.id}: {task.title} — {result}\n{''.join(lines)}"


@lru_cache(maxsize=2048)
def _words(text: str) -> frozenset[str]:
    return frozenset(re.findall(r"\w{4,}", text.lower()))


def relevant_learnings(text: str, task: Task, known: str = "") -> list[str]:
    """The entries that share most with the task's files and words, except those that are in `known`."""
    entry_start = r"^(?=#{1,6} )" if re.search("^##", text, re.M) else r"\n\n|^(?=[-*] )"
    blocks = (block.strip() for block in re.split(entry_start, text, flags=re.M))
    entries = [block for block in blocks if re.sub(r"\A#.*", "", block) and block not in known]
    words = _words(f"{task.title} {task.body}")

    def relevance(index: int) -> int:
        shared = len(words & _words(entries[index]))
        return shared + 10 * sum(path in entries[index] for path in task.files)

    best = sorted(range(len(entries)), key=relevance)[-MOST_LEARNINGS:]
    return [clip(entries[index], 1000) for index in sorted(best)]
