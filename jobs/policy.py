"""The settings with which a job tunes the loop."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Policy:
    # What counts as a gain
    direction: Literal["higher", "lower"] = "higher"
    unit: str = "score"  # what a scorecard's `value` is, for people
    min_delta: float = 0.0
    min_share: float = 0.0  # as `min_delta`, but a share of the incumbent's score
    ties: Literal["reject", "keep"] = "reject"
    # When to stop. The config's values win.
    max_iterations: int = 20
    patience: int | None = None  # attempts in a row without a gain
    # How to measure
    baseline_rounds: int = 3  # measurements that must agree for the score to count as deterministic
    holdout: bool = False  # `units` can also measure the split "holdout"
    probe_advice: str = ""  # if set, the score must notice broken files, or this is the error
    build: str | None = None  # a command that is run once for each tree, before any unit
    installs: bool = False  # without `workspace.setup`, install the packages that a tree adds
    own_benches: bool = False  # each lane measures in its own checkout, and only the commands take turns
    # What the run needs and keeps
    challenged: bool = False  # it changes code, so a challenger tries to refute each winner
    roles: tuple[str, ...] = ()  # that the run calls, besides the mutator
    needs_evidence: bool = False  # with no evidence card left after the gates, no mutator is called
    topic: str = ""  # runs share their agents' notes if the repository, the goal and this are the same
    follows: tuple[str, ...] = ()  # config keys that the job reads from the user's file while it runs

    @property
    def sign(self) -> int:
        return 1 if self.direction == "higher" else -1

    def margin(self, incumbent: float) -> float:
        """The smallest gain that is worth keeping."""
        return max(self.min_delta, self.min_share * abs(incumbent))
