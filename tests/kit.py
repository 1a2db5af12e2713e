"""Real repositories, the real CLI, and a scripted model behind a real HTTP server."""

import json
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import yaml

HILLGRAPH = [sys.executable, "-m", "hillgraph.cli"]


def git(repo, *args):
    return subprocess.run(["git", *args], cwd=repo, check=True, capture_output=True, text=True).stdout.strip()


def write(root, files):
    """A dict is written as YAML."""
    for name, content in files.items():
        path = Path(root, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        content = yaml.safe_dump(content) if isinstance(content, dict) else content
        path.write_bytes(content if isinstance(content, bytes) else content.encode())


def make_repo(root, files, branch="work"):
    root.mkdir(parents=True)
    git(root, "init", "-q", "-b", branch)
    write(root, files)
    git(root, "add", "-A")
    git(root, "-c", "user.name=test", "-c", "user.email=test@localhost", "commit", "-qm", "start")
    return root


def cli(repo, *args, **options):
    options = {"stdin": subprocess.DEVNULL, "timeout": 600, **options}
    done = subprocess.run([*HILLGRAPH, *map(str, args)], cwd=repo, capture_output=True, text=True, **options)
    assert "Traceback" not in done.stderr, done.stderr
    return done


def journal(summary, kind=None):
    records = map(json.loads, Path(summary["run_dir"], "journal.jsonl").read_text().splitlines())
    return [record for record in records if kind in (None, record["kind"])]


def statuses(summary):
    return [attempt["status"] for attempt in summary["attempts"]]


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return result


class ModelServer(ThreadingHTTPServer):
    """An OpenAI-compatible endpoint on loopback.

    `reply(request)` returns text, an HTTP status, `(status, message)`, or a list of `(tool, arguments)`.
    """

    daemon_threads = True
    request_queue_size = 256

    def __init__(self, reply):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.reply, self.requests = reply, []
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.model = {"name": "openai:scripted", "base_url": self.url}
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)

    def close(self):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        reply, status, kind = self.server.reply(request), 200, "application/json"
        if isinstance(reply, int | tuple):
            status, text = reply if isinstance(reply, tuple) else (reply, "scripted failure")
            body = json.dumps({"error": {"message": text}})
        else:
            message = {"role": "assistant", "content": reply if isinstance(reply, str) else ""}
            if isinstance(reply, list):
                message["tool_calls"] = [
                    {
                        "id": f"c{n}",
                        "index": n,
                        "type": "function",
                        "function": {"name": name, "arguments": json.dumps(args)},
                    }
                    for n, (name, args) in enumerate(reply)
                ]
            choice = {
                "index": 0,
                "finish_reason": "stop",
                "delta" if request.get("stream") else "message": message,
            }
            usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
            body = json.dumps({"id": "r", "model": "scripted", "choices": [choice], "usage": usage})
            if request.get("stream"):
                body, kind = f"data: {body}\n\ndata: [DONE]\n\n", "text/event-stream"
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *args):
        pass
