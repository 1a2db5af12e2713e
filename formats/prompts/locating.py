"""From a name such as `prompt.md` or `app.py:NAME` to the prompt, in the class that reads its format."""

import posixpath
import re
from collections.abc import Callable, Sequence
from itertools import combinations

from hillgraph.formats.prompts import Runtime
from hillgraph.formats.prompts.agent_file import FRONT_MATTER, AgentFile, sidecar_of
from hillgraph.formats.prompts.candidate import Candidate
from hillgraph.formats.prompts.chat_file import ChatFile
from hillgraph.formats.prompts.embedded import Embedded
from hillgraph.formats.prompts.keyed_string import JsonString, YamlString
from hillgraph.formats.prompts.python_names import strings_in
from hillgraph.formats.prompts.python_string import PythonString, strings_at
from hillgraph.formats.prompts.several import Several
from hillgraph.runtime.errors import InputError
from hillgraph.runtime.text.formatting import listed

_HOLDERS: dict[str, Callable[[str, str, str], Embedded]] = {
    ".py": PythonString,
    ".yaml": YamlString,
    ".yml": YamlString,
    ".json": JsonString,
}
# Taken for one long prompt, such a file would be delivered broken.
_STRUCTURED = re.compile(
    r"\.([cm]?[jt]sx?|go|rs|java|kts?|scala|cs|rb|php|swift|c|cc|cpp|h|sh|lua|exs?|dart|pyi|pyw|ipynb"
    r"|toml|[ct]sv|ini|cfg|properties|env|json[5cl])"
)
_KEYED = re.compile(r"(.+?\.\w+)[ \xa0]*::?[ \xa0]*(.+)")


def load_candidate(
    name: str, read: Callable[[str], str | None], target: Runtime | None = None, profile: str | None = None
) -> Candidate:
    """Parse and validate. `read` gives a file's text, or None if there is no such file."""
    path, key = posixpath.normpath(name), ""
    if (text := read(path)) is None and (keyed := _KEYED.fullmatch(name)):
        text, key = read(path := posixpath.normpath(keyed[1])), keyed[2]
    if text is None:
        raise InputError(f"{path} is missing. Check the path; a run needs the file committed.")
    suffix, sidecar = posixpath.splitext(path)[1].lower(), sidecar_of(path)
    if _STRUCTURED.fullmatch(suffix) or (key and suffix not in _HOLDERS):
        advice = "Move the prompt to a text file, or to a string in Python, YAML or JSON."
        raise InputError(f"prompt.candidate: a prompt inside a {suffix} file cannot be edited. {advice}")
    if suffix == ".py" and not key:
        known = listed([f"{path}:{constant}" for constant in strings_in(text, path)])
        advice = f"Name the string that holds it, as `{path}:NAME`{f': {known}' if known else ''}."
        raise InputError(f"prompt.candidate: {path} is a program, not a prompt. {advice}")
    if suffix in _HOLDERS:
        if target or profile:
            what = "a string" if key else "a list of messages"
            raise InputError(f"{name} is {what}. A target and a profile are for agent files.")
        prompt: Candidate = _HOLDERS[suffix](path, text, key) if key else ChatFile(path, text)
        if suffix == ".py":
            if not (strings := strings_at(path, key, read)):
                advice = "Name the constant, the field or the keyword argument that holds its text."
                raise InputError(f"{path}: `{key}` is not made of strings in this repository. {advice}")
            prompt = together(strings)
    elif sidecar or target or profile or FRONT_MATTER.match(text):
        prompt = AgentFile(path, text, read(sidecar) if sidecar else None, target, profile)
    else:
        prompt = Candidate(path, text)
    prompt.check()
    return prompt


def together(named: Sequence[Candidate]) -> Candidate:
    """A constant that several prompts are built from counts once."""
    prompts = [*{member.name: member for one in named for member in one.members}.values()]
    for one, other in combinations(prompts, 2):
        are_apart = isinstance(one, Embedded) and isinstance(other, Embedded) and one.span != other.span
        if one.path == other.path and not are_apart:
            raise InputError(f"prompt.candidate: {one.name} and {other.name} overlap. Keep one.")
    return prompts[0] if len(prompts) == 1 else Several("", "", tuple(prompts))
