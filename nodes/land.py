"""Let a winner through only if it was measured against the tip. Winners come here one at a time."""

from hillgraph.engine import candidates, parents
from hillgraph.engine.run import Run
from hillgraph.engine.state import State
from hillgraph.engine.team import Team
from hillgraph.runtime.git.workspace import Workspace
from hillgraph.runtime.journal.values import Verdict
from hillgraph.runtime.text.formatting import listed


def land(state: State, run: Run, workspace: Workspace, team: Team) -> State:
    team.tip.enter(state["lane"])
    history, attempt = run.history, run.history.attempt(state["iteration"])
    if attempt.change and attempt.change.parent == history.tip:
        return {"route": "accept"}
    # With no attempt left for a repair, the better change gets its chance with its own lines.
    is_last = len(history.begun) + len(parents.unrepaired(history)) >= run.max_iterations
    if not (conflicts := candidates.move_to_tip(run, workspace, attempt, force=is_last)):
        return {"route": "merged", "verdict": None}
    won = (state["verdict"] or {})["note"]
    note = f"it won ({won}), but a change that landed first also edits {listed(conflicts)}"
    return {"route": "conflict", "verdict": Verdict(status="conflicted", note=note).model_dump()}
