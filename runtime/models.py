"""The chat models of a run, by role: metered, retried and patient with outages."""

import contextvars
import json
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from langchain_core.language_models import BaseChatModel
from langchain_core.runnables.config import ensure_config
from langchain_core.tools import BaseTool

from hillgraph.prompts import render
from hillgraph.runtime import chat
from hillgraph.runtime.errors import CallFailed
from hillgraph.runtime.files import clip, json_in
from hillgraph.runtime.masking import mask_known
from hillgraph.runtime.meter import Meter
from hillgraph.runtime.records import Usage
from hillgraph.runtime.settings import Actor, Roles
from hillgraph.runtime.units import Message

T = TypeVar("T")
MAX_AGENT_CALLS = 40
_HOST = "host:"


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

    def is_hosts(self, actor: Actor) -> bool:
        """Whether it stands for a model object that the embedding program passed in."""
        return actor.label.startswith(_HOST) and actor.label.removeprefix(_HOST) in self._hosted

    def _model(self, actor: Actor) -> BaseChatModel:
        return (
            self._hosted[actor.label.removeprefix(_HOST)]
            if self.is_hosts(actor)
            else self._clients.get(actor)
        )

    def _chosen(self, role: str, actor: Actor | None) -> Actor:
        actor = actor or self.actor(role)
        if actor is None or actor.command:
            raise CallFailed(f"models.{role} names no chat model")
        return actor

    def metered(self, role: str, estimate: Usage, call: Callable[[], tuple[T, Usage]]) -> T:
        def once() -> T:
            with self.meter.call(role, estimate):
                result, usage = self.meter.watching(call)
                self.meter.spend(role, usage)
                return result

        return self.meter.patiently(once)

    def request(
        self,
        role: str,
        messages: Sequence[Message],
        schema: dict[str, Any] | None = None,
        actor: Actor | None = None,
        through: Callable[[], chat.Reply] | None = None,
    ) -> chat.Reply:
        chosen = self._chosen(role, actor)

        def call() -> tuple[chat.Reply, Usage]:
            reply = through() if through else chat.request(self._model(chosen), chosen, messages, schema)
            return reply, reply.usage

        return self.metered(role, chat.priced(chosen, chat.tokens_in(messages), 0), call)

    def ask(
        self,
        role: str,
        messages: Sequence[Message],
        schema: dict[str, Any] | None = None,
        actor: Actor | None = None,
    ) -> str:
        safe = [{**message, "content": mask_known(message["content"])} for message in messages]
        return self.request(role, safe, schema, actor).text

    def ask_json(
        self, role: str, prompt: str, schema: dict[str, Any], actor: Actor | None = None
    ) -> dict[str, Any]:
        if not chat.is_local(self._chosen(role, actor)):  # a local server enforces the schema itself
            prompt = render("json_reply", prompt=prompt, schema=json.dumps(schema, ensure_ascii=False))
        text = self.ask(role, [{"role": "user", "content": prompt}], schema, actor)
        answer = json_in(text)
        if answer is None or not set(schema.get("required", ())) <= set(answer):
            raise CallFailed(f"the reply is not the JSON that was asked for: {clip(text, 200)!r}")
        return answer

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
        if (
            chosen.tools is False
            or chosen.label in self._toolless
            or (chosen.tools is None and chat.is_local(chosen))
        ):
            return None
        from langchain.agents import create_agent
        from langchain.agents.middleware import ModelCallLimitMiddleware, wrap_model_call

        @wrap_model_call
        def metering(request: Any, handler: Any) -> Any:
            def call() -> tuple[Any, Usage]:
                with chat.classified(chosen):
                    response = handler(request)
                return response, chat.usage_of(chosen, request.messages, response.result[-1])

            return self.metered(role, chat.priced(chosen, chat.tokens_in(request.messages), 0), call)

        middleware: list[Any] = [
            ModelCallLimitMiddleware(run_limit=chosen.max_calls or MAX_AGENT_CALLS),
            metering,
        ]
        agent = create_agent(self._model(chosen), tools, middleware=middleware)
        # In a context of its own, so that its conversation stays out of the run's checkpoints.
        config: Any = {"callbacks": ensure_config().get("callbacks"), "max_concurrency": 1}
        task: Any = {"messages": [{"role": "user", "content": mask_known(prompt)}]}
        try:
            result = contextvars.Context().run(lambda: agent.invoke(task, config))
        except (NotImplementedError, CallFailed) as error:
            refused = re.search(
                r"(?i)(support|enable|unknown|unrecogni).*\b(tool|function)|tool.*(support|enable|requires)",
                str(error),
            )
            if chosen.tools or not (refused or isinstance(error, NotImplementedError)):
                raise CallFailed(str(error) or f"{chosen.name} cannot call tools") from None
            self._toolless.add(chosen.label)
            return None
        reply = str(result["messages"][-1].text)
        # Some servers take the tools without a word, and the model then only talks.
        only_talked = len(result["messages"]) == 2 and chosen.tools is None and "_GIVE_UP:" not in reply
        return None if only_talked and insist else reply

    def close(self) -> None:
        self._clients.close()
