"""Read the one number that a command printed."""

import math
import re

from hillgraph.runtime.files import clip

_ESCAPES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b]*(?:\x07|\x1b\\)|\x1b\([A-Z]")
# Digits inside a name, as in `p95` or `file2.py`, are no number.
_TOKEN = re.compile(r"(?<![\w.,])(?<![A-Za-z]-)[-+]?(?:\d[\d,.]*\d|\d|\.\d+)(?:[eE][-+]?\d+)?")
_NOT_FINITE = re.compile(r"(?<![\w./])(nan|inf|infinity)(?![\w./])", re.I)
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?")
_ADVICE = "Print one number last, or set `extract_pattern`."


class NoNumber(Exception):
    pass


def read_number(output: str, pattern: str | None = None) -> float:
    text = _ESCAPES.sub("", output).replace("\u2212", "-")
    if pattern:
        found = list(re.finditer(pattern, text, re.M))
        if not found:
            raise NoNumber(f"`extract_pattern` matches nothing in {clip(text.strip(), 200)!r}.")
        text = found[-1][1 if found[-1].re.groups else 0] or ""
    line = next((line.strip() for line in reversed(text.splitlines()) if line.strip()), "")
    shown = repr(clip(line, 120))
    if not line:
        raise NoNumber(f"it printed nothing. {_ADVICE}")
    if _NOT_FINITE.search(line):
        raise NoNumber(f"{shown} is not a finite number.")
    tokens = _TOKEN.findall(line)
    if len(tokens) != 1:
        raise NoNumber(f"its last line, {shown}, holds {len(tokens) or 'no'} numbers. {_ADVICE}")
    try:
        value = float(tokens[0].replace(",", "") if _GROUPED.fullmatch(tokens[0]) else tokens[0])
    except ValueError:
        raise NoNumber(f"{tokens[0][:40]!r} is ambiguous: use a decimal point. {_ADVICE}") from None
    if not math.isfinite(value):
        raise NoNumber(f"{shown} is not a finite number.")
    return value
