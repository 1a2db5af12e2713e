"""One request to one LangChain chat model."""

import hashlib
import importlib.util
import json
import os
import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage, convert_to_messages
from langchain_core.runnables.config import ensure_config, merge_configs

from hillgraph.runtime.errors import CallFailed, Halt, InputError, Outage
from hillgraph.runtime.files import clip
from hillgraph.runtime.masking import mask
from hillgraph.runtime.records import Usage
from hillgraph.runtime.settings import Actor
from hillgraph.runtime.units import Message

_KEYS = {"openai": "OPENAI_API_KEY", "anthropic": "ANTHROPIC_API_KEY"}
LOCAL_MAX_TOKENS = 700  # a small model that starts to repeat itself would otherwise fill its context


@dataclass(frozen=True)
class Reply:
    text: str
    usage: Usage
    sent: str


def is_local(actor: Actor) -> bool:
    return not actor.command and (actor.name or "").startswith("local:")


def _provider(actor: Actor) -> tuple[str, str]:
    name = actor.name or ""
    provider, colon, model = name.partition(":")
    if actor.base_url and provider not in _KEYS:  # names such as `llama3:8b` hold a colon of their own
        return "openai", name
    return (provider, model) if colon else ("", name)


def problem(actor: Actor) -> str | None:
    """Why the model cannot be used, as far as can be told without calling it."""
    if is_local(actor):
        from hillgraph.runtime.local import weights

        return weights.problem(actor.label.removeprefix("local:"))
    provider, _ = _provider(actor)
    key = actor.api_key_env or (None if actor.base_url else _KEYS.get(provider))
    if key and not os.environ.get(key):
        return f"{actor.name} needs a key. Set ${key}."
    if provider in _KEYS:
        installed = importlib.util.find_spec(f"langchain_{provider}")
        return None if installed else f"{actor.name} needs the `{provider}` extra of hillgraph. Install it."
    try:
        _hosted(actor, {})
    except InputError as error:
        return str(error)
    return None


def _hosted(actor: Actor, options: dict[str, Any]) -> BaseChatModel:
    from langchain.chat_models import init_chat_model

    provider, name = _provider(actor)
    if actor.base_url:  # the provider's own key goes to no other host unless `api_key_env` says so
        options |= {"base_url": actor.base_url, "api_key": "none"}
    if actor.api_key_env:
        options["api_key"] = os.environ.get(actor.api_key_env, "")
    try:
        model: BaseChatModel = init_chat_model(name, model_provider=provider or None, **options)
    except Exception as error:  # each provider has its own way to say that something is missing
        reason = clip(mask(" ".join(str(error).split())), 300)
        raise InputError(f"Cannot use {actor.name}: {reason} Models are named `provider:name`.") from None
    return model


class Clients:
    """Chat models by their settings, and the local servers behind some of them."""

    def __init__(self) -> None:
        self._models: dict[str, BaseChatModel] = {}
        self._servers: dict[str, Any] = {}
        self._lock = threading.Lock()

    def get(self, actor: Actor) -> BaseChatModel:
        options: dict[str, Any] = {"timeout": actor.timeout_seconds or 300, "max_retries": 0}
        options |= actor.model_dump(include={"temperature", "max_tokens"}, exclude_none=True)
        with self._lock:
            if is_local(actor):
                server = self._server(actor.label.removeprefix("local:"))
                options = {
                    "max_tokens": LOCAL_MAX_TOKENS,
                    **options,
                    "api_key": server.key,
                    "base_url": server.url,
                }
                actor = Actor(name="openai:local")
            key = f"{actor!r}{options}"
            if key not in self._models:
                self._models[key] = _hosted(actor, options)
            return self._models[key]

    def _server(self, name: str) -> Any:
        from hillgraph.runtime.local.server import LocalServer

        if name not in self._servers or not self._servers[name].alive:
            self._servers[name] = LocalServer(name)
        return self._servers[name]

    def close(self) -> None:
        for server in list(self._servers.values()):
            server.close()


@contextmanager
def classified(actor: Actor) -> Iterator[None]:
    """Sort a provider's exception by what can be done about it."""
    try:
        yield
    except (Halt, InputError, NotImplementedError):
        raise
    except Exception as error:
        status = getattr(error, "status_code", None) or getattr(
            getattr(error, "response", None), "status_code", 0
        )
        text = clip(mask(f"{actor.name}: {type(error).__name__}: {error}"), 400)
        names = " ".join(kind.__name__ for kind in type(error).__mro__)
        if (
            status in (402, 408, 409, 429)
            or status >= 500
            or re.search("Timeout|Connect|RateLimit|Transport", names)
        ):
            raise Outage(text) from None
        if status in (401, 403, 404):
            raise InputError(f"{text}\nCheck the model's name and its key, and resume.") from None
        raise CallFailed(text) from None


def priced(actor: Actor, input_tokens: int, output_tokens: int) -> Usage:
    usage = Usage(calls=1, input_tokens=input_tokens, output_tokens=output_tokens)
    if actor.price:
        usage.dollars = (input_tokens * actor.price.input + output_tokens * actor.price.output) / 1e6
    elif not is_local(actor):
        usage.unpriced_calls = 1
    return usage


def tokens_in(messages: Sequence[BaseMessage | Message]) -> int:
    """A rough count, for before a call and for a provider that reports none."""
    return sum(len(m["content"] if isinstance(m, dict) else m.text) // 3 + 4 for m in messages)


def usage_of(actor: Actor, asked: Sequence[BaseMessage | Message], reply: BaseMessage) -> Usage:
    if counts := getattr(reply, "usage_metadata", None):
        return priced(actor, counts["input_tokens"], counts["output_tokens"])
    return priced(actor, tokens_in(asked), tokens_in([reply]))


def digest(messages: Sequence[BaseMessage | Message]) -> str:
    plain = [(message.type, message.text) for message in convert_to_messages(messages)]
    return hashlib.sha256(json.dumps(plain).encode()).hexdigest()[:16]


class _Witness(BaseCallbackHandler):
    """Sees what reaches the model, after any wrapper around it has had its say."""

    def __init__(self) -> None:
        self.sent: set[str] = set()

    def on_chat_model_start(self, serialized: Any, messages: list[list[BaseMessage]], **kwargs: Any) -> None:
        self.sent.update(map(digest, messages))


def request(
    model: BaseChatModel, actor: Actor, messages: Sequence[Message], schema: dict[str, Any] | None
) -> Reply:
    options: dict[str, Any] = {}
    if schema and is_local(actor):  # as raw JSON, so that a reply cut short comes back as text
        options["extra_body"] = {
            "response_format": {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema}}
        }
    witness = _Witness()
    with classified(actor):
        reply = model.invoke(
            list(messages), merge_configs(ensure_config(), {"callbacks": [witness]}), **options
        )
    return Reply(str(reply.text), usage_of(actor, messages, reply), "+".join(sorted(witness.sent)))
