"""Find the benchmarks in what a command printed, and have the command run only some of them."""

import re
import shlex
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from hillgraph.formats.benchmarks import json_output
from hillgraph.formats.benchmarks.tools import GO, GOOGLE, PYTEST, TOOLS, Row
from hillgraph.formats.benchmarks.units_of_measure import factor
from hillgraph.runtime.text.formatting import uncoloured

MAX_LINE_CHARS = 1000  # of a tool's text
_THOUSANDS = re.compile(r",(?=\d{3}(?!\d))")


class Result(NamedTuple):
    tool: str
    name: str  # as the tool knows it
    values: list[tuple[float, str]]  # with their units. A name may be printed several times.


def _checked(reader: Callable[[Any], Iterator[Row]], given: Any) -> list[Row]:
    """None at all, if the reader was given something else."""
    with suppress(LookupError, TypeError, AttributeError, ValueError, OverflowError):
        return [
            Row(row.name.strip(), float(_THOUSANDS.sub("", str(row.value))), row.unit.strip(), row.group)
            for row in reader(given)
        ]
    return []


def _rows(output: str) -> Iterator[tuple[str, Row]]:
    documents: list[Any] = [*json_output.documents(output)]
    events = (each for each in documents if isinstance(each, dict) and "Action" in each)  # of `go test -json`
    output += "\n" + "".join(str(event.get("Output", "")) for event in events)
    text = "".join(f"{line[:MAX_LINE_CHARS].rstrip()}\n" for line in output.splitlines())
    for name, tool in TOOLS.items():
        exact = [row for each in documents for row in _checked(tool.json, each)]
        yield from ((name, row) for row in exact or _checked(tool.text, text))


def read(output: str) -> dict[str, Result]:
    """By name. A name that several groups use has the group in front of it."""
    rows, groups = [*_rows(uncoloured(output).replace("\ufeff", ""))], defaultdict(set)
    for _, row in rows:
        groups[row.name].add(row.group)
    found: dict[str, Result] = {}
    for tool, row in rows:
        name = f"{row.group} {row.name}" if len(groups[row.name]) > 1 else row.name.strip("# ") or tool
        found.setdefault(name, Result(tool, row.name, [])).values.append((float(row.value), row.unit))
    return found


def sign(unit: str) -> int:
    """1 for a rate, -1 for a time, a size or any cost of one operation, and 0 if the unit does not say."""
    what, _, per = unit.replace(" per ", "/").partition("/")
    if factor(per or "-", "s") or unit.lower() in ("hz", "fps", "qps", "rps"):
        return 1
    return -1 if factor(what, "s") or factor(what, "B") or per in ("op", "iter") else 0


def selecting(tool: str, command: str, names: Collection[str]) -> str | None:
    """The command, for these benchmarks and perhaps a few more, if the tool can be told so."""
    stems = sorted({re.split(r"[/\[]|-\d+$", name)[0].rpartition("::")[2] for name in names})
    if not all(stem.isidentifier() for stem in stems):
        return None
    either = "|".join(stems)
    if tool == PYTEST:
        return f"export PYTEST_ADDOPTS=\"$PYTEST_ADDOPTS -k '{' or '.join(stems)}'\"; {command}"
    if tool == GOOGLE:
        return f"export BENCHMARK_FILTER='({either})(/|$)'; {command}"
    flag = r"""(?<= )-bench[= ]("[^"]*"|'[^']*'|[\w.^$*/-]+)(?=\s|$)"""
    narrowed, found = re.subn(flag, f"-bench {shlex.quote(f'^({either})$')}", command)
    return narrowed if tool == GO and found else None
