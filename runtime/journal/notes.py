"""What agents learned, in one file that all runs on a repository and a goal share."""

import hashlib
from pathlib import Path

import filelock

from hillgraph.runtime.journal import runs
from hillgraph.runtime.journal.records import Started
from hillgraph.runtime.text.files import read_text, write_atomic


class Notes:
    def __init__(self, start: Started) -> None:
        subject = ascii([start.job, start.goal.lower().split(), start.topic])
        name = hashlib.sha256(subject.encode()).hexdigest()[:12]
        self.path = runs.runs_folder(Path(start.repo)) / f"notes-{name}.md"
        self._lock = filelock.FileLock(self.path.with_suffix(".lock"))

    def read(self) -> str:
        return read_text(self.path) if self.path.exists() else ""

    def add(self, heading: str, text: str) -> None:
        with self._lock:
            write_atomic(self.path, f"{self.read().rstrip()}\n\n## {heading}\n{text}\n".lstrip())

    def clear(self) -> None:
        with self._lock:
            self.path.unlink(missing_ok=True)
