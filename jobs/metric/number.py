"""Read the one number that a command printed."""

import math
import re

from hillgraph.runtime.files import clip
from hillgraph.runtime.wording import uncoloured

# Digits inside a name, as in `p95` or `file2.py`, are no number.
_TOKEN = re.compile(r"(?<![\w.,])(?<![A-Za-z]-)[-+]?(?:\d[\d,.]*\d|\d|\.\d+)(?:[eE][-+]?\d+)?")
_NOT_FINITE = re.compile(r"(?<![\w./])(nan|inf|infinity)(?![\w./])", re.I)
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?")
_ADVICE = "Print one number last, or set `extract_pattern`."


class NoNumber(Exception):
    pass


def pick(output: str, pattern: str | None = None) -> str:
    """Where the number should be: the pattern's last match, or else the last line."""
    text = uncoloured(output).replace("\u2212", "-")
    if pattern:
        matches = [match[1 if match.re.groups else 0] for match in re.finditer(pattern, text, re.M)]
        text = matches[-1] or "" if matches else ""
    return next((line.strip() for line in reversed(text.splitlines()) if line.strip()), "")


def read_number(line: str) -> float:
    shown = repr(clip(line, 120))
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
