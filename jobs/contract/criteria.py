"""What a task is held to when there is no contract: what the plan itself says of it."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from hillgraph.jobs.contract.clauses import PREFIXES, Clause, command_in, item_in, read_clauses
from hillgraph.jobs.contract.outline import HEAD, Outline, Part, heading, label

AS_DESCRIBED = "The task is done as its text in the plan describes."
_SECTION = re.compile(r"acceptance( criteri\w+)?|(success |exit )?criteria|done when|definition of done")
_CHECKED = re.compile(r"\bCheck:\**\s*`")
_EXPECTED = re.compile(r"(?i)[*_]*\bexpect(?:ed)?(?: result| outcome)?[*_]*:[*_]*")
_NONE_FAIL = r"\b(no|0|zero|without) (\w+ )?(errors?|fail\w*|warnings?)( or \w+)?"
_SUCCEEDS = re.compile(
    rf"(?i)\b(pass(es|ed|ing)?|succe\w+|green|clean(ly)?|compiles|exits?( code)? 0)\b|{_NONE_FAIL}"
)
_FAILS = re.compile(r"(?i)\bfail|error|\bred\b")
# An exit code cannot tell whether these hold.
_SAYS_MORE = re.compile(r"(?i)\b(print|output|show|return|contain|display|respon|except|but|not)")
# Steps that do something, or never end.
_ACTS = re.compile(
    r"\bgit (add|commit|push|checkout|switch|tag|merge)\b"
    r"|\b(npm|pnpm|yarn|bun|pip3?|uv|cargo|go) (install|i|add|get)\b"
    r"|(?<![\w./-])(dev|serve|runserver|start|deploy|publish|release|--watch|curl|docker|sudo)(?![\w./])"
    r"|\bcd [/~]"
)


def criterion(outline: Outline, index: int, text: str) -> Clause:
    """From one piece of text, which may end in a check."""
    if not (found := _CHECKED.search(text)):
        return Clause("", "criterion", "", " ".join(text.split()), [index])
    try:
        command = command_in(text[found.end() - 1 :].strip())
    except ValueError as error:
        raise outline.error(index, str(error)) from None
    wording = " ".join(text[: found.start()].split()).rstrip(" *-")
    return Clause("", "criterion", "", wording or AS_DESCRIBED, [index], {index: command})


def in_section(outline: Outline, part: Part) -> list[Clause]:
    """The criteria that a task lists, and the commands that it says must pass; or else its own text."""
    listed, taken = _listed(outline, part)
    commands: dict[str, int] = {}
    is_test_first = False
    if _CHECKED.search(part.title):
        commands[criterion(outline, part.start, part.title).check] = part.start
    for index, command, expected in _runs(outline, part):
        if _FAILS.search(re.sub(_NONE_FAIL, "", expected, flags=re.I)):
            is_test_first |= bool(re.search(r"test|spec|jest|mocha", command))
        elif index not in taken and _SUCCEEDS.search(expected) and not _SAYS_MORE.search(expected):
            commands.setdefault(command, index)
    clauses = [
        Clause("", "criterion", "", "This command passes.", [i], {i: each}) for each, i in commands.items()
    ]
    if not listed:  # beside a check, it is judged only if there is a reviewer
        clauses.append(Clause("", "constraint" if clauses else "criterion", "", AS_DESCRIBED, [part.start]))
    if is_test_first and commands:
        clauses.append(
            Clause("", "test requirement", "", "A test that fails without the change.", [part.start])
        )
    return [*listed, *clauses]


def numbered(found: dict[str, list[Clause]]) -> dict[str, list[Clause]]:
    """With an id for each. The plan's own ids stay, unless they would clash."""

    def counted(task: str, clauses: list[Clause], keep: bool) -> Iterator[Clause]:
        counts: Counter[str] = Counter()
        for clause in clauses:
            counts[clause.kind] += 1
            id = f"{PREFIXES[clause.kind]}-{task}.{counts[clause.kind]}"
            yield replace(clause, task=task, id=(keep and clause.id) or id)

    kept = {task: list(counted(task, clauses, True)) for task, clauses in found.items()}
    ids = [clause.id for clauses in kept.values() for clause in clauses]
    if len(ids) == len({*ids}):
        return kept
    return {task: list(counted(task, clauses, False)) for task, clauses in found.items()}


def _listed(outline: Outline, part: Part) -> tuple[list[Clause], set[int]]:
    """The items under a label such as `Acceptance criteria`, or with an id such as AC-1; and their lines."""
    lines: list[tuple[int, str]] = []
    margin: int | None = None  # a bullet that is indented no further than this ends the list
    for index, line in outline.prose(part.start + 1, part.end):
        item, (key, value) = item_in(line), label(line)
        indent = len(item["indent"].expandtabs(4))
        if _SECTION.fullmatch(key):
            margin = indent if item["bullet"] else -1
            lines += [(index, f"- {value}")] if value else []
            continue
        is_step = re.match(r"[*_]*step\s*\d", line[item.end() :], re.I)
        is_prose = line and not item["bullet"] and not indent and key != "check"
        if margin is not None and (
            heading(line) or is_step or is_prose or (item["bullet"] and indent <= margin)
        ):
            margin = None
        if margin is None and item["id"]:
            margin = indent
        if margin is not None:
            lines.append((index, line))
    clauses = read_clauses(outline, part.id, [(i, _apart(line)) for i, line in lines], "criterion")
    for clause in clauses:
        if not clause.checks and (whole := _whole(outline, clause)).checks:
            clause.text, clause.checks = whole.text, whole.checks
    return clauses, {index for index, _ in lines}


def _apart(line: str) -> str:
    """Without a check on the criterion's own line, which a contract would not allow."""
    return line if label(line)[0] == "check" else _CHECKED.split(line)[0]


def _whole(outline: Outline, clause: Clause) -> Clause:
    checked = (index for index in clause.lines if _CHECKED.search(outline.lines[index]))
    if (index := next(checked, None)) is None:
        return clause
    line = outline.lines[index]
    return criterion(outline, index, f"{clause.text} {line[len(_CHECKED.split(line)[0]) :]}")


def _runs(outline: Outline, part: Part) -> Iterator[tuple[int, str, str]]:
    """Each command that the task says to run, with its line and what it should do."""
    at, command, previous = 0, "", part.start
    for index, line in outline.prose(part.start + 1, part.end):
        if fence := outline.fenced(previous + 1):
            at, command = fence[0], _script([outline.lines[i].strip() for i in fence])
        previous = index
        said, *expected = _EXPECTED.split(line[: 10 * HEAD], maxsplit=1)
        key, value = label(said.rstrip(" ,;—–→-("))
        if key in ("run", "check", "verify", "verification"):
            at, command = index, ""
            with suppress(ValueError):  # it is prose, which the reviewer reads
                command = command_in(value)
            if command and key == "check":
                yield at, command, "".join(expected) or "passes"
                command = ""
            elif command and key != "run" and not expected and not _expects(outline, index + 1, part.end):
                expected = ["passes"]
        elif re.search(r"\w", said):
            command = ""
        if expected and command:
            if not _ACTS.search(command):
                yield at, command, expected[0]
            command = ""


def _expects(outline: Outline, start: int, end: int) -> bool:
    return bool(_EXPECTED.search(next((line[:HEAD] for _, line in outline.prose(start, end) if line), "")))


def _script(fence: list[str]) -> str:
    """A shell block's commands on one line, if they are plain enough for that."""
    lines = [line.removeprefix("$ ") for line in fence[1:-1] if line and not line.startswith("#")]
    is_shell = fence[0].strip("`~ ") in ("sh", "bash", "shell", "zsh", "")
    is_plain = not any(re.search(r"<<|\s#|[\\|&;{(]$|^(if|for|while|case)\b|`", line) for line in lines)
    with suppress(ValueError):
        return command_in(f"`{' && '.join(lines)}`") if is_shell and is_plain else ""
    return ""
