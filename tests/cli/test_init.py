import json
import os
import pty
import shutil
import subprocess
from pathlib import Path

import jsonschema_rs
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

import hillgraph
from hillgraph.jobs import scaffold
from hillgraph.jobs.scaffold import detect
from hillgraph.runtime.errors import InputError
from hillgraph.runtime.git.user_repo import Repository
from tests import kit

EXAMPLES = Path(__file__).parents[2] / "examples"
PYTHON = {
    "shop/__init__.py": "",
    "shop/the cart.py": "import os\n",
    "shop/cart.py": 'def total(p):\n  """Add up."""\n  r = sum(p)\n  return r\ndef free():\n  return 0\n',
    "tests/__init__.py": "",
    "tests/test_cart.py": "from shop import cart\ndef test_total():\n    assert cart.total([1, 2]) == 3\n",
    "setup.py": "",
    "ruff.toml": "",
    ".claude/skills/deploy/SKILL.md": "",
}
NODE = {
    "package.json": json.dumps({"scripts": {"test": "node --test"}}),
    "src/add.js": "// Adds.\nexports.add = (a, b) => {\n  const sum = a + b;\n  return sum;\n};\n",
    "src/add.test.js": 'require("node:assert").equal(require("./add").add(1, 2), 3);\n',
}


@pytest.fixture(autouse=True)
def _quick_pytest(monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")


def drafted(root, ask=None, **given):
    return yaml.safe_load(scaffold.draft(Repository(root), {"agent": "true", **given}, ask).text)


def measured(root, config):
    done = subprocess.run(
        config["metric"]["command"], shell=True, cwd=root, capture_output=True, text=True, check=True
    )
    return int(done.stdout.split()[-1])


def example(job):
    files = (path for path in (EXAMPLES / job).rglob("*") if path.is_file() and path.suffix != ".pyc")
    return {
        path.relative_to(EXAMPLES / job): path.read_bytes() for path in files if path.name != "hillgraph.yaml"
    }


def test_a_python_project_from_init_to_a_result(repo, cli):
    root = repo(PYTHON, "main")
    agent = "printf 'def total(prices):\\n    return sum(prices)\\n' > shop/cart.py"
    done = cli(root, "init", "--agent", agent, "--schema")
    assert done.returncode == 0, done.stdout + done.stderr
    assert all(f"PASS {name}" in done.stdout for name in ("metric", "guard", "reads the workspace"))
    text = (root / "hillgraph.yaml").read_text()
    config = yaml.safe_load(text)
    assert len(text.splitlines()) < 30 and config["scope"] == ["shop/**/*.py"]
    assert config["harness"] == {"sealed": ["**/tests/"]}
    jsonschema_rs.validate(json.loads((root / text.partition("$schema=")[2].split()[0]).read_text()), config)
    assert hillgraph.run(root, max_iterations=1, config={"noise": "none"})["outcome"] == "confirmed"


@pytest.mark.skipif(not shutil.which("npm"), reason="npm is not installed")
def test_a_node_project_passes_check(repo, cli):
    root = repo(NODE)
    done = cli(root, "init", "--agent", "true")
    assert done.returncode == 0 and "PASS guard" in done.stdout, done.stdout + done.stderr
    assert yaml.safe_load((root / "hillgraph.yaml").read_text())["harness"] == {"sealed": ["*.test.*"]}


@pytest.mark.parametrize("job", ["skills", "contract"])
def test_skills_and_plans_are_found_and_pass_check(repo, cli, job):
    root = repo(example(job))
    done = cli(root, "init", "--agent", "true")
    assert done.returncode == 0 and "PASS" in done.stdout, done.stdout + done.stderr
    assert job in yaml.safe_load((root / "hillgraph.yaml").read_text())


def test_a_plan_gets_a_reviewer_only_if_it_needs_one(repo):
    plan, contract = "### Task 1: Go\n", "## Task 1: Go\n### Acceptance Criteria\n- [ ] AC-1.1: It goes.\n"
    files = {"main.c": "", "docs/go-plan.md": plan, "docs/go-contract.md": contract}
    config = drafted(repo(files))
    assert config["contract"] == {"plan": "docs/go-plan.md"}
    assert config["models"] == {"reviewer": {"command": "true"}}
    assert "models" not in drafted(repo(files | {"docs/go-contract.md": contract + "  - Check: `true`\n"}))
    assert "metric" in drafted(repo(files | {"docs/go-plan.md": "### Task 1: ✅ DONE Go\n"}))


@pytest.mark.parametrize("path", ["PLAN.md", "specs/001-go/tasks.md", "docs/plans/2026-01-02-go.md"])
def test_a_plan_without_a_contract_is_proposed_only_for_the_contract_job(repo, path):
    root = repo({"main.c": "", path: "### Task 1: Go\n\n**Acceptance Criteria:**\n- It goes.\n"})
    assert "metric" in drafted(root)
    assert drafted(root, job="contract")["contract"] == {"plan": path}


def test_an_apps_prompts_and_tests_are_found(repo):
    files = {path.name: path.read_text() for path in (EXAMPLES / "app").glob("*.*")}
    wanted = yaml.safe_load(files.pop("hillgraph.yaml"))["prompt"]
    assert drafted(repo(files))["prompt"] == {key: wanted[key] for key in ("candidate", "app", "corpus")}


@pytest.mark.parametrize(
    ("files", "candidate"),
    [
        ({"e/promptfooconfig.yaml": "prompts: [file://../a.txt]\ntests: []", "a.txt": "Hi"}, "a.txt"),
        ({"t.csv": "q,__expected\n", "bot.py": 'URL = "a b c"\nSYSTEM = "Be very kind."'}, "bot.py:SYSTEM"),
        (
            {"d.jsonl": '{"inputs": {}, "outputs": {}}', "prompts.yaml": "a: {b: Say yes or say no}"},
            "prompts.yaml:a.b",
        ),
        (
            {"s.jsonl": '{"input": [], "ideal": "a"}', "prompts/ask.md": "Hi", "bad_prompt.py": "("},
            "prompts/ask.md",
        ),
    ],
)
def test_other_tools_cases_suggest_the_prompt_job(repo, files, candidate):
    config = drafted(repo(files | {"main.py": ""}), model="a:b")
    assert config["prompt"] == {"candidate": candidate, "corpus": next(iter(files))}


def test_strings_and_an_app_as_flags(repo, cli):
    root = repo({"a.py": "", "c.csv": "input,expected\n"})
    cli(
        root,
        "init",
        "--candidate",
        "a.py:P",
        "--candidate",
        "./a.py:Q",
        "--app",
        "pkg.a:f",
        "--agent",
        "true",
    )
    wanted = {"candidate": ["a.py:P", "a.py:Q"], "app": "pkg.a:f", "corpus": "c.csv"}
    assert yaml.safe_load((root / "hillgraph.yaml").read_text())["prompt"] == wanted


def test_a_prompt_config_works_and_init_calls_no_model(repo, cli, model_server):
    root, server = repo(example("prompt")), model_server(lambda request: "billing")
    done = cli(root, "init", "--candidate", "router.yaml", "--corpus", "cases.csv", "--model", "openai:x")
    assert done.returncode == 0 and "PASS" not in done.stdout
    summary = hillgraph.run(
        root, config={"models": {"default": server.model}, "noise": "none"}, max_iterations=0
    )
    assert summary["job"] == "prompt" and 0 < summary["baseline"] < 1


@pytest.mark.parametrize(
    ("files", "path", "restyled", "simpler"),
    [
        (
            PYTHON,
            "shop/cart.py",
            "def total(p): r = sum(p); return r\ndef free(): return 0",
            "def total(p): return sum(p)",
        ),
        (NODE, "src/add.js", "exports.add=(a,b)=>{const s=a+b;return s;};", "exports.add = (a, b) => a + b;"),
    ],
    ids=["python", "node"],
)
def test_size_ignores_layout_names_and_comments(repo, files, path, restyled, simpler):
    root = repo(files)
    config = drafted(root)
    before = measured(root, config)
    kit.write(root, {path: restyled})
    assert measured(root, config) == before
    kit.write(root, {path: simpler})
    assert measured(root, config) < before


def test_lint_counts_findings_and_cannot_be_silenced(repo):
    root = repo(PYTHON | {"ruff.toml": "lint.select = ['F']"})
    config = drafted(root, metric="lint")
    for text, findings in (("import os, re  # noqa\n", 2), ("", 0)):
        kit.write(root, {"shop/the cart.py": text})
        assert measured(root, config) == findings


def test_coverage_rises_with_a_new_test(repo):
    pytest.importorskip("coverage")
    root = repo(PYTHON)
    config = drafted(
        root,
        metric="coverage",
        agent="echo 'from shop import cart; assert cart.free() == 0' > tests/test_free.py",
    )
    assert config["scope"] == ["tests/**/*.py"] and "harness" not in config
    summary = hillgraph.run(root, config=config | {"noise": "none"}, max_iterations=1)
    assert summary["final"] > summary["baseline"]


def test_the_script_that_measures_is_sealed(repo):
    root = repo({"app.py": "", "size.py": ""})
    assert drafted(root, metric="python3 size.py app.py")["harness"] == {"sealed": ["/size.py"]}
    assert "harness" not in drafted(root, metric="python3 app.py", scope="app.py, size.py")


def test_a_candidate_in_a_file_that_is_not_there_is_refused(repo, cli):
    root = repo({"cases.csv": "input,expected\na,b\n"})
    done = cli(root, "init", "--candidate", "ap.py:PROMPT", "--corpus", "cases.csv", "--model", "openai:x")
    assert done.returncode == 2 and "ap.py does not exist" in done.stderr
    assert not (root / "hillgraph.yaml").exists()


def test_a_project_without_tests_is_warned(repo):
    text = scaffold.draft(Repository(repo({"main.c": "int main() {}"})), {"agent": "true"}, None).text
    assert "WARNING: no test" in text and "guard" not in yaml.safe_load(text)


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({}, "(?s)--metric.*--scope"),
        ({"job": "prompt", "model": "a:b"}, "(?s)--candidate.*--corpus"),
        ({"job": "skills", "guard": "x"}, "--guard does not apply"),
        ({"metric": "x", "scope": "src/**"}, "No committed file matches"),
        ({"metric": "lint"}, "needs ruff"),
        ({"metric": "size", "scope": "*.txt", "direction": "higher"}, "lower is better"),
    ],
)
def test_what_cannot_be_guessed_is_said_in_one_go(repo, given, said):
    with pytest.raises(InputError, match=said):
        drafted(repo({"notes.txt": "x"}), **given)


def test_nothing_is_replaced_without_force(repo, cli):
    root = repo(PYTHON | {"scalar-loop.yaml": ""})
    assert "scalar-loop.yaml as it is" in cli(root, "init", "--agent", "true").stderr
    kit.write(root, {"hillgraph.yaml": "mine"})
    assert cli(root, "init", "--agent", "true").returncode == 2
    assert (root / "hillgraph.yaml").read_text() == "mine"
    done = cli(root, "init", "--agent", "true", "--force", "--guard", "false")
    assert done.returncode == 2 and "FAIL guard" in done.stdout
    assert yaml.safe_load((root / "hillgraph.yaml").read_text())["guard"] == "false"


def test_questions_at_a_terminal(repo):
    root, (keyboard, terminal) = repo(PYTHON), pty.openpty()
    os.write(keyboard, b"\nwc -c < shop/cart.py\nshop/{a,cart}.py, setup.py\nsideways\nLower\nShrink: it\n\n")
    command = [*kit.HILLGRAPH, "init", "--model", "openai:x", "--no-check"]
    subprocess.run(command, cwd=root, stdin=terminal, stderr=terminal, check=True, timeout=120)
    os.close(keyboard)
    os.close(terminal)
    config = yaml.safe_load((root / "hillgraph.yaml").read_text())
    assert config["metric"] == {"command": "wc -c < shop/cart.py", "direction": "lower"}
    assert (config["goal"], config["scope"]) == ("Shrink: it", ["shop/{a,cart}.py", "setup.py"])
    assert config["guard"].endswith("pytest") and config["models"] == "openai:x"


def test_the_default_mutator(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert (detect.agent(), detect.model()) == (None, detect.LOCAL_MODEL)
    monkeypatch.setenv("OPENAI_API_KEY", "stand-in")
    (tmp_path / "codex").touch(0o755)
    assert detect.agent() == "codex" and detect.model().startswith("openai:")


@given(st.text(min_size=1) | st.text("'\"\n :#-|>", min_size=1) | st.sampled_from(["no", "1.0", "~"]))
def test_any_answer_reads_back_from_the_config(words):
    draft = scaffold.Draft(Path(), None, "", {}, None, lines=["outer:"])
    draft.put("  text", words, "A comment.")
    draft.put("list", [words])
    assert yaml.safe_load(draft.text) == {"outer": {"text": words}, "list": [words]}


BENCHMARKED = PYTHON | {"tests/benchmarks/test_speed.py": "def test_total(\n    benchmark,\n): pass\n"}


@pytest.mark.parametrize(
    ("files", "goal", "command"),
    [
        (BENCHMARKED, "Make it faster", "pytest -q tests/benchmarks --benchmark-enable"),
        (BENCHMARKED, "Simplify it, and make it no slower", "ast.walk"),
        (BENCHMARKED, "Make the imports faster", "sh benchmark/run.sh"),
        (PYTHON, "Lower the validation loss", "sh benchmark/run.sh"),
        (
            {"go.mod": "", "a.go": "", "a_test.go": "func BenchmarkA("},
            "Speed up A",
            "go test -run '^$' -bench",
        ),
        (
            {"Cargo.toml": "", "src/a.rs": "", "benches/a.rs": "criterion_group!"},
            "Cut latency",
            "cargo bench",
        ),
        (NODE | {"package.json": '"vitest"', "src/a.bench.js": ""}, "Make add fast", "vitest bench"),
    ],
)
def test_the_goal_chooses_the_metric(repo, files, goal, command):
    config = drafted(repo(files), goal=goal)
    assert command in config["metric"]["command"] and config["goal"] == goal
    assert "src/a.bench.js" not in files or "/src/a.bench.js" in config["harness"]["sealed"]


@pytest.mark.parametrize("goal", ["Shrink the bundle", "Prevent data loss", "Improve the error messages"])
def test_a_goal_that_fits_no_metric_is_asked_about(repo, goal):
    with pytest.raises(InputError, match="--metric: A command that measures the goal"):
        drafted(repo(BENCHMARKED), goal=goal)


WRITER = """mkdir -p benchmark/holdout; echo spoilt > train.sh
if grep -q 'hold-out, reads the workspace'; then
  echo '. ./train.sh' | tee benchmark/run.sh > benchmark/holdout/holdout.sh
else
  echo '. ./train.sh' > benchmark/run.sh; echo 'echo loss: 1' > benchmark/holdout/holdout.sh
fi"""


def test_without_a_suite_the_agent_writes_one_until_it_reads_the_workspace(repo, cli):
    root = repo({"train.sh": "echo loss: 5\n"})
    done = cli(root, "init", "--goal", "Lower the loss", "--agent", WRITER)
    assert done.returncode == 0 and "PASS hold-out, reads the workspace" in done.stdout, done.stderr
    written = ["?? benchmark/holdout/holdout.sh", "?? benchmark/run.sh", "?? hillgraph.yaml"]
    assert kit.git(root, "status", "--porcelain", "-uall").split("\n") == written
    kit.write(root, {"benchmark/holdout/inputs": ""})
    kit.git(root, "add", "-A")
    kit.git(root, "-c", "user.name=a", "-c", "user.email=a@b", "commit", "-m", "Benchmark")
    agent = "test ! -e benchmark/holdout && echo 'echo loss: 4' > train.sh"
    summary = hillgraph.run(root, agent=agent, max_iterations=1, config={"noise": "none"})
    assert (summary["outcome"], summary["holdout"]["after"]) == ("confirmed", 4)
