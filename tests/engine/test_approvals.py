"""A question that can be answered where it is shown."""

import pytest
from langchain.agents.middleware.human_in_the_loop import HITLRequest, HITLResponse
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from pydantic import TypeAdapter, ValidationError

import hillgraph
from hillgraph.engine.deliver.approvals import AmendmentReply, ApprovalReply, reply_for
from tests.graph.kit import countdown


def test_an_approval_shows_its_change_and_the_mutator_hears_why_it_was_declined(
    repo, cli, tmp_path, no_sandbox
):
    agent = f'cat >> {tmp_path}/briefs; sed -i 1d lines.py; sed -i "1s/$/ # $$ $(seq -s, 9000)/" lines.py'
    root = repo(countdown(agent=agent, max_iterations=3, approval={"every_accept": True}))
    graph, thread = hillgraph.build_graph(checkpointer=InMemorySaver()), {"configurable": {"thread_id": "1"}}
    [asked] = graph.invoke({"repo": str(root)}, thread)["__interrupt__"]
    [action] = TypeAdapter(HITLRequest).validate_python(asked.value)["action_requests"]
    assert all(text in action["description"] for text in ("score: ", "+++ b/lines.py", "characters left out"))
    assert len(str(asked.value)) < 10_000 and len(str(graph.get_state(thread).values["question"])) < 1000

    graph.invoke(Command(resume=[{"type": "response", "args": "No long lines."}]), thread)
    done = cli(root, "answer", "keep", "Still", "too long.")
    assert done.returncode == 3 and "on attempt 3" in done.stdout and "+++ b/lines.py" in done.stdout
    assert (
        "On attempt 1: No long lines.\n- On attempt 2: Still too long." in (tmp_path / "briefs").read_text()
    )


@pytest.mark.parametrize(
    ("inboxes", "ours"),
    [
        ({"type": "accept", "args": None}, ("accept",)),
        ({"type": "accept", "args": {"action": "amend_criterion", "args": {"text": "Old."}}}, ("accept",)),
        ({"type": "edit", "args": {"action": "amend_criterion", "args": {"text": "New."}}}, ("edit", "New.")),
        ({"type": "response", "args": "No."}, ("keep", "No.")),
    ],
)
def test_agent_inboxs_answers_mean_what_the_middlewares_do(inboxes, ours):
    theirs = TypeAdapter(HITLResponse).validate_python(reply_for(*ours))
    assert AmendmentReply.model_validate([inboxes]) == AmendmentReply.model_validate(theirs)


@pytest.mark.parametrize(
    "reply",
    [[], [{"type": "ignore"}], [{"type": "accept"}] * 2, [{"type": "edit"}], reply_for("keep", "x" * 4001)],
)
def test_nothing_else_is_taken_for_an_answer(reply):
    with pytest.raises(ValidationError):
        ApprovalReply.model_validate(reply)
