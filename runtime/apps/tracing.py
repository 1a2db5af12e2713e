"""Note the model and tool calls of one case. Like `serve.py`, it runs in the project's own Python."""

from __future__ import annotations

import contextlib
import contextvars
import dataclasses
import functools
import importlib
import json
import re
import sys
from typing import Any

MAX_STEPS, MAX_CHARS = 100, 20_000  # of a trace, and of each text in it
MODEL_PATHS = re.compile(r"/(completions|responses|messages|api/chat|api/generate)$|enerateContent$")


class Trace:
    def __init__(self) -> None:
        self.steps: list[dict[str, Any]] = []
        self.open: dict[object, dict[str, Any]] = {}
        self.responses: list[tuple[dict[str, Any], Any]] = []  # an SDK may read one later than it gets it

    def begin(self, run: object, **step: Any) -> None:
        self.steps.append(step)
        self.open[run] = step

    def end(self, run: object, **more: Any) -> None:
        self.open.pop(run, {}).update(more)

    def finished(self) -> dict[str, Any]:
        """The steps, and the model and the usage of each that was paid for."""
        for step, response in self.responses:
            step.update(_reply_in(response))
        steps = [{key: shortened(value) for key, value in step.items()} for step in self.steps]
        models = [[step["model"], step["usage"]] for step in steps if "usage" in step]
        return {"steps": steps[:MAX_STEPS], "models": models}


TRACE: contextvars.ContextVar[Trace | None] = contextvars.ContextVar("trace", default=None)
HANDLER: contextvars.ContextVar[Any] = contextvars.ContextVar("handler", default=None)


def plain(value: Any) -> Any:
    """For `json.dumps`."""
    if hasattr(value, "content") and (kind := getattr(value, "role", None) or getattr(value, "type", None)):
        more = {key: getattr(value, key, None) for key in ("name", "tool_call_id")}
        more = {key: one for key, one in {**more, "tool_calls": calls_of(value)}.items() if one}
        return {"type": kind, "content": _words(value), **more}
    if hasattr(value, "model_dump"):
        return value.model_dump()
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return dataclasses.asdict(value)
    if hasattr(value, "tolist") or hasattr(value, "__float__"):  # NumPy's, or a fraction
        return value.tolist() if hasattr(value, "tolist") else float(value)
    return getattr(value, "value", None) or str(value)


def text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, default=plain, ensure_ascii=False)


def _fields(message: Any) -> dict[str, Any]:
    return message if isinstance(message, dict) else getattr(message, "__dict__", {"content": message})


def _content(message: Any) -> list[Any]:
    content = _fields(message).get("content") or _fields(message).get("parts") or ""
    return content if isinstance(content, list) else [content]


def _words(message: Any) -> str:
    return "".join(one.get("text") or "" if isinstance(one, dict) else str(one) for one in _content(message))


def call_of(written: dict[str, Any]) -> dict[str, Any]:
    """The `name`, `args` and `id` of a tool call, as LangChain, OpenAI or Anthropic write it."""
    call = written["function"] if isinstance(written.get("function"), dict) else written
    args: Any = call.get("args", call.get("arguments", call.get("input")))
    with contextlib.suppress(TypeError, ValueError):
        args = json.loads(args)
    return {"name": call.get("name"), "args": args, "id": written.get("id")}


def calls_of(message: Any) -> list[dict[str, Any]]:
    uses = [part for part in _content(message) if isinstance(part, dict) and part.get("type") == "tool_use"]
    uses += [message] if _fields(message).get("type") == "function_call" else []
    return [call_of(call) for call in _fields(message).get("tool_calls") or uses if isinstance(call, dict)]


def said(message: Any) -> str:
    """A LangChain message or a provider's, without its reasoning and with the tools that it calls."""
    calls = (f"calls {call['name']}({text(call['args'])})" for call in calls_of(message))
    return "\n".join(filter(None, [_words(message), *calls]))


def _offered(tools: Any) -> str:
    """Enough of a request's tools to find a description in."""
    return text(tools or "").replace('\\"', '"')


@functools.cache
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
            if about.get("ls_provider") == "ollama":
                names["model"] = f"ollama:{names['model']}"
            tools = _offered((given.get("invocation_params") or {}).get("tools"))
            self.trace.begin(given["run_id"], kind="model", sent=sent, tools=tools, **names)

        def on_chat_model_start(self, serialized: Any, messages: Any, **given: Any) -> None:
            self.model([[message.type, said(message)] for message in messages[0]], given)

        def on_llm_start(self, serialized: Any, prompts: list[str], **given: Any) -> None:
            self.model([["user", prompts[0]]], given)

        def on_llm_end(self, response: Any, **given: Any) -> None:
            first = response.generations[0][0]
            message = getattr(first, "message", first.text)
            usage = getattr(message, "usage_metadata", None)
            self.trace.end(given["run_id"], got=said(message), calls=calls_of(message), usage=usage)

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
        if "model" not in body and not re.search("/(models|deployments)/", request.url.path):
            return  # other services have a `/messages` too
        turns = body.get("messages") or body.get("contents") or body.get("input") or body["prompt"]
        system = body.get("system") or body.get("instructions") or body.get("systemInstruction")
        sent = (
            [["system", said(system if isinstance(system, dict) else {"content": system})]] if system else []
        )
        turns = [{"content": turns}] if isinstance(turns, str) else turns
        sent += [[turn.get("role", "user"), said(turn) or text(turn)] for turn in turns]
        model = body.get("model") or "".join(re.findall(r"/models/([^/:]+):", request.url.path))
        is_ollama = request.url.port == 11434 or request.url.path in ("/api/chat", "/api/generate")
        step = {"kind": "model", "name": "", "model": "ollama:" * is_ollama + model, "sent": sent}
        step["tools"] = _offered(body.get("tools"))
        trace.steps.append(step)
        trace.responses.append((step, response))


def _reply_in(response: Any) -> dict[str, Any]:
    with contextlib.suppress(Exception):  # a stream leaves nothing to read
        reply = response.json()
        messages = [choice.get("message") for choice in reply.get("choices", ())] or reply.get("output")
        messages = messages or [reply.get("message", reply)]
        ollamas = {key: reply[key] for key in ("prompt_eval_count", "eval_count") if key in reply}
        usage = reply.get("usage") or reply.get("usageMetadata") or ollamas or None
        if usage and reply.get("service_tier"):
            usage["service_tier"] = reply["service_tier"]
        calls = [call for message in messages for call in calls_of(message)]
        return {"got": "\n".join(map(said, messages)).strip() or text(reply), "calls": calls, "usage": usage}
    return {"got": "(streamed)", "usage": None}


def watch_http(library: Any) -> None:
    send, send_async = library.Client.send, library.AsyncClient.send

    def watched(self: Any, request: Any, **options: Any) -> Any:
        note_request(request, response := send(self, request, **options))
        return response

    async def watched_async(self: Any, request: Any, **options: Any) -> Any:
        note_request(request, response := await send_async(self, request, **options))
        return response

    library.Client.send, library.AsyncClient.send = watched, watched_async


def shortened(value: Any) -> Any:
    if isinstance(value, list):
        return [shortened(item) for item in value]
    if isinstance(value, str) and len(value) > MAX_CHARS:
        return f"{value[: MAX_CHARS // 2]} [...] {value[-MAX_CHARS // 2 :]}"
    return value


@functools.cache
def install() -> None:
    """Once the app is loaded. Nothing is noted outside a context that has called `start`."""
    if "langchain_core" in sys.modules:
        langchain_handler()
    for name in ("httpx", "httpx2"):
        with contextlib.suppress(ImportError):
            watch_http(importlib.import_module(name))


def start() -> Trace:
    TRACE.set(trace := Trace())
    if langchain_handler.cache_info().currsize:
        HANDLER.set(langchain_handler()(trace))
    return trace
