"""A stand-in for Tavily, on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

KEY = "tvly-0123456789abcdefghij"
PAGE = {"url": "https://example.org/a", "title": "Refunds", "content": "Give a refund example.", "score": 0.8}
GOOD = (200, {"results": [PAGE]})
HANG = (0, None)


@pytest.fixture
def tavily(monkeypatch):
    """A stand-in that gives its `replies` in turn, then repeats the last."""
    release = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            server.requests.append(body | {"path": self.path, "key": self.headers["Authorization"]})
            status, reply = server.replies[min(len(server.requests), len(server.replies)) - 1]
            if not status:
                return self.do_GET()
            self.send_response(status)
            self.end_headers()
            return self.wfile.write(reply if isinstance(reply, bytes) else json.dumps(reply).encode())

        def do_GET(self):
            release.wait()

        def log_message(self, *args):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.requests, server.replies = [], [GOOD]
    server.url = f"http://127.0.0.1:{server.server_port}"
    server.web = {"type": "web_search", "endpoint": server.url + "/"}
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    monkeypatch.setenv("TAVILY_API_KEY", KEY)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    yield server
    release.set()
    server.shutdown()
    server.server_close()
