"""Send corpus cases to other LangGraph servers."""

import contextvars
import itertools
import time
from collections.abc import Sequence
from typing import Any

from hillgraph.runtime import chat
from hillgraph.runtime.errors import CallFailed, InputError, Outage
from hillgraph.runtime.masking import mask
from hillgraph.runtime.settings import Actor
from hillgraph.runtime.units import Message

GRAPH_ID = "worker"
REST_SECONDS = 10  # a server that failed is asked last for this long


class RemoteWorkers:
    def __init__(self, urls: Sequence[str]) -> None:
        from langgraph.pregel.remote import RemoteGraph

        self._graphs = {url: RemoteGraph(GRAPH_ID, url=url) for url in urls}
        self._failed_at = dict.fromkeys(urls, -float("inf"))
        self._turns = itertools.count()

    def request(self, actor: Actor, messages: Sequence[Message], schema: dict[str, Any] | None) -> chat.Reply:
        case = {
            "messages": list(messages),
            "actor": actor.model_dump(exclude_none=True),
            "reply_schema": schema,
        }
        urls, turn = list(self._graphs), next(self._turns) % len(self._graphs)
        resting = time.monotonic() - REST_SECONDS
        for url in sorted(urls[turn:] + urls[:turn], key=lambda url: self._failed_at[url] > resting):
            try:
                # A fresh context, or the remote run would join this graph's thread and checkpoints.
                answer = contextvars.Context().run(self._graphs[url].invoke, case)["answer"]
            except Exception as error:  # however a server dies, the case was not answered
                answer = {"outage": f"{type(error).__name__}: {error}"}
            if "text" in answer:
                return chat.Reply(answer["text"], chat.priced(actor, *answer["tokens"]), answer["sent"])
            if "failed" in answer:
                raise CallFailed(answer["failed"])
            if "refused" in answer:
                raise InputError(mask(f"The worker at {url} cannot answer: {answer['refused']}"))
            self._failed_at[url] = time.monotonic()
        raise Outage(f"{url}: {answer['outage']}")
