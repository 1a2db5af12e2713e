"""Confine a command with bubblewrap, where that works."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from hillgraph.runtime.errors import InputError

_BASE = ("bwrap", "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--unshare-pid", "--unshare-ipc")
_BASE_END = ("--cap-drop", "ALL", "--die-with-parent")
_ACCELERATORS = ("nvidia*", "dri", "kfd")


@cache
def _works(*inner: str) -> bool:
    try:
        argv = [*_BASE, *_BASE_END, *inner, "true"]
        return subprocess.run(argv, capture_output=True, timeout=60).returncode == 0
    except (OSError, subprocess.TimeoutExpired):
        return False


def nests() -> bool:
    """Whether a command can start its own sandbox inside ours. Root, without capabilities, cannot."""
    return _works("bwrap", "--unshare-user", "--unshare-net", "--ro-bind", "/", "/")


def mode(configured: str) -> str:
    chosen = os.environ.get("HILLGRAPH_SANDBOX", "").lower() or configured
    if chosen not in ("auto", "required", "off"):
        raise InputError(f"$HILLGRAPH_SANDBOX is {chosen!r}. Set it to auto, required or off.")
    return chosen


def is_active(configured: str) -> bool:
    return mode(configured) != "off" and _works()


def _named_in_tmp(texts: Sequence[str]) -> list[Path]:
    """/tmp is private. What a command or its environment reads there stays, with its surroundings."""
    name, found = r"/tmp/[^\s:'\";|&)]+", set()
    written = {path for text in texts for path in re.findall(rf"(?:>|\s-o|\stee)\s*['\"]?({name})", text)}
    for text in set(re.findall(rf"(?<![\w.]){name}", "\n".join(texts))) - written:
        path = Path(os.path.normpath(text))
        while len(path.parts) > 3 and (not os.path.isdir(path) or path.name == "bin"):
            path = path.parent
        found.add(path)
    return sorted(path for path in found if Path("/tmp") in path.parents)


@dataclass(frozen=True)
class View:
    """What a command sees: the machine read-only, less `hidden`, plus `readable` and `own`."""

    own: Sequence[Path]
    temp: Path
    writable: Sequence[Path]
    hidden: Sequence[Path]
    readable: Sequence[Path]

    def wrap(self, argv: Sequence[str], cwd: Path, mentions: Sequence[str]) -> list[str]:
        def each(option: str, paths: Iterable[Path]) -> list[str]:
            return [word for path in paths for word in (option, str(path), str(path))]

        shared = []
        for path in _named_in_tmp(mentions):  # a loose file may be one that the command writes
            if os.path.isfile(path) and os.access(path, os.R_OK) and path.stat().st_size < 2**24:
                if not os.path.lexists(self.temp / path.name):
                    shutil.copy(path, self.temp)
            else:
                shared.append(path)
        hidden = sorted({path.resolve() for path in self.hidden if path.exists()})
        hidden = [path for path in hidden if not any(parent in hidden for parent in path.parents)]
        folders = [path for path in hidden if path.is_dir()]
        return [
            *_BASE,
            *each("--dev-bind", (device for name in _ACCELERATORS for device in Path("/dev").glob(name))),
            *("--bind", str(self.temp), "/tmp"),
            *each("--ro-bind-try", shared),
            *each("--bind-try", (path.resolve() for path in self.writable)),
            *(word for path in folders for word in ("--tmpfs", str(path))),
            *(
                word
                for path in hidden
                if path not in folders
                for word in ("--ro-bind", os.devnull, str(path))
            ),
            *each("--ro-bind-try", self.readable),
            *each("--bind", self.own),
            *(word for path in folders if path not in self.own for word in ("--remount-ro", str(path))),
            *_BASE_END,
            *("--chdir", str(cwd), "--"),
            *argv,
        ]
