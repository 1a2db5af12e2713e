"""One process of the user's app or scorer, which answers many cases at once."""

import itertools
import json
import shlex
import threading
from collections import deque
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

from hillgraph.runtime.apps import promptfoo
from hillgraph.runtime.apps.app import App, Reply
from hillgraph.runtime.errors import CallFailed
from hillgraph.runtime.execution import toolchains
from hillgraph.runtime.execution.commandline import PYTHON
from hillgraph.runtime.execution.shell import Shell
from hillgraph.runtime.execution.trust import caller
from hillgraph.runtime.execution.units import Invoke
from hillgraph.runtime.git.checkout import Checkout
from hillgraph.runtime.settings import Actor
from hillgraph.runtime.text.files import MAX_TEXT_BYTES, clip
from hillgraph.runtime.text.masking import mask

_APP_SERVICES = ("LANGSMITH_", "LANGCHAIN_", "TAVILY_")


def command(role: str, function: str, folder: str = "") -> str:
    """`role` is a unit's, or `batch` for a scorer that takes its requests in turn, up to the first error."""
    return (
        f"{PYTHON} {shlex.join([str(Path(__file__).with_name('serve.py')), role, function, folder or '.'])}"
    )


class AppProcess(App):
    """It has the keys of the user's model providers. `checkout` has no hidden path."""

    def __init__(
        self, shell: Shell, checkout: Checkout, unit: Invoke, worker: Actor | None, env: dict[str, str]
    ) -> None:
        super().__init__(shell, unit, worker)
        self._stack = ExitStack()
        # Its model's endpoint may be named by a variable, by the config, or by a `.env` that it loads.
        settings = toolchains.text_of([shell.repository.root / unit.folder / ".env"])
        settings += f"\n{worker.label} base_url {worker.base_url}" if worker else ""
        named = [key for key in shell.secrets if key.startswith(_APP_SERVICES) or key in shell.secret_names]
        trust = caller(shell.users_environment | env, settings, named=named)
        trust = replace(trust, env=env)
        script = command(unit.role, unit.app, unit.folder)
        if config := promptfoo.config_of(unit):
            script, trust = promptfoo.launch(shell, config)
        self._child = self._stack.enter_context(shell.conversing(script, checkout, trust))
        self._waiting: dict[int, Future[Reply]] = {}
        self._printed: deque[bytes] = deque(maxlen=5)
        self._numbers, self._writing = itertools.count(1), threading.Lock()
        self._readers = [threading.Thread(target=read, daemon=True) for read in (self._drain, self._listen)]
        for reader in self._readers:
            reader.start()

    def _drain(self) -> None:
        stream = self._child.stderr
        assert stream
        with suppress(ValueError, OSError):
            self._printed.extend(iter(lambda: stream.readline(2000), b""))

    def _listen(self) -> None:
        stream = self._child.stdout
        assert stream
        why = ""
        with suppress(OSError, ValueError):
            for line in iter(lambda: stream.readline(MAX_TEXT_BYTES), b""):
                if not line.endswith(b"\n"):
                    why = f"gave a reply over the limit of {MAX_TEXT_BYTES >> 20} MB"
                    break
                if not line.startswith(b'{"id"'):  # printed as Python started
                    continue
                if not (reply := json.loads(line))["id"]:
                    why = f"cannot be loaded: {reply['error']['text']}"
                    break
                self._waiting.pop(reply["id"]).set_result(reply)
        if not why:
            self._readers[0].join(1)
            why = f"ended before it answered: {b''.join(self._printed).decode(errors='replace').strip()}"
        self._ended.set_exception(CallFailed(f"{self._name} {clip(mask(why), 600)}"))

    def _ask(self, unit: Invoke) -> Future[Reply]:
        number = next(self._numbers)
        replied = self._waiting[number] = Future()

        def write() -> None:
            pipe = self._child.stdin
            assert pipe
            with self._writing, suppress(OSError, ValueError):  # the listener says why it has gone
                pipe.write(json.dumps({"id": number, "input": unit.input}).encode() + b"\n")
                pipe.flush()

        threading.Thread(target=write, daemon=True).start()  # an app that hangs as it loads reads nothing
        return replied

    def close(self) -> None:
        with suppress(OSError):  # a request may still be in the pipe
            self._stack.close()
