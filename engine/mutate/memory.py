"""What a mutator can know of earlier attempts: the history folder and the notes, with nothing hidden."""

import json
import re
import shutil
import threading
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

from hillgraph.engine.run.run import Run
from hillgraph.jobs.protocol import Attempt, Change, Scorecard
from hillgraph.runtime.errors import InputError
from hillgraph.runtime.git.command import GitError
from hillgraph.runtime.journal.notes import Notes
from hillgraph.runtime.report import scrutiny
from hillgraph.runtime.text.files import MAX_TEXT_BYTES, clip, remove, tsv, write_atomic
from hillgraph.runtime.text.masking import mask, mask_credentials, mask_known

MAX_FILE_CHARS = 200_000  # of each file in the history, and of the notes that an agent is given
MAX_NOTE_CHARS = 4000  # that one turn may add
_TELLING_CHARS = 8  # a shorter line, such as `else:`, gives nothing away
_COLUMNS = ("attempt", "status", "parents", "value", "gain", "files", "description", "verdict")


class Memory:
    def __init__(self, run: Run) -> None:
        self._run, self._lock = run, threading.Lock()
        self._stamps: dict[int, list[int]] = {}  # of each attempt's files, as they were written
        self._rows: dict[int, str] = {}  # of the index

    def history(self, *, sandboxed: bool) -> Path:
        """The folder, brought up to date. Without a sandbox an agent can write there, which is undone."""
        history, folder = self._run.history, self._run.dir / "history"
        with self._lock:
            for n, attempt in [(0, None), *((attempt.iteration, attempt) for attempt in history.attempts)]:
                if sandboxed and n in self._stamps:
                    continue
                if attempt:
                    self._rows[n] = self._rows.get(n) or tsv([self._row(attempt)])
                if self._stamps.get(n) != _stamp(place := folder / str(n)):
                    self._put(
                        place, self._files(attempt) if attempt else self._measured({}, history.baseline)
                    )
                    self._stamps[n] = _stamp(place)
            for name, text in scrutiny.files(history).items():
                write_atomic(folder / "witnesses" / name, text)
            earlier = "".join(path.read_text("utf-8") for path in sorted(folder.glob("earlier/*/index.tsv")))
            start = [0, "baseline", "", history.baseline and history.baseline.value, "", "", "", ""]
            rows = "".join(row for _, row in sorted(self._rows.items()))
            _write(folder / "index.tsv", tsv([_COLUMNS]) + earlier + tsv([start]) + rows)
        return folder

    def inherit(self, earlier: Path, attempts: list[Attempt]) -> None:
        """Keep the attempts of the run that this one is forked from, and those that it inherited."""
        folder, name = self._run.dir / "history", f"earlier/{earlier.name}"
        if (older := earlier / "history/earlier").is_dir():
            shutil.copytree(older, folder / "earlier", symlinks=True, dirs_exist_ok=True)
        for attempt in attempts:
            self._put(folder / name / str(attempt.iteration), self._files(attempt))
        if rows := [[f"{name}/{n}", *rest] for n, *rest in map(self._row, attempts)]:
            _write(folder / name / "index.tsv", tsv(rows))

    def _put(self, place: Path, files: dict[str, str]) -> None:
        remove(place)
        for name, text in files.items():
            _write(place / name, self._screened(text))

    def _row(self, attempt: Attempt) -> list[object]:
        value, gain = attempt.after and attempt.after.value, attempt.gain and f"{attempt.gain.mean:.6g}"
        parents = " ".join(map(str, attempt.parents))
        files = " ".join(attempt.change.files[:5] if attempt.change else [])
        verdict = self._screened(attempt.note.partition("\n")[0])[:200]
        return [attempt.iteration, attempt.status, parents, value, gain, files, attempt.description, verdict]

    def _files(self, attempt: Attempt) -> dict[str, str]:
        result = {
            "attempt": attempt.iteration,
            "status": attempt.status,
            "verdict": self._screened(attempt.note),
            "target": attempt.target.title,
            "description": attempt.description,
            "parents": attempt.parents,
            "gain": attempt.gain and attempt.gain.model_dump(),
        }
        files = self._measured(result, attempt.after)
        if change := attempt.change:
            files |= {"change.diff": self._diff(change), "reply.txt": change.reply}
        return files

    def _measured(self, result: dict[str, Any], card: Scorecard | None) -> dict[str, str]:
        numbers = {"value": card.value, "numbers": card.dimensions} if card else {}
        output = (self._run.job.reporter.trace(card) or card.note) if card else result["verdict"]
        record = json.dumps(result | numbers, indent=1, ensure_ascii=False)
        return {"result.json": record, "output.txt": output}

    def _diff(self, change: Change) -> str:
        try:
            return mask_credentials(mask_known(self._run.diff(change.parent, change.commit)))
        except GitError:
            return "It went when its run was cleaned."

    @cached_property
    def _hidden_lines(self) -> set[str]:
        base = self._run.tree(self._run.base)
        paths = (
            path for path in base.match(self._run.hidden) if 0 < (base.size(path) or 0) <= MAX_TEXT_BYTES
        )
        lines = (line for path in paths for line in base.read(path).decode(errors="replace").splitlines())
        return {line for line in map(str.strip, lines) if len(line) >= _TELLING_CHARS}

    def _screened(self, text: str) -> str:
        """Blank the lines of hidden files, which a test runner may quote. A diff is the mutator's own."""
        if text.startswith("diff --git ") or not self._hidden_lines:
            return text
        return "\n".join(map(self._screened_line, text.split("\n")))

    def _screened_line(self, line: str) -> str:
        starts = islice((lead.end() for lead in re.finditer(r"^\s*|[\s:|>]+", line)), 20)
        quoted = (at for at in starts if line[at:].strip() in self._hidden_lines)
        return next((f"{line[:at]}[hidden]" for at in quoted), line)

    def notes(self) -> str:
        try:
            text = Notes(self._run.history.start).read()
        except InputError as error:
            self._run.warn(f"The notes are not used: {error}")
            return ""
        return text and self._screened(mask_credentials(mask_known(text))[-MAX_FILE_CHARS:].rstrip()) + "\n"

    def learn(self, attempt: Attempt, given: str, written: str) -> None:
        """Keep the lines that a turn added. It cannot change or remove what others wrote."""
        known = {line.strip() for line in given.splitlines()}
        added = "\n".join(line.rstrip() for line in written.splitlines() if line.strip() not in known)
        if (added := mask(added).replace("\0", "").strip()) and self._run.history.start.mode == "run":
            heading = f"Run {self._run.dir.name}, attempt {attempt.iteration}"
            try:
                Notes(self._run.history.start).add(heading, clip(added, MAX_NOTE_CHARS))
            except InputError as error:
                self._run.warn(f"The notes are not used: {error}")


def _stamp(place: Path) -> list[int]:
    return [path.lstat().st_ctime_ns for path in (place, *sorted(place.glob("*")))] if place.is_dir() else []


def _write(path: Path, text: str) -> None:
    limit = MAX_TEXT_BYTES if path.suffix == ".tsv" else MAX_FILE_CHARS
    write_atomic(path, clip(text, limit).rstrip("\n") + "\n")
    path.chmod(0o444)
