"""Any task may add a package. The rest of a manifest sets up the tests, so it is the named task's alone."""

import json
import posixpath
import re
import tomllib
from typing import Any

from hillgraph.jobs.protocol import Tree
from hillgraph.runtime.execution.installers import take_packages

MANIFESTS = ("**/package.json", "**/pyproject.toml")
# What a project that has no test yet needs, to get its first.
SCAFFOLDING = (
    *MANIFESTS,
    *(f"**/{name}" for name in (".gitignore", "pytest.ini", "ruff.toml", ".flake8", ".mocharc.json")),
    *(
        f"**/{tool}.config.{ending}"
        for tool in ("jest", "vitest", "eslint")
        for ending in ("js", "mjs", "ts")
    ),
)
_NPM_LISTS = ("dependencies", "devDependencies", "optionalDependencies", "peerDependencies")
_FROM_ELSEWHERE = re.compile(r"[:/@]|^\.|\.tgz$")  # a path, a URL or an alias could stand in for the runner


def beyond_packages(before: Tree, after: Tree, path: str) -> str | None:
    """What a change to a manifest does besides adding packages from the registry, if anything."""
    if not (before.exists(path) and after.exists(path)):
        return "it is added or removed"
    try:
        (old_rest, old), (new_rest, new) = (_split(path, tree.text(path)) for tree in (before, after))
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        return f"it cannot be read ({error})"
    if changed := [key for key in old_rest | new_rest if old_rest.get(key) != new_rest.get(key)]:
        return f"`{changed[0]}` is changed"
    if gone := sorted(old - new):
        return f"{' '.join(gone[0]).strip()} is changed or removed"
    odd = [" ".join(each).strip() for each in sorted(new - old) if _FROM_ELSEWHERE.search(each[1])]
    return f"{odd[0]} is not from the registry" if odd else None


def _split(path: str, text: str) -> tuple[dict[str, Any], set[tuple[str, str]]]:
    """Its other settings, and each package with its version."""
    if posixpath.basename(path) == "package.json":
        data = json.loads(text)
        return data, {(name, str(spec)) for key in _NPM_LISTS for name, spec in data.pop(key, {}).items()}
    data = tomllib.loads(text)
    return data, {("", each) for each in take_packages(data)}
