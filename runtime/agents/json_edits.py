"""Editing for a model that cannot call tools: it is shown the files, and answers with JSON."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hillgraph.prompts import render
from hillgraph.runtime.agents import tools
from hillgraph.runtime.agents.brief import Ask, Edit, object_schema
from hillgraph.runtime.errors import CallFailed, InputError
from hillgraph.runtime.text.masking import mask_file

WHOLE_FILE_LINES = 60  # up to here a file is rewritten whole, which weak models get right most often
AROUND = 12


def _excerpt(path: str, lines: list[str], task: str, room: int) -> str:
    """Numbered lines: all if they fit, else those around the lines that the task points at."""
    wanted: Sequence[int] = range(len(lines))
    if sum(map(len, lines)) + 6 * len(lines) > room:
        pointed = [int(n) - 1 for n in re.findall(rf"{re.escape(path)}(?::|\", line |\()(\d+)", task)]
        near = (i for n in pointed for i in range(max(n - AROUND, 0), min(n + AROUND, len(lines))))
        wanted = list(dict.fromkeys(near)) or wanted
    kept = []
    for i in wanted:
        room -= len(lines[i]) + 6
        if room > 0:
            kept.append(i)
    return "\n".join(f"{i + 1}| {lines[i]}" for i in sorted(kept))


def _schema(paths: list[str], whole: bool) -> dict[str, Any]:
    span = {} if whole else {"first_line": {"type": "integer"}, "last_line": {"type": "integer"}}
    edit = object_schema(path={"enum": paths}, **span, text={"type": "string"})
    edits = {"type": "array", "items": edit, "maxItems": len(paths) if whole else 8}
    return object_schema(description={"type": "string", "maxLength": 200}, edits=edits)


def propose(task: str, root: Path, paths: Sequence[str], ask: Ask, *, aim: str, small: bool) -> Edit:
    """`small` is for a model that reads slowly, and loses its way among several files."""
    texts: dict[str, str] = {}
    room, most = (3_000, 1) if small else (60_000, 12)  # characters and files
    left = room
    for path in paths[:200]:
        try:
            text = tools.text_of(root, path) if (root / path).exists() else ""
        except InputError:
            continue
        if len(texts) < most and (not texts or len(text) <= left):
            texts[path] = text
            left -= len(text)
    if not texts:
        raise CallFailed("no file in scope is text that the model can be shown")
    whole = left >= 0 and all(text.count("\n") <= WHOLE_FILE_LINES for text in texts.values())
    excerpts = {path: _excerpt(path, text.split("\n"), task, room + 4000) for path, text in texts.items()}
    shown = {path: mask_file(text) for path, text in (texts if whole else excerpts).items()}
    prompt = render("structured_edit", task=task, aim=aim, files=shown, whole=whole)
    answer = ask(prompt, _schema([*texts], whole))
    try:
        edited = _applied(answer["edits"], texts, whole)
        files = {path: tools.encoded(root, path, text) for path, text in edited.items()}
    except (LookupError, TypeError, ValueError, AttributeError, InputError) as error:
        raise CallFailed(f"the edit cannot be applied: {type(error).__name__}: {error}") from None
    return Edit(files, str(answer["description"]))


def _applied(edits: list[dict[str, Any]], texts: dict[str, str], whole: bool) -> dict[str, str]:
    if whole:
        return {edit["path"]: edit["text"].rstrip("\n") + "\n" for edit in edits}
    edited: dict[str, str] = {}
    ceiling: dict[str, int] = {}
    spans = {(edit["first_line"], edit["last_line"], edit["path"], edit["text"]) for edit in edits}
    for first, last, path, text in sorted(spans, reverse=True):  # bottom up, so the numbers hold
        lines = edited.get(path, texts[path]).split("\n")
        if not 0 <= first - 1 <= last <= ceiling.get(path, len(lines)):
            raise ValueError(f"lines {first}-{last} of {path} do not exist, or overlap another edit")
        lines[first - 1 : last] = text.removesuffix("\n").split("\n") if text else []
        edited[path], ceiling[path] = "\n".join(lines), first - 1
    return edited
