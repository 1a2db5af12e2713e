"""Run as a script, in the project's own Python: call the user's app or scorer on each request.

Requests and replies are JSON Lines. It needs only the standard library, and Python 3.9.
"""

from __future__ import annotations

import asyncio
import contextlib
import functools
import importlib
import inspect
import json
import os
import sys
import threading
import traceback
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

if __package__:
    from hillgraph.runtime.apps import binding, tracing
else:  # that Python may not have hillgraph, and the project may have a `tracing` of its own
    sys.path.insert(0, os.path.dirname(__file__))
    binding, tracing = map(importlib.import_module, ("binding", "tracing"))
    del sys.modules["binding"], sys.modules["tracing"]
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
    if not (callable(app) or hasattr(app, "ainvoke") or hasattr(app, "evaluate_run")):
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


@functools.cache
def event_loop() -> asyncio.AbstractEventLoop:
    """One for the process, as an async client keeps its connections on the loop that first used it."""
    loop = asyncio.new_event_loop()
    loop.set_default_executor(ThreadPoolExecutor(1024))
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return loop


def awaited(result: Any) -> Any:
    async def finish() -> Any:
        try:
            value = await result if inspect.isawaitable(result) else result
            return iter([chunk async for chunk in value]) if inspect.isasyncgen(value) else value
        except SystemExit as error:  # it would end the loop
            raise RuntimeError(f"it called sys.exit({error})") from error

    if inspect.isawaitable(result) or inspect.isasyncgen(result):
        return asyncio.run_coroutine_threadsafe(finish(), event_loop()).result()
    return result


def call_app(app: Any, given: Any, is_lone: bool, context: dict[str, Any]) -> Any:
    """A graph gets what LangGraph's server would give it: its context, a thread and a store."""
    config = {"configurable": {**context, "thread_id": str(uuid.uuid4())}}
    if not hasattr(app, "ainvoke"):
        parameters = list(inspect.signature(app).parameters)
        is_factory = parameters in ([], ["config"])
        app = awaited(app(*[config][: len(parameters)]) if is_factory else app)
        if not hasattr(app, "ainvoke"):
            if is_factory:
                raise TypeError("it takes no input, and returns no graph")
            return binding.call_function(app, given, is_lone)
    if getattr(app, "store", False) is None:
        from langgraph.store.memory import InMemoryStore

        app = app.copy({"store": InMemoryStore()})
    options = {"context": context} if getattr(app, "context_schema", None) else {}
    try:
        return awaited(app.ainvoke(for_runnable(app, given), config, **options))
    except NotImplementedError:  # a checkpointer without async methods says so before anything runs
        return app.invoke(for_runnable(app, given), config, **options)


def described(error: BaseException, root: str) -> dict[str, Any]:
    """What the host needs to tell a provider's trouble from the app's own."""
    ours = os.path.dirname(__file__)
    frames = [one for one in traceback.extract_tb(error.__traceback__) if not one.filename.startswith(ours)]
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


def answer(call: Callable[[], Any], root: str) -> dict[str, Any]:
    """The trace of one call, with its `reply` as JSON or its `error`."""
    trace = tracing.start()
    try:
        result = awaited(call())
        if hasattr(result, "__next__"):
            result = "".join(map(tracing.said, result))
        outcome = {"reply": json.loads(json.dumps(result, default=tracing.plain))}
        if outcome["reply"] == object.__repr__(result) or isinstance(result, BaseException):
            raise TypeError(f"it returned `{type(result).__name__}`, which is no text, message or JSON")
    except BaseException as error:  # even `sys.exit` ends only its own case
        outcome = {"error": described(error, root)}
    return {**trace.finished(), **outcome}


def main() -> None:
    # The app may print, read standard input and parse its arguments without touching the exchange.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    root, (role, name, workdir), writing = os.getcwd() + os.sep, sys.argv[1:], threading.Lock()
    del sys.argv[1:]

    def send(**reply: Any) -> None:
        with writing:
            print(json.dumps(reply, default=tracing.plain), file=replies, flush=True)

    def serve(request: dict[str, Any]) -> None:
        given = request["input"]
        reply = answer(
            lambda: call_app(app, *given) if role == "worker" else binding.call_scorer(app, given), root
        )
        send(id=request["id"], **reply)
        if role == "batch" and "error" in reply:
            sys.exit(reply["error"]["text"])

    try:
        app = load(name, workdir)
    except (Exception, SystemExit) as error:
        send(id="", error=(problem := described(error, root)))
        sys.exit(problem["text"])
    event_loop()
    if role == "batch":  # in the main thread, where a scorer may use signals
        for line in requests:
            serve(json.loads(line))
        return
    tracing.install()
    for line in requests:
        threading.Thread(target=serve, args=[json.loads(line)], daemon=True).start()
    os._exit(0)


if __name__ == "__main__":
    main()
