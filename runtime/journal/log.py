"""The truth about a run: append-only JSON Lines, each on disk before anything acts on it."""

import json
import os
import tempfile
import threading
import time
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from pydantic import ValidationError

from hillgraph.runtime import disk
from hillgraph.runtime.errors import InputError, Interrupted
from hillgraph.runtime.journal.history import History
from hillgraph.runtime.journal.records import FORMAT, RECORDS, Record
from hillgraph.runtime.logs import Logger
from hillgraph.runtime.text.formatting import first_problem

log = Logger(__name__)
_TAKE_TURNS = ("mutator", "challenger")


def _problem(error: Exception) -> str:
    if not isinstance(error, ValidationError):
        return str(error)
    first = error.errors()[0]
    if first["type"] == "union_tag_invalid":
        return f"its kind, {first['ctx']['tag']!r:.60}, is unknown"
    return first_problem(error)


def read_history(path: Path) -> tuple[History, int]:
    """The fold of a journal, and how many of its bytes are whole. Only a line without its end is left out."""
    history, size = History(), 0
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            if not line.endswith(b"\n"):
                break
            try:
                fields = json.loads(line)
                if number == 1 and fields["format"] > FORMAT:
                    raise InputError(f"{path} was written by a newer hillgraph. Upgrade to open it.")
                history = history.apply(RECORDS.validate_python(fields))
            except (ValueError, LookupError, TypeError, RecursionError) as error:
                advice = "Restore the file, upgrade hillgraph, or start a new run."
                problem = f"this record is damaged: {_problem(error)}"
                raise InputError(f"{path}:{number}: {problem}. {advice}") from None
            size += len(line)
    return history, size


def history_of(folder: Path) -> History:
    """Raises if the run has not begun."""
    path = folder / "journal.jsonl"
    history = read_history(path)[0] if path.is_file() else History()
    if not history.base:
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
        self._clock, elapsed = path.with_name("clock"), self.history.elapsed
        with suppress(OSError, ValueError):
            elapsed = max(elapsed, int(self._clock.read_text()))
        self._since, self._ticked = time.monotonic() - elapsed, int(elapsed)
        self._fd = os.open(path, os.O_WRONLY | os.O_APPEND)
        os.ftruncate(self._fd, self._size)
        self._stamp = self._stat()
        # A nameless twin, which no command can reach by a path, undoes any outside write.
        self._twin = tempfile.TemporaryFile(dir=path.parent, buffering=0)  # noqa: SIM115
        _write_all(self._twin.fileno(), path.read_bytes())

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._since

    def tick(self) -> None:
        """Note each second of running time, so that a kill in a long turn does not give that time back."""
        if (seconds := int(self.elapsed)) > self._ticked:
            self._ticked = seconds
            self._clock.write_text(str(seconds))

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
                raise Interrupted()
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

    def append(self, record: Record) -> None:
        """The record is validated from its JSON first, so that a resume reads the same history."""
        with self._lock:
            self._verify()
            stamp = {"at": datetime.now(UTC).isoformat(timespec="seconds"), "elapsed": round(self.elapsed, 3)}
            try:
                head = {"kind": record.kind} if self._size else {"format": FORMAT, "kind": record.kind}
                fields = head | record.model_dump(mode="json", warnings=False) | stamp
                line = json.dumps(fields, separators=(",", ":")).encode() + b"\n"
                history = self.history.apply(RECORDS.validate_python(fields))
            except ValueError as error:
                advice = "Nothing was written. If the job is your own, fix what it returns, and resume."
                problem = f"A `{record.kind}` record is not valid: {_problem(error)}"
                raise InputError(f"{problem}. {advice}") from None
            try:
                for fd in (self._twin.fileno(), self._fd):
                    _write_all(fd, line)
                # The next record syncs these, and comes soon, unless an agent's turn lies between.
                if record.kind != "spent" and (record.kind != "reserved" or record.role in _TAKE_TURNS):
                    os.fsync(self._fd)
            except OSError as error:
                os.ftruncate(self._fd, self._size)
                self._twin.truncate(self._twin.seek(self._size))
                raise disk.behind(error, self.path.parent) or error from None
            finally:
                self._stamp = self._stat()
            self._size, self.history = self._size + len(line), history
        if record.kind not in (
            "sample",
            "reserved",
            "spent",
            "charged",
        ):  # one for each case would drown the rest
            log.debug("%s", line[:600].decode().rstrip())

    def close(self) -> None:
        with self._lock:
            if not self._twin.closed:
                try:
                    self._verify()
                finally:
                    self._twin.close()
                    os.close(self._fd)
