"""lab's two logs, and the last word of a run."""

from collections.abc import Callable, Mapping

from hillgraph.jobs.protocol import Attempt, History, Scorecard
from hillgraph.jobs.skills.strategy import Progress
from hillgraph.runtime.text.files import tsv
from hillgraph.runtime.text.formatting import cell

BySkill = Callable[[Scorecard], Mapping[str, float]]
COLUMNS = "iteration skill dimension mutation_type old_composite new_composite kept timestamp description"
_ENDINGS = dict.fromkeys(("target_reached", "max_iterations", "budget"), "AUTORESEARCH_COMPLETE")
_ENDINGS |= dict.fromkeys(("stuck", "plateau", "give_up"), "AUTORESEARCH_STUCK")


def composites(attempt: Attempt, by_skill: BySkill) -> tuple[float, float | None]:
    """The skill's score before and after. A change that was not measured has no second one."""
    scores = by_skill(attempt.after) if attempt.after and not attempt.after.failure else {}
    return attempt.target.data["composite"], scores.get(attempt.target.id)


def outcome(attempt: Attempt) -> str:
    """What was tried and, unless it was kept, why not."""
    why_not = "" if attempt.status == "accepted" else f" ({attempt.status}: {attempt.note})"
    return attempt.description + why_not


def results(history: History, mutation_type: Callable[[Attempt], str], by_skill: BySkill) -> str:
    rows: list[list[object]] = [[*COLUMNS.split()]]
    for attempt in history.attempts:
        scores = ["" if score is None else f"{score:.3f}" for score in composites(attempt, by_skill)]
        aim = [attempt.target.id, attempt.target.data["dimension"], mutation_type(attempt)]
        kept = str(attempt.status == "accepted").lower()
        rows.append([attempt.iteration, *aim, *scores, kept, attempt.at, outcome(attempt)])
    return tsv(rows)


def state_of(skill: str, score: float, progress: Progress) -> str:
    if score >= progress.settings.target:
        return "done"
    return "stuck" if progress.is_stuck(skill) else "resting" if progress.is_resting(skill) else "open"


def _table(history: History, progress: Progress, by_skill: BySkill, changed_only: bool = False) -> list[str]:
    first = by_skill(history.baseline) if history.baseline else {}
    tried = {attempt.target.id for attempt in history.attempts}
    rows = [
        f"| {cell(skill)} | {first[skill]:.3f} | {score:.3f} | {state_of(skill, score, progress)} |"
        for skill, score in by_skill(_latest(history)).items()
        if not changed_only or skill in tried or score != first[skill]
    ]
    return ["| Skill | Baseline | Best | State |", "|---|---|---|---|", *rows] if rows else []


def _latest(history: History) -> Scorecard:
    return history.final if history.final and not history.final.failure else history.incumbent


def ending(history: History) -> str:
    return _ENDINGS.get(history.stop.reason, "") if history.stop else ""


def state(history: History, progress: Progress, by_skill: BySkill) -> str:
    stuck = [skill for skill in by_skill(history.incumbent) if progress.is_stuck(skill)]
    last = history.attempts[-1] if history.attempts else None
    facts = [
        f"- Iteration: {len(history.attempts)}",
        f"- Strategy: {progress.strategy}",
        f"- Consecutive discards: {progress.discards}",
        f"- Stuck skills: {cell(', '.join(stuck)) or 'none'}",
        f"- Last mutation: {cell(f'{last.target.id}, {outcome(last)}') if last else 'none'}",
    ]
    table = _table(history, progress, by_skill)
    return "\n".join(["# Autoresearch state", "", *facts, "", *table, "", ending(history)]).rstrip() + "\n"


def closing(history: History, progress: Progress, by_skill: BySkill, *more: str) -> str:
    scores, expected = by_skill(_latest(history)), by_skill(history.incumbent)
    paragraphs = ["\n".join(_table(history, progress, by_skill, changed_only=len(scores) > 20)), *more]
    if not history.noisy and (
        moved := [skill for skill, score in scores.items() if score != expected[skill]]
    ):
        paragraphs.append(f"Changes to other skills moved the score of: {cell(', '.join(moved))}.")
    if ties := sum(not attempt.gained for attempt in history.accepted):
        share = f"{ties} of {len(history.accepted)}"
        paragraphs.append(f"Kept on a tie, so the scorer says nothing for them: {share}.")
    return "\n\n".join(filter(None, [*paragraphs, ending(history)]))
