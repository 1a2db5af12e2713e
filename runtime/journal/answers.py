"""What counts as an answer to a run's question, wherever it is given."""

from collections.abc import Mapping
from typing import Any

MAX_WORDING_CHARS = 4000


def choices(question: Mapping[str, Any]) -> list[str]:
    return ["accept", "edit", "keep"] if question["kind"] == "amendment" else ["accept", "keep"]


def fits(question: Mapping[str, Any], choice: str, text: str) -> bool:
    return choice in choices(question) and (choice != "edit" or 0 < len(text.strip()) <= MAX_WORDING_CHARS)
