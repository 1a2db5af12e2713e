"""A run's past, as a fold of its journal."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

from hillgraph.runtime.journal.values import (
    Answer,
    Attempt,
    EvidenceCard,
    Change,
    Check,
    Gain,
    Outcome,
    Output,
    Question,
    Scorecard,
    Stop,
    Target,
    Usage,
)
from hillgraph.runtime.stats.series import may_pass


@dataclass
class History:
    started: dict[str, Any] = field(default_factory=dict)
    base: str = ""
    best: str = ""  # the last accepted commit
    tip: str = ""  # the result branch: `best`, and any bookkeeping after it
    elapsed: float = 0.0
    usage: defaultdict[str, Usage] = field(default_factory=lambda: defaultdict(Usage))  # by role

    checks: list[Check] = field(default_factory=list)
    baseline: Scorecard | None = None
    incumbent: Scorecard = field(default_factory=Scorecard)  # the scorecard of `best`
    noisy: bool = False
    scatter: list[list[float]] = field(default_factory=list)  # paired differences, a list a comparison
    volatile: set[str] = field(default_factory=set)  # files that measuring the baseline writes

    attempts: list[Attempt] = field(default_factory=list)  # decided; iteration n is at index n - 1
    open: Attempt | None = None
    tried: dict[str, int] = field(default_factory=dict)  # tree -> the iteration that judged it

    samples: defaultdict[str, dict[str, Output]] = field(default_factory=lambda: defaultdict(dict))
    cards: dict[str, Scorecard] = field(default_factory=dict)  # by draw
    costs: dict[str, tuple[float, Usage]] = field(default_factory=dict)  # of one draw, by purpose
    trusted_draws: int = 0  # of the baseline and of incumbents
    trusted_failures: int = 0
    voided: Counter[str] = field(default_factory=Counter)

    question: Question | None = None
    answers: list[Answer] = field(default_factory=list)
    reopened: list[tuple[int, Scorecard]] = field(default_factory=list)  # attempts so far, failed final check
    protections: dict[str, str] = field(default_factory=dict)
    notices: list[str] = field(default_factory=list)
    stop: Stop | None = None
    outcome: Outcome | None = None
    conclusion: str = ""
    final: Scorecard | None = None
    fresh: Gain | None = None
    holdout: Gain | None = None

    @property
    def spent(self) -> Usage:
        return sum(list(self.usage.values()), Usage())

    @property
    def finished(self) -> bool:
        return self.outcome is not None or (self.stop is not None and self.stop.reason == "dry_run")

    @property
    def begun(self) -> list[Attempt]:
        """The decided attempts, and the open one."""
        return [*self.attempts, self.open] if self.open else self.attempts

    @property
    def accepted(self) -> list[Attempt]:
        return [attempt for attempt in self.attempts if attempt.status == "accepted"]

    @property
    def since_gain(self) -> int:
        gains = (i for i, attempt in enumerate(reversed(self.attempts)) if attempt.gained)
        return next(gains, len(self.attempts))

    def attempt(self, iteration: int) -> Attempt:
        if self.open and self.open.iteration == iteration:
            return self.open
        return self.attempts[iteration - 1]

    def answer_to(self, question_id: str) -> Answer | None:
        return next((answer for answer in self.answers if answer.question.id == question_id), None)

    def apply(self, record: dict[str, Any]) -> None:
        self.elapsed = record["elapsed"]
        match record["kind"]:
            case "started":
                self.started = record
                self.base = self.best = self.tip = record["base"]
            case "spent":
                self.usage[record["role"]] += Usage(**record["usage"])
            case "sample":
                self.samples[record["draw"]][record["unit"]] = Output(**record["output"])
            case "voided":
                self.samples.pop(record["draw"], None)
                self.voided[record["draw"]] += 1
            case "scored":
                self.samples.pop(record["draw"], None)
                self.cards[record["draw"]] = Scorecard(**record["card"])
                self.costs[record["purpose"]] = record["seconds"], Usage(**record["usage"])
                if record["purpose"] in ("baseline", "incumbent"):
                    self.trusted_draws += 1
                    self.trusted_failures += may_pass(self.cards[record["draw"]])
                self.volatile.update(record["volatile"])
            case "baseline":
                self.baseline = self.incumbent = Scorecard(**record["card"])
                self.checks = [Check(**check) for check in record["checks"]]
                self.noisy = record["noisy"]
                self.scatter.append(record["scatter"])
            case "targeted":
                self.open = Attempt(iteration=record["iteration"], target=Target(**record["target"]))
            case "explored":
                self.attempt(record["iteration"]).evidence = [EvidenceCard(**card) for card in record["cards"]]
            case "proposed":
                self.attempt(record["iteration"]).change = Change(**record["change"])
            case "decided":
                self._decided(record)
            case "documented":
                self.tip = record["commit"]
            case "asked":
                self.question = Question(**record["question"])
            case "answered":
                self.answers.append(Answer(**record["answer"]))
                self.question = None
            case "protected":
                self.protections = record["protections"]
            case "notice":
                self.notices.append(record["text"])
            case "stopped":
                self.stop = Stop(**record["stop"])
            case "reopened":
                self.reopened.append((len(self.attempts), Scorecard(**record["card"])))
                self.stop = None
            case "finished":
                self.outcome, self.conclusion = record["outcome"], record["conclusion"]
                self.final = record["final"] and Scorecard(**record["final"])
                self.fresh = record["fresh"] and Gain(**record["fresh"])
                self.holdout = record["holdout"] and Gain(**record["holdout"])

    def _decided(self, record: dict[str, Any]) -> None:
        assert self.open and self.open.iteration == record["iteration"], "a decision is made once"
        attempt = Attempt(**dict(self.open) | record["result"] | {"at": record["at"]})
        self.attempts.append(attempt)
        self.open = None
        if record["scatter"]:
            self.scatter.append(record["scatter"])
        if attempt.change:
            attempt.change.commit = record["commit"]
            if attempt.after and attempt.status not in ("crashed", "timeout"):
                self.tried.setdefault(attempt.change.tree, attempt.iteration)
            if attempt.status == "accepted" and attempt.after:
                self.best = self.tip = attempt.change.commit
                self.incumbent = attempt.after
