"""What counts as an answer to a run's question, wherever it is given."""

from collections.abc import Mapping
from typing import Any

MAX_WORDING_CHARS = 4000


def choices(question: Mapping[str, Any]) -> list[str]:
    return ["accept", "edit", "keep"] if question["kind"] == "amendment" else ["accept", "keep"]


def fits(question: Mapping[str, Any], choice: str, text: str) -> bool:
    """`text` is the new wording for `edit`, and may be the reason for `keep`."""
    return choice in choices(question) and (choice == "edit") <= len(text.strip()) <= MAX_WORDING_CHARS
