"""JSON anywhere in the output, such as hyperfine's. A number's name is its path: `results.0.mean`."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

_START = re.compile(r'\{\s*"|^\[\s*[-{\[\d]', re.M)
MAX_FALSE_STARTS = 200


def documents(output: str) -> Iterator[Any]:
    at = failures = 0
    while failures < MAX_FALSE_STARTS and (start := _START.search(output, at)):
        try:
            document, at = json.JSONDecoder().raw_decode(output, start.start())
            yield document
        except (ValueError, RecursionError):
            at, failures = start.start() + 1, failures + 1


def numbers(output: str) -> dict[str, str]:
    """Every value counts, so that a later `null` or `[]` is not read as an earlier document's number."""
    found: dict[str, str] = {}
    for document in documents(output):
        with suppress(RecursionError):
            found.update(_values(document))
    return found


def _values(data: Any, path: str = "") -> Iterator[tuple[str, str]]:
    """By path, as text. That of a list or an object is empty."""
    if isinstance(data, dict | list):
        yield path[1:], ""
        for key, value in data.items() if isinstance(data, dict) else enumerate(data):
            yield from _values(value, f"{path}.{key}")
    else:
        yield path[1:], str(data)
