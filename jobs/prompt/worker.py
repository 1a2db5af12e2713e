"""What a worker or the user's app is sent for one case, and how its answer is read."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from hillgraph.cases.case import Case
from hillgraph.cases.cells import as_text, cell
from hillgraph.cases.conversations import calls_in, messages_in
from hillgraph.cases.marking import Unscored, text_of
from hillgraph.cases.scorers import promptfoo
from hillgraph.cases.scorers.grader import AppReply
from hillgraph.formats.prompts.candidate import Candidate
from hillgraph.jobs.config.prompt import PromptSettings
from hillgraph.jobs.protocol import Chat, Invoke, Output
from hillgraph.prompts import render
from hillgraph.runtime.apps.promptfoo import PROMPTFOO
from hillgraph.runtime.apps.tracing import said
from hillgraph.runtime.execution.units import HOSTED
from hillgraph.runtime.llm.chat import answer_in, tokens_in
from hillgraph.runtime.llm.prices import priced
from hillgraph.runtime.settings import Actor

_OF_A_MESSAGE = {"role", "type", "content", "name", "tool_calls"}
_ASSISTANT = ("ai", "assistant", "AIMessageChunk")


@dataclass(frozen=True)
class Answer:
    reply: str
    steps: Sequence[dict[str, Any]] = ()
    fields: Sequence[str] = ()  # of a reply that is an object, where the case expects a text


@dataclass(frozen=True)
class Worker:
    candidate: Candidate
    settings: PromptSettings
    schema: dict[str, Any] | None
    actor: Actor | None
    folder: str  # where an app runs

    def unit(self, case: Case) -> Chat | Invoke:
        """The composed prompt, one input and the output schema. An app reads the prompts itself."""
        if case.test:
            return Invoke(f"case:{case.id}", f"{PROMPTFOO}:{self.settings.corpus}", [case.test, case.id])
        if app := self.settings.app:
            is_lone = len(case.fields) == 1 and case.input != as_text(case.given)
            given = case.input if case.given is None else case.given
            if app.startswith(HOSTED):  # it has no files to read
                return Invoke(f"case:{case.id}", app, [self.candidate.files, given, dict(case.columns)])
            own = cell(case.row, "context")
            context = self.settings.context | (own if isinstance(own, dict) else {})
            return Invoke(f"case:{case.id}", app, [given, is_lone, context], folder=self.folder)
        messages, model = self.candidate.messages(case), self.candidate.model
        if self.schema:
            text = render("prompt/worker", prompt=messages[0]["content"], schema=json.dumps(self.schema))
            messages[0] = {**messages[0], "content": text}
        named = self.settings.worker_models.get(model.name or "")
        actor = named or self.actor
        wishes = (model.temperature, actor.temperature if actor else None, 0)
        temperature = next(wish for wish in wishes if wish is not None)
        return Chat(f"case:{case.id}", messages, "worker", named, self.schema, temperature, model.max_tokens)

    def answer(self, case: Case, outputs: Mapping[str, Output]) -> Answer:
        text = text_of(outputs[f"case:{case.id}"], f"the worker of {case.id}")
        if case.test:
            return Answer(promptfoo.results(text)[0].output, steps=json.loads(text)["steps"])
        return _app_answer(text, case) if self.settings.app else Answer(text)

    def cost(self, case: Case, answer: Answer) -> float:
        """In the unit of `minimize`. An app that leaves no trace is taken to send its prompts once."""
        actor, got = self.actor, [answer.reply]
        if isinstance(request := self.unit(case), Chat):
            actor, sent = request.actor or actor, [message["content"] for message in request.messages]
        else:
            steps = [step for step in answer.steps if step["kind"] == "model"]
            sent = [self.candidate.wording, *(text for step in steps for _, text in step["sent"])]
            got = [step.get("got", "") for step in steps] or got
        used = [tokens_in([{"role": "user", "content": text} for text in texts]) for texts in (sent, got)]
        return priced(actor, *used).dollars if actor and self.settings.minimize == "dollars" else sum(used)


def _app_answer(text: str, case: Case) -> Answer:
    result = json.loads(text)
    returned, steps, on = result.get("reply"), result["steps"], f"the app, on {case.id},"
    if returned is None and not (case.negative or case.calls is not None):
        raise Unscored("crashed", f"{on} returned None. Have it return its answer.")
    before, last = calls_in(case.given), _last_turn(cell(returned, "messages") or returned)
    if cell(returned, "__interrupt__") and not calls_in([last]):  # to ask leave for a call is an answer
        raise Unscored("crashed", f"{on} stopped at an interrupt, which nobody answers. Turn it off.")
    kinds = [one.kind if not isinstance(one.value, dict) else "json" for one in case.assertions or ()]
    wants_json = (case.expected or "").startswith("{") or any(kind.endswith("json") for kind in kinds)
    value = _answer_in(returned, case, wants_json)
    reply = AppReply(answer_in("" if value is None else as_text(value)))
    reply.returned, reply.value = returned, str(reply) if isinstance(value, str) else value
    traced = [call for step in steps for call in step.get("calls", ())]
    has_messages = messages_in(cell(returned, "messages") or returned)
    reply.calls = [call for call in calls_in(returned) if call not in before] if has_messages else traced
    return Answer(reply, steps, list(value) if isinstance(value, dict) and not wants_json else [])


def _answer_in(value: Any, case: Case, wants_json: bool) -> Any:
    """Of an object, what the case is about: its reference's key, an agent's answer, or the only field."""
    if isinstance(value, dict):
        is_state = isinstance(value.get("messages"), list)
        if case.answer_key and (part := cell(value, case.answer_key)) is not None:
            value = part
        elif is_state and value.get("structured_response") is not None:
            return _answer_in(value["structured_response"], case, wants_json)
        elif is_state and (len(value) == 1 or (not wants_json and _last_turn(value["messages"]))):
            return said(value["messages"][-1]) if value["messages"] else ""
        elif not wants_json and len(value) == 1:
            (value,) = value.values()
    is_chat = case.answer_key == "messages" and messages_in(value)
    last = value[-1] if is_chat else not case.expects_list and _last_turn(value)
    return said(last) if last else value


def _last_turn(value: Any) -> dict[str, Any] | None:
    """If the value is the assistant's message, or ends in one."""
    last = value[-1] if isinstance(value, list) and value else value
    is_message = isinstance(last, dict) and "content" in last and last.keys() <= _OF_A_MESSAGE
    return last if is_message and last.get("role", last.get("type")) in _ASSISTANT else None
