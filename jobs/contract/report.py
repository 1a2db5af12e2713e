"""What a person reads at the end: the completion report, or why the run is blocked."""

import json
from collections.abc import Mapping

from hillgraph.jobs.contract.plan_files import PlanFiles
from hillgraph.jobs.contract.progress import Standing
from hillgraph.jobs.contract.verdict import Record, Step
from hillgraph.jobs.protocol import History
from hillgraph.prompts import render
from hillgraph.runtime.text.formatting import cell, count

_LAYERS = ("1. Automated checks", "2. Stub detection", "3. Contract compliance", "4. Quality scores")


def verdicts(history: History) -> str:
    """Every verdict as JSON, in the order given."""
    finals = [*history.reopened, (len(history.attempts), history.final)]
    rows = []
    for done, attempt in enumerate([None, *history.attempts]):
        if attempt and attempt.verdict and attempt.verdict.data:
            rows.append({"iteration": attempt.iteration, **attempt.target.data, **attempt.verdict.data})
        cards = (card for after, card in finals if after == done and card and card.data)
        rows += [{"task": "all", **card.data["findings"]} for card in cards]
    return json.dumps(rows, indent=2, ensure_ascii=False) + "\n"


def board(plan_files: PlanFiles, tasks: Mapping[str, Standing], history: History) -> list[dict[str, str]]:
    current = next((id for id, standing in tasks.items() if not standing.done), None)
    busy, rows = (
        {attempt.target.data["task"] for attempt in history.under_way.values() if not history.stop},
        [],
    )
    for id, standing in tasks.items():
        tries = sum(attempt.target.data["task"] == id for attempt in history.attempts)
        state, note = "pending", ""
        if standing.attempts:
            note = standing.attempts[-1].note
        elif standing.reopened:
            note = "reopened: " + "; ".join(standing.reopened.findings.blocking_issues[:3])
        if standing.done:
            state, note = "done", count(tries, "attempt") if tries else "done before this run"
        elif id == current and history.stop:
            state = "blocked" if history.stop.blocked else "pending"
        elif id in busy or (id == current and standing.attempts):
            state = "waiting" if history.question else "active"
        rows.append({"id": id, "title": plan_files.tasks[id].title, "state": state, "note": note})
    return rows


def closing(plan_files: PlanFiles, tasks: Mapping[str, Standing], history: History, reviewed: bool) -> str:
    rows = board(plan_files, tasks, history)
    blocked = next((row["id"] for row in rows if row["state"] == "blocked"), None)
    final = Record.of(history.final) if history.final and history.final.data else None
    steps: list[tuple[str, Step]] = []
    if final:
        layers = final.findings.layer_results
        steps = [(name, step) for name, (_, step) in zip(_LAYERS, layers, strict=True)]
        steps[1:1] = [(f"1. {name}", step) for name, step in layers.automated_checks.checks.items()]
    kept = ((attempt.target.data["task"], Record.of(attempt.after)) for attempt in history.accepted)
    outside = {path: task for task, record in kept for path in record.findings.outside_files}
    checkpoint = history.stop and history.stop.checkpoint
    return render(
        "contract/report",
        rows=rows,
        complete=history.outcome == "complete",
        blocked=blocked and plan_files.tasks[blocked],
        standing=blocked and tasks[blocked],
        detail=history.stop.detail if history.stop else "",
        ref=f"refs/hillgraph/{history.start.run}/checkpoint" if checkpoint else "",
        branch=f"hillgraph/{history.start.run}",
        unreviewed=bool(history.attempts) and Record.of(history.attempts[-1].after).unreviewed,
        plan_files=plan_files,
        final=final,
        steps=steps,
        baseline=Record.of(history.baseline).results,
        reviewed=reviewed,
        reopened=len(history.reopened),
        answers=[answer for answer in history.answers if answer.question.kind == "amendment"],
        outside=outside,
        feedback=lambda attempt: Record.of(attempt.after).findings.feedback or attempt.note,
        plain=lambda text: cell(" ".join(text.split())[:300]),
    )
