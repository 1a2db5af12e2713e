"""The end of a run: weeding, and then the final check."""

from hillgraph.engine.measure import forecast
from hillgraph.engine.run.run import Run
from hillgraph.jobs.referees.measurements import Request
from hillgraph.jobs.referees.weeding import Move, Weeding
from hillgraph.runtime.journal.records import Allotted, Finished, Reopened, Weeded


def next_step(run: Run, move: Move, spent_out: str) -> Request | Weeded | Allotted | Finished | Reopened:
    """`spent_out` says which budget has run out. For weeding, that is all but the final check's share."""
    if (weeding := Weeding(run.referee, move)).is_due:
        if run.meter.is_capped:
            run.meter.reserve(*forecast.final_cost(run))
        return weeding.step(0 if spent_out else forecast.spare(run))
    if run.history.limit is None and (limit := forecast.limit(run)) is not None:
        return Allotted(limit=limit)
    found = run.referee.conclude(spent_out)
    return (isinstance(found, Finished) and weeding.withdrawal(found)) or found
