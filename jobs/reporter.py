"""What a job writes for people, and for later mutators. None of it decides anything."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from hillgraph.runtime.git.store import Tree
from hillgraph.runtime.journal.history import History
from hillgraph.runtime.journal.values import Attempt, Scorecard


@dataclass(frozen=True)
class Document:
    """A bookkeeping commit on the result branch."""

    message: str
    files: Mapping[str, bytes] = field(default_factory=dict)


class Reporter:
    title = ""  # of the work, for a pull request
    folds_documents = False  # into the accepted commit that they follow, while the search goes on

    def message(self, attempt: Attempt) -> str:
        """The commit message: asked for before the verdict, and again with it."""
        return f"{attempt.description}\n\nMade by hillgraph, as attempt {attempt.iteration}."

    def trace(self, card: Scorecard) -> str:
        """What a measurement printed, for later mutators to read. It must hold nothing hidden."""
        return ""

    def document(self, tree: Tree, history: History) -> Document | None:
        """The next bookkeeping commit that the result branch lacks. Asked until there is none."""
        return None

    def views(self, history: History, summary: Mapping[str, Any]) -> dict[str, str]:
        """Log files, by the path in the repository where the users of another tool look for them."""
        return {}

    def board(self, history: History) -> list[dict[str, str]]:
        """Rows of `id`, `title`, `state` and `note`, for a job that works through a list."""
        return []

    def closing(self, history: History) -> str:
        """Markdown to show at the end of a run, and in its report."""
        return ""
