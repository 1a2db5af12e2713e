"""Plans in JSON: ralph's prd.json and Taskmaster's tasks.json."""

import json
import re
from collections.abc import Iterator
from functools import lru_cache
from math import inf
from typing import Annotated, Any, Literal, NamedTuple, TypeVar, get_args

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    FiniteFloat,
    StrictBool,
    ValidationError,
    model_validator,
)

from hillgraph.formats.plans.criteria import criterion
from hillgraph.formats.plans.fields import mentioned
from hillgraph.formats.plans.outline import ID, Part
from hillgraph.formats.plans.plan import Plan
from hillgraph.formats.plans.tasks import AS_DESCRIBED, Clause, Task, described, titled
from hillgraph.runtime.settings import plain_key
from hillgraph.runtime.text.formatting import listed
from hillgraph.runtime.text.structured import load_json

_BETWEEN = re.compile(r"[\s,:]*")
_FORM = '{"userStories": [{"id", "title", "acceptanceCriteria", "passes"}]}'
_SYNONYMS = {"dependencies": "dependson", "acceptance": "acceptancecriteria"}
_DONE, _SHELVED = ("done", "completed"), ("deferred", "cancelled")
_Rank = Literal["critical", "high", "medium", "low"]


class _Entry(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True, str_strip_whitespace=True, extra="allow")

    title: str = Field(min_length=1)
    description: str | None = None
    dependson: list[str] | None = None

    @model_validator(mode="before")
    @classmethod
    def _plain_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        return {_key(key): value for key, value in data.items() if value is not None}


class _Story(_Entry):
    id: str = ""
    acceptancecriteria: list[str] = []
    priority: FiniteFloat | None = None
    passes: StrictBool = False
    notes: str | list[str] | None = None


class _Task(_Entry):
    id: str = Field(pattern=rf"^{ID}$")
    details: str = ""
    teststrategy: str = ""
    acceptancecriteria: str | list[str] = []
    priority: Annotated[_Rank, BeforeValidator(lambda word: str(word).strip().lower())] = "medium"
    status: Literal[
        "pending", "in-progress", "review", "blocked", "done", "completed", "deferred", "cancelled"
    ] = "pending"
    subtasks: list["_Task"] = []


E = TypeVar("E", bound=_Entry)


class _Member(NamedTuple):
    key: str
    start: int
    end: int


class _Json(Plan):
    noun: str  # for an entry of the list
    path: tuple[str, ...] = ()  # the keys that lead to the list

    def _load(self) -> dict[str, Any]:
        is_json = self.outline.name.lower().endswith(".json")
        data = load_json(self.outline.source, self.outline.name) if is_json else None
        return data if isinstance(data, dict) else {}

    def _entries(self, kind: type[E]) -> list[tuple[Part, E]]:
        """The list's entries, each with its lines."""
        text, found, line, at = self.outline.source, [], 0, 0
        self.outline.bound(len(spans := _list_at(text, self.path)))
        for _, start, end in spans:
            line, at = line + text.count("\n", at, start), start
            part = Part("", "", line, line + text.count("\n", start, end) + 1)
            found.append((part, self._entry(kind, line, json.loads(text[start:end]))))
        return found

    def _entry(self, kind: type[E], line: int, data: object) -> E:
        if not isinstance(data, dict):
            raise self.outline.error(line, f"this {self.noun} is not an object. Give it an id and a title.")
        try:
            json.dumps(data, ensure_ascii=False).encode()
            return kind.model_validate(data)
        except UnicodeEncodeError:
            problem = f"this {self.noun} holds half of a \\u escape pair. Complete or remove it."
        except ValidationError as error:
            (key, *inner), why = error.errors()[0]["loc"], error.errors()[0]["msg"]
            written = next((each for each in data if _key(each) == key), key)
            problem = f"this {self.noun}'s `{'.'.join(map(str, [written, *inner]))}`: {why}. Correct it."
        raise self.outline.error(line, problem)

    def _span(self, id: str) -> _Member:
        return _list_at(self.outline.source, self.path)[[part.id for part in self.parts].index(id)]

    def _value(self, id: str, key: str) -> Any:
        text = self.outline.source
        found = _member(text, self._span(id).start, key)
        return found and json.loads(text[found.start : found.end])


class Ralph(_Json):
    kind, noun, path = "ralph's stories", "story", ("userstories",)

    def recognise(self) -> list[Part]:
        if not self.outline.name.lower().endswith(".json"):
            return []
        self._data = self._load()
        if not (entries := self._data and self._entries(_Story)):
            problem = f"no list of stories found. Write it as {_FORM}, or as Taskmaster's tasks.json."
            raise self.outline.error(0, problem)
        # US-007 is Task 7, if such numbers tell the stories apart.
        ids = [str(int(end[0])) if (end := re.search(r"\d{1,6}$", each.id)) else "" for _, each in entries]
        if not all(ids) or len({*ids}) < len(ids):
            ids = [str(n + 1) for n in range(len(ids))]
        self._stories = {id: story for id, (_, story) in zip(ids, entries, strict=True)}
        return [Part(id, "", part.start, part.end) for id, (part, _) in zip(ids, entries, strict=True)]

    def read(self) -> list[Task]:
        ids = {story.id: id for id, story in self._stories.items()}
        ranks = {id: inf if story.priority is None else story.priority for id, story in self._stories.items()}
        tasks: dict[str, Task] = {}
        for part in sorted(self.parts, key=lambda part: ranks[part.id]):
            id, line, story = part.id, part.start, self._stories[part.id]
            needs = tuple(tasks if story.dependson is None else (ids.get(n, n) for n in story.dependson))
            fields = {"description": story.description, "notes": story.notes, **(story.model_extra or {})}
            files = mentioned([story.title, story.description or "", *story.acceptancecriteria])
            title = titled(f"{story.id} {story.title}")
            tasks[id] = Task(id, title, line, _prose(fields), story.passes, files, needs, lists_needs=True)
        return list(tasks.values())

    def is_done(self, part: Part) -> bool:
        return self._value(part.id, "passes") is True

    def marked(self, id: str, done: bool) -> str:
        text = self.outline.source
        return _set(text, self._span(id), "passes", done) if done or self._value(id, "passes") else text

    def criteria(self) -> dict[str, list[Clause]]:
        found = {}
        for part in self.parts:
            texts = list(filter(None, self._stories[part.id].acceptancecriteria)) or [AS_DESCRIBED]
            found[part.id] = [criterion(self.outline, part.start, text) for text in texts]
        return found

    def background(self) -> str:
        skipped = ("userstories", "branchname")
        return _prose({key: value for key, value in self._data.items() if plain_key(key) not in skipped})


class Taskmaster(_Json):
    """A task is built whole, with its subtasks."""

    kind, noun = "Taskmaster's tasks", "task"

    def recognise(self) -> list[Part]:
        data, text = self._load(), self.outline.source
        self._tags = [tag for tag in data if _list_at(text, (plain_key(tag), "tasks"))]
        if not data or _list_at(text, Ralph.path) or not (self._tags or _list_at(text, ("tasks",))):
            return []
        self._tag = self._current() if self._tags else ""
        self.path = (plain_key(self._tag), "tasks") if self._tag else ("tasks",)
        entries = self._entries(_Task)
        self._tasks = {task.id: task for _, task in entries}
        return self.outline.without_recaps([Part(task.id, "", p.start, p.end) for p, task in entries])

    def _current(self) -> str:
        self.companions = self.beside("../state.json") if len(self._tags) > 1 else []
        states = [load_json(each.source, each.name) for each in self.companions]
        chosen = [state.get("currentTag") for state in states if isinstance(state, dict)]
        if tag := next((tag for tag in chosen or ["master"] if tag in self._tags), None):
            return str(tag)
        if len(self._tags) == 1:
            return self._tags[0]
        cure = "Choose one with `task-master use-tag`, and commit state.json."
        raise self.outline.error(0, f"it is not said which tag to build: {listed(self._tags)}. {cure}")

    def _needs(self, task: _Task) -> list[str]:
        """A subtask's `2` is its sibling. Its `3.2` is a part of Task 3, which counts if it is earlier."""
        named = (id.partition(".")[0] for sub in task.subtasks for id in sub.dependson or () if "." in id)
        ids = [*self._tasks]
        earlier = [id for id in named if id in ids[: ids.index(task.id)]]
        own = (id if id in self._tasks else id.partition(".")[0] for id in task.dependson or ())
        moot = {task.id, *(id for id, each in self._tasks.items() if each.status == "cancelled")}
        return [id for id in dict.fromkeys([*own, *earlier]) if id not in moot]

    def read(self) -> list[Task]:
        tasks = []
        for part in sorted(self.parts, key=lambda part: get_args(_Rank).index(self._tasks[part.id].priority)):
            task = self._tasks[part.id]
            texts = [task.description, task.details]
            for sub in (sub for sub in task.subtasks if sub.status not in _SHELVED):
                state = " (done already)" if sub.status in _DONE else ""
                texts += [f"Subtask {sub.id}{state}: {sub.title}", sub.description, sub.details]
            body, needs = "\n\n".join(filter(None, texts)), tuple(self._needs(task))
            files, done = mentioned([task.title, *body.split("\n")]), task.status in _DONE
            tasks.append(Task(task.id, titled(task.title), part.start, body, done, files, needs, False, True))
        shelved = {id for id, task in self._tasks.items() if task.status in _SHELVED}
        while more := {t.id for t in tasks if not (t.done or shelved.isdisjoint(t.needs))} - shelved:
            shelved |= more
        if len(shelved) == len(tasks):
            raise self.outline.error(
                tasks[0].line, "every task is deferred or cancelled. Set one to pending."
            )
        return [task.without(shelved) for task in tasks if task.id not in shelved]

    def is_done(self, part: Part) -> bool:
        return self._value(part.id, "status") in _DONE

    def marked(self, id: str, done: bool) -> str:
        text, span = self.outline.source, self._span(id)
        subtasks = _list_at(text[span.start : span.end], ("subtasks",)) if done else []
        own = text[span.start : span.end]
        for member, sub in reversed([*zip(subtasks, self._tasks[id].subtasks, strict=False)]):
            own = own if sub.status in (*_DONE, *_SHELVED) else _set(own, member, "status", "done")
        own = _set(own, _Member("", 0, len(own)), "status", "done" if done else "pending")
        return text[: span.start] + own + text[span.end :]

    def criteria(self) -> dict[str, list[Clause]]:
        found = {}
        for id, task in self.tasks.items():
            whole, texts = self._tasks[id], []
            for each in (whole, *(sub for sub in whole.subtasks if sub.status not in _SHELVED)):
                more = each.acceptancecriteria
                texts += [each.teststrategy, *([more] if isinstance(more, str) else more)]
            own = [criterion(self.outline, task.line, text) for text in dict.fromkeys(texts) if text]
            found[id] = [*own, described(task.line, is_checked=any(clause.checks for clause in own))]
        return found

    def background(self) -> str:
        return ""

    def warnings(self) -> list[str]:
        others = [tag for tag in self._tags if tag != self._tag]
        left = [id for id in self._tasks if id not in self.tasks]
        why = "deferred, cancelled, or waiting for a deferred one"
        found = [f"only the tag {self._tag} is built, and not {listed(others)}."] if others else []
        return found + ([f"task(s) {listed(left, 50)} are not built, being {why}."] if left else [])


def _key(written: str) -> str:
    return _SYNONYMS.get(plain_key(written), plain_key(written))


def _prose(fields: dict[str, Any]) -> str:
    shown = {k: v if isinstance(v, str) else json.dumps(v, ensure_ascii=False) for k, v in fields.items()}
    return "\n\n".join(f"{key.capitalize()}: {value}" for key, value in shown.items() if fields[key])


def _members(text: str, start: int) -> Iterator[_Member]:
    """Each value of the valid JSON object or array at `start`."""
    decoder, at, key = json.JSONDecoder(), start + 1, None
    while (gap := _BETWEEN.match(text, at)) and text[gap.end()] not in "]}":
        value, at = decoder.raw_decode(text, gap.end())
        if text[start] == "{" and key is None:
            key = plain_key(value)
        else:
            yield _Member(key or "", gap.end(), at)
            key = None


def _member(text: str, start: int, key: str) -> _Member | None:
    return {each.key: each for each in _members(text, start)}.get(key) if text[start] == "{" else None


@lru_cache(maxsize=4)
def _list_at(text: str, path: tuple[str, ...]) -> list[_Member]:
    """The entries of the list that these keys lead to in a valid object. Empty if there is none."""
    at = text.index("{")
    for key in path:
        if not (found := _member(text, at, key)):
            return []
        at = found.start
    return list(_members(text, at)) if text[at] == "[" else []


def _set(text: str, entry: _Member, key: str, value: object) -> str:
    """With one key of an object set, and every other character as it was."""
    if found := _member(text, entry.start, key):
        return text[: found.start] + json.dumps(value) + text[found.end :]
    end = len(text[: entry.end - 1].rstrip())
    return f'{text[:end]}, "{key}": {json.dumps(value)}{text[end:]}'
