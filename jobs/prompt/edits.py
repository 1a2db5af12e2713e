"""Why an edit is refused before any worker runs."""

import re
from collections import Counter

from hillgraph.cases.case import Case
from hillgraph.formats.configs.promptfoo import markup
from hillgraph.formats.prompts.candidate import TEMPLATE_TAG, Candidate
from hillgraph.formats.prompts.embedded import Embedded
from hillgraph.jobs.prompt.setup import Setup
from hillgraph.jobs.protocol import Tree

_FENCED = re.compile(r"(`{3,}|~{3,}).*\n(`{3,}|~{3,})", re.S)


def refusal(setup: Setup, before: Tree, after: Tree, is_pruning: bool) -> str | None:
    old, new, settings = setup.candidate(before), setup.candidate(after), setup.settings
    if old.name != new.name:
        return f"only the text of {old.name} may change, and none of it may be emptied"
    for was, now in zip(old.members, new.members, strict=True):
        dropped = sorted({*TEMPLATE_TAG.findall(was.body)} - {*TEMPLATE_TAG.findall(now.body)})
        if problem := objection(was, now):
            return problem
        if setup.listing and markup(was) != markup(now):
            return f"the template tags, `---` lines and file references of {was.name} must stay as they are"
        if dropped and (settings.app or isinstance(was, Embedded)):
            return f"`{dropped[0]}` was dropped from {was.name}"
        if isinstance(was, Embedded) and isinstance(now, Embedded):
            if _outside(old, was.path) != _outside(new, was.path):
                return f"only the text of {old.name} may change, but more of {was.path} did"
            as_saved = _same_lines(before.read(was.path), after.read(was.path))
            if as_saved < _same_lines(was.text.encode(), now.text.encode()):
                return f"the line ends or the encoding of {was.path} changed"
            if was.is_format_string and not now.is_format_string:
                return f"{was.name} is a format string, so a literal brace in it must be doubled"
    if new.length > max(setup.max_chars, old.length):
        return f"the prompt grew to {new.length:,} characters, over prompt.max_chars ({setup.max_chars:,})"
    if is_pruning and new.length >= old.length:
        return "while pruning, a change must make the prompt shorter"
    if settings.app:
        is_same = [one.parts for one in old.members] == [one.parts for one in new.members]
        return "the prompts read exactly as before, so no case can show an effect" if is_same else None
    if new.model.name not in (old.model.name, *settings.worker_models):
        return f"prompt.worker_models has no worker for the model `{new.model.name}`"
    case = setup.corpus.tuning[0]
    if setup.worker(old).unit(case) == setup.worker(new).unit(case):
        return "workers would get exactly the same request, so no case can show an effect"
    return several_in_one(new, case)


def objection(before: Candidate, after: Candidate) -> str | None:
    """To the edit of one prompt, whatever its format."""
    if _FENCED.fullmatch(after.body.strip()) and not _FENCED.fullmatch(before.body.strip()):
        return "the prompt is wrapped in a code fence"
    if dropped := sorted(before.variables - after.variables):
        return f"the variable {{{dropped[0]}}} was dropped"
    if added := sorted(after.variables - before.variables):
        return f"{{{added[0]}}} is a new variable, which the prompt's caller does not fill"
    old, new = before.parts, after.parts
    paths = [path for path in {**old, **new} if old.get(path) != new.get(path)]
    if len(paths) > 1:
        return f"one patch a cycle, but this changes {', '.join(paths)}"
    path = paths[0] if paths else "body"
    if path == "extensions.evolution" or not path.startswith(("body", "model", "extensions")):
        return f"a patch may change the body, the model's name or temperature, or an extension, not {path}"
    return None


def several_in_one(candidate: Candidate, case: Case) -> str | None:
    """promptfoo splits a .txt file at `---`. With other cases, each part must take the input to count."""
    for prompt in (one for one in candidate.members if one.path.lower().endswith(".txt")):
        texts = filter(str.strip, re.split(r"(?m)^[^\S\n]*---[^\S\n]*$", prompt.body))
        parts = [Candidate(prompt.path, text) for text in texts]
        if parts[1:] and (case.assertions is not None or all(part.takes_input(case) for part in parts)):
            return f"{prompt.path} holds {len(parts)} prompts, as promptfoo reads its `---` lines"
    return None


def _outside(candidate: Candidate, path: str) -> list[str]:
    inside = [one for one in candidate.members if isinstance(one, Embedded) and one.path == path]
    edges = [0, *sorted(edge for one in inside for edge in one.span), None]
    return [inside[0].text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)]


def _same_lines(one: bytes, other: bytes) -> int:
    return (Counter(one.splitlines(True)) & Counter(other.splitlines(True))).total()
