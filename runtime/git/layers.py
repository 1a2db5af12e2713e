"""What a setup or a build left in a checkout, kept so that it can be put back without running it again."""

import json
import os
import shutil
import threading
import uuid
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath

from hillgraph.runtime.text.files import remove, write_atomic
from hillgraph.runtime.text.globs import matching

FOLDER = ""
KEPT_LAYERS = 8  # the latest that were used, besides the pinned ones


@dataclass(frozen=True)
class Layer:
    origin: str = ""  # the checkout that it was made in, whose path its files may hold
    roots: list[str] = field(default_factory=list)  # its new files and folders, outermost only
    files: dict[str, str | None] = field(default_factory=dict)  # each path's stored copy; None if it is gone
    dates: dict[str, tuple[str, int]] = field(default_factory=dict)  # each tracked file's blob and mtime
    read: list[str] = field(default_factory=list)  # the tracked files that a setup opened

    def only(self, patterns: Sequence[str]) -> "Layer":
        files = matching(patterns, (path for path, copy in self.files.items() if copy))
        kept = {*files, *(str(folder) for path in files for folder in PurePosixPath(path).parents)}
        roots = [root for root in self.roots if root in kept]
        return replace(self, roots=roots, files={p: copy for p, copy in self.files.items() if p in kept})


class Layers:
    """On disk, so that a resumed run has them. Layers share the copy of a file that did not change."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._copies = folder, folder / "copies"
        self.lock = threading.RLock()  # held from a layer's first `copy` to its `save`
        self._known: dict[str, Layer] = {}
        for file in sorted(folder.glob("*.json"), key=os.path.getmtime):
            with suppress(ValueError):  # one that a power cut has damaged is made again
                layer = Layer(**json.loads(file.read_bytes()))
                if all(os.path.lexists(copy) for copy in layer.files.values() if copy):
                    self._known[file.stem] = layer

    def get(self, name: str) -> Layer | None:
        with self.lock:
            if name in self._known:
                self._known[name] = self._known.pop(name)
            return self._known.get(name)

    def copy(self, file: Path) -> str:
        self._copies.mkdir(parents=True, exist_ok=True)
        return str(shutil.copy2(file, self._copies / uuid.uuid4().hex, follow_symlinks=False))

    def save(self, name: str, layer: Layer, pinned: str) -> Layer:
        """A layer whose name ends in `pinned` is never dropped."""
        with self.lock:
            write_atomic(self._folder / f"{name}.json", json.dumps(vars(layer)))
            self._known[name] = layer
            for old in [each for each in self._known if not each.endswith(pinned)][:-KEPT_LAYERS]:
                del self._known[old]
                remove(self._folder / f"{old}.json")
            used = {copy for each in self._known.values() for copy in each.files.values()}
            for file in self._copies.glob("*"):
                if str(file) not in used:
                    file.unlink()
        return layer
