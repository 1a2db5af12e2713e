"""Where no reader fits a plan, have a model mark it. That is kept, so a run builds what `check` showed."""

from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from pydantic import ValidationError

from hillgraph.formats.plans.marking import Marking, fingerprint
from hillgraph.formats.plans.outline import HEAD, MAX_TASKS, Outline
from hillgraph.formats.plans.plan_files import NoTasks, find_plan_files
from hillgraph.jobs.config.contract import ContractSettings
from hillgraph.jobs.contract.drafting import ask
from hillgraph.jobs.protocol import Bench, CallFailed, InputError, JobContext, Tree
from hillgraph.runtime.agents.brief import array_schema, object_schema
from hillgraph.runtime.errors import Halt
from hillgraph.runtime.journal import runs
from hillgraph.runtime.text.files import write_atomic

MAX_LINES = 3000
TRIES = 2
Opener = Callable[[], AbstractContextManager[tuple[JobContext, Bench]]]


def kept_at(outline: Outline) -> Path:
    return runs.home() / "markings" / f"{fingerprint(outline)}.json"


def marking_for(tree: Tree, settings: ContractSettings, opener: Opener) -> str:
    """As JSON. Empty if a reader fits, and then nobody is asked."""
    try:
        found = find_plan_files(tree, settings.plan, settings.contract, settings.spec)
        if found.contract or not (doubt := found.reading.doubt()):
            return ""
        outline = found.plan
    except NoTasks as error:
        outline, doubt = error.outline, "no task found"
    with suppress(OSError, ValidationError):
        kept = Marking.model_validate_json(kept_at(outline).read_bytes())
        if kept.tasks and not any(kept.problems(outline)):
            return kept.model_dump_json()
    try:
        if len(outline.lines) > MAX_LINES:
            raise InputError(f"It is over the limit of {MAX_LINES:,} lines for that.")
        with opener() as (context, bench):
            marking = _asked(outline, context, bench)
    except (CallFailed, InputError, Halt) as error:
        problem = f"{outline.name}:1: {doubt}, and no model could mark its tasks. {error}"
        raise InputError(f"{problem}\n{NoTasks.cure(outline)}") from None
    kept_at(outline).parent.mkdir(exist_ok=True)
    write_atomic(kept_at(outline), marking.model_dump_json())
    return marking.model_dump_json()


def _asked(outline: Outline, context: JobContext, bench: Bench) -> Marking:
    number, quote = {"type": "integer"}, {"type": "string", "maxLength": 80}
    spans = array_schema(array_schema(number, 2, 2), 0, 100)
    task = object_schema(line=number, quote=quote, spans=spans, criteria=spans)
    schema = object_schema(tasks=array_schema(task, 0, MAX_TASKS), criteria=spans, background=spans)
    lines = [f"{n}: {line[:HEAD].rstrip()}" for n, line in enumerate(outline.lines, 1) if line.strip()]
    problems, last = list[str](), ""
    for _ in range(TRIES):
        facts = {"name": outline.name, "lines": lines, "problems": problems[:20], "last": last}
        try:
            marking = ask(Marking, "mark_plan", schema, context, bench, **facts)
        except CallFailed as error:
            problems, last = [str(error)], "(not usable)"
            continue
        if not marking.tasks:
            raise CallFailed("It found none.")
        if not (problems := list(marking.problems(outline))):
            return marking
        last = marking.model_dump_json()
    raise CallFailed(f"Its last answer was refused: {problems[0]}")
