"""The truth about a run: append-only JSON Lines, each on disk before anything acts on it."""

import json
import os
import tempfile
import threading
import time
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from hillgraph.runtime import disk
from hillgraph.runtime.errors import Halt, InputError
from hillgraph.runtime.journal.history import History

FORMAT = 1


def read_history(path: Path) -> tuple[History, int]:
    """The fold of a journal, and how many of its bytes are whole. A torn last line is left out."""
    history, size = History(), 0
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            if not line.endswith(b"\n"):
                break
            try:
                record = json.loads(line)
                if number == 1 and record["format"] > FORMAT:
                    raise InputError(f"{path} was written by a newer hillgraph. Upgrade to open it.")
                history.apply(record)
            except (ValueError, LookupError, TypeError, AssertionError):
                if file.read(1):
                    raise InputError(
                        f"{path}:{number}: this record is damaged. Restore the file, or start a new run."
                    ) from None
                break
            size += len(line)
    return history, size


def history_of(folder: Path) -> History:
    """Of a run that has begun."""
    path = folder / "journal.jsonl"
    history = read_history(path)[0] if path.is_file() else History()
    if not history.started:
        raise InputError(f"{path} is missing or empty. Restore the file, or choose another run.")
    return history


def _write_all(fd: int, data: bytes) -> None:
    """A disk that is nearly full takes a part, and only the next write fails."""
    while data:
        data = data[os.write(fd, data) :]


class Journal:
    def __init__(self, path: Path) -> None:
        self.path = path
        path.touch()
        self.history, self._size = read_history(path)
        self._intruded = False
        self._lock = threading.RLock()
        self._since = time.monotonic() - self.history.elapsed
        self._fd = os.open(path, os.O_WRONLY | os.O_APPEND)
        os.ftruncate(self._fd, self._size)
        self._stamp = self._stat()
        # A nameless twin, which no command can reach by a path, undoes any outside write.
        self._twin = tempfile.TemporaryFile(dir=path.parent, buffering=0)  # noqa: SIM115
        _write_all(self._twin.fileno(), path.read_bytes())

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._since

    def _stat(self) -> tuple[int, int, int] | None:
        try:
            stat = self.path.stat()
        except FileNotFoundError:
            return None
        return stat.st_ino, stat.st_size, stat.st_ctime_ns

    def was_written(self) -> bool:
        """Whether anything else wrote the file since this was last asked. Such a write is undone."""
        with self._lock:
            self._verify()
            intruded, self._intruded = self._intruded, False
            return intruded

    def _verify(self) -> None:
        with self._lock:
            if self._twin.closed:
                raise Halt("interrupted", "The run was stopped.")
            if self._stat() == self._stamp:
                return
            truth = os.pread(self._twin.fileno(), self._size, 0)
            self._intruded |= not self.path.is_file() or self.path.read_bytes() != truth
            draft = self.path.with_suffix(".draft")
            draft.write_bytes(truth)
            os.close(self._fd)
            self._fd = os.open(draft, os.O_WRONLY | os.O_APPEND)
            os.fsync(self._fd)
            draft.replace(self.path)
            self._stamp = self._stat()

    def append(self, kind: str, **fields: Any) -> None:
        with self._lock:
            self._verify()
            at = datetime.now(UTC).isoformat(timespec="seconds")
            head = {"kind": kind, "at": at, "elapsed": round(self.elapsed, 3)}
            record = to_jsonable_python({**({} if self._size else {"format": FORMAT}), **head, **fields})
            line = json.dumps(record, separators=(",", ":")).encode() + b"\n"
            try:
                for fd in (self._twin.fileno(), self._fd):
                    _write_all(fd, line)
                if kind != "spent":  # the record of what it bought follows at once, and syncs both
                    os.fsync(self._fd)
            except OSError as error:
                os.ftruncate(self._fd, self._size)
                self._twin.truncate(self._twin.seek(self._size))
                raise disk.behind(error, self.path.parent) or error from None
            finally:
                self._stamp = self._stat()
            self._size += len(line)
            self.history.apply(record)

    def close(self) -> None:
        with self._lock:
            if not self._twin.closed:
                try:
                    self._verify()
                finally:
                    self._twin.close()
                    os.close(self._fd)
