"""A task's files and dependencies, from its `Files:` and `Dependencies:` fields or from its prose."""

import posixpath
import re
from collections.abc import Collection, Iterable

from hillgraph.formats.plans.outline import BULLET, HEAD, ID, Outline, Part, label, task_id
from hillgraph.runtime.text.globs import comma_separated

_ACTIONS = {"create", "modify", "test", "tests", "delete", "remove", "update", "edit", "add", "new"}
_DEPENDS = {"dependencies", "dependency", "depends on", "depends", "blocked by"}
_FILE_LISTS = ("files", "file", "files changed", "files touched", "files affected", "affected files")
_FILES = {f"files to {action}": action for action in ("create", "modify", "change", "edit", "test", "delete")}
_FILES |= dict.fromkeys(_FILE_LISTS, "modify")
_FIELDS = {*_FILES, "complexity", "description", "status", *_DEPENDS}
_RUNS = re.compile(r"(pytest|python3?|node|npm|npx|pnpm|yarn|go|cargo|make|uv) ")  # a command, not a path
_LIST = rf"#?{ID}(?:(?:[\s,;&+/#–—-]|\b(?:and|to|through|tasks?))+{ID})*"
_PATH = re.compile(
    r"(?![A-Z]\w+\.js$)"  # not Node.js
    r"(?:[\w.@\[\]-]+/)*(?:Makefile|\.gitignore|[\w.\[\]-]+\.(?:py|[cm]?[jt]sx?|go|rs|rb|java|kt|swift|c|cc"
    r"|cpp|h|cs|php|sh|sql|vue|svelte|html|s?css|md|txt|json|ya?ml|toml|ini|cfg|mod|lock|prisma|proto))"
)
# A file that is only to be run, read or left alone is not the task's to change.
_HANDS_OFF = re.compile(
    r"(?i)pass(es|ing)?|green|run|verify|expected|see|per|never|not|don(’t)?|without|untouched|unchanged"
)


def _field(outline: Outline, part: Part, keys: Collection[str]) -> list[tuple[int, str]]:
    """A field's value, and the bullets under it."""
    found: list[tuple[int, str]] = []
    within = False
    for index, line in outline.body(part):
        key, value = label(line)
        bullet = re.match(rf"\s*{BULLET}(?!\[[ xX]\])", line[:HEAD])
        if key in keys:
            within = not value
            found.append((index, value))
        elif within and key not in _FIELDS and (bullet or key in _ACTIONS or line.startswith("|")):
            found.append((index, line[bullet.end() :] if bullet else line))
        elif line:
            within = False
            if key in _FIELDS:  # several fields may share a line
                inline = re.findall(r"\*\*([A-Za-z ]+)(?::\*\*|\*\*:)([^*|]*)", line[:HEAD])
                found += [(index, text) for name, text in inline if name.lower() in keys]
    return found


def listed_files(outline: Outline, part: Part) -> dict[str, str]:
    """Each path under `Files:`, with what the task does to it."""
    files: dict[str, str] = {}
    usual = "modify"
    for index, line in _field(outline, part, _FILES):
        action = usual = _FILES.get(label(outline.lines[index].rstrip())[0], usual)
        for piece in re.split(rf"(?i)\b({'|'.join(_ACTIONS)})[*_]*:[*_]*\s", f"{line[: 10 * HEAD]} "):
            if piece.lower() in _ACTIONS:
                action = {"tests": "test", "remove": "delete"}.get(piece.lower(), piece.lower())
                continue
            # What follows a path in brackets or after a dash is a remark, and may quote other names.
            piece = re.sub(r"\s\([^()]*\)|(?<=\S)\s+[-—–#]\s.*", "", piece)
            words = [word for word in re.split(r"[,;|\s]+", piece) if re.search(r"\w[./]|\.\w|file$", word)]
            quoted = re.findall("`([^`]+)`", piece)
            if quoted and _RUNS.match(quoted[0]):
                quoted, words = [], [word for word in quoted[0].split() if re.search(r"^\w.*[./]", word)]
            for written in (path for each in quoted or words for path in comma_separated(each)):
                path = re.sub(r"(::.*|:L?\d[-\d,–: L]*)$", "", written.strip()).replace("\\", "/")
                path = posixpath.normpath(path.rstrip(".") or ".")
                if path.split("/")[0] == "..":
                    raise outline.error(index, f"{written} is outside the repository. Name a path inside it.")
                files.setdefault(path.lstrip("/"), action)
    return files


def mentioned(lines: Iterable[str]) -> dict[str, str]:
    """The files that a task's prose speaks of changing."""
    files = {}
    for line in lines:
        for sentence in re.split(r"[.;]\s", re.split(r"(?i)\bcheck\**:", line[: 10 * HEAD])[0]):
            words = [word.rstrip(".:").removeprefix("./") for word in re.split(r"""[\s`'",()*]+""", sentence)]
            for at, word in enumerate(words := list(filter(None, words))):
                is_path = len(word) < 200 and _PATH.fullmatch(word) and ".." not in word.split("/")
                if is_path and not any(map(_HANDS_OFF.fullmatch, words[max(at - 4, 0) : at + 4])):
                    files[posixpath.normpath(word)] = "modify"
    return files


def listed_needs(outline: Outline, part: Part, own: str, ids: list[str]) -> list[str] | None:
    """The tasks under `Dependencies:`, for the task `own`. None if there is no such field."""
    needs: list[str] = []
    for index, line in (lines := _field(outline, part, _DEPENDS)):
        text = re.sub(part.noun, "task", re.sub(r"[*_`\[\]]", "", line[: 10 * HEAD]).lower())
        if re.match(r"\W*(none|no|nothing|n/?a|not|independent)\b", text):
            continue
        if re.match(r"all( (the )?(previous|prior|earlier|preceding|above|other))?( tasks|\W*$)", text):
            needs += ids[: ids.index(own)]
            continue
        bare = re.sub(r"\([^()]*\)", "", text).strip(" .")
        named = rf"\bt(?:asks?)?\s*({_LIST})"
        lists = [bare] if re.fullmatch(_LIST, bare) else re.findall(named, bare) or re.findall(named, text)
        span = rf"({ID})(?:\s*(?:[-–—]|to|through)\s*(?:task\s*)?({ID}))?"
        for first, last in re.findall(span, ", ".join(lists)):
            ends = []
            for id in map(task_id, (first, last or first)):
                found = [i for i, known in enumerate(ids) if f"{known}.".startswith(f"{id}.")]
                found = found or [i for i, known in enumerate(ids) if id.startswith(f"{known}.")]
                if not found:
                    raise outline.error(index, f"Task {own} depends on Task {id}, which is not in the plan.")
                ends += found
            # Only naming itself outright is a cycle: a range or a group may include the task.
            needs += [id for id in ids[min(ends) : max(ends) + 1] if id != own or (first, last) == (own, "")]
    return needs if lines else None
