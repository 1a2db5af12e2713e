"""What a report says about a run. The journal is the truth; the summary adds what only the job knows."""

import shlex
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from hillgraph.runtime.errors import InputError
from hillgraph.runtime.journal import runs
from hillgraph.runtime.journal.history import History
from hillgraph.runtime.journal.log import history_of
from hillgraph.runtime.journal.values import Attempt, Gain, Stop
from hillgraph.runtime.report import scrutiny
from hillgraph.runtime.report.summary import summarise
from hillgraph.runtime.text.formatting import count, number, pair

_GROUPS = {"conflicted": "discarded", "abandoned": "undecided"}
_TONES = {"confirmed": "good", "complete": "good", "no_gain": "plain", "blocked": "bad"}


def group(attempt: Attempt) -> str:
    """The three kinds that the chart and the filter tell apart."""
    status = attempt.status or "abandoned"
    return status if status in ("accepted", "discarded") else _GROUPS.get(status, "failed")


def score(attempt: Attempt) -> float | None:
    """A failure is never a score."""
    return attempt.after.value if attempt.after and not attempt.after.failure else None


def interval(gain: Gain) -> str:
    return f"95% interval {number(gain.low)} to {number(gain.high)}" if gain.low != gain.high else ""


@dataclass(frozen=True)
class Report:
    folder: Path
    history: History
    summary: dict[str, Any]

    @classmethod
    def of(cls, folder: Path) -> "Report":
        history, written = history_of(folder), {}
        with suppress(InputError):
            written = runs.read_summary(folder)
        halt = None
        if not history.finished:
            going = ("waiting" if history.question else "running", "")
            reason, detail = going if runs.is_live(folder) else runs.why_idle(written)
            halt = Stop(reason=reason, detail=detail)
        summary: dict[str, Any] = {"board": [], "closing": "", "checkpoint": None} | written
        return cls(folder, history, summary | summarise(history, folder, written.get("branch"), halt))

    @cached_property
    def groups(self) -> Counter[str]:
        return Counter(map(group, self.history.begun))

    @property
    def sign(self) -> int:
        return 1 if self.summary["direction"] == "higher" else -1

    @property
    def state(self) -> str:
        return str(self.history.outcome or self.summary["termination_reason"]).replace("_", " ")

    @property
    def tone(self) -> str:
        return _TONES.get(self.history.outcome or "", "warn")

    @property
    def headline(self) -> str:
        return f"{self._outcome_in_words} {scrutiny.in_brief(self.history)}".strip()

    @property
    def scrutiny(self) -> dict[str, list[str]]:
        history = self.history
        lists = {
            "Tried against it": [*scrutiny.tried(history)],
            "Not checked": [*scrutiny.unchecked(history)],
        }
        has_result = history.outcome and (history.accepted or history.challenges)
        return {title: lines for title, lines in lists.items() if lines and has_result}

    @property
    def _outcome_in_words(self) -> str:
        """The outcome in a sentence, which claims no more than the final check showed."""
        history, board, outcome = self.history, self.summary["board"], self.history.outcome
        before, after, unit = self.summary["baseline"], self.summary["final"], self.summary["unit"]
        if history.finished and not outcome:
            return "This was a dry run, so no change was measured."
        if board:
            done = f"{sum(row['state'] == 'done' for row in board)} of {count(len(board), 'task')} done"
            ending = {"complete": "the final check passed", "blocked": "the run is blocked"}
            return f"{done}, and {ending.get(outcome or '', 'no final check has passed yet')}."
        if before is None or after is None:
            return history.conclusion or "Nothing has been measured yet."
        old, new = pair(before, after)
        moved = f"The {unit} {'rose' if after > before else 'fell'} from {old} to {new}"
        moved += f" ({(after - before) / abs(before):+.1%})" if before else ""
        moved = f"The {unit} stayed at {old}" if before == after else moved
        if not history.accepted and outcome != "blocked":
            tried = count(len(history.attempts), "attempt")
            if not outcome:
                return f"The {unit} stands at {old}, with no change kept in {tried} so far."
            return f"{moved}: no change was kept in {tried}." if history.attempts else f"The {unit} is {old}."
        if outcome == "confirmed" and history.holdout and history.holdout.low <= 0:  # the gain is a saving
            return f"{moved}. {history.conclusion}"
        if outcome == "confirmed" and history.holdout:
            held = " to ".join(pair(history.holdout.before, history.holdout.after))
            return f"{moved}, and the gain held on the hold-out ({held})."
        is_noise = history.fresh and history.fresh.low <= 0
        endings = {
            "confirmed": ", and the gain held on fresh runs",
            "dev_only": " on what it was tuned on, but no hold-out confirms the gain",
            "inconclusive": ", which cannot be told from noise" if is_noise else ", unconfirmed",
            "no_gain": " on fresh runs, so the kept changes show no gain",
            "complete": ", and the final check passed",
            "blocked": ", and then the run was blocked",
            None: " so far, which is not confirmed yet",
        }
        return f"{moved}{endings[outcome]}."

    @property
    def ending(self) -> str:
        """Why the run ended, and what the headline leaves out."""
        history, detail = self.history, self.summary["termination_detail"].rstrip(".")
        if not history.finished:
            return f"Not finished ({self.state}){f': {detail}' if detail else ''}."
        why = detail or str(self.summary["termination_reason"]).replace("_", " ")
        implied = history.outcome in ("confirmed", "complete", "no_gain") or history.conclusion == detail
        return f"{'' if implied else history.conclusion} Why it ended: {why}.".strip()

    @property
    def comparisons(self) -> list[tuple[str, Gain]]:
        named = (("Fresh runs", self.history.fresh), ("Hold-out", self.history.holdout))
        return [(name, gain) for name, gain in named if gain]

    @property
    def next_steps(self) -> list[tuple[str, str]]:
        history, run, steps = self.history, self.folder.name, []
        going = not history.finished and not (self.folder / "cleaned").exists()
        if going and history.question:
            steps.append(("Answer", f"hillgraph answer {run} accept   # or: keep"))
        elif going and self.state != "running":
            steps.append(("Go on", f"hillgraph resume {run}"))
        if history.accepted and self.summary["branch"]:
            steps.append(("Review", f"git log -p {history.base[:10]}..{self.summary['branch']}"))
            if history.finished:
                steps.append(("Merge", f"hillgraph apply {run}"))
        if history.standing:
            steps.append(("Keep as tests", f"cp -r {shlex.quote(str(self.folder / 'witnesses'))} tests/"))
        if self.summary["checkpoint"]:
            steps.append(("Last try", f"git show {self.summary['checkpoint']}"))
        return steps

    @property
    def dollars(self) -> str:
        spent = self.history.spent
        return price(spent.dollars, spent.unpriced_calls)


def price(dollars: float, unpriced_calls: int) -> str:
    """An unknown price is not a price of nothing."""
    amount = "under $0.01" if 0 < dollars < 0.005 else f"${dollars:,.2f}"
    return amount if not unpriced_calls else f"at least ${dollars:,.2f}" if dollars else "not known"
