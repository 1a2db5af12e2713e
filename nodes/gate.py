"""Inspect the candidate's tree before anything runs it."""

from hillgraph.engine.executor import draw, measure
from hillgraph.engine.run import Run
from hillgraph.engine.state import State
from hillgraph.runtime.errors import InputError
from hillgraph.runtime.journal.values import Attempt, Change, Stop, Verdict


def gate(run: Run, state: State) -> State:
    attempt = run.history.attempt(state["iteration"])
    if attempt.verdict or not attempt.change:
        return {"route": "rollback"}
    verdict = _objection(run, attempt, attempt.change)
    if run.history.started["mode"] == "dry_run":
        if not run.history.stop:
            fate = f"it would be {verdict.status}: {verdict.note}" if verdict else "it would be measured next"
            run.journal.append(
                "stopped", stop=Stop(reason="dry_run", detail=f"{attempt.description}; {fate}")
            )
        return {"route": "dry run"}
    if verdict:
        return {"route": "rollback", "verdict": verdict.model_dump()}
    return measure(
        run,
        draw(f"{attempt.iteration}.after", attempt.change.commit, "candidate", iteration=attempt.iteration),
    )


def _objection(run: Run, attempt: Attempt, change: Change) -> Verdict | None:
    before, after = run.tree(change.parent), run.tree(change.commit)
    if breach := run.job.rules(attempt.target).breach(before, after, before.changes(after)):
        return breach
    if limit := run.config.harness.max_changed_lines:
        rows = run.workspace.clone.git.paths(
            "diff-tree", "-r", "--numstat", "--no-renames", before.sha, after.sha
        )
        lines = sum(int(count) for row in rows for count in row.split("\t")[:2] if count.isdigit())
        if lines > limit:
            return Verdict(
                status="rejected", note=f"{lines} changed lines are over the diff budget of {limit}"
            )
    try:
        problem = run.job.validate(before, after, attempt, run.history)
    except InputError as error:  # the candidate made a file unreadable
        problem = str(error)
    if problem:
        return Verdict(status="rejected", note=problem)
    if run.job.policy.compares and (earlier := _settled_by(run, change.tree)):
        return Verdict(
            status="discarded", note=f"the same tree as attempt {earlier}, so it is not measured again"
        )
    if run.job.policy.compares and after.sha in (before.sha, run.tree(run.base).sha):
        return Verdict(status="discarded", note="it only undoes earlier changes, so it is not measured again")
    return None


def _settled_by(run: Run, tree: str) -> int | None:
    """The attempt that judged this tree. One that lost within the noise gets a second chance."""
    if not (first := run.history.tried.get(tree)):
        return None
    attempt = run.history.attempt(first)
    is_narrow = attempt.status == "discarded" and run.history.noisy and attempt.gain and attempt.gain.high > 0
    later = (a for a in run.history.attempts[first:] if a.change and a.change.tree == tree and a.gain)
    return next((a.iteration for a in later), None) if is_narrow else first
