"""Tell a full disk from any other failure, and say which disk it is."""

import errno
import os
import re
import shutil
import tempfile
from pathlib import Path

from hillgraph.runtime.errors import Halt

MIN_FREE_BYTES = 4 * 2**20
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT)
_SAYS_SO = re.compile(r"No space left on device|[Qq]uota exceeded|Out of diskspace|database or disk is full")
# Git and SQLite often leave the reason out.
_FAILED_WRITE = re.compile(r"(?i)writ|creat|clos|lock|unpack|index-pack|unable to|disk I/O|filter")


class DiskFull(Halt, RuntimeError):  # LangGraph's server shows the messages of built-in kinds of error only
    def __init__(self, path: Path) -> None:
        mount = next(folder for folder in (path, *path.parents) if os.path.ismount(folder))
        self.problem = f"The disk is full, or over your quota: {mount}, which holds {path}."
        super().__init__("paused", f"{self.problem} Free some space there, and resume.")


def _is_full(folder: Path) -> bool:
    try:
        if shutil.disk_usage(folder).free < MIN_FREE_BYTES:
            return True
        with tempfile.TemporaryFile(dir=folder) as trial:  # only a write meets a quota, or a lack of inodes
            trial.write(bytes(8192))
    except OSError as error:
        return error.errno in _NO_ROOM
    return False


def require_room(*folders: Path) -> None:
    if full := next(filter(_is_full, folders), None):
        raise DiskFull(full)


def behind(error: BaseException, *folders: Path) -> DiskFull | None:
    """The full disk that explains `error`, if one does. `folders` are where the write may have gone."""
    if isinstance(error, DiskFull):
        return error
    certain = getattr(error, "errno", None) in _NO_ROOM or _SAYS_SO.search(str(error))
    if not (certain or _FAILED_WRITE.search(str(error))):
        return None
    name = getattr(error, "filename2", None) or getattr(error, "filename", None)
    places = [*([Path(name).absolute().parent] if isinstance(name, str) else []), *folders]
    if full := next(filter(_is_full, [*places, *([Path(tempfile.gettempdir())] if certain else [])]), None):
        return DiskFull(full)
    return DiskFull(places[0]) if certain else None  # what did not fit has been removed again
