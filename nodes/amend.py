"""Wait for a person to answer the run's question."""

from langgraph.config import get_stream_writer

from hillgraph.engine.deliver import approvals
from hillgraph.engine.deliver.notifying import notify
from hillgraph.engine.lifecycle.call import Call
from hillgraph.engine.run.host import Host
from hillgraph.engine.run.state import State
from hillgraph.runtime.journal import runs
from hillgraph.runtime.journal.log import history_of
from hillgraph.runtime.journal.records import Answered
from hillgraph.runtime.journal.values import Question


def amend(state: State, host: Host) -> State:
    question, folder, call = Question(**state["question"] or {}), host.folder_of(state), Call.current()
    call.release()  # a person may take days: hold no lock and no model meanwhile
    if (history := history_of(folder)).answer_to(question.id):  # a replay, or answered elsewhere
        return {"question": None}
    for warning in notify(folder, runs.read_summary(folder), f"question {question.id}"):
        get_stream_writer()({"event": "notice", "text": warning})
    is_stored = history.question and history.question.id == question.id  # the state's has no details
    answer = approvals.ask((is_stored and history.question) or question, state["run"])
    with call.entered(folder, host) as parts:
        if (history := parts.run.history).answer_to(question.id) is None:
            parts.run.record(Answered(answer=answer.model_copy(update={"after": len(history.attempts)})))
    return {"question": None}
