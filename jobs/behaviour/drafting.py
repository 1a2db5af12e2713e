"""Have a model write the evals that a skill lacks. Code then reads them as a run would."""

import json
import math
import os
import posixpath
import re
import shlex
from collections.abc import Callable, Sequence
from typing import Any

from hillgraph.formats.skills.evals import Eval, read_evals, read_triggers
from hillgraph.formats.skills.page import Page, words
from hillgraph.jobs.behaviour.corpus import (
    DRAFTED,
    HELD_SHARE,
    SPLIT_FROM,
    TASKS,
    TRIGGERS,
    every_skill,
    menu,
)
from hillgraph.jobs.drafting import Drafted, Subject, in_the_way
from hillgraph.jobs.protocol import Bench, CallFailed, Check, InputError, JobContext
from hillgraph.prompts import render
from hillgraph.runtime.agents.brief import array_schema, object_schema
from hillgraph.runtime.journal.values import caution
from hillgraph.runtime.stats.over_cases import fewest, risk
from hillgraph.runtime.text.files import MAX_TEXT_BYTES, read_bounded
from hillgraph.runtime.text.masking import mask_keys
from hillgraph.runtime.text.structured import json_in

ENOUGH = 40  # tasks. The 12 to 16 that are then held out can confirm a gain of 0.35 to 0.5.
TASKS_A_CALL, QUERIES = 4, 10  # of each side
_TEXT = {"type": "string", "maxLength": 600}


def draft(subject: Subject, context: JobContext, bench: Bench) -> Drafted:
    paths = {kind: posixpath.normpath(f"{subject.folder}/{kind}") for kind in (TASKS, DRAFTED, TRIGGERS)}
    lacking = [kind for kind, path in paths.items() if not os.path.lexists(context.repo / path)]
    own: list[Eval] = []
    if TASKS not in lacking:
        data = read_bounded(context.repo / paths[TASKS], paths[TASKS], MAX_TEXT_BYTES)
        own = [one for one in read_evals(data, paths[TASKS]).evals if one.is_task]
    into = TASKS if TASKS in lacking else DRAFTED if len(own) < ENOUGH else TASKS
    if into not in lacking and TRIGGERS not in lacking:
        raise in_the_way(paths[into])
    page = Page.of(subject.text.encode(), subject.path)
    skills = every_skill(context.base, context.config.harness.hidden, context.repo.name)
    others = menu(context.base, {id: home for id, home in skills.items() if home.path != subject.path})
    name, actor = (context.repo / subject.folder).resolve().name, context.models.actor("mutator")
    assert actor

    def ask(template: str, key: str, items: dict[str, Any], size: int, **facts: object) -> list[Any]:
        prompt = mask_keys(render(f"skills/{template}", skill=page.text, others=others, size=size, **facts))
        schema = object_schema(**{key: array_schema(items, size, size)})
        if actor.command:
            prompt = render("json_reply", prompt=prompt, schema=json.dumps(schema))
            answer = json_in(bench.agent("mutator", prompt))
        else:
            answer = context.models.ask_json("mutator", prompt, schema)
        if not isinstance(found := (answer or {}).get(key), list) or not found:
            raise CallFailed(f"the reply holds no list of {key}. Try again, or use another model.")
        return found

    mark, files, checks = {"written_by": f"model: {mask_keys(actor.label)}"}, {}, []
    try:
        if into in lacking:
            # Only sentences are kept, as a command that a model wrote must not be run unread.
            evals = [
                {"id": n, "prompt": one.prompt, "files": [], "expectations": [*map(str, one.expectations)]}
                for n, one in enumerate(_tasks(ask, own), 1)
            ]
            files[paths[into]] = {"skill_name": name, **mark, "evals": evals}
            checks.append(_enough("tasks", len(evals)))
        if TRIGGERS in lacking:
            sides = {
                side: ask("draft_queries", "requests", _TEXT, QUERIES, should=side == "should_trigger")
                for side in ("should_trigger", "should_not_trigger")
            }
            found = read_triggers(json.dumps(sides).encode(), "the reply")
            yes, no = found.should_trigger, found.should_not_trigger
            kept = {"should_trigger": _useful(yes, no, name), "should_not_trigger": _useful(no, yes, name)}
            if not all(kept.values()):
                raise CallFailed("its requests for and against the skill are alike. Use another model.")
            files[paths[TRIGGERS]] = {"skill": name, **mark, **kept}
            checks.append(_enough("queries", sum(map(len, kept.values()))))
    except InputError as error:
        raise CallFailed(str(error)) from None
    shown = shlex.quote(os.path.relpath(context.repo / subject.path))
    then = f"They are model-written, so read them. `hillgraph score --behaviour {shown}` tries them."
    texts = {path: json.dumps(data, indent=2, ensure_ascii=False) + "\n" for path, data in files.items()}
    return Drafted(texts, checks, f"{then} Then commit them, and set `skills.behaviour: true`.")


def _tasks(ask: Callable[..., list[Any]], own: Sequence[Eval]) -> list[Eval]:
    """New ones, until there are enough or a reply adds none. A near copy would give the hold-out away."""
    tasks, shape = [*own], object_schema(prompt=_TEXT, expectations=array_schema(_TEXT, 1, 4))
    while (known := len(tasks)) < max(ENOUGH, len(own) + SPLIT_FROM):
        reply = ask("draft_tasks", "tasks", shape, TASKS_A_CALL, own=own[:3], earlier=tasks)
        for one in read_evals(json.dumps(reply).encode(), "the reply").evals:
            new, others = {*words(one.prompt)}, ({*words(task.prompt)} for task in tasks)
            tasks += [one] if all(len(new & old) < 0.8 * len(new | old) for old in others) else []
        if len(tasks) == known:
            break
    if len(tasks) == len(own):
        raise CallFailed("its tasks repeat those that are there. Use another model.")
    return tasks[len(own) :]


def _useful(queries: Sequence[str], opposite: Sequence[str], name: str) -> list[str]:
    """Without repeats, those that stand on both sides, and those that call the skill as a command."""
    taken, unlike = {tuple(words(text)) for text in opposite}, {tuple(words(text)): text for text in queries}
    command = re.compile(rf"[/$]{re.escape(name)}\b")
    return [text for key, text in unlike.items() if key not in taken and not command.match(text)]


def _enough(what: str, found: int) -> Check:
    if found >= (least := math.ceil(fewest(1, risk()) / HELD_SHARE)):
        return Check(name=what, passed=True, detail=str(found))
    return caution(what, f"{found}, once repeats were dropped. It takes {least} to confirm any gain.")
