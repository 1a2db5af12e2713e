"""Tasks that add packages. The registries are used only in live.py."""

import json
import zipfile

import pytest

import hillgraph
from hillgraph.jobs.contract.permissions import beyond_packages
from hillgraph.runtime.execution.installers import detected
from hillgraph.runtime.git.store import Store
from tests.jobs.contract.conftest import approving
from tests.kit import statuses

NPM = {"scripts": {"test": "jest"}, "devDependencies": {"jest": "30"}}
PYPROJECT = '[project]\ndependencies = ["a"]\n'


@pytest.fixture
def trees(repo):
    store = Store(repo({"README": ""}) / ".git", {})
    yield lambda *each: [store.tree("HEAD").with_files({p: t.encode() for p, t in f.items()}) for f in each]
    store.close()


@pytest.mark.parametrize(
    ("path", "after", "problem"),
    [
        ("package.json", NPM | {"dependencies": {"@a/b": "^1.2"}}, None),
        ("package.json", NPM | {"scripts": {"test": "true"}}, "`scripts` is changed"),
        ("package.json", NPM | {"devDependencies": {"jest": "1"}}, "jest 30 is changed or removed"),
        ("package.json", NPM | {"dependencies": {"jest": "file:x"}}, "jest file:x is not from the registry"),
        ("pyproject.toml", f'{PYPROJECT}[dependency-groups]\ndev = ["b>=1"]', None),
        ("pyproject.toml", f"{PYPROJECT}[tool.pytest]", "`tool` is changed"),
        ("pyproject.toml", f'{PYPROJECT}scripts = {{ tea-shop = "a:main" }}', None),
        (
            "pyproject.toml",
            f'{PYPROJECT}scripts = {{ git = "a:b" }}',
            "scripts: git could change how it is checked",
        ),
        (
            "pyproject.toml",
            f'{PYPROJECT}entry-points.pytest11.a = "a"',
            "pytest11: a could change how it is checked",
        ),
    ],
)
def test_a_task_that_does_not_name_a_manifest_may_only_add_packages(trees, path, after, problem):
    before = {"package.json": json.dumps(NPM), "pyproject.toml": PYPROJECT}
    after = {path: after if isinstance(after, str) else json.dumps(after)}
    assert beyond_packages(*trees(before, after), path) == problem


@pytest.mark.parametrize(
    ("changed", "lock", "command"),
    [
        ("a b/package.json", "README", "(cd './a b' && npm install"),
        ("web/package.json", "pnpm-lock.yaml", "(cd ./. && CI=true pnpm install"),
        ("pyproject.toml", "uv.lock", "(cd ./. && UV_PROJECT_ENVIRONMENT=.venv uv sync"),
        ("package.json", "yarn.lock", ""),
        ("tests/fixtures/package.json", "README", ""),
    ],
)
def test_the_lock_file_says_who_installs(trees, changed, lock, command):
    found = detected(*trees({}, {changed: "", lock: ""}), [changed])
    assert found.startswith(command) and bool(found) == bool(command)


def test_a_project_with_scripts_is_installed_and_only_a_new_one_has_to_be(trees):
    scripts = PYPROJECT + 'scripts = { shop = "a:main" }'
    plain, declaring = trees({"pyproject.toml": PYPROJECT}, {"pyproject.toml": scripts})
    new, old = detected(plain, declaring, ["pyproject.toml"]), detected(declaring, declaring, [])
    assert detected(plain, plain, []) == "" and new.endswith("-e ./.; }") and f"|| {new} || true" in old


def test_only_the_packages_of_kept_work_are_installed(repo, agent, tmp_path):
    for name in ("tea", "coffee"):
        with zipfile.ZipFile(tmp_path / f"{name}-1-py3-none-any.whl", "w") as wheel:
            wheel.writestr(f"{name}.py", "")
            wheel.writestr(
                f"{name}-1.dist-info/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n"
            )
            wheel.writestr(f"{name}-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
            wheel.writestr(f"{name}-1.dist-info/RECORD", "")
    checks = [
        "python3 -c 'import tea'",
        "test -e b && python3 -c 'import tea' && ! python3 -c 'import coffee'",
    ]
    root = repo({"plan.md": "".join(f"## Task {n}: T\nCheck: `{c}`\n" for n, c in enumerate(checks, 1))})
    wants = ({"requirements.txt": f"{tmp_path}/{name}-1-py3-none-any.whl\n"} for name in ("coffee", "tea"))
    summary = hillgraph.run(root, "plan.md", agent=agent(*wants, {"b": ""}).command())
    assert (statuses(summary), summary["outcome"]) == (["retry", "accepted", "accepted"], "complete")
    assert not (root / ".venv").exists()


def test_a_project_is_set_up_only_until_it_has_a_test(repo, agent, model_server):
    root = repo({"tasks.md": "- [ ] Set it up\n- [ ] Go on\n"})
    first = {".gitignore": "x\n", "pyproject.toml": "[project]\n", "tests/data": ""}
    script = agent(first, {"pyproject.toml": "[project]\n[tool.pytest]\n"}, {"b": ""})
    config = {"models": {"reviewer": model_server(approving).model}}
    summary = hillgraph.run(root, "tasks.md", config=config, agent=script.command())
    assert statuses(summary) == ["accepted", "rejected", "accepted"]
