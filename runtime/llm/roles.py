"""The chat models of a run, by role: metered, retried and patient with outages."""

import itertools
import json
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage
from langchain_core.runnables.config import ensure_config
from langchain_core.tools import BaseTool

from hillgraph.prompts import render
from hillgraph.runtime.errors import CallFailed, Unfinished
from hillgraph.runtime.execution.units import Message
from hillgraph.runtime.journal.budget import Meter
from hillgraph.runtime.journal.values import Usage
from hillgraph.runtime.llm import chat
from hillgraph.runtime.llm.prices import priced
from hillgraph.runtime.llm.provider_errors import Refused, classified
from hillgraph.runtime.settings import Actor, Roles
from hillgraph.runtime.text.files import clip
from hillgraph.runtime.text.masking import mask_keys
from hillgraph.runtime.text.structured import json_in, json_objects
from hillgraph.runtime.threads import isolated

T = TypeVar("T")
Schema = dict[str, Any]
MAX_AGENT_CALLS = 40
_HOST = "host:"
_UNSUPPORTED = r"(support|enable|unknown|unrecogni).*\b(tool|function)"
_NO_TOOLS = re.compile(rf"{_UNSUPPORTED}|tool.*(support|enable|requires)", re.I)


class Models:
    def __init__(
        self, roles: Roles, agent: Actor | None, hosted: Mapping[str, BaseChatModel], meter: Meter
    ) -> None:
        self._roles, self._agent, self._hosted, self.meter = roles, agent, hosted, meter
        self._clients = chat.Clients()
        self._toolless: set[str] = set()

    def actor(self, role: str, rung: int = 0) -> Actor | None:
        if role == "mutator" and role not in self._hosted:
            if ladder := self._roles.ladder:
                return ladder[min(rung, len(ladder) - 1)]
            if self._agent:
                return self._agent
        for name in (role, "default"):
            configured: Actor | None = getattr(self._roles, name, None)
            if name in self._hosted:
                return Actor(name=_HOST + name, price=configured.price if configured else None)
            if configured:
                return configured
        return None

    def challenger(self) -> Actor | None:
        """The one that is named for the role. Without one, the mutator may play it."""
        is_named = self._roles.challenger or ("challenger" in self._hosted and self._roles.challenger is None)
        return self.actor("challenger") if is_named else None

    def environment(self, actor: Actor | None) -> dict[str, str]:
        return self._clients.environment(actor) if actor and actor.is_local else {}

    def is_hosts(self, actor: Actor) -> bool:
        """Whether it stands for a model object that the embedding program passed in."""
        return actor.label.startswith(_HOST) and actor.label.removeprefix(_HOST) in self._hosted

    def _using(self, actor: Actor, work: Callable[[BaseChatModel], T]) -> T:
        if self.is_hosts(actor):
            return work(self._hosted[actor.label.removeprefix(_HOST)])
        return self._clients.using(actor, work)

    def _has_own_limit(self, actor: Actor) -> bool:
        model = self._hosted[actor.label.removeprefix(_HOST)] if self.is_hosts(actor) else actor
        return any(getattr(model, name, None) for name in ("max_tokens", "max_output_tokens", "num_predict"))

    def _chosen(self, role: str, actor: Actor | None) -> Actor:
        actor = actor or self.actor(role)
        if actor is None or actor.command:
            raise CallFailed(f"models.{role} names no chat model")
        return actor

    def metered(self, role: str, estimate: Usage, call: Callable[[], tuple[T, Usage]]) -> T:
        def once() -> T:
            with self.meter.call(role, estimate) as spend:
                result, usage = self.meter.watching(call)
                spend(usage)
                return result

        return self.meter.waiting_out_outages(once)

    def request(
        self,
        role: str,
        messages: Sequence[Message],
        schema: Schema | None = None,
        actor: Actor | None = None,
        through: Callable[[], chat.Reply] | None = None,
    ) -> chat.Reply:
        chosen = self._chosen(role, actor)

        def call() -> tuple[chat.Reply, Usage]:
            if through:
                reply = through()
            else:
                reply = self._using(chosen, lambda model: chat.request(model, chosen, messages, schema))
            return reply, priced(chosen, *reply.tokens)

        reply = self.metered(role, priced(chosen, chat.tokens_in(messages), 0), call)
        if reply.is_cut and not reply.text.strip():
            raise Refused(chat.cut_off(role, chosen))
        # Users set a limit on a worker to keep its answers short. Any other cut reply is unusable.
        is_meant = role == "worker" and self._has_own_limit(chosen)
        if reply.is_cut and not is_meant and not (schema and _is_whole(reply.text, schema)):
            raise CallFailed(chat.cut_off(role, chosen))
        return reply

    def ask(
        self, role: str, messages: Sequence[Message], schema: Schema | None = None, actor: Actor | None = None
    ) -> str:
        safe = [{**message, "content": mask_keys(message["content"])} for message in messages]
        return self.request(role, safe, schema, actor).text

    def ask_json(
        self,
        role: str,
        prompt: str,
        schema: Schema,
        actor: Actor | None = None,
        tools: Sequence[BaseTool] = (),
    ) -> dict[str, Any]:
        if not self._chosen(role, actor).is_local:  # a local server enforces the schema itself
            prompt = render("json_reply", prompt=prompt, schema=json.dumps(schema, ensure_ascii=False))
        text = self.act(role, prompt, tools, actor) if tools else None
        if text is None:
            text = self.ask(role, [{"role": "user", "content": prompt}], schema, actor)
        if not _is_whole(text, schema):
            raise CallFailed(f"the reply is not the JSON that was asked for: {clip(text, 200)!r}")
        return own_json(text)

    def act(
        self,
        role: str,
        prompt: str,
        tools: Sequence[BaseTool],
        actor: Actor | None = None,
        *,
        insist: bool = False,
    ) -> str | None:
        """An agent's last words, or None if the model cannot call tools (or, with `insist`, called none)."""
        chosen = self._chosen(role, actor)
        if not chosen.may_call_tools or chosen.label in self._toolless:
            return None
        try:
            messages = self._converse(role, mask_keys(prompt), tools, chosen)
        except (NotImplementedError, Refused) as error:
            if chosen.tools or not (_NO_TOOLS.search(str(error)) or isinstance(error, NotImplementedError)):
                raise Refused(str(error) or f"{chosen.name} cannot call tools") from None
            self._toolless.add(chosen.label)
            return None
        reply = chat.answer_in(str(messages[-1].text), prompt)
        # Some servers take the tools without a word, and the model then only talks.
        only_talked = len(messages) == 2 and chosen.tools is None and "_GIVE_UP:" not in reply
        return None if only_talked and insist else reply

    def _converse(self, role: str, prompt: str, tools: Sequence[BaseTool], actor: Actor) -> list[BaseMessage]:
        from langchain.agents import create_agent
        from langchain.agents.middleware import wrap_model_call

        limit, calls = actor.max_calls or MAX_AGENT_CALLS, itertools.count(1)

        @wrap_model_call
        def metering(request: Any, handler: Any) -> Any:
            def ask(model: BaseChatModel) -> Any:
                with classified(actor.label):
                    return handler(request.override(model=model))

            def call() -> tuple[tuple[Any, bool], Usage]:
                response = self._using(actor, ask)
                reply = response.result[-1]
                is_cut = chat.is_cut(actor.label, reply)
                return (response, is_cut), priced(actor, *chat.billed(request.messages, reply))

            if next(calls) > limit:
                raise Unfinished(f"the {role} ran out of calls (`max_calls` is {limit})")
            estimate = priced(actor, chat.tokens_in(request.messages), 0)
            response, is_cut = self.metered(role, estimate, call)
            if is_cut:  # before its tools run: a call that was cut off would write half a file
                raise Unfinished(chat.cut_off(role, actor))
            return response

        agent = self._using(actor, lambda model: create_agent(model, tools, middleware=[metering]))
        callbacks = ensure_config().get("callbacks")
        config: Any = {"callbacks": callbacks, "max_concurrency": 1, "recursion_limit": 10**9}
        task: Any = {"messages": [{"role": "user", "content": prompt}]}
        messages: list[BaseMessage] = isolated(lambda: agent.invoke(task, config))["messages"]
        return messages

    def close(self) -> None:
        self._clients.close()


def own_json(reply: str) -> dict[str, Any]:
    """The reply's last JSON object. Differing reviews are refused: one may be quoted from the code."""
    found = list(json_objects(reply)) or [{}]
    reviews = [one for one in found if "scores" in one]
    if any(one != reviews[0] for one in reviews):
        raise CallFailed("its reply held several reviews that differ")
    return (reviews or found)[-1]


def _is_whole(reply: str, schema: Mapping[str, Any]) -> bool:
    answer = json_in(reply)
    return answer is not None and set(schema.get("required", ())) <= set(answer)
