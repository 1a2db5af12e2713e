"""Run as a script, in the project's own Python: call the user's app on each request.

Requests and replies are JSON Lines. It needs only the standard library, and Python 3.9.
"""

from __future__ import annotations

import asyncio
import contextlib
import importlib
import inspect
import json
import os
import sys
import threading
import traceback
import uuid
from concurrent.futures import ThreadPoolExecutor
from typing import IO, Any

if __package__:
    from hillgraph.runtime.apps import tracing
else:  # that Python may not have hillgraph, and the project may have a `tracing` of its own
    sys.path.insert(0, os.path.dirname(__file__))
    tracing = importlib.import_module("tracing")
    del sys.modules["tracing"]
    sys.path[:] = [path for path in sys.path if path != os.path.dirname(__file__)]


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
    sys.path[:0] = [home, os.getcwd(), root]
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
        result = "".join([tracing.said(chunk) async for chunk in result])
    elif hasattr(result, "__next__"):
        result = await asyncio.to_thread(lambda: "".join(map(tracing.said, result)))
    if isinstance(result, dict) and list(result) == ["messages"] and result["messages"]:
        return tracing.said(result["messages"][-1])
    return tracing.said(result) if hasattr(result, "content") and hasattr(result, "type") else result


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


def send(replies: IO[str], **reply: Any) -> None:
    print(json.dumps(reply, default=tracing.plain), file=replies, flush=True)


async def serve(app: Any, requests: IO[bytes], replies: IO[str], root: str) -> None:
    loop, start_trace = asyncio.get_running_loop(), tracing.install()
    loop.set_default_executor(ThreadPoolExecutor(1024))

    async def answer(request: dict[str, Any]) -> None:
        trace = start_trace()
        try:
            result = await call(app, *request["input"])
            outcome = {"reply": json.loads(json.dumps(result, default=tracing.plain))}
        except BaseException as error:  # even `sys.exit` ends only its own case
            outcome = {"error": described(error, root)}
        send(replies, id=request["id"], **trace.finished(), **outcome)

    def listen() -> None:
        running = []  # the loop keeps only a weak hold on a task
        for line in requests:
            running.append(asyncio.run_coroutine_threadsafe(answer(json.loads(line)), loop))
        os._exit(0)

    threading.Thread(target=listen, daemon=True).start()
    await asyncio.Event().wait()


def main() -> None:
    # The app may print, read standard input and parse its arguments without touching the exchange.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    root, (name, workdir) = os.getcwd() + os.sep, sys.argv[1:]
    del sys.argv[1:]
    try:
        app = load(name, workdir)
    except (Exception, SystemExit) as error:
        send(replies, id="", error=described(error, root))
    else:
        asyncio.run(serve(app, requests, replies, root))


if __name__ == "__main__":
    main()
