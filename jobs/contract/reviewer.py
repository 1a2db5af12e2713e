"""Ask a model or an agent, which can read and run checks but not write, to judge one task."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from typing import Any

from langchain_core.tools import BaseTool
from pydantic import ValidationError

from hillgraph.formats.plans.tasks import Clause, Task
from hillgraph.jobs.contract.automated_checks import AutomatedChecks
from hillgraph.jobs.contract.browser import visiting
from hillgraph.jobs.contract.project import Work
from hillgraph.jobs.contract.stored import Judgement, Review, Scores
from hillgraph.jobs.protocol import Bench, CallFailed, Models, Output
from hillgraph.prompts import render
from hillgraph.runtime.agents.brief import array_schema, object_schema
from hillgraph.runtime.agents.tools import check_tool, reading_tools
from hillgraph.runtime.git.store import Entry
from hillgraph.runtime.llm.roles import own_json
from hillgraph.runtime.text.files import clip
from hillgraph.runtime.text.formatting import first_problem
from hillgraph.runtime.text.globs import literal, matches
from hillgraph.runtime.text.masking import mask_keys

_LOCKS = ("*.lock", "package-lock.json", "pnpm-lock.yaml", "go.sum")  # they would crowd the code out


def review(
    automated: AutomatedChecks,
    task: Task,
    clauses: Sequence[Clause],
    results: Mapping[str, Judgement],
    bench: Bench,
) -> Output:
    """A failure is an empty review and not an error, so that the other layers' results are kept."""
    work, project = automated.work, automated.work.project
    browser, entries = project.settings.browser, _changes(work, task)
    code = [entry for entry in entries if not matches(_LOCKS, entry.path)]
    checks = {**automated.suite.commands, **{clause.id: clause.check for clause in clauses if clause.check}}
    ids = [clause.id for clause in clauses if clause.id not in results or not results[clause.id].met]

    def prompt(can: str) -> str:
        return render(
            "contract/review",
            can=can,
            work=work,
            task=task,
            clauses=clauses,
            results=results,
            steps=automated.layer.checks,
            changed=[entry.path for entry in entries[:200]],
            diff=clip(work.before.diff(work.before.with_entries(code)), 20000),
            files=_shown_files(work, task, code) if can == "nothing" else {},
            url=browser and browser.url,
            page=page,
            browser=bool(browsing),
            thresholds=project.settings.thresholds,
        )

    try:
        with ExitStack() as stack:
            page, browsing = stack.enter_context(visiting(browser, bench)) if browser else ("", [])
            tools = [*([check_tool(checks, bench.shell)] if checks else []), *browsing]
            found = Review(**consult(project.context.models, bench, "reviewer", prompt, _schema(ids), tools))
        if not found.scores:
            raise CallFailed("its reply held no JSON object with scores")
    except CallFailed as error:
        found = Review(feedback=str(error))
    except ValidationError as error:
        found = Review(feedback=f"in its reply, {first_problem(error)}")
    return Output(text=found.model_dump_json())


def _changes(work: Work, task: Task) -> list[Entry]:
    """What the attempt changed; or, in the final check, what changed of this task's files."""
    own = task.patterns() if task.lists_files else [*map(literal, work.built(task))]
    entries = (e for e in work.before.changes(work.tree) if e.path not in work.project.bookkeeping)
    return [entry for entry in entries if work.assignment or not own or matches(own, entry.path)]


def _shown_files(work: Work, task: Task, entries: Sequence[Entry]) -> dict[str, str]:
    """For a model that cannot read them itself."""
    tree, hidden = work.tree, work.project.config.harness.hidden
    paths = dict.fromkeys([*tree.match(task.patterns()), *(entry.path for entry in entries)])
    shown = [path for path in paths if tree.exists(path) and not matches(hidden, path)][:12]
    return {path: clip(tree.read(path).decode(errors="replace"), 24000 // len(shown)) for path in shown}


def consult(
    models: Models,
    bench: Bench,
    role: str,
    prompt: Callable[[str], str],
    schema: dict[str, Any],
    tools: Sequence[BaseTool] = (),
) -> dict[str, Any]:
    """A role's JSON answer. `prompt` is told what the role can use: `shell`, `tools` or `nothing`."""
    actor = models.actor(role)
    if actor and actor.command:
        return own_json(bench.agent(role, mask_keys(prompt("shell"))))
    reply = models.act(role, mask_keys(prompt("tools")), [*reading_tools(bench.visible()), *tools])
    return models.ask_json(role, mask_keys(prompt("nothing")), schema) if reply is None else own_json(reply)


def _schema(ids: Sequence[str]) -> dict[str, Any]:
    text = {"type": "string", "maxLength": 400}  # without bounds, a small model never ends
    id = {"type": "string", "enum": list(ids)} if ids else text
    opinion = object_schema(id=id, evidence=text, met={"type": "boolean"}, doubt=text, rewrite=text)
    opinions = array_schema(opinion, len(ids), len(ids))
    mark = {"type": "integer", "enum": list(range(11))}
    scores = object_schema(**dict.fromkeys(Scores.model_fields, mark))
    return {"title": "review", **object_schema(criteria=opinions, scores=scores, feedback=text)}
