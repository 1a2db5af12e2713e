"""promptfoo's config. Only its prompts are found here, and promptfoo itself reads the rest."""

import glob
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hillgraph.cases.cells import cell
from hillgraph.formats.cases.promptfoo import FILE
from hillgraph.formats.prompts.candidate import Candidate
from hillgraph.formats.prompts.yaml_edit import children
from hillgraph.runtime.apps.promptfoo import PROMPTFOO
from hillgraph.runtime.errors import InputError
from hillgraph.runtime.text.files import read_text
from hillgraph.runtime.text.structured import load_json, load_yaml

# What promptfoo acts on in a prompt: Nunjucks, a line between two prompts, and a reference.
_MARKUP = re.compile(
    r"\{#.*?#\}|\{%-?\s*(?:raw|verbatim).*?end(?:raw|verbatim)\s*-?%\}|\{%.*?%\}|\{\{.*?\}\}|\{[{%#]"
    r"|^[^\S\n]*---[^\S\n]*$|\A\s*(?:\w+://|exec:)\S*",
    re.S | re.M,
)
_REFERENCE = re.compile(r"\w+://|exec:|[^\s{]+(\.\w+(:[\w.]+)?|\*)\Z")
_TEXTS, _CHATS = (".txt", ".md", ".j2"), (".json", ".yaml", ".yml")


def markup(prompt: Candidate) -> list[str]:
    """An edit must keep this, as a new tag could read a test's answer. Variables alone may move."""
    tags = (re.sub(r"(?<=^\{\{)\s+|\s+(?=\}\}$)", "", tag.strip()) for tag in _MARKUP.findall(prompt.body))
    found = [tag for tag in tags if tag != "---" or prompt.path.endswith(".txt")]
    return sorted({*found}) if all(tag.startswith("{{") for tag in found) else found


def _data(path: Path) -> Any:
    return (load_json if path.suffix == ".json" else load_yaml)(read_text(path), path.name)


def _messages(data: Any, key: str = "") -> Iterator[tuple[str, str]]:
    """The key and the text of each message, and of any other string that has several words."""
    if isinstance(data, str) and key and (key.endswith(("content", "text")) or data.split()[1:]):
        yield key, data
    for step, child in children(data).items():
        yield from _messages(child, f"{key}.{step}".lstrip("."))


def _in_files(folder: Path, reference: str) -> Iterator[str]:
    names = glob.glob(reference.removeprefix(FILE), root_dir=folder, recursive=True)
    for file in sorted(folder / name for name in names):
        if file.suffix in _TEXTS:
            yield str(file)
        elif file.suffix in _CHATS:
            found = {key: text for key, text in _messages(_data(file)) if text.strip()}
            texts = (text for text in found.values() if text.startswith(FILE) and text.endswith(_TEXTS))
            own = [name for text in texts for name in _in_files(folder, text)]
            own += [f"{file}:{key}" for key, text in found.items() if _MARKUP.sub("", text).strip()]
            yield from own or (f"{file}:{key}" for key in found)


def _prompts(config: Path, prompts: Any) -> Iterator[str]:
    """Each text, as `prompt.candidate` names it. A prompt that a program makes runs as it is."""
    for step, entry in (children(prompts) or {"": prompts}).items():
        text = step if isinstance(prompts, dict) else cell(entry, "raw") or cell(entry, "id") or entry
        if isinstance(text, str) and _REFERENCE.match(text):
            yield from _in_files(config.parent, text)
        elif isinstance(text, str) and not isinstance(prompts, dict):
            yield f"{config}:prompts.{step}".rstrip(".") + (".raw" if isinstance(entry, dict) else "")


def read(path: Path, repo: Path) -> dict[str, Any]:
    if path.suffix.lower() not in _CHATS:
        raise InputError(f"{path.name}: a config that is a program cannot be run. Write it as YAML or JSON.")
    config = _data(path := path.resolve())
    if not (names := [os.path.relpath(name, repo) for name in _prompts(path, cell(config, "prompts"))]):
        kinds = f"a string, or a {', '.join(_TEXTS + _CHATS)} file that exists"
        raise InputError(f"{path.name}: none of its `prompts` is a text that could be improved: {kinds}.")
    prompt = {"candidate": [*dict.fromkeys(names)], "app": PROMPTFOO, "corpus": os.path.relpath(path, repo)}
    at_once = cell(config, "evaluateOptions.maxConcurrency") or 4
    return {"prompt": prompt, "workers": {"concurrency": at_once}}
