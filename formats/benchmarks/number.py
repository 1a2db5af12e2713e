"""Choose the one number that counts in a command's output, and give it in the baseline's unit."""

import math
import re
from typing import NamedTuple

from hillgraph.formats.benchmarks import headings, named_lines, named_numbers, units_of_measure
from hillgraph.runtime.text.files import clip
from hillgraph.runtime.text.formatting import listed, uncoloured
from hillgraph.runtime.text.masking import mask

# Digits inside a name, as in `p95` or `file2.py`, are no number.
_TOKEN = re.compile(r"(?<![\w.,])(?<![A-Za-z]-)[-+]?(?:\d[\d,.]*\d|\d|\.\d+)(?:[eE][-+]?\d+)?")
_NOT_FINITE = re.compile(r"(?<![\w./])(nan|inf|infinity)(?![\w./])", re.I)
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?")
_ADVICE = "Print one number last, or set `metric.name` or `extract_pattern`."
# The line with which go test, yarn, Gradle, make or an idle pytest ends.
_SIGN_OFF = re.compile(
    r"^(ok|FAIL)\s+\S+\s+[\d.]+s\b.*\Z|^yarn run v(?s:.*)Done in \S+\Z"
    r"|^(BUILD SUCCESSFUL|\W*no tests ran) in .*\Z|^g?make(\[\d+\])?: Leaving directory .*\Z",
    re.M,
)
MAX_NAMES = 20


class NoNumber(Exception):
    """The output holds no number that can be read without a guess."""


class Form(NamedTuple):
    """How the baseline printed its number. Every other measurement is read in the same terms."""

    unit: str = ""
    name: str = ""
    others: tuple[str, ...] = ()  # the named numbers just above it
    heading: str = ""  # the unit of a bare number, where it was printed somewhere else


def _plain(output: str) -> str:
    return uncoloured(output).replace("\u2212", "-")


def pick(output: str, pattern: str | None = None) -> str:
    """Where the number should be: the pattern's last match and the unit after it, or else the last line."""
    text = _plain(output)
    if pattern:
        found = ""
        for match in re.finditer(pattern, text, re.M):
            group = 1 if match.re.groups else 0
            found = match[group] or ""
            if found[-1:].isdigit() and (unit := units_of_measure.UNIT.match(text, match.end(group))):
                found += unit[0]
        text = found
    return next((line.strip() for line in reversed(text.splitlines()) if line.strip()), "")


def names(output: str) -> list[str]:
    """The last `MAX_NAMES` named numbers, for the report. The samples in a JSON list are left out."""
    found = named_numbers(_plain(output))
    numeric = (name for name, text in found.items() if _TOKEN.match(text.removeprefix("$")))

    def is_sample(name: str) -> bool:
        parent, dot, last = name.rpartition(".")
        return last.isdigit() and f"{parent}{dot}0" in found

    return [name for name in numeric if not is_sample(name)][-MAX_NAMES:]


def pick_named(output: str, name: str) -> str:
    found = named_numbers(_plain(output))
    for spelling in (name, re.sub(r"\[(\d+)\]", r".\1", name).strip(".")):  # as jq writes a path
        if found.get(spelling):
            return found[spelling]
    known = f" It names {listed(known_names, 12)}." if (known_names := names(output)) else ""
    raise NoNumber(f"no line such as `{name}: 1`, and no such number in JSON, is in its output.{known}")


def read_number(line: str) -> float:
    shown = repr(clip(mask(line), 120))
    if not line:
        raise NoNumber("it printed nothing, or nothing that `extract_pattern` matches.")
    if _NOT_FINITE.search(line):
        raise NoNumber(f"{shown} is not a finite number.")
    tokens = _TOKEN.findall(line)
    if len(tokens) != 1:
        raise NoNumber(f"{shown} holds {len(tokens) or 'no'} numbers. {_ADVICE}")
    if re.search(rf"{re.escape(tokens[0])}[A-Za-z_]+\d", line):
        raise NoNumber(f"{shown} is ambiguous: its digits are split by letters. {_ADVICE}")
    try:
        value = float(tokens[0].replace(",", "") if _GROUPED.fullmatch(tokens[0]) else tokens[0])
    except ValueError:
        raise NoNumber(f"{tokens[0][:40]!r} is ambiguous: use a decimal point. {_ADVICE}") from None
    if not math.isfinite(value):
        raise NoNumber(f"{shown} is not a finite number.")
    return value


def read(
    output: str, name: str | None, pattern: str | None, baseline: Form | None, piped: str = ""
) -> tuple[float, Form]:
    """The number in the baseline's unit, and its form. `piped` is what a pipeline made the output from."""
    last, *others = ([] if name or pattern else named_lines.closing_names(_plain(output))) or [""]
    if baseline and baseline.name and last != baseline.name and (last or baseline.others):
        name = baseline.name  # a change that reorders the output must not have another number read
    line = pick_named(output, name) if name else pick(output, pattern)
    if not (name or pattern) and _SIGN_OFF.search(_plain(output).rstrip()):
        raise NoNumber(
            f"its last line, {clip(mask(line), 120)!r}, only says that the tool is done, and no "
            f"benchmark's result is above it. {_ADVICE}"
        )
    value, token = read_number(line), _TOKEN.search(line)
    assert token
    found = units_of_measure.UNIT.match(line, token.end())
    heading = "" if found else headings.unit_of(token[0], _plain(f"{piped}\n{output[-100_000:]}"))
    form = Form(found[1] if found else "", last, tuple(reversed(others)), heading)
    if baseline is None or not (value or form.unit):
        return value, form  # a bare 0 is the same in every unit
    if heading and baseline.heading:
        return converted(value, heading, baseline.heading), form
    return converted(value, form.unit, baseline.unit), form


def converted(value: float, new: str, old: str) -> float:
    if new == old:
        return value
    factor = units_of_measure.factor(new, old)
    if factor is None or not math.isfinite(value * factor):
        new, old = (f"`{unit}`" if unit else "no unit" for unit in (new, old))
        raise NoNumber(f"it printed {new} where the baseline printed {old}, and the two cannot be compared.")
    return float(f"{value * factor:.14g}")
