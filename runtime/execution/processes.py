"""Child processes that end on time, print within bounds and never outlive their run."""

import itertools
import os
import selectors
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

MARK = "HILLGRAPH_PROCESS"  # inherited, so it finds a daemon that left its process group
HEAD_BYTES, TAIL_BYTES = 2**18, 2**21
GRACE_SECONDS = 5


@dataclass(frozen=True)
class Launch:
    argv: Sequence[str]
    cwd: Path
    env: Mapping[str, str]
    contained: bool = False  # in a process namespace of its own, which no daemon can leave
    descriptors: Sequence[int] = ()  # that it inherits


@dataclass(frozen=True)
class Finished:
    stdout: str
    stderr: str
    exit_code: int | None  # None: it had to be ended
    seconds: float
    notes: str = ""  # as an agent left them
    refused: Sequence[tuple[str, int]] = ()  # the hosts and ports that the sandbox kept it from
    costs: Mapping[str, float] = field(default_factory=dict)  # as the stopwatch gave them


class _Capture:
    """Both ends of a stream."""

    def __init__(self) -> None:
        self.data = bytearray()
        self.dropped = 0

    def add(self, chunk: bytes) -> None:
        self.data += chunk
        if len(self.data) > HEAD_BYTES + 2 * TAIL_BYTES:
            self.dropped += len(self.data) - HEAD_BYTES - TAIL_BYTES
            del self.data[HEAD_BYTES:-TAIL_BYTES]

    def text(self) -> str:
        gap = f"\n[... {self.dropped:,} bytes left out ...]\n".encode() if self.dropped else b""
        return (self.data[:HEAD_BYTES] + gap + self.data[HEAD_BYTES:]).decode(errors="replace")


def _kill_group(pid: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(pid, signal.SIGKILL)


def _kill_marked(prefix: str, from_pid: int = 0) -> None:
    for _ in range(100):  # again until none is found, as one may have been forking
        found = False
        for pid in psutil.pids():
            if pid >= from_pid and pid != os.getpid():
                with suppress(psutil.Error, OSError):
                    if psutil.Process(pid).environ().get(MARK, "").startswith(prefix):
                        os.kill(pid, signal.SIGKILL)
                        found = True
        if not found:
            return
        time.sleep(0.005)


class Processes:
    def __init__(self, run_dir: Path) -> None:
        self.mark = f"{run_dir}:"
        self._ledger = run_dir / "processes"
        self._ledger.mkdir(exist_ok=True)
        self._numbers = itertools.count()

    def end_all(self) -> None:
        """End whatever this run started, in this process or in one that was killed."""
        for entry in self._ledger.glob("*"):
            with suppress(psutil.Error, ValueError, OSError):
                # The start time tells our child from a stranger that was given its id later.
                if abs(psutil.Process(int(entry.name)).create_time() - float(entry.read_text())) < 1:
                    _kill_group(int(entry.name))
            entry.unlink(missing_ok=True)
        _kill_marked(self.mark)

    @contextmanager
    def started(
        self, launch: Launch, stdin: str | None = "", output: int = subprocess.DEVNULL
    ) -> Iterator["subprocess.Popen[bytes]"]:
        mark = f"{self.mark}{next(self._numbers)}:"
        with tempfile.TemporaryFile(dir=self._ledger) as source:
            source.write((stdin or "").encode(errors="replace"))
            source.seek(0)
            child = subprocess.Popen(
                launch.argv,
                cwd=launch.cwd,
                env={**launch.env, MARK: mark},
                stdin=subprocess.PIPE if stdin is None else source,
                stdout=output,
                stderr=output,
                pass_fds=launch.descriptors,
                start_new_session=True,
            )
        entry = self._ledger / str(child.pid)
        with child:
            try:
                entry.write_text(str(psutil.Process(child.pid).create_time()))
                yield child
            finally:
                _kill_group(child.pid)
                if not launch.contained:
                    _kill_marked(mark, child.pid)
                entry.unlink(missing_ok=True)

    def run(
        self,
        launch: Launch,
        stdin: str,
        timeout: float,
        check: Callable[[], None],
        is_over: Callable[[Finished], bool] | None = None,
    ) -> Finished:
        """`check` is called throughout, and raises to cut the command short.

        `is_over` is shown the output once a second. A command that stays over for a grace is ended.
        """
        began, out, err = time.monotonic(), _Capture(), _Capture()
        looked = busy = began
        with self.started(launch, stdin, subprocess.PIPE) as child, selectors.DefaultSelector() as pipes:
            assert child.stdout and child.stderr
            pipes.register(child.stdout, selectors.EVENT_READ, out)
            pipes.register(child.stderr, selectors.EVENT_READ, err)

            def pump(wait: float) -> bool:
                ready = pipes.select(wait)
                for key, _ in ready:
                    if chunk := os.read(key.fd, 2**20):
                        key.data.add(chunk)
                    else:
                        pipes.unregister(key.fileobj)
                return bool(ready)

            # The command ends when its shell does. A grandchild that holds the pipe is not waited for.
            while (code := child.poll()) is None and time.monotonic() - began < timeout:
                check()
                pump(0.05 if pipes.get_map() else 0.001)
                if is_over and (now := time.monotonic()) - looked >= 1:
                    looked = now
                    if not is_over(Finished(out.text(), err.text(), None, now - began)):
                        busy = now
                    elif now - busy >= GRACE_SECONDS:
                        break
            seconds = time.monotonic() - began
            _kill_group(child.pid)
            for _ in range(64):
                if not pump(0):
                    break
        check()
        return Finished(out.text(), err.text(), code, seconds)
