"""Sections such as `Validation Commands` and `Success criteria`, which say when the work is finished."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from hillgraph.formats.plans.commands import ACTS, PREPARES, as_check, command_in, script, steps_in
from hillgraph.formats.plans.outline import Outline, Part, depth, heading, item_in, label, says_none
from hillgraph.formats.plans.tasks import PASSES, Clause

_CRITERIA = r"(acceptance|success|exit|completion) criteri\w+|acceptance|done when|definition of done"
_COMMANDS = r"((automated|manual) )?(validation|verification)( commands?| checklist| steps| and acceptance)?"
_TITLE = re.compile(rf"((final|overall) )?({_CRITERIA}|(?P<commands>{_COMMANDS}|test commands?))( \(.*)?")
_ONLY_A_COMMAND = re.compile(
    r"(?i)(?:(?P<name>[^`]{1,60}:)\** |run )?(?P<command>`[^`]+`)"
    r"(?P<passes> (?:must |should |all )?(?:pass(?:es)?|succeeds?|exits 0|is clean)(?: cleanly)?)?\.?"
)
_INTRODUCES = re.compile(r"(?i).*:\W*$|\W*(run|all of|each of|these|the following)\b[^`]{0,80}$")


def validation_criteria(outline: Outline, lines: Sequence[tuple[int, str]]) -> list[Clause]:
    """The criteria in such sections among these lines. A section ends with its level, or at a gap."""
    given, end, found = dict(lines), 0, list[Clause]()
    for start, line in lines:
        key, value = label(line)
        if start >= end and not (value or item_in(line)["bullet"]) and (title := _TITLE.fullmatch(key)):
            level = (heading(line) or (7, ""))[0]
            ends = (i for i, text in outline.prose(start + 1) if i not in given or depth(text) <= level)
            end = next(ends, len(outline.lines))
            found += criteria_in(outline, Part("", "", start, end), bool(title["commands"]))
    return sorted(found, key=lambda clause: clause.lines[0])


def criteria_in(outline: Outline, part: Part, lists_commands: bool = False) -> Iterator[Clause]:
    """Each item, paragraph and block of commands under a part's first line."""
    steps = [s for s in steps_in(outline, part) if not re.match(r"\s.*Check:", outline.lines[s.lines[0]])]
    yield from (clause for step in steps if (clause := step.criterion()))
    taken = {index for step in steps for index in step.lines}
    items: list[Clause] = []
    previous, indent = part.start, 0
    for index, line in [*outline.body(part), (part.end, "")]:
        if (fence := outline.fenced(previous + 1)) and fence[0] not in taken:
            block = [outline.lines[i].strip() for i in fence]
            if command := script([each for each in block if not PREPARES.search(each)]):
                yield _of_command(command, fence[0])
            else:
                items.append(Clause("\n".join(["This holds:", *block]), fence))
        follows, previous, item = bool(items) and items[-1].lines[-1] == index - 1, index, item_in(line)
        if index in taken or heading(line) or not re.search(r"\w", line):
            continue
        if items and (len(item["indent"]) > indent or (follows and not item["bullet"])):
            items[-1].text += f" {line.strip()}"
            items[-1].lines.append(index)
        elif item["bullet"] or not _INTRODUCES.match(line):
            indent = len(item["indent"])
            items.append(Clause(line[item.end() :], [index]))
    for clause in (item for item in items if not says_none(item.text)):
        text, _, check = clause.text.partition("Check: ")
        only = _ONLY_A_COMMAND.fullmatch(clause.text)
        is_command = only and (only["passes"] or lists_commands or re.search(r"pass", only["name"] or ""))
        with suppress(ValueError):  # then it is for the reviewer
            if check:
                checks = {clause.lines[-1]: command_in(check)}
                clause = replace(clause, text=text.rstrip(" -*") or PASSES, checks=checks)
            elif only and is_command:
                clause = _of_command(command_in(only["command"]), clause.lines[0])
        yield clause


def _of_command(command: str, line: int) -> Clause:
    if ACTS.search(command) or PREPARES.search(command) or not (check := as_check(command)):
        return Clause(f"`{command}` would succeed.", [line])
    return Clause(PASSES, [line], {line: check})
