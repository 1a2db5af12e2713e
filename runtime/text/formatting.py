"""Amounts and lists in words, and others' text made plain. `status` imports this, so it stays light."""

import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pydantic import ValidationError

_ESCAPES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b]*(?:\x07|\x1b\\)|\x1b\([A-Z]")
_ACTED_ON = re.compile(
    r"(?:@|[#!](?=\d)|\bG[HL]-(?=\d)|:(?=//)|\bwww(?=\.)|/(?:issues|pull|merge_requests)/(?=\d)"
    r"|\b(?:clos|fix|resolv|implement|complet)[a-z]{0,3}(?=:? +(?:issues? +)?[a-z]\w{1,20}-\d)"
    r"|#(?=close|resolve|done|comment)"  # Jira's commands
    r"|\[(?=(?:skip|no) (?:ci|actions)\]|(?:ci|actions) skip\]))(?!\u200b)",
    re.I,
)


def defused(text: str) -> str:
    """Text that makes a forge close no issue, notify nobody and skip no CI run.

    Forges ignore backslashes and backticks here, so each trigger is broken with a zero-width space.
    """
    return _ACTED_ON.sub("\\g<0>\u200b", text)


def count(amount: int, noun: str) -> str:
    return f"1 {noun}" if amount == 1 else f"{amount:,} {noun}s"


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60} h {minutes % 60} min"
    return f"{minutes} min {rest} s" if minutes else f"{rest} s"


def number(value: float | None) -> str:
    return "–" if value is None else f"{value:,.0f}" if 1e4 <= abs(value) < 1e15 else f"{value + 0:.4g}"


def pair(before: float, after: float) -> tuple[str, str]:
    """With as many digits as it takes to tell the two apart."""
    if before == after or number(before) != number(after):
        return number(before), number(after)
    digits = next(n for n in range(5, 18) if f"{before:.{n}g}" != f"{after:.{n}g}")
    return f"{before:,.{digits}g}", f"{after:,.{digits}g}"


def sides(row: Mapping[str, Any]) -> list[str]:
    """A row of a summary's `numbers`, before and after. A short time is put in a unit that suits it."""
    unit, scale = row.get("unit", ""), 1.0
    for smaller in ("ms", "µs", "ns") if unit == "s" else ():
        if row["baseline"] * scale < 1:
            unit, scale = smaller, scale * 1000
    return [f"{text} {unit}".strip() for text in pair(row["baseline"] * scale, row["final"] * scale)]


def change(row: Mapping[str, Any]) -> str:
    before, after, (low, high) = row["baseline"], row["final"], row.get("interval") or (0, 0)
    share = f"{(after - before) / abs(before):+.1%}" if before and before != after else ""
    if low == high:
        return share
    return f"{share} (within the noise)" if low <= 0 <= high else f"{share} ({low:+.1%} to {high:+.1%})"


def gain_in_words(gain: Mapping[str, float]) -> str:
    spread = f"; 95% interval {number(gain['low'])} to {number(gain['high'])}, from {gain['pairs']} pairs"
    scores, is_exact = " -> ".join(pair(gain["before"], gain["after"])), gain["low"] == gain["high"]
    return f"{scores} (gain {number(gain['mean'])}{'' if is_exact else spread})"


def listed(names: Sequence[str], limit: int = 6) -> str:
    return ", ".join(names[:limit]) + (f" and {len(names) - limit} more" if len(names) > limit else "")


def uncoloured(text: str) -> str:
    """Without a terminal's escape sequences."""
    return _ESCAPES.sub("", text)


def cell(text: str) -> str:
    """One line of Markdown in which the text can start no cell, link or tag. `my_name` stays as it is."""
    markup = r"[\\`*\[<|]|^>|\b_+|(?<!_)_+\b"
    return re.sub(markup, lambda found: "\\" + "\\".join(found[0]), " ".join(text.split()))


def first_problem(error: "ValidationError") -> str:
    """As `where: what`."""
    problem = error.errors()[0]
    return f"{'.'.join(map(str, problem['loc'])) or 'the top level'}: {problem['msg']}"
