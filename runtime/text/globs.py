"""Path patterns, as users write them in scopes and seals."""

import posixpath
import re
from collections.abc import Iterable
from functools import lru_cache
from itertools import islice

from pathspec import PathSpec

from hillgraph.runtime.errors import InputError

MAX_PATTERNS = 100_000


def literal(path: str) -> str:
    """A pattern that matches this path and no other."""
    return "/" + re.sub(r"([\[\]*?!#\\{} ])", r"\\\1", path)


def comma_separated(patterns: str) -> list[str]:
    """A comma within braces or brackets belongs to its pattern. Each may stand in quotes."""
    pieces = (piece.strip() for piece in re.split(r"\n|(?<!\\),(?![^{]*\}|[^\[]*\])", patterns))
    return [re.sub(r"""^["'`“‘](.*)["'`”’]$""", r"\1", piece) for piece in pieces if piece]


def under(folder: str, pattern: str) -> str:
    """From the root, what `pattern` matches from `folder`."""
    if not folder:
        return pattern
    sign, rest = ("!", pattern[1:]) if pattern.startswith("!") else ("", pattern)
    at_any_depth = "/" not in rest.rstrip("/") and (sign or re.search("[*?]", rest)) and rest != "**"
    rest = f"**/{rest}" if at_any_depth else rest.lstrip("/")
    return sign + posixpath.normpath(f"{literal(folder)}/{rest}") + ("/" if rest.endswith("/") else "")


def _expanded(pattern: str) -> Iterable[str]:
    if braces := re.search(r"(?<!\\)\{([^{}]*,[^{}]*)\}", pattern):
        for choice in braces[1].split(","):
            yield from _expanded(pattern[: braces.start()] + choice + pattern[braces.end() :])
    elif pattern in (".", "./"):
        yield "**"
    elif pattern.startswith("./"):
        yield from _expanded(pattern[1:])
    else:
        yield (pattern := pattern if re.search(r"^[/!]|[*?]", pattern) else f"/{pattern}")
        if (plain := re.sub(r"(?<!\\)([\[\]])", r"\\\1", pattern)) != pattern:
            yield plain  # `app/[id]` is more often a folder's name than a choice of letters


@lru_cache(maxsize=256)
def _spec(patterns: tuple[str, ...]) -> PathSpec:  # type: ignore[type-arg]
    lines = (line for pattern in patterns for line in _expanded(pattern.strip()))
    try:
        return PathSpec.from_lines("gitignore", list(islice(lines, MAX_PATTERNS)))
    except (ValueError, re.error) as error:
        raise InputError(f"A path pattern is not valid: {error}. Write it like `src/**/*.py`.") from None


def matching(patterns: Iterable[str], paths: Iterable[str]) -> list[str]:
    """Gitignore rules, with `{a,b}` too. A name with no wildcard is relative to the root."""
    patterns = tuple(patterns)
    return list(filter(_spec(patterns).match_file, paths)) if patterns else []


def matches(patterns: Iterable[str], path: str) -> bool:
    return bool(matching(patterns, [path]))
