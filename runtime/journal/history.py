"""A run's past, as a fold of its journal. It never changes: each record makes a new one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from types import MappingProxyType
from typing import Any

from hillgraph.runtime.journal import records, values
from hillgraph.runtime.journal.values import Attempt, Scorecard, Usage
from hillgraph.runtime.journal.witnesses import Challenge, Dispute, Ruling, Witness

RECHECK = "resumed"  # the measurements that test a new shell, and say nothing of the run's costs or failures


def _table() -> Any:
    return field(default_factory=lambda: MappingProxyType({}))


def _with(table: Mapping[Any, Any], key: Any, value: Any) -> Mapping[Any, Any]:
    """A value of None removes the key."""
    entries = {**table, key: value}
    if value is None:
        del entries[key]
    return MappingProxyType(entries)


def dearer(*usages: Usage) -> Usage:
    return max(usages, key=lambda usage: (usage.dollars, usage.tokens))


def _left_out(attempt: Attempt) -> Attempt:
    """Later mutators read the note, so it does not say what the hold-out showed."""
    assert attempt.verdict
    verdict = attempt.verdict.model_copy(update={"note": f"{attempt.note}; later left out"})
    return attempt.model_copy(update={"verdict": verdict})


@dataclass(frozen=True)
class History:
    start: records.Started = field(default_factory=lambda: records.Started(run="", repo="", base="", job=""))
    base: str = ""  # empty until the run has started
    best: str = ""  # the last accepted commit
    tip: str = ""  # the result branch: `best`, and any bookkeeping after it
    elapsed: float = 0.0
    usage: Mapping[str, Usage] = _table()  # by role
    reserved: Mapping[int, records.Reserved] = _table()  # the calls in flight
    largest: Mapping[str, Usage] = _table()  # each role's dearest call
    unsized: Mapping[str, int] = _table()  # a role's calls that were lost before any showed what one costs

    checks: Sequence[values.Check] = ()
    baseline: Scorecard | None = None
    incumbent: Scorecard = field(default_factory=Scorecard)  # the scorecard of `best`
    noisy: bool = False
    scatter: Sequence[Sequence[float]] = ()  # repeated samples, as `noise_rule` reads them
    volatile: frozenset[str] = frozenset()  # files that measuring the baseline writes

    attempts: Sequence[Attempt] = ()  # in the order that they were decided
    under_way: Mapping[int, Attempt] = _table()  # by iteration
    leader: int = 0  # the iteration that made `best`
    tips: Mapping[str, tuple[str, Scorecard]] = _table()  # `best` and `incumbent`, at each tip so far
    tried: Mapping[str, int] = _table()  # tree -> the iteration that judged it

    samples: Mapping[str, Mapping[str, values.Output]] = _table()  # of the measurements under way
    cards: Mapping[str, Scorecard] = _table()  # by measurement
    costs: Mapping[str, tuple[float, Usage]] = _table()  # of one measurement, by purpose; and "holdout"
    guards: Mapping[str, float] = _table()  # the seconds that each one last took
    measured: int = 0  # the runs of a metric's command that were started
    trusted_measurements: int = 0  # of the baseline and of incumbents
    trusted_failures: int = 0
    voided: frozenset[str] = frozenset()  # the measurements that were run again after a leak

    challenges: Mapping[int, Challenge] = _table()  # the latest turn against each attempt
    disputes: Sequence[Dispute] = ()
    rulings: Mapping[str, Ruling] = _table()  # by witness

    question: values.Question | None = None
    answers: Sequence[values.Answer] = ()
    reopened: Sequence[tuple[int, Scorecard]] = ()  # attempts so far, failed check
    protections: Mapping[str, str] = _table()
    variables: Sequence[frozenset[str]] = ()  # of each shell that the run worked in
    notices: Sequence[str] = ()
    steering: Mapping[str, str] = _table()  # by id, oldest first
    extension: records.Extended | None = None  # the latest
    extended_after: int = 0  # attempts
    retries: Sequence[int] = ()  # attempts so far, at each `resume --retry`
    concluded: Sequence[str] = ()  # `best`, at each end that was then extended
    weeded: Sequence[int] = ()  # attempts so far, at each weeding
    left_out: Mapping[int, str] = _table()  # why an accepted attempt is no longer on the branch
    moved: Mapping[int, str] = _table()  # the new commits of the attempts that came after those
    unweeded: Sequence[str] = ()  # `best`, each time before attempts were left out
    is_doubted: bool = False
    trees: int = 1
    stop: values.Stop | None = None
    limit: int | None = None  # on `measured`, for the final comparison
    outcome: values.Outcome | None = None
    conclusion: str = ""
    first: Scorecard | None = None
    final: Scorecard | None = None
    fresh: values.Gain | None = None
    holdout: values.Gain | None = None

    @property
    def open(self) -> Attempt | None:
        """The latest of the attempts under way."""
        return self.under_way[max(self.under_way)] if self.under_way else None

    @property
    def spent(self) -> Usage:
        return sum(self.usage.values(), Usage())

    @property
    def finished(self) -> bool:
        return self.outcome is not None or (self.stop is not None and self.stop.reason == "dry_run")

    @property
    def begun(self) -> Sequence[Attempt]:
        """The decided attempts, and then those under way."""
        return [*self.attempts, *self.under_way.values()]

    @property
    def accepted(self) -> list[Attempt]:
        """Those that are on the branch."""
        return [a for a in self.attempts if a.status == "accepted" and a.iteration not in self.left_out]

    def commit_of(self, attempt: Attempt) -> str | None:
        return self.moved.get(attempt.iteration, attempt.change.commit if attempt.change else None)

    @property
    def since_gain(self) -> int:
        gains = (i for i, attempt in enumerate(reversed(self.attempts)) if attempt.gained)
        return next(gains, len(self.attempts))

    @property
    def is_challenged(self) -> bool:
        """Whether the run's winners go before a challenger."""
        has_tools = (attempt.change.by_tools for attempt in self.begun if attempt.change)
        return bool(self.start.challenger) and (not self.start.needs_tools or any(has_tools))

    @property
    def unchallenged(self) -> dict[int, str]:
        """The changes in the result whose challenge could not be made, and why."""
        kept = [0] if self.start.rival else [attempt.iteration for attempt in self.accepted]
        found = {n: self.challenges.get(n) for n in kept if self.is_challenged}
        why = {n: each.failure if each else "it was kept without one" for n, each in found.items()}
        return {n: text for n, text in why.items() if text}

    @property
    def witnesses(self) -> list[Witness]:
        """All that have held, oldest first."""
        return [each for n, turn in self.challenges.items() for each in turn.held if each.attempt == n]

    @property
    def waivers(self) -> list[values.Answer]:
        disputed = {dispute.id for dispute in self.disputes}
        return [one for one in self.answers if one.question.id in disputed and one.choice != "keep"]

    @property
    def standing(self) -> list[Witness]:
        """The witnesses that are part of the guard."""
        ids = {answer.question.id for answer in self.waivers}
        waived = {name for dispute in self.disputes if dispute.id in ids for name in dispute.witnesses}
        waived |= {name for name, ruling in self.rulings.items() if not ruling.stands}
        return [each for each in self.witnesses if not (each.name in waived or self.is_outdated(each))]

    def is_outdated(self, witness: Witness) -> bool:
        """Whether the demands that it tests have been amended since it was written."""
        return any(
            one.target.id == witness.target and one.target.since >= witness.attempt for one in self.begun
        )

    def standing_for(self, attempt: Attempt | None) -> list[Witness]:
        """Less those that test what is neither built yet, nor this attempt's to build."""
        built = {"", *(each.target.id for each in (*self.accepted, attempt) if each)}
        return [witness for witness in self.standing if witness.target in built]

    @property
    def awaits_ruling(self) -> bool:
        """The question is about a witness, which is asked once the search has ended."""
        return any(self.question and dispute.id == self.question.id for dispute in self.disputes)

    def attempt(self, iteration: int) -> Attempt:
        decided = (attempt for attempt in reversed(self.attempts) if attempt.iteration == iteration)
        return self.under_way.get(iteration) or next(decided)

    def at(self, tip: str) -> "History":
        """With the branch and its score as they were at an earlier tip, for an attempt that stands there."""
        best, incumbent = self.tips[tip]
        return self if tip == self.tip else replace(self, tip=tip, best=best, incumbent=incumbent)

    def answer_to(self, question_id: str) -> values.Answer | None:
        return next((answer for answer in self.answers if answer.question.id == question_id), None)

    def apply(self, record: records.Record) -> "History":
        """The history that follows. Raises ValueError for a record that cannot follow this one."""
        after = replace(self, elapsed=record.elapsed, **self._changes(record))
        if after.baseline and after.tip not in after.tips:
            return replace(after, tips=_with(after.tips, after.tip, (after.best, after.incumbent)))
        return after

    def _changes(self, record: records.Record) -> dict[str, Any]:
        match record:
            case records.Started(base=base):
                return {"start": record, "base": base, "best": record.rival or base, "tip": base}
            case records.Reserved(call=call):
                return {"reserved": _with(self.reserved, call, record if record.usage else None)}
            case records.Spent():
                return self._spent(record) | {"reserved": _with(self.reserved, record.call, None)}
            case records.Charged():
                return {"measured": self.measured + 1}
            case records.Sampled(measurement=id):
                outputs = _with(self.samples.get(id, {}), record.unit, record.output)
                is_timed = record.output.is_guard and record.output.exit_code is not None
                guards = _with(self.guards, record.unit, record.output.seconds) if is_timed else self.guards
                return {"guards": guards, "samples": _with(self.samples, id, outputs)}
            case records.Voided(measurement=id):
                return {"samples": _with(self.samples, id, None), "voided": self.voided | {id}}
            case records.Scored():
                return self._scored(record)
            case records.Baselined(card=card):
                noise = {"noisy": record.noisy, "scatter": (record.scatter,)}
                return {"baseline": card, "incumbent": card, "checks": tuple(record.checks), **noise}
            case records.Targeted():
                return self._targeted(record)
            case records.Explored(iteration=n):
                return self._updated(n, evidence=record.cards)
            case records.Edited(iteration=n):
                given = {"target": record.target, "evidence": record.evidence}
                edited = {name: new for name, new in given.items() if new is not None}
                return self._updated(n, **edited, edited=[*dict.fromkeys([*self._open(n).edited, *edited])])
            case records.Proposed(iteration=n):
                return self._updated(n, change=record.change)
            case records.Merged(iteration=n):
                return self._updated(n, change=record.change, merges=self._open(n).merges + 1)
            case records.Challenged(iteration=n):
                return {"challenges": _with(self.challenges, n, record.challenge)}
            case records.Disputed():
                return {"disputes": (*self.disputes, record.dispute)}
            case records.Ruled():
                return {"rulings": _with(self.rulings, record.witness, record.ruling)}
            case records.Decided():
                return self._decided(record)
            case records.Documented():
                return {"tip": record.commit}
            case records.Asked():
                return {"question": record.question}
            case records.Answered():
                stop = None if self.awaits_ruling and record.answer.choice != "keep" else self.stop
                return {"answers": (*self.answers, record.answer), "question": None, "stop": stop}
            case records.Protected():
                return {"protections": MappingProxyType(record.protections)}
            case records.Variables():
                return {"variables": (*self.variables, frozenset(record.names))}
            case records.Warned():
                return {"notices": (*self.notices, record.text)}
            case records.Stopped():
                return {"stop": record.stop}
            case records.Allotted():
                return {"limit": record.limit}
            case records.Reopened():
                return {"reopened": (*self.reopened, (len(self.attempts), record.card)), "stop": None}
            case records.Steered():
                return {"steering": _with(self.steering, record.id, record.text)}
            case records.Extended():
                return self._extended(record)
            case records.Weeded():
                return self._weeded(record)
            case records.Finished():
                return {name: value for name, value in record if name not in ("kind", "at", "elapsed")}

    def _spent(self, record: records.Spent) -> dict[str, Any]:
        """A lost call of unknown size is charged later, as much as the first one whose size is known."""
        role, usage, changes = record.role, record.usage, {}
        total, unsized = self.usage.get(role, Usage()) + usage, self.unsized.get(role, 0)
        if usage.tokens or usage.dollars or usage.unpriced_calls:
            owed = usage.model_copy(update={"calls": 0, "unpriced_calls": usage.unpriced_calls - 1})
            total = sum([owed] * unsized, total)
            changes["largest"] = _with(self.largest, role, dearer(usage, self.largest.get(role, usage)))
            changes["unsized"] = _with(self.unsized, role, None)
        elif record.is_estimate:
            total += Usage(unpriced_calls=1)
            changes["unsized"] = _with(self.unsized, role, unsized + 1)
        return changes | {"usage": _with(self.usage, role, total)}

    def _extended(self, record: records.Extended) -> dict[str, Any]:
        if not self.stop:
            return {"extension": record}
        unfinished = dict.fromkeys(("stop", "limit", "outcome", "first", "final", "fresh", "holdout"))
        again = {"extension": record, "extended_after": len(self.attempts), "conclusion": ""}
        again |= {"retries": (*self.retries, len(self.attempts))} if record.retry else {}
        return unfinished | again | {"concluded": (*self.concluded, self.best)}

    def _weeded(self, record: records.Weeded) -> dict[str, Any]:
        changes = {"weeded": (*self.weeded, len(self.attempts)), "is_doubted": record.is_doubted}
        if not (gone := record.left_out.keys() - self.left_out.keys()):
            return changes
        best, incumbent = self.tips.get(record.tip, (record.tip, record.card))
        return changes | {
            "attempts": tuple(_left_out(a) if a.iteration in gone else a for a in self.attempts),
            "left_out": MappingProxyType({**self.left_out, **record.left_out}),
            "moved": MappingProxyType(
                {n: c for n, c in {**self.moved, **record.commits}.items() if n not in gone}
            ),
            "unweeded": (*self.unweeded, self.best),
            "trees": self.trees * record.trees,
            "concluded": (*self.concluded, *filter(None, [record.compared])),
            "leader": [0, *(a.iteration for a in self.accepted if a.iteration not in gone)][-1],
            "tip": record.tip,
            "best": best,
            "incumbent": incumbent,
        }

    def _targeted(self, record: records.Targeted) -> dict[str, Any]:
        n, earlier = record.iteration, record.target.builds_on
        if n != len(self.attempts) + len(self.under_way) + 1:
            raise ValueError(f"attempt {n} is out of turn")
        move = "retry" if earlier and not record.parents else record.move
        parents, base = record.parents or [earlier or self.leader], record.base or self.tip
        attempt = Attempt(
            iteration=n, target=record.target, base=base, move=move, parents=parents, care=record.care
        )
        return {"under_way": _with(self.under_way, n, attempt)}

    def _open(self, iteration: int) -> Attempt:
        if iteration not in self.under_way:
            raise ValueError(f"attempt {iteration} is not under way")
        return self.under_way[iteration]

    def _updated(self, iteration: int, **fields: Any) -> dict[str, Any]:
        attempt = self._open(iteration).model_copy(update=fields)
        return {"under_way": _with(self.under_way, iteration, attempt)}

    def _scored(self, record: records.Scored) -> dict[str, Any]:
        is_trusted = record.purpose in ("baseline", "incumbent")
        done: dict[str, Any] = {"samples": _with(self.samples, record.measurement, None)}
        done["cards"] = _with(self.cards, record.measurement, record.card)
        if record.measurement.startswith(f"{RECHECK}."):
            return done
        if scale := record.card.scale:
            done["start"] = self.start.model_copy(update={"direction": scale.direction, "unit": scale.unit})
        kind = "holdout" if record.measurement.startswith("holdout.") else record.purpose
        return done | {
            "costs": _with(self.costs, kind, (record.seconds, record.usage)),
            "trusted_measurements": self.trusted_measurements + is_trusted,
            "trusted_failures": self.trusted_failures + (is_trusted and values.may_be_accident(record.card)),
            "volatile": self.volatile.union(record.volatile),
        }

    def _decided(self, record: records.Decided) -> dict[str, Any]:
        attempt = self._open(n := record.iteration)
        change = attempt.change and attempt.change.model_copy(update={"commit": record.commit})
        attempt = attempt.model_copy(update={**dict(record.result), "change": change, "at": record.at})
        changes: dict[str, Any] = {"attempts": (*self.attempts, attempt)}
        changes["under_way"] = _with(self.under_way, n, None)
        if record.scatter:
            changes["scatter"] = (*self.scatter, *record.scatter)
        if change and attempt.after and attempt.status not in ("crashed", "timeout", "conflicted", "refuted"):
            changes["tried"] = _with(self.tried, change.tree, self.tried.get(change.tree, attempt.iteration))
        if change and attempt.after and attempt.status == "accepted":
            if change.parent != self.tip:
                raise ValueError(f"attempt {n} was not measured against the tip")
            changes |= {"best": change.commit, "tip": change.commit, "incumbent": attempt.after, "leader": n}
        return changes
