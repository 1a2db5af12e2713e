"""The command that installs a tree's packages in its checkout, for a run that has no `workspace.setup`."""

import posixpath
import shlex
import tomllib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import PurePosixPath
from typing import Any

from hillgraph.runtime.errors import CallFailed, InputError
from hillgraph.runtime.git.store import Tree
from hillgraph.runtime.text.globs import matches

_NODE = ("**/{package.json,package-lock.json,npm-shrinkwrap.json,pnpm-lock.yaml}",)
_PYTHON = ("**/{pyproject.toml,uv.lock}",)
_REQUIREMENTS = ("**/{*requirements*.txt,requirements/*.txt}",)
_SAMPLES = ("**/{fixtures,__fixtures__,testdata,examples,templates,docs}/**",)
_BY_LOCK = {
    "pnpm-lock.yaml": 'CI=true pnpm install --no-frozen-lockfile --store-dir "$XDG_CACHE_HOME/pnpm"',
    "yarn.lock": "",
    "bun.lock": "",
    "bun.lockb": "",
    "package-lock.json": "npm install --no-save --no-audit --no-fund",
}
_UV = "UV_PROJECT_ENVIRONMENT=.venv uv sync --inexact"
# The checkout's copy of the user's environment; or else a new one, which sees what their Python sees.
_OWN_ENVIRONMENT = """case ${VIRTUAL_ENV-} in "$PWD"/*) ;; *)
python3 -m venv --without-pip .venv && python3 - <<'END' && export VIRTUAL_ENV="$PWD/.venv" ;; esac
import glob, importlib.util, pathlib, site
folders = [*site.getsitepackages(), *[site.getusersitepackages()] * bool(site.ENABLE_USER_SITE)]
own = pathlib.Path(glob.glob(".venv/lib/*/site-packages")[0])
(own / "outer.pth").write_text("".join(f"import site; site.addsitedir({each!r})\\n" for each in folders))
if importlib.util.find_spec("pytest"):
    pathlib.Path(".venv/bin/pytest").write_text('#!/bin/sh\\nexec "${0%/*}/python" -m pytest "$@"\\n')
    pathlib.Path(".venv/bin/pytest").chmod(0o755)
END"""
_IS_EDITABLE = (
    r'grep -qsE "editable.*$PWD/?\"|$PWD/?\".*editable" "${VIRTUAL_ENV-}"/lib/*/*/*.dist-info/direct_url.json'
)
_PYTHON_HERE = '"$VIRTUAL_ENV/bin/python"'


def detected(base: Tree, tree: Tree, changed: Sequence[str]) -> str:
    """For npm, pnpm, uv and pip. Empty if none of them has to run."""
    commands: list[str] = []
    wanted: list[str] = []  # pip's arguments
    for path in changed:
        if not tree.exists(path) or matches(_SAMPLES, path):
            continue
        folders = [str(folder) for folder in PurePosixPath(path).parents]
        if matches(_NODE, path):
            locks = ((folder, lock) for folder in folders for lock in _BY_LOCK if _holds(tree, folder, lock))
            folder, lock = next(locks, (folders[0], "package-lock.json"))
            commands += [f"(cd {shlex.quote(f'./{folder}')} && {_BY_LOCK[lock]})"] if _BY_LOCK[lock] else []
        elif matches(_PYTHON, path) and (
            homes := [each for each in folders if _holds(tree, each, "uv.lock")]
        ):
            commands.append(f"(cd {shlex.quote(f'./{homes[0]}')} && {_UV})")
        elif matches(_PYTHON, path):
            wanted += sorted(_packages(tree, path) - _packages(base, path))
        elif matches(_REQUIREMENTS, path):
            wanted += ["-r", f"./{path}"]
    commands += [_pip(wanted)] if wanted else []
    # Only an install makes a project's scripts and entry points. An editable one follows its code.
    for folder in dict.fromkeys(
        [".", *(str(PurePosixPath(p).parent) for p in changed if not matches(_SAMPLES, p))]
    ):
        if declared := _entry_points(tree, folder):
            install = _pip(["--no-deps", "--retries=1", "-e", f"./{folder}"])
            if declared != _entry_points(base, folder):
                commands.append(install)
            elif folder == ".":  # no check may need them, so a failure is none of the run's
                commands.append(f"{{ {_IS_EDITABLE} || {install} || true; }}")
    return " && ".join(dict.fromkeys(commands))


def _pip(arguments: list[str]) -> str:
    pip = f"{{ {_PYTHON_HERE} -m pip --version || {_PYTHON_HERE} -m ensurepip; }} >/dev/null 2>&1"
    install = f"{_PYTHON_HERE} -m pip install --quiet --disable-pip-version-check {shlex.join(arguments)}"
    return f'{{ {_OWN_ENVIRONMENT}\n[ -z "${{VIRTUAL_ENV##"$PWD"/*}}" ] && {pip} && {install}; }}'


def _entry_points(tree: Tree, folder: str) -> set[object]:
    """What a project declares of them, in a form that can be compared."""
    found: set[object] = set()
    for name in (name for name in ("pyproject.toml", "setup.cfg", "setup.py") if _holds(tree, folder, name)):
        with suppress(InputError, ValueError, TypeError, AttributeError):
            text = tree.text(posixpath.normpath(f"{folder}/{name}"))
            if name.endswith(".toml"):
                found |= take_entry_points(tomllib.loads(text))
            elif "entry_points" in text:
                found.add(text)
    return found


def take_entry_points(pyproject: dict[str, Any]) -> set[tuple[str, str]]:
    """Remove its scripts and other entry points, and return each as `group: name` and its function."""
    project, poetry = pyproject.get("project", {}), pyproject.get("tool", {}).get("poetry", {})
    groups = {key: project.pop(key, {}) | poetry.pop(key, {}) for key in ("scripts", "gui-scripts")}
    groups = project.pop("entry-points", {}) | groups
    return {
        (f"{group}: {name}", str(to)) for group, entries in groups.items() for name, to in entries.items()
    }


def _holds(tree: Tree, folder: str, name: str) -> bool:
    return tree.exists(posixpath.normpath(f"{folder}/{name}"))


def take_packages(pyproject: dict[str, Any]) -> set[str]:
    """Remove every list of dependencies from it, and return what they held."""
    project = pyproject.get("project", {})
    lists = [project.pop("dependencies", []), *project.pop("optional-dependencies", {}).values()]
    lists += pyproject.pop("dependency-groups", {}).values()
    return {each for entries in lists for each in entries if isinstance(each, str)}


def _packages(tree: Tree, path: str) -> set[str]:
    try:
        found = take_packages(tomllib.loads(tree.text(path))) if tree.exists(path) else set()
        return {each for each in found if each[:1].isalnum()}  # and so no option of pip's
    except (InputError, ValueError, TypeError, AttributeError) as error:
        raise CallFailed(f"installing the packages: {path} cannot be read: {error}") from None
