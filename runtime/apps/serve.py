"""Run as a script, in the project's own Python: call the user's app on each request, and trace it.

Requests and replies are JSON Lines. It needs only the standard library, and Python 3.9.
"""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import dataclasses
import importlib
import inspect
import json
import os
import re
import sys
import threading
import traceback
import uuid
from concurrent.futures import ThreadPoolExecutor
from typing import Any

MAX_STEPS, MAX_CHARS = 100, 20_000  # of a trace, and of each text in it
MODEL_PATHS = re.compile(r"/(completions|responses|messages|api/chat|api/generate)$|enerateContent$")


class Trace:
    def __init__(self) -> None:
        self.steps: list[dict[str, Any]] = []
        self.open: dict[object, dict[str, Any]] = {}

    def begin(self, run: object, **step: Any) -> None:
        self.steps.append(step)
        self.open[run] = step

    def end(self, run: object, **more: Any) -> None:
        self.open.pop(run, {}).update(more)


TRACE: contextvars.ContextVar[Trace | None] = contextvars.ContextVar("trace", default=None)
HANDLER: contextvars.ContextVar[Any] = contextvars.ContextVar("handler", default=None)


def plain(value: Any) -> Any:
    """For `json.dumps`."""
    if hasattr(value, "content") and hasattr(value, "type"):
        return {"role": value.type, "content": said(value)}
    if hasattr(value, "model_dump"):
        return value.model_dump()
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return dataclasses.asdict(value)
    return getattr(value, "value", None) or str(value)


def text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, default=plain, ensure_ascii=False)


def said(message: Any) -> str:
    """A LangChain message or a provider's, without its reasoning and with the tools that it calls."""
    fields = message if isinstance(message, dict) else getattr(message, "__dict__", {"content": message})
    content = fields.get("content") or fields.get("parts") or ""
    parts = content if isinstance(content, list) else [content]
    words = "".join(part.get("text") or "" if isinstance(part, dict) else str(part) for part in parts)
    uses = [part for part in parts if isinstance(part, dict) and part.get("type") == "tool_use"]
    calls = [call.get("function", call) for call in fields.get("tool_calls") or uses]
    given = ((call.get("name"), call.get("args", call.get("arguments", call.get("input")))) for call in calls)
    return "\n".join(filter(None, [words, *(f"calls {name}({text(args)})" for name, args in given)]))


def langchain_handler() -> Any:
    """It reaches every LangChain call, whether or not the app passes a config on."""
    from langchain_core.callbacks import BaseCallbackHandler
    from langchain_core.tracers.context import register_configure_hook

    class Handler(BaseCallbackHandler):
        run_inline = True

        def __init__(self, trace: Trace) -> None:
            self.trace = trace

        def model(self, sent: list[list[str]], given: dict[str, Any]) -> None:
            about = given.get("metadata") or {}
            names = {"name": about.get("langgraph_node", ""), "model": about.get("ls_model_name", "")}
            self.trace.begin(given["run_id"], kind="model", sent=sent, **names)

        def on_chat_model_start(self, serialized: Any, messages: Any, **given: Any) -> None:
            self.model([[message.type, said(message)] for message in messages[0]], given)

        def on_llm_start(self, serialized: Any, prompts: list[str], **given: Any) -> None:
            self.model([["user", prompts[0]]], given)

        def on_llm_end(self, response: Any, **given: Any) -> None:
            first = response.generations[0][0]
            message = getattr(first, "message", first.text)
            self.trace.end(given["run_id"], got=said(message), usage=getattr(message, "usage_metadata", None))

        def on_tool_start(self, serialized: Any, input_str: str, **given: Any) -> None:
            name = given.get("name") or (serialized or {}).get("name", "")
            self.trace.begin(given["run_id"], kind="tool", name=name, sent=[["input", input_str]])

        def on_tool_end(self, output: Any, **given: Any) -> None:
            self.trace.end(given["run_id"], got=text(getattr(output, "content", output)))

        def on_retriever_start(self, serialized: Any, query: str, **given: Any) -> None:
            self.on_tool_start(serialized, query, **given)

        def on_retriever_end(self, documents: Any, **given: Any) -> None:
            self.trace.end(given["run_id"], got="\n".join(one.page_content for one in documents))

        def on_llm_error(self, error: BaseException, **given: Any) -> None:
            self.trace.end(given["run_id"], got=f"raised {error!r}")

        on_tool_error = on_retriever_error = on_llm_error

    register_configure_hook(HANDLER, inheritable=True)
    return Handler


def note_request(request: Any, response: Any) -> None:
    """A model call that a provider's own SDK made. One inside a LangChain call is traced already."""
    trace = TRACE.get()
    if not trace or any(step["kind"] == "model" for step in list(trace.open.values())):
        return
    if request.method != "POST" or not MODEL_PATHS.search(request.url.path) or response.status_code >= 400:
        return
    with contextlib.suppress(Exception):  # a body of another shape must not break the app
        body = json.loads(request.content)
        turns = body.get("messages") or body.get("contents") or body.get("input") or body["prompt"]
        system = body.get("system") or body.get("instructions") or body.get("systemInstruction")
        sent = (
            [["system", said(system if isinstance(system, dict) else {"content": system})]] if system else []
        )
        turns = [{"content": turns}] if isinstance(turns, str) else turns
        sent += [[turn.get("role", "user"), said(turn) or text(turn)] for turn in turns]
        step = {
            "kind": "model",
            "name": "",
            "model": body.get("model", ""),
            "sent": sent,
            "got": "(streamed)",
        }
        step["usage"] = None  # a step with this key was paid for
        trace.steps.append(step)
        reply = response.json()
        messages = [choice.get("message") for choice in reply.get("choices", ())] or reply.get("output")
        messages = messages or [reply.get("message", reply)]
        step.update(got="\n".join(map(said, messages)).strip() or text(reply), usage=reply.get("usage"))


def watch_http(library: Any) -> None:
    send, send_async = library.Client.send, library.AsyncClient.send

    def watched(self: Any, request: Any, **options: Any) -> Any:
        note_request(request, response := send(self, request, **options))
        return response

    async def watched_async(self: Any, request: Any, **options: Any) -> Any:
        note_request(request, response := await send_async(self, request, **options))
        return response

    library.Client.send, library.AsyncClient.send = watched, watched_async


def load(name: str, workdir: str) -> Any:
    source, _, attribute = name.rpartition(":")
    root = home = os.getcwd()
    if source.endswith(".py"):  # by its full name, so that its relative imports work
        home, source = os.path.split(os.path.abspath(source[:-3]))
        sys.path.append(home)
        while os.path.exists(os.path.join(home, "__init__.py")) and home != root:
            home, package = os.path.split(home)
            source = f"{package}.{source}"
    os.chdir(workdir)
    sys.path[:1] = [home, os.getcwd(), root]
    sys.modules.pop(source, None)  # the app's file may be named like a module that this script uses
    app = getattr(importlib.import_module(source), attribute)
    if not (callable(app) or hasattr(app, "ainvoke")):
        advice = "Name a function or a LangChain runnable. A graph must be compiled."
        raise TypeError(f"`{attribute}` is a {type(app).__name__}. {advice}")
    return app


def for_runnable(app: Any, given: Any) -> Any:
    """A graph wants an object. A text or a conversation goes in its `messages`, or its only field."""
    fields: list[str] = []
    if not isinstance(given, dict):
        with contextlib.suppress(Exception):  # not every runnable can describe its input
            fields = list(app.get_input_jsonschema()["properties"])
    if "messages" in fields:
        return {"messages": [{"role": "user", "content": given}] if isinstance(given, str) else given}
    return {fields[0]: given} if len(fields) == 1 else given


def call_function(app: Any, given: Any, is_lone: bool) -> Any:
    parameters = inspect.signature(app).parameters
    if isinstance(given, dict) and parameters:
        if given.keys() <= parameters.keys():
            return app(**given)
        first = next(iter(parameters.values()))
        if first.kind == first.VAR_KEYWORD:
            return app(**given)
        is_open = first.annotation is first.empty and first.name not in ("inputs", "state", "vars")
        if is_lone and (is_open or first.annotation in (str, "str")):
            return app(*given.values())
    return app(given)


async def call(app: Any, given: Any, is_lone: bool) -> Any:
    if hasattr(app, "ainvoke"):
        given, config = for_runnable(app, given), {"configurable": {"thread_id": str(uuid.uuid4())}}
        try:
            result = await app.ainvoke(given, config)
        except NotImplementedError:  # a checkpointer without async methods says so before anything runs
            result = await asyncio.to_thread(app.invoke, given, config)
    else:
        result = await asyncio.to_thread(call_function, app, given, is_lone)
    if inspect.isawaitable(result):
        result = await result
    if inspect.isasyncgen(result):
        result = "".join([said(chunk) async for chunk in result])
    elif hasattr(result, "__next__"):
        result = await asyncio.to_thread(lambda: "".join(map(said, result)))
    if isinstance(result, dict) and list(result) == ["messages"] and result["messages"]:
        return said(result["messages"][-1])
    return said(result) if hasattr(result, "content") and hasattr(result, "type") else result


def described(error: BaseException, root: str) -> dict[str, Any]:
    """What the host needs to tell a provider's trouble from the app's own."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [one for one in frames if one.filename.startswith(root) and "site-packages" not in one.filename]
    where = f"{os.path.relpath(own[-1].filename, root)}:{own[-1].lineno}: " if own else ""
    chain: list[BaseException] = [error]
    while chain[-1].__cause__ and len(chain) < 10:
        chain.append(chain[-1].__cause__)
    holders = [holder for link in chain for holder in (link, getattr(link, "response", None))]
    statuses = (getattr(holder, "status_code", None) for holder in holders)
    return {
        "text": f"{where}{type(error).__name__}: {error}"[:2000],
        "classes": [kind.__name__ for link in chain for kind in type(link).__mro__],
        "status": next((status for status in statuses if isinstance(status, int) and status >= 400), None),
    }


def shortened(value: Any) -> Any:
    if isinstance(value, list):
        return [shortened(item) for item in value]
    if isinstance(value, str) and len(value) > MAX_CHARS:
        return f"{value[: MAX_CHARS // 2]} [...] {value[-MAX_CHARS // 2 :]}"
    return value


async def main() -> None:
    # The app may print, and read standard input, without touching the exchange.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    root, loop = os.getcwd() + os.sep, asyncio.get_running_loop()
    loop.set_default_executor(ThreadPoolExecutor(1024))

    def send(**reply: Any) -> None:
        print(json.dumps(reply, default=plain), file=replies, flush=True)

    async def answer(request: dict[str, Any]) -> None:
        TRACE.set(trace := Trace())
        HANDLER.set(handler and handler(trace))
        try:
            outcome = {"reply": json.loads(json.dumps(await call(app, *request["input"]), default=plain))}
        except (Exception, SystemExit) as error:
            outcome = {"error": described(error, root)}
        steps = [{key: shortened(value) for key, value in step.items()} for step in trace.steps]
        models = [[step["model"], step.get("usage")] for step in steps if "usage" in step]
        send(id=request["id"], steps=steps[:MAX_STEPS], models=models, **outcome)

    def listen() -> None:
        for line in requests:
            running.append(asyncio.run_coroutine_threadsafe(answer(json.loads(line)), loop))
        os._exit(0)

    try:
        app = await asyncio.to_thread(load, *sys.argv[1:3])
        handler = langchain_handler() if "langchain_core" in sys.modules else None
    except (Exception, SystemExit) as error:
        sys.stderr.flush()
        send(id="", error=described(error, root))
        return
    for name in ("httpx", "httpx2"):
        with contextlib.suppress(ImportError):
            watch_http(importlib.import_module(name))
    running: list[Any] = []
    threading.Thread(target=listen, daemon=True).start()
    await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(main())
