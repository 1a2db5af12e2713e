"""Standard logging, masked. Whatever level a host has set, the run at work gets every line in its file."""

import logging
import re
from contextvars import ContextVar
from logging.handlers import RotatingFileHandler
from pathlib import Path
from typing import Any

from hillgraph.runtime.text.masking import mask, mask_known

MAX_BYTES = 32 * 2**20  # twice over: the log, and the part before it
FORMAT = logging.Formatter("%(asctime)s %(levelname)s %(name)s: %(message)s")
current: ContextVar["DebugLog | None"] = ContextVar("debug log", default=None)


class DebugLog(RotatingFileHandler):
    def __init__(self, folder: Path) -> None:
        super().__init__(folder / "debug.log", "a", MAX_BYTES, 1, "utf-8", delay=True)
        self.setFormatter(FORMAT)

    def handleError(self, record: logging.LogRecord) -> None:
        """A full disk pauses the run by itself, with a better message than logging's traceback."""


class Logger(logging.LoggerAdapter[logging.Logger]):
    def __init__(self, name: str) -> None:
        super().__init__(logging.getLogger(name))

    def log(self, level: int, msg: object, *args: object, **options: Any) -> None:
        if (file := current.get()) or self.isEnabledFor(level):
            # A commit's id would be masked whole, as any long hex string is.
            text = mask(re.sub(r"\b([0-9a-f]{8})[0-9a-f]{32}\b", r"\1", mask_known(str(msg) % args)))
            self.logger.log(level, "%s", text)
            if file:
                file.handle(logging.LogRecord(self.logger.name, level, "", 0, text, None, None))
