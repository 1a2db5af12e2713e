"""A scripted model on loopback. The request's path picks the protocol: OpenAI's chat completions or
responses, Anthropic's messages, or Gemini's generateContent."""

import itertools
import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

INPUT_TOKENS, OUTPUT_TOKENS = 100, 10  # of every reply
_numbers = itertools.count()


class ModelServer(ThreadingHTTPServer):
    """`reply(request)` returns one of:

    - text, or a list of `(tool, arguments)`;
    - an HTTP status, or `(status, message)`;
    - `(status, body)` with a dict, which is sent as it is, or `(status, body, headers)`.
    """

    daemon_threads = True
    request_queue_size = 256

    def __init__(self, reply):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.reply, self.requests = reply, []
        self.origin = f"http://127.0.0.1:{self.server_port}"  # Anthropic's and Google's clients add /v1
        self.url = f"{self.origin}/v1"
        self.model = {"name": "openai:scripted", "base_url": self.url}
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError | json.JSONDecodeError):  # a killed client
            super().handle_error(request, client_address)

    def close(self):
        self.shutdown()
        self.server_close()


# Each protocol turns a text and its tool calls into the whole reply, and the events that stream it.


def _chat(model, text, calls):
    message = {"role": "assistant", "content": text}
    if calls:
        message["tool_calls"] = [
            {
                "id": id,
                "index": n,
                "type": "function",
                "function": {"name": name, "arguments": json.dumps(args)},
            }
            for n, (id, name, args) in enumerate(calls)
        ]
    choice = {"index": 0, "finish_reason": "tool_calls" if calls else "stop"}
    usage = {"prompt_tokens": INPUT_TOKENS, "completion_tokens": OUTPUT_TOKENS}
    head = {"id": _id("chat"), "model": model, "usage": usage | {"total_tokens": sum(usage.values())}}
    events = [head | {"choices": [choice | {"delta": message}]}, "[DONE]"]
    return head | {"choices": [choice | {"message": message}]}, events


def _responses(model, text, calls):
    content = [{"type": "output_text", "text": text, "annotations": []}]
    items = [
        {"type": "function_call", "id": _id("fc"), "call_id": id, "name": name, "arguments": json.dumps(args)}
        for id, name, args in calls
    ] or [
        {"type": "message", "id": _id("msg"), "role": "assistant", "status": "completed", "content": content}
    ]
    usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS}
    head = {"id": _id("resp"), "object": "response", "created_at": 0, "model": model, "output": []}
    whole = head | {
        "status": "completed",
        "output": items,
        "usage": usage | {"total_tokens": sum(usage.values())},
    }
    events = [{"type": "response.created", "response": head}]
    for n, item in enumerate(items):
        place = {"output_index": n, "item_id": item["id"]}
        if calls:
            empty, delta = {"arguments": ""}, {"type": "response.function_call_arguments.delta"}
        else:
            empty, delta = {"content": []}, {"type": "response.output_text.delta", "content_index": 0}
        events += [
            {"type": "response.output_item.added", "item": item | empty, **place},
            {**delta, "delta": item.get("arguments", text), **place},
            {"type": "response.output_item.done", "item": item, **place},
        ]
    return whole, [*events, {"type": "response.completed", "response": whole}]


def _messages(model, text, calls):
    blocks = [{"type": "tool_use", "id": id, "name": name, "input": args} for id, name, args in calls]
    blocks = blocks or [{"type": "text", "text": text}]
    usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS}
    head = {"id": _id("msg"), "type": "message", "role": "assistant", "model": model}
    ending = {"stop_reason": "tool_use" if calls else "end_turn", "stop_sequence": None}
    events = [
        {"type": "message_start", "message": head | {"content": [], "usage": usage | {"output_tokens": 0}}}
    ]
    for n, block in enumerate(blocks):
        if calls:
            empty, delta = (
                {"input": {}},
                {"type": "input_json_delta", "partial_json": json.dumps(block["input"])},
            )
        else:
            empty, delta = {"text": ""}, {"type": "text_delta", "text": text}
        events += [
            {"type": "content_block_start", "index": n, "content_block": block | empty},
            {"type": "content_block_delta", "index": n, "delta": delta},
            {"type": "content_block_stop", "index": n},
        ]
    events += [{"type": "message_delta", "delta": ending, "usage": usage}, {"type": "message_stop"}]
    return head | ending | {"content": blocks, "usage": usage}, events


def _gemini(model, text, calls):
    parts = [{"functionCall": {"name": name, "args": args}} for _, name, args in calls] or [{"text": text}]
    usage = {"promptTokenCount": INPUT_TOKENS, "candidatesTokenCount": OUTPUT_TOKENS}
    whole = {
        "candidates": [{"index": 0, "content": {"role": "model", "parts": parts}, "finishReason": "STOP"}],
        "usageMetadata": usage | {"totalTokenCount": sum(usage.values())},
    }
    return whole, [whole]


_PROTOCOLS = {
    "/chat/completions": _chat,
    "/responses": _responses,
    "/messages": _messages,
    ":generateContent": _gemini,
    ":streamGenerateContent": _gemini,
}


def _id(kind):
    return f"{kind}_{next(_numbers)}"


def _event(data):
    if isinstance(data, str):
        return f"data: {data}\n\n"
    return (f"event: {data['type']}\n" if "type" in data else "") + f"data: {json.dumps(data)}\n\n"


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body, path = self.rfile.read(int(self.headers["Content-Length"])), self.path.partition("?")[0]
        protocol = next((speak for end, speak in _PROTOCOLS.items() if path.endswith(end)), None)
        if not protocol:
            return self._send(404, {"error": {"message": f"{path} is not served"}})
        request = json.loads(body)
        self.server.requests.append(request)
        reply = self.server.reply(request)
        if isinstance(reply, int | tuple):
            status, said, *headers = reply if isinstance(reply, tuple) else (reply, "scripted failure")
            return self._send(
                status, said if isinstance(said, dict) else {"error": {"message": said}}, *headers
            )
        text, calls = (
            (reply, []) if isinstance(reply, str) else ("", [(_id("call"), *call) for call in reply])
        )
        whole, events = protocol(request.get("model", "scripted"), text, calls)
        if request.get("stream") or ":stream" in path:
            return self._send(200, "".join(map(_event, events)), {"Content-Type": "text/event-stream"})
        return self._send(200, whole)

    def _send(self, status, body, headers=()):
        data = (body if isinstance(body, str) else json.dumps(body)).encode()
        self.send_response(status)
        for name, value in {
            "Content-Type": "application/json",
            "Content-Length": len(data),
            **dict(headers),
        }.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *args):
        pass
