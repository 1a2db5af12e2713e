"""A question and its answer, as LangChain's approval middleware and Agent Inbox show and give them."""

from typing import Annotated, Any, Literal

from langgraph.types import interrupt
from pydantic import BaseModel, Field, StringConstraints, model_validator

from hillgraph.engine.run.run import Run
from hillgraph.prompts import fenced, render
from hillgraph.runtime.journal.answers import MAX_WORDING_CHARS, choices
from hillgraph.runtime.journal.records import Asked
from hillgraph.runtime.journal.values import Answer, Question
from hillgraph.runtime.text.files import clip
from hillgraph.runtime.text.formatting import gain_in_words, pair
from hillgraph.runtime.text.masking import mask

MAX_DIFF_CHARS, MAX_WITNESS_CHARS, MAX_NUMBER_CHARS = 8000, 3000, 1000
_CHOICES = {"approve": "accept", "edit": "edit", "reject": "keep"}
_INBOX = {"accept": "approve", "edit": "edit", "response": "reject"}


def asked(run: Run, question: Question) -> Asked:
    """With what it takes to answer it: the numbers, the witnesses and the diff of its attempt."""
    history, numbers = run.history, []
    disputed = [name for each in history.disputes if each.id == question.id for name in each.witnesses]
    witnesses = [each for each in history.witnesses if each.name in disputed]
    iteration = witnesses[-1].attempt if witnesses else question.attempt
    if not iteration or not (change := (attempt := history.attempt(iteration)).change):
        return Asked(question=question)
    if question.kind == "approval":
        comparison = run.referee.comparison(attempt)
        old, new = comparison.before.dimensions, comparison.after.dimensions
        numbers = [f"score: {gain_in_words(gain.model_dump())}"] if (gain := comparison.gain()) else []
        numbers += [f"{name}: {' -> '.join(pair(old[name], new[name]))}" for name in new if name in old]
    if not disputed and (challenge := history.challenges.get(iteration)):
        witnesses = challenge.witnesses
    told = [f"{each.name} {each.finding}: {each.claim}\n{each.note}".strip() for each in witnesses]
    told += [history.challenges[each.attempt].files[each.script] for each in witnesses if disputed]
    details = render(
        "question",
        iteration=iteration,
        numbers=clip("\n".join(numbers), MAX_NUMBER_CHARS),
        witnesses=clip(mask("\n".join(told)), MAX_WITNESS_CHARS),
        diff=clip(mask(run.diff(change.parent, change.commit)), MAX_DIFF_CHARS),
    )
    return Asked(question=question.model_copy(update={"details": details}))


class _Plain(BaseModel):
    type: Literal["approve", "reject"]
    message: str | None = Field(None, max_length=MAX_WORDING_CHARS, description="Why it is rejected.")


class _Wording(BaseModel):
    text: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=MAX_WORDING_CHARS)]


class _Action(BaseModel):
    args: _Wording


class _Edited(BaseModel):
    type: Literal["edit"]
    edited_action: _Action


class _Reply(BaseModel):
    @model_validator(mode="before")
    @classmethod
    def _from_inbox(cls, reply: Any) -> Any:
        """Agent Inbox reads the middleware's request, but answers in a form of its own."""
        match reply:
            case [{"type": str(kind)} as response] if kind in _INBOX:
                key = {"edit": "edited_action", "response": "message"}.get(kind, "args")
                return {"decisions": [{"type": _INBOX[kind], key: response.get("args")}]}
        return reply


class ApprovalReply(_Reply):
    decisions: list[_Plain] = Field(min_length=1, max_length=1)


class AmendmentReply(_Reply):
    decisions: list[_Plain | _Edited] = Field(min_length=1, max_length=1)


def reply_for(choice: str, text: str = "") -> dict[str, Any]:
    """`accept`, `edit` or `keep`, as the value for `Command(resume=...)`."""
    kind = next(theirs for theirs, ours in _CHOICES.items() if ours == choice)
    edited = {"edited_action": {"name": "amend_criterion", "args": {"text": text}}}
    return {"decisions": [{"type": kind} | (edited if choice == "edit" else {"message": text})]}


def _request(question: Question, run: str | None) -> dict[str, Any]:
    name = "amend_criterion" if question.kind == "amendment" else "accept_candidate"
    args = {"run": run, **question.model_dump(exclude={"details"}), "text": question.suggestion}
    allowed = [theirs for theirs, ours in _CHOICES.items() if ours in choices(args)]
    # The description is shown as Markdown, so a model's words stand in a fence.
    said = "\n\n".join(filter(None, [question.current, question.concern]))
    description = (
        f"A decision is needed on {question.subject}.\n\n{fenced(said)}\n\n{question.details}".strip()
    )
    editable = {"text": question.suggestion} if "edit" in allowed else {}  # Agent Inbox's form has these
    action = {"name": name, "args": args, "arguments": editable, "description": description}
    review = {"action_name": name, "allowed_decisions": allowed}
    return {"action_requests": [action], "review_configs": [review]}


def ask(question: Question, run: str | None) -> Answer:
    """Interrupt the graph. Once it is resumed, the answer, but for when it was given."""
    schema = AmendmentReply if question.kind == "amendment" else ApprovalReply
    [decision] = schema.model_validate(interrupt(_request(question, run), response_schema=schema)).decisions
    text = decision.edited_action.args.text if isinstance(decision, _Edited) else question.suggestion
    reason = (decision.message or "").strip() if decision.type == "reject" else ""
    choice: Any = _CHOICES[decision.type]
    return Answer(
        question=question.model_copy(update={"details": ""}), choice=choice, text=text, reason=reason, after=0
    )
