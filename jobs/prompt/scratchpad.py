"""The run as Hacker's scratchpad shows it."""

from hillgraph.jobs.prompt.candidate import Candidate
from hillgraph.jobs.protocol import Attempt, History, Scorecard, mask
from hillgraph.prompts import render

LISTED = 40  # cases in one row of scores


def _scores(card: Scorecard | None) -> str:
    if card is None or card.value is None:
        return "not scored"
    cases = [f"{case}:{score:.3g}" for case, score in card.cases.items()]
    return f"[{', '.join(cases) if len(cases) <= LISTED else f'{len(cases)} cases'}] avg={card.value:.3g}"


def _cycle(attempt: Attempt) -> list[str]:
    cards, change = attempt.evidence or [], attempt.change
    cited = [card for card in cards if change and card.id in change.evidence]
    found = (f"{c.id} {c.source_ref}" + (f" (rejected: {c.rejected})" if c.rejected else "") for c in cards)
    rows = {
        "diagnosis": attempt.target.title,
        "hypothesis": attempt.target.hypothesis,
        "explore": "; ".join(found),
        "evidence": "; ".join(f"{c.id}: {c.artifact[:160]} (confidence {c.confidence:.2g})" for c in cited),
        "mutation": change.description if change else "",
        "before": _scores(attempt.before),
        "after": _scores(attempt.after),
        "decision": "ACCEPT" if attempt.status == "accepted" else f"ROLLBACK ({attempt.status})",
        "lesson": attempt.note,
    }
    return [f"- {name}: {' '.join(text.split()) or 'none'}" for name, text in rows.items()]


def scratchpad(history: History, best: Candidate, stage: str) -> str:
    cycles = {attempt.iteration: _cycle(attempt) for attempt in history.attempts}
    champion = {
        "path": best.name,
        "version": len(history.accepted) + 1,
        "text": mask(best.text if best.name == best.path else best.body),
    }
    return render("prompt/scratchpad", cycles=cycles, stage=stage, **champion) + "\n"
