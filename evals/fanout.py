"""How close a corpus measurement comes to the ideal, and how it grows: `python -m evals.fanout`.

Each run measures a baseline once. The model is a stand-in in its own process, so this is engine cost alone.
"""

import argparse
import asyncio
import json
import math
import multiprocessing
import os
import re
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from evals.results import save
from tests.graph.kit import Server, parity
from tests.kit import HILLGRAPH, journal, make_repo

CONCURRENCY = 32
LATENCY = 0.5


def _serve(listener, latency):
    """Bare asyncio, to take as little as it can of the cores that it shares with the run."""
    message = {"role": "assistant", "content": "even"}
    usage = {"prompt_tokens": 20, "completion_tokens": 1, "total_tokens": 21}
    choice = {"index": 0, "finish_reason": "stop", "message": message}
    body = json.dumps({"id": "r", "model": "stand-in", "choices": [choice], "usage": usage})
    reply = f"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n{body}"

    async def answer(reader, writer):
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            while head := await reader.readuntil(b"\r\n\r\n"):
                await reader.readexactly(int(re.search(rb"(?i)content-length: (\d+)", head)[1]))
                await asyncio.sleep(latency)
                writer.write(reply.encode())
        writer.close()

    async def forever():
        await (await asyncio.start_server(answer, sock=listener)).serve_forever()

    asyncio.run(forever())


@contextmanager
def _project(cases, latency):
    with tempfile.TemporaryDirectory() as folder, socket.create_server(("127.0.0.1", 0)) as listener:
        model = multiprocessing.Process(target=_serve, args=[listener, latency], daemon=True)
        model.start()
        worker = {"name": "openai:stand-in", "base_url": f"http://127.0.0.1:{listener.getsockname()[1]}/v1"}
        files = parity(cases, worker, workers={"concurrency": CONCURRENCY}, max_iterations=0)
        try:
            yield make_repo(Path(folder, "repo"), files)
        finally:
            model.kill()


def _row(summary, cases, latency, began):
    whole = time.monotonic() - began
    assert summary["usage"]["calls"] == cases, summary
    (measurement,) = journal(summary, "scored")
    row = {"cases": cases, "latency": latency, "whole_seconds": round(whole, 2)}
    row["measuring_seconds"] = measuring = measurement["seconds"]
    if not latency:
        return row | {"ms_a_case": round(1000 * measuring / cases, 2)}
    ideal = math.ceil(cases / CONCURRENCY) * latency
    ratios = {"measuring_ratio": round(measuring / ideal, 3), "whole_ratio": round(whole / ideal, 3)}
    return row | {"ideal_seconds": ideal, **ratios}


def by_cli(cases, latency):
    with _project(cases, latency) as repo:
        env, began = os.environ | {"HILLGRAPH_HOME": str(repo.parent / "home")}, time.monotonic()
        command = [*HILLGRAPH, "run", "--json"]
        with subprocess.Popen(command, cwd=repo, env=env, stdout=subprocess.PIPE) as child:
            summary = json.load(child.stdout)
            used = os.wait4(child.pid, 0)[2]
        cost = {"cpu_seconds": round(used.ru_utime + used.ru_stime, 2), "peak_mb": used.ru_maxrss // 1024}
        return {"from": "cli", **_row(summary, cases, latency, began), **cost}


def by_server(cases, latency):
    """The server's first run, so it pays for importing the provider, as the CLI does."""
    with _project(cases, latency) as repo, Server(repo.parent, "--no-reload") as server:
        thread, began = server.thread(), time.monotonic()
        summary = server.wait(thread, {"repo": str(repo)})["summary"]
        return {"from": "server", **_row(summary, cases, latency, began)}


def main(argv=None):
    argparse.ArgumentParser(description=__doc__).parse_args(argv)
    result = {
        "concurrency": CONCURRENCY,
        "cores": os.cpu_count(),
        "load_before": os.getloadavg()[0],
        "rows": [],
    }
    for way, cases, latency in (
        (by_cli, 1000, LATENCY),
        (by_server, 1000, LATENCY),
        (by_cli, 1000, 0),
        (by_cli, 3000, 0),
        (by_cli, 10_000, 0),
    ):
        result["rows"].append(way(cases, latency))
        print(json.dumps(result["rows"][-1]), flush=True)
    save("fanout", result)


if __name__ == "__main__":
    main()
