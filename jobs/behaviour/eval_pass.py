"""One pass of one tree's skills over some cases: what to run next, and then each case's mark."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from hillgraph.cases.marking import judging, opinions, text_of
from hillgraph.jobs.behaviour.corpus import Case, Corpus, Query, TaskCase, files_of, menu
from hillgraph.jobs.behaviour.marks import Mark
from hillgraph.jobs.protocol import Chat, InputError, JobContext, Output, Tree, Unit, mask
from hillgraph.jobs.skills.catalog import MAIN, Home
from hillgraph.prompts import render
from hillgraph.runtime.agents.brief import object_schema
from hillgraph.runtime.agents.command import preset_of
from hillgraph.runtime.execution.units import File, Task, Work
from hillgraph.runtime.llm.roles import Models
from hillgraph.runtime.text.files import clip, decode
from hillgraph.runtime.text.globs import matches
from hillgraph.runtime.text.structured import json_in

NO_SKILL, NO_ANSWER = "(none)", "(no answer)"
MAX_SHOWN_CHARS = 40_000  # of a task's inputs, and of a skill's references, for a model without tools
NOT_FOUND = 127


def chooser(models: Models) -> str:
    """The role that picks a skill. An agent is costly for one word, so a judge's model stands in for it."""
    worker, judge = models.actor("worker"), models.actor("judge")
    return "judge" if worker and worker.command and judge and not judge.command else "worker"


def _texts(files: Mapping[str, File], limit: int = MAX_SHOWN_CHARS) -> dict[str, str]:
    texts = {}
    for name, file in files.items():
        try:
            texts[name] = clip(decode(file.data, name), limit // len(files))
        except InputError:
            texts[name] = f"({len(file.data):,} bytes that are not text)"
    return texts


@dataclass
class EvalPass:
    context: JobContext
    corpus: Corpus
    tree: Tree | None  # whose skills the worker gets. None: it gets no skill.
    cases: Sequence[Case]
    outputs: Mapping[str, Output]
    marks: dict[str, Mark] = field(default_factory=dict)
    _installed: dict[str, dict[str, File]] = field(default_factory=dict)

    def steps(self) -> Iterator[Sequence[Unit]]:
        """Yields units, and goes on only once they all have outputs. Raises `Unscored`."""
        tasks = [case for case in self.cases if isinstance(case, TaskCase)]
        queries = [case for case in self.cases if isinstance(case, Query)]
        yield [*map(self._task, tasks), *map(self._choice, queries)]
        texts = (text_of(self.outputs[task.id], f"the worker of {task.id}") for task in tasks)
        works = list(zip(tasks, map(Work.model_validate_json, texts), strict=True))
        yield [_judging(task, work) for task, work in works if _sentences(task)]
        self.marks |= {task.id: self._met(task, work) for task, work in works}
        self.marks |= {query.id: self._chosen(query) for query in queries}

    @cached_property
    def _menu(self) -> dict[str, str]:
        return menu(self.tree, self.corpus.skills) if self.tree else {}

    def _choice(self, query: Query) -> Chat:
        role, names = chooser(self.context.models), [*self._menu, NO_SKILL]
        actor = self.context.models.actor(role)
        system = render("skills/trigger", skills=self._menu, none=json.dumps(NO_SKILL))
        messages = [{"role": "system", "content": system}, {"role": "user", "content": query.prompt}]
        schema = object_schema(skill={"type": "string", "enum": names})
        return Chat(query.id, messages, role, None, schema, (actor and actor.temperature) or 0)

    def _chosen(self, query: Query) -> Mark:
        text = text_of(self.outputs[query.id], f"the choice for {query.id}")
        said = str((json_in(text) or {}).get("skill", text)).strip("\"'`*.() \n").casefold()
        chosen = next((name for name in self._menu if name.casefold() == said), None)
        chosen = chosen or (NO_SKILL if said in ("none", "null") else NO_ANSWER)
        return Mark(score=float(chosen != NO_ANSWER and query.is_met_by(chosen)), chosen=chosen)

    def _skill(self, home: Home) -> dict[str, File]:
        if self.tree and home.id not in self._installed:
            paths = (home.full(name) for name in home.files(self.tree))
            shown = [path for path in paths if not matches(self.context.config.harness.hidden, path)]
            files = files_of(self.tree, shown, home.prefix).items()
            self._installed[home.id] = {home.name_of(home.prefix + name): file for name, file in files}
        return self._installed.get(home.id, {})

    def _task(self, case: TaskCase) -> Task:
        home, worker = self.corpus.skills[case.skill], self.context.models.actor("worker")
        skill, preset = self._skill(home), preset_of(worker) if worker else None
        finds = preset.skills if preset else ""
        folder = f"{finds or '.agents/skills'}/{home.folder}"
        main = _texts({MAIN: skill[MAIN]}, 2**21)[MAIN] if MAIN in skill else ""
        pages = {name: file for name, file in skill.items() if name != MAIN and name.lower().endswith(".md")}
        facts = {"name": home.folder, "folder": folder, "skill": main, "finds": finds, "case": case}
        system = render("skills/reader", skill=main, references=_texts(pages))
        asked = render("skills/request", prompt=case.prompt, files=_texts(case.files))
        return Task(
            case.id,
            {**case.files, **{f"{folder}/{name}": file for name, file in skill.items()}},
            render("skills/task", **facts),
            [{"role": "system", "content": system}, {"role": "user", "content": asked}],
            [one.check for one in case.expectations if one.check],
            self.corpus.helpers.get(case.skill, {}),
        )

    def _met(self, case: TaskCase, work: Work) -> Mark:
        checks, unmet, unrunnable = iter(work.checks), [], []
        verdicts = []
        if count := len(_sentences(case)):
            who = f"the judge of {case.id}"
            said = text_of(self.outputs[f"{case.id} judged"], who)
            verdicts = opinions(said, count, who, render("skills/work", work=work))
        for one in case.expectations:
            met, why = not one.regex or bool(re.search(one.regex, work.reply.strip())), ""
            if one.check and not (output := next(checks)).ok:
                met, why = False, (output.stderr.strip() or output.text.strip()).rpartition("\n")[2]
                why = "" if "HILLGRAPH_EVALS" in one.check else why  # it runs a hidden file
                unrunnable += [one.check] if output.exit_code == NOT_FOUND else []
            if one.is_judged:
                share, why = verdicts.pop(0)
                met = share > 0.5
            if not met:
                unmet.append(clip(mask(f"{one} ({why})" if why else str(one)), 400))
        score, reply = 1 - len(unmet) / len(case.expectations), clip(mask(work.reply.strip()), 400)
        return Mark(score=score, reply=reply, unmet=unmet, unrunnable=unrunnable)


def _sentences(case: TaskCase) -> list[str]:
    return [str(one) for one in case.expectations if one.is_judged]


def _judging(case: TaskCase, work: Work) -> Chat:
    shown, notes = render("skills/work", work=work), [case.expected] if case.expected else []
    return judging(f"{case.id} judged", _sentences(case), case.prompt, shown, _texts(case.files), notes=notes)
