"""Improve a git repository one change at a time, and keep only what is measurably better."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hillgraph.cli.optimize import optimize
    from hillgraph.graph.api import build_graph, run
    from hillgraph.graph.tools import as_tool, background_tools
    from hillgraph.jobs.config import Config
    from hillgraph.runtime.errors import InputError

__all__ = ["Config", "InputError", "as_tool", "background_tools", "build_graph", "optimize", "run"]

_HOMES = {"Config": "jobs.config", "InputError": "runtime.errors", "optimize": "cli.optimize"}
_HOMES |= dict.fromkeys(("as_tool", "background_tools"), "graph.tools")


def __getattr__(name: str) -> Any:
    """Import on first use: LangGraph takes a second to load, and `hillgraph status` does not need it."""
    if name not in __all__:
        raise AttributeError(f"module 'hillgraph' has no attribute {name!r}")
    return getattr(import_module(f"hillgraph.{_HOMES.get(name, 'graph.api')}"), name)
