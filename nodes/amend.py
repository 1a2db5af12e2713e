"""Wait for a person: an amendment to a contract, or an accept that is held. LangChain's approval shape."""

from typing import Annotated, Any, Literal

from langgraph.types import interrupt
from pydantic import BaseModel, Field, StringConstraints

from hillgraph.engine.run import Host, opened
from hillgraph.engine.state import State
from hillgraph.engine.step import entered, folder_of
from hillgraph.runtime.journal.answers import MAX_WORDING_CHARS, choices
from hillgraph.runtime.journal.log import history_of
from hillgraph.runtime.journal.values import Answer, Question

_CHOICES = {"approve": "accept", "edit": "edit", "reject": "keep"}


class _Plain(BaseModel):
    type: Literal["approve", "reject"]


class _Wording(BaseModel):
    text: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=MAX_WORDING_CHARS)]


class _Action(BaseModel):
    args: _Wording


class _Edited(BaseModel):
    type: Literal["edit"]
    edited_action: _Action


class ApprovalReply(BaseModel):
    decisions: list[_Plain] = Field(min_length=1, max_length=1)


class AmendmentReply(BaseModel):
    decisions: list[_Plain | _Edited] = Field(min_length=1, max_length=1)


def reply_for(choice: str, text: str = "") -> dict[str, Any]:
    """`accept`, `edit` or `keep`, as the value for `Command(resume=...)`."""
    kind = next(theirs for theirs, ours in _CHOICES.items() if ours == choice)
    edited = (
        {"edited_action": {"name": "amend_criterion", "args": {"text": text}}} if choice == "edit" else {}
    )
    return {"decisions": [{"type": kind, **edited}]}


def _request(question: Question, run: str | None) -> dict[str, Any]:
    name = "amend_criterion" if question.kind == "amendment" else "accept_candidate"
    args = {"run": run, **question.model_dump(), "text": question.suggestion}
    allowed = [theirs for theirs, ours in _CHOICES.items() if ours in choices(args)]
    return {
        "action_requests": [
            {"name": name, "args": args, "description": f"{question.subject}: {question.concern}"}
        ],
        "review_configs": [{"action_name": name, "allowed_decisions": allowed}],
    }


def amend(state: State, host: Host) -> State:
    question, folder = Question(**state["question"] or {}), folder_of(state, host)
    if waiting := opened(folder):  # a person may take days: hold no lock and no model meanwhile
        waiting.close()
    if history_of(folder).answer_to(question.id):  # a replay, or answered elsewhere
        return {"question": None}
    schema = AmendmentReply if question.kind == "amendment" else ApprovalReply
    decision = schema.model_validate(
        interrupt(_request(question, state["run"]), response_schema=schema)
    ).decisions[0]
    text = decision.edited_action.args.text if isinstance(decision, _Edited) else question.suggestion
    with entered(folder, host) as run:
        if run.history.answer_to(question.id) is None:
            answer = Answer(
                question=question, choice=_CHOICES[decision.type], text=text, after=len(run.history.attempts)
            )
            run.journal.append("answered", answer=answer)
    return {"question": None}
