import json

import pytest

from hillgraph.jobs.contract.toolchain import detect
from hillgraph.runtime.git.store import Store


def package(**scripts):
    return json.dumps({"scripts": scripts, "devDependencies": {"lint": "1"}})


@pytest.mark.parametrize(
    ("files", "commands"),
    [
        ({"README.md": ""}, {}),
        ({"package.json": package(test='echo "Error: no test specified" && exit 1')}, {}),
        (
            {"package.json": package(build="tsc ${OUT}", test="vitest"), "pnpm-lock.yaml": ""},
            {"build": "pnpm run build", "test": "pnpm run test"},
        ),
        (
            {"Cargo.toml": "", "Makefile": "test: deps\n\ttrue\nlint := no\n"},
            {"build": "cargo build", "test": "make test"},
        ),
        (
            {"tests/test_a.py": "", "pyproject.toml": "[tool.ruff]"},
            {"test": "python3 -m pytest", "lint": "python3 -m ruff check ."},
        ),
    ],
)
def test_commands_are_detected(repo, files, commands):
    root = repo(files)
    store = Store(root / ".git", {})
    assert detect(store.tree("HEAD"), root) == commands
    store.close()
