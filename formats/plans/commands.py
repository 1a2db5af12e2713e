"""Shell commands in a plan or a contract: `Check:` bullets, and steps written as `Run:` and `Expected:`."""

import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from hillgraph.formats.plans.outline import HEAD, Outline, Part, label
from hillgraph.formats.plans.tasks import PASSES, Clause
from hillgraph.runtime.execution.commandline import mistyped

CHECK_HELP = (
    "write a check as Check: `command`, on one line with nothing after it. Exit 0 means that it is met."
)
# Steps that commit or install, and those that reach outside the checkout or never end, are not run.
PREPARES = re.compile(
    r"\bgit (add|commit|push|checkout|switch|tag|merge)\b"
    r"|\b(npm|pnpm|yarn|bun|pip3?|uv|cargo|go) (install|i|add|get)\b"
)
ACTS = re.compile(
    r"(?<![\w./-])(dev|serve|runserver|start|deploy|publish|release|--watch|curl|docker|sudo)(?![\w./])"
    r"|\bcd [/~]"
)
_CODE = re.compile(r"(`+)(?!`)(.+?)(?<!`)\1(?!`)[\s.]*(?:(?:exits(?: with)? 0|passes|succeeds|\(.*\))\.?)?")
_ECHOES_FAILURE = re.compile(r"\|\| *echo\b[^&|;>)}]*($|&&|;(?! *(exit|false)))")
_GOOD = re.compile(r"(?i)(\w+ )?(ok|pass(ed)?|success|good)")
_EXPECTED = re.compile(r"(?i)[*_]*\bexpect(?:ed)?(?: result| outcome| output)?[*_]*:[*_]*|(?<=`) (?:→|->) ")
_NONE_FAIL = r"\b(no|0|zero|without) (\w+ )?(errors?|fail\w*|warnings?)( or \w+)?"
_SUCCEEDS = re.compile(
    rf"(?i)\b(pass(es|ed|ing)?|succe\w+|green|clean(ly)?|compiles|exits?( code)? 0)\b|{_NONE_FAIL}"
)
_FAILS = re.compile(r"(?i)\bfail|error|\bred\b")
# An exit code cannot tell whether these hold.
_SAYS_MORE = re.compile(r"(?i)\b(print|output|show|return|contain|display|respon|except|but|not)")
_RUNS_TESTS = re.compile(r"(?<!^)test|^test\w|spec|jest|mocha")  # and not the shell's `test`


def as_check(command: str, expected: str = "") -> str:
    """A command whose exit code is the answer: the `A` of `A && echo OK || echo NO`. Empty if none is."""
    if not _ECHOES_FAILURE.search(command):
        return command
    found = re.fullmatch(r"""((?:(?!\|\||;).)+?) && echo ["']?([^"'&|;]+)["']? \|\| echo [^&|;]*""", command)
    is_good = found and (found[2] == expected or (expected in ("", "passes") and _GOOD.fullmatch(found[2])))
    return found[1] if found and is_good else ""


def command_in(written: str, *, as_written: bool = False) -> str:
    """The command in a code span. Raises ValueError, with what to write."""
    match = _CODE.fullmatch(written) if len(written) <= 10 * HEAD else None
    if not match or not match[2].strip() or match[1] in re.findall("`+", match[2]):
        raise ValueError(CHECK_HELP)
    if problem := mistyped(match[2]):
        raise ValueError(f"in this check, {problem}")
    if not (command := match[2].strip() if as_written else as_check(match[2].strip())):
        raise ValueError(
            "this check cannot fail, because of its `|| echo`. Have it exit 0 only if it is met."
        )
    return command


def check_at(outline: Outline, index: int, written: str = "") -> str:
    """The command of the `Check:` on this line, or an error that names the line."""
    try:
        return command_in(written or label(outline.lines[index].rstrip())[1])
    except ValueError as error:
        raise outline.error(index, str(error)) from None


def script(fence: list[str]) -> str:
    """A shell block's commands on one line. Empty unless they are plain enough for that."""
    lines = [line.removeprefix("$ ") for line in fence[1:-1] if line and not line.startswith("#")]
    is_shell = fence[0].strip("`~ ") in ("sh", "bash", "shell", "zsh", "")
    is_plain = not any(re.search(r"<<|\s#|[\\|&;{(]$|^(if|for|while|case)\b|`", line) for line in lines)
    with suppress(ValueError):
        return command_in(f"`{' && '.join(lines)}`", as_written=True) if is_shell and is_plain else ""
    return ""


class Step(NamedTuple):
    lines: range
    command: str
    expected: str

    @property
    def fails(self) -> bool:
        return bool(_FAILS.search(re.sub(_NONE_FAIL, "", self.expected, flags=re.I)))

    @property
    def is_red_test(self) -> bool:
        """Whether it runs a test that should fail, because its code is not written yet."""
        before, *passing = _SUCCEEDS.split(self.expected, maxsplit=1)  # "All pass. If any fail, ..." is not
        return self.fails and ("FAIL" in before or not passing) and bool(_RUNS_TESTS.search(self.command))

    def criterion(self) -> Clause | None:
        """With a check where code can tell, and otherwise for the reviewer. None if it is not to hold."""
        command, expected, at = self.command, self.expected, self.lines[0]
        if self.is_red_test or re.match(r"(?i)\W*(fail|red\b)", expected) or PREPARES.search(command):
            return None
        quoted = re.fullmatch(r"(?:prints )?[`\"]([^`\"]+)[`\"]\.?", expected)
        word = quoted[1] if quoted else expected.rstrip(".")
        succeeds = _SUCCEEDS.search(expected) and not (self.fails or _SAYS_MORE.search(expected))
        check = "" if ACTS.search(command) else as_check(command, word)
        if check and (check != command or succeeds or (word == "OK" and _RUNS_TESTS.search(command))):
            return Clause(PASSES, [at], {at: check})
        if check and (quoted or re.search(rf"(echo |print\()[\"']?{re.escape(word)}\b", command)):
            has_line = (
                f"""printf '%s\\n' "$out" | sed 's/^ *//; s/ *$//' | grep -qxF -- {shlex.quote(word)}"""
            )
            ended = "" if word == "0" else " && [ $code = 0 ]"  # `grep -c` exits 1 when it counts 0
            check = f'out=$( ( {command} ) 2>&1 ); code=$?; echo "$out"; {has_line}{ended}'
            return Clause(f"`{command}` prints `{word}`.", [at], {at: check})
        return Clause(f"At its place among the steps, `{command}` gives: {expected}", [at])


def steps_in(outline: Outline, part: Part) -> Iterator[Step]:
    """Each command that this part says to run, with what it should do."""
    at, command, previous = 0, "", part.start
    for index, line in outline.body(part):
        if fence := outline.fenced(previous + 1):
            at, command = fence[0], script([outline.lines[i].strip() for i in fence])
        previous = index
        said, *expected = _EXPECTED.split(line[: 10 * HEAD], maxsplit=1)
        key, value = label(said.rstrip(" ,;—–→-("))
        if key in ("run", "check", "verify", "verification"):
            at, command = index, ""
            with suppress(ValueError):  # it is prose, which the reviewer reads
                command = command_in(value, as_written=True)
            following = next((text[:HEAD] for _, text in outline.prose(index + 1, part.end) if text), "")
            if key != "run" and not (expected or _EXPECTED.search(following)):
                expected = ["passes"]
        elif re.search(r"\w", said):
            command = ""
        if expected and command:
            said = expected[0].strip()
            below = [] if said else outline.fenced(index + 1) or outline.fenced(index + 2)
            shown = " ".join(outline.lines[i].strip() for i in below[1:-1]) or "see the task"
            yield Step(range(at, max([index, *below]) + 1), command, said or f"this output: {shown}")
            command = ""
