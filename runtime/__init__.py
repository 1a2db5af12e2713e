"""What every job runs on. Each folder may import only from those below it: see pyproject.toml."""

import sys
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType

# The first release's `jobs.protocol` did not export all that a job needs, so jobs import these too.
_MOVED = {
    "agents": {"editing": "brief"},
    "execution": {"units": "units"},
    "git": {"gitstore": "store"},
    "journal": {"history": "history", "records": "values"},
    "llm": {"models": "roles"},
    "stats": {"comparison": "comparison"},
    "text": {"files": "files", "globs": "globs", "masking": "masking"},
}
_HOMES = {f"{__name__}.{old}": f".{to}.{new}" for to, names in _MOVED.items() for old, new in names.items()}


class _Forwarder(MetaPathFinder, Loader):
    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in _HOMES else None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = import_module(_HOMES[module.__name__], __name__)


sys.meta_path.append(_Forwarder())
