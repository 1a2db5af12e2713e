"""What passes between a job and a mutator."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Edit:
    files: Mapping[str, bytes]
    description: str
    evidence: Sequence[str] = ()  # ids of the cards that it rests on
    data: Mapping[str, Any] = field(default_factory=dict)  # kept as `Change.data`


Ask = Callable[[str, dict[str, Any]], dict[str, Any]]
"""Put a prompt and a JSON Schema to the mutator's model. Raises `CallFailed` if no JSON comes back."""


@dataclass(frozen=True)
class Brief:
    """The graph adds the rules, the evidence and how to reply, and takes our keys out of `text`."""

    text: str
    files: Sequence[str] = ()  # shown to a model that has no tools, most useful first; may be new paths
    checks: Mapping[str, str] = field(default_factory=dict)  # commands that a model may run, by name
    patch: Callable[[Ask], Edit] | None = None
    """For a chat model, in place of free editing: the model chooses and code applies the change exactly.

    It may ask more than once, and raises `CallFailed` for an answer that cannot be applied.
    """
    profile: str = ""  # a command whose output on the best version is shown too


@dataclass(frozen=True)
class Excerpt:
    """The part of a hidden file that may change. The mutator finds it in that file's place."""

    text: str
    restored: Callable[[str], str]  # the whole file, from the edited text. Raises `InputError`.


@dataclass(frozen=True)
class Recall:
    """What one turn has of the run's memory."""

    history: Path
    notes: str
    learn: Callable[[str], None]  # takes the notes as the mutator left them, or only its new lines


def object_schema(**properties: object) -> dict[str, Any]:
    """The JSON Schema of an answer with just these fields."""
    shape = {"properties": properties, "required": [*properties], "additionalProperties": False}
    return {"type": "object", **shape}


def array_schema(items: object, least: int, most: int) -> dict[str, Any]:
    """Without bounds, a small model never ends."""
    return {"type": "array", "items": items, "minItems": least, "maxItems": most}
