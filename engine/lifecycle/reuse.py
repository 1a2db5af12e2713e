"""Let a run take over the baseline's repeats from a `check` that has just made them.

The run makes the first measurement itself, with the guard. Only if that agrees with the others are they used.
"""

import hashlib
import os
import platform
import time
from contextlib import suppress
from statistics import median

from pydantic import BaseModel, ValidationError

from hillgraph.engine.lifecycle.variables import UNUSED
from hillgraph.engine.run.run import Run
from hillgraph.jobs.referees.measurements import scored
from hillgraph.runtime.journal.records import Scored
from hillgraph.runtime.journal.values import Scorecard, Usage
from hillgraph.runtime.stats import noise_rule
from hillgraph.runtime.stats.comparison import varies
from hillgraph.runtime.text.files import write_atomic

FRESH_SECONDS = 3600
CHEAP_SECONDS = 1  # such a metric is simply run again, unless its runs are counted
_NOT_MEASURED = {"goal", "budget", "max_iterations", "plateau_patience", "agent", "models", "notify"}


class Checked(BaseModel):
    conditions: str
    at: float
    seconds: float
    cards: list[Scorecard]


def _conditions(run: Run) -> str:
    """A digest of the commit, the settings, the machine and the environment's variables."""
    variables = sorted(each for each in os.environ.items() if not UNUSED.fullmatch(each[0]))
    facts = run.base, run.config.model_dump_json(exclude=_NOT_MEASURED), tuple(platform.uname()), variables
    return hashlib.sha256(repr(facts).encode()).hexdigest()


def _applies(run: Run) -> bool:
    """Not where the files or the machine can differ between the two without a trace."""
    is_dear = run.budget.measurements or run.history.costs["baseline"][0] >= CHEAP_SECONDS
    return bool(run.history.measured and is_dear) and not (
        run.config.workspace.in_place or run.config.search.cluster
    )


def keep(run: Run) -> None:
    cards, seconds = scored(run.history, "baseline"), run.history.costs["baseline"][0]
    if run.history.start.mode == "check" and _applies(run) and not any(card.failure for card in cards):
        checked = Checked(conditions=_conditions(run), at=time.time(), seconds=seconds, cards=cards)
        write_atomic(run.dir.with_name("checked.json"), checked.model_dump_json())


def took_one(run: Run) -> bool:
    """Journal the baseline's next measurement from the check's, if it has one. It counts as a run."""
    cards = scored(run.history, "baseline")
    if run.history.start.mode != "run" or not cards or cards[0].value is None or not _applies(run):
        return False
    with suppress(FileNotFoundError, ValidationError):
        checked = Checked.model_validate_json(run.dir.with_name("checked.json").read_bytes())
        is_same = checked.conditions == _conditions(run) and 0 <= time.time() - checked.at < FRESH_SECONDS
        if is_same and len(cards) < len(checked.cards) and _agrees(cards[0], checked.cards):
            run.meter.charge_measurement()
            id, card = f"baseline.{len(cards)}", checked.cards[len(cards)]
            run.record(
                Scored(
                    measurement=id,
                    purpose="baseline",
                    card=card,
                    seconds=checked.seconds,
                    usage=Usage(),
                    volatile=[],
                )
            )
            run.tell(f"Run {len(cards) + 1} of the baseline is taken from `check`.")
            return True
    return False


def _agrees(own: Scorecard, theirs: list[Scorecard]) -> bool:
    values = [card.value or 0 for card in theirs]
    limit = 4 * noise_rule.noise([noise_rule.baseline_scatter(values)])
    return abs((own.value or 0) - median(values)) <= limit or not varies([own, *theirs])
