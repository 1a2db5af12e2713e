"""Word a commit's subject as the repository's own are worded."""

import re
from collections.abc import Callable, Sequence

_CONVENTIONAL = re.compile(r"(feat|fix|docs|style|refactor|perf|test|build|ci|chore|revert)(\(.*?\))?!?: ")
_PREFIX = re.compile(r"[\w./,-]+(\(.*?\))?!?: ")


def in_style(words: str, kind: str, area: str, earlier: Sequence[str]) -> str:
    """`kind` is a type of Conventional Commits, and `area` names the code, as in `parser: ...`."""

    def usually(holds: Callable[[str], object], subjects: Sequence[str] = earlier) -> bool:
        return 2 * sum(bool(holds(subject)) for subject in subjects) > len(subjects)

    if _PREFIX.match(words) and usually(_PREFIX.match):  # it has followed the examples
        return words
    bare = [_PREFIX.sub("", subject, count=1) for subject in earlier]
    words = _CONVENTIONAL.sub("", words, count=1).rstrip(".")
    if re.match(r"[A-Za-z][a-z]* ", words):  # and not a name, such as `parse_date` or HTTP
        first = words[0].lower() if usually(lambda subject: subject[:1].islower(), bare) else words[0].upper()
        words = first + words[1:]
    prefix = f"{kind}: " if usually(_CONVENTIONAL.match) else f"{area}: " if usually(_PREFIX.match) else ""
    stop = "." if usually(lambda subject: subject.endswith(".")) else ""
    return prefix + words + stop
