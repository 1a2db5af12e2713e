"""Real test runners, and real installs from the registries. `make runners` runs this."""

import json
import os
import re
import subprocess
import tempfile
from pathlib import Path

import pytest

import hillgraph
from tests.jobs.contract.projects import BIG, RECORDED
from tests.kit import git, statuses

INSTALLED = Path(__file__).resolve().parents[3] / "build/runners/node_modules"


@pytest.fixture(autouse=True)
def _on_path(monkeypatch):
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}{os.pathsep}{INSTALLED}/.bin")


@pytest.mark.parametrize("name", BIG)
def test_a_new_failure_is_named_beside_an_old_one(name, request):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "node_modules").symlink_to(INSTALLED)
        outputs = list(BIG[name].outputs(folder))
    BIG[name].verify(outputs)
    if request.config.getoption("--record"):
        text = json.dumps([output.model_dump(exclude_defaults=True) for output in outputs], indent=1)
        text = text.replace(folder, "/shop").replace(str(INSTALLED.parent), "/shop")
        RECORDED.mkdir(exist_ok=True)
        (RECORDED / f"{name}.json").write_text(
            re.sub(r'hostname=\\"[^"]*"', r'hostname=\\"host\\"', text) + "\n"
        )


def package(**dependencies):
    return json.dumps({"name": "shop", "version": "1.0.0", "dependencies": dependencies})


def pyproject(*dependencies):
    return f'[project]\nname = "shop"\nversion = "1"\ndependencies = {[*dependencies]}\n'


_NODE = "package.json", package(), package(ms="2.1.3"), "node -e 'require(\"ms\")'"
_IMPORT = "python3 -c 'import inflection'"
_PYTHON = "pyproject.toml", pyproject(), pyproject("inflection"), _IMPORT
MANAGERS = {
    "npm": ("npm install", *_NODE),
    "pnpm": ("pnpm install", *_NODE),
    "uv": ("uv sync", *_PYTHON),
    "pip": ("python3 -m venv --without-pip .venv", *_PYTHON),
    "pip-without-a-venv": ("true", "requirements.txt", "", "inflection\n", f"{_IMPORT} && pytest --version"),
}


@pytest.mark.parametrize("name", MANAGERS)
def test_a_package_that_one_task_adds_is_there_for_the_next(name, repo, tmp_path, sandboxed):
    prepare, manifest, before, after, use = MANAGERS[name]
    plan = f"### Task 1: Add it\nCheck: `{use}`\n### Task 2: Use it\nCheck: `test -e used`\n"
    root = repo({"plan.md": plan, manifest: before, ".gitignore": "node_modules\n.venv\n"})
    subprocess.run(prepare, shell=True, cwd=root, check=True)
    git(root, "add", "-A")
    git(root, "-c", "user.name=t", "-c", "user.email=t@localhost", "commit", "--allow-empty", "-m", "lock")
    (tmp_path / "after").write_text(after)
    agent = f"if grep -q '^# Task 1'; then cp {tmp_path}/after {manifest}; else {use} && touch used; fi"
    everything = sorted(root.glob("[!.]*/**/*")), sorted(root.glob(".venv/**/*"))
    summary = hillgraph.run(root, "plan.md", agent=agent)
    assert (statuses(summary), summary["outcome"]) == (["accepted"] * 2, "complete"), summary["attempts"]
    assert everything == (sorted(root.glob("[!.]*/**/*")), sorted(root.glob(".venv/**/*")))
    assert subprocess.run(use, shell=True, cwd=root, capture_output=True).returncode
