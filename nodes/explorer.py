"""Gather evidence cards for the target, and put each through the gates."""

from hillgraph.engine.mutate import edits
from hillgraph.engine.run.run import Run
from hillgraph.engine.run.services import Services
from hillgraph.engine.run.state import State
from hillgraph.runtime.evidence import selection
from hillgraph.runtime.evidence.search import Search
from hillgraph.runtime.journal.records import Explored
from hillgraph.runtime.journal.values import Attempt, EvidenceCard, Verdict


def explorer(state: State, run: Run, services: Services) -> State:
    attempt = run.history.attempt(state["iteration"])
    if attempt.evidence is None and not attempt.verdict:
        run.record(Explored(iteration=attempt.iteration, cards=_gather(run, services.search, attempt)))
    cards = run.history.attempt(attempt.iteration).evidence or []
    shown = edits.shown(cards)
    if run.job.policy.needs_evidence and run.config.explore.enabled and all(card.rejected for card in cards):
        verdict = Verdict(status="no_change", note="no evidence card passed the gates")
        return {"route": "no evidence", "evidence": shown, "verdict": verdict.model_dump()}
    return {"route": "evidence", "evidence": shown}


def _gather(run: Run, search: Search | None, attempt: Attempt) -> list[EvidenceCard]:
    settings, history, target = run.config.explore, run.history.at(attempt.base), attempt.target
    if not settings.enabled or target.rejudge:
        return []
    own = run.job.evidence(run.tree(history.tip), target, history)
    if any(provider.type == "local_memory" for provider in settings.providers):
        own += selection.remembered(history, target, run.diff)
    fetched, failures = search.gather(target.query) if search and target.query else ([], [])
    for failure in failures:
        run.warn(failure)
    return selection.select(own, fetched, target, settings.max_evidence_cards)
