"""A plan, given in place of a config file."""

from pathlib import Path
from typing import Any

from hillgraph.runtime.errors import InputError


def read(path: Path, repo: Path) -> dict[str, Any]:
    try:
        plan = path.resolve().relative_to(repo.resolve())
    except ValueError:
        raise InputError(f"{path} is outside the repository. Move the plan into it, and commit it.") from None
    return {"job": "contract", "contract": {"plan": plan.as_posix()}}
