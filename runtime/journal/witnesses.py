"""What a challenger left, and what came of running it. Changing one changes the journal's format."""

import re
from typing import Literal, Self

from pydantic import BaseModel, Field, StrictBool

from hillgraph.runtime.journal.values import Text
from hillgraph.runtime.text.masking import mask

Finding = Literal["holds", "passes", "void"]
"""It passes before the change and fails after it; it passes on both; or it shows nothing."""


class Witness(BaseModel, frozen=True):
    attempt: int = Field(
        description="That it was written against. 0 for `compare`, or if a fork inherits it."
    )
    script: str
    claim: Text
    target: str = Field("", description="That it tests a demand of. The parent need not pass such a one.")
    finding: Finding | None = None
    note: Text = ""
    seconds: float = 0.0  # that it took to find that

    @property
    def name(self) -> str:
        return f"{self.attempt}/{self.script}"

    @property
    def is_timed(self) -> bool:
        return self.script.endswith(".timed.sh")

    @property
    def objection(self) -> str:
        return f"witness {self.name} holds: {self.claim}\n{self.note}"

    def is_named_in(self, text: str, *, briefly: bool = False) -> bool:
        """`briefly`: by its file's name alone."""
        name = self.script.rpartition("/")[2] if briefly else self.name
        return bool(re.search(rf"(?<![\w-]){re.escape(name)}", text))

    def found(self, finding: Finding, note: str) -> Self:
        return self.model_copy(update={"finding": finding, "note": mask(note)})


class Challenge(BaseModel, frozen=True):
    """A challenger's turn. It is journaled when the turn ends, and again when its scripts have been run."""

    by: Text
    turn: int = 1
    files: dict[str, str] = {}
    problem: Text = Field("", description="Why the turn is not whole, whatever its scripts show.")
    is_last: bool = Field(False, description="Another turn would fare no better.")
    witnesses: list[Witness] = []
    tree: str = Field("", description="That the scripts were run on.")

    @property
    def held(self) -> list[Witness]:
        return [witness for witness in self.witnesses if witness.finding == "holds"]

    @property
    def failure(self) -> str:
        """Why it says nothing of the change, if it does not. A challenger's word counts for nothing."""
        if self.held:
            return ""
        if self.problem or any(witness.finding == "passes" for witness in self.witnesses):
            return self.problem
        if not self.witnesses:
            return "the challenger wrote no script"
        if not (first := self.witnesses[0]).finding:
            return "its scripts were not run"
        return f"none of its scripts could be used. {first.script}: {first.note}"


class Dispute(BaseModel, frozen=True):
    """A mutator says that these witnesses show a difference that does not matter."""

    id: str  # of the question that a person is asked
    witnesses: list[str]
    reason: Text


class Ruling(BaseModel, frozen=True):
    """A reviewer's, on one witness that is disputed."""

    stands: StrictBool
    reason: Text = Field(min_length=1, max_length=4000)
