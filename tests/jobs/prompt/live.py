"""The real promptfoo, against a stand-in model. `make promptfoo` runs this."""

import json
import os
import subprocess
from pathlib import Path

import pytest
import yaml

import hillgraph
from hillgraph.runtime.apps import promptfoo
from hillgraph.runtime.errors import InputError
from tests.kit import git, journal, statuses, write

INSTALLED = Path(os.environ.get("PROMPTFOO_PREFIX", Path(__file__).resolve().parents[3] / "build/promptfoo"))
CONFIG = """prompts:
  - 'Route: {{ticket}}'  # kept
providers: [{id: "openai:chat:gpt-4o-mini", config: {apiBaseUrl: "URL"}}]
outputPath: out.json
defaultTest:
  options: {transform: output.toLowerCase()}
  assert: [{type: javascript, value: "output == context.vars.team"}]
tests:  # SECRET
  - {vars: {ticket: [one, two], team: billing}, assert: [{type: python, value: "len(output) > 2"}]}
  - file://make.py:tests
"""
MAKE = """def tests():  # SECRET
    return [{"vars": {"ticket": f"bill {n}", "team": "billing"}} for n in range(14)]"""
AGENT = """(cat -; grep -rh . . "$HILLGRAPH_HISTORY"; git cat-file --batch-all-objects --batch) |
grep -aoE 'SECRE[T]|bill [0-9]+' | sort -u
test -e "$HILLGRAPH_HISTORY/1" && new='Say BILLING.' || new='Say {{ team | upper }}.'
echo "prompts.0: '$new {{ticket}}'" > evals/promptfooconfig.yaml"""


@pytest.fixture(autouse=True)
def _on_path(monkeypatch):
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}{os.pathsep}{INSTALLED}/node_modules/.bin")
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)


def test_a_config_is_improved_as_written_and_its_tests_stay_hidden(repo, model_server, sandboxed):
    server = model_server(lambda request: "BILLING" if "BILLING" in str(request["messages"]) else "Who knows")
    text = CONFIG.replace("URL", server.url)
    root = repo({"evals/promptfooconfig.yaml": text, "evals/make.py": MAKE, ".gitignore": ".env"})
    write(root, {"evals/.env": "OPENAI_API_KEY=dummy-key"})
    config = {"prompt": {"holdout": 0.5}, "noise": "none", "guard": "test ! -e evals/.env"}
    summary = hillgraph.run(root, "evals/promptfooconfig.yaml", config=config, agent=AGENT)

    assert (statuses(summary), summary["outcome"]) == (["rejected", "accepted"], "confirmed")
    assert "template tags" in summary["attempts"][0]["note"]
    delivered = git(root, "show", f"{summary['branch']}:evals/promptfooconfig.yaml")
    assert delivered == text.replace("Route:", "Say BILLING.").strip()
    assert git(root, "status", "--porcelain", "--ignored") == "!! evals/.env"
    seen = {line for r in journal(summary, "proposed") for line in r["change"]["reply"].splitlines()}
    tuned = {request["messages"][0]["content"].removeprefix("Route: ") for request in server.requests[:8]}
    assert seen and seen <= tuned
    assert summary["usage"]["input_tokens"] == 100 * len(server.requests)


def test_a_provider_that_hangs_is_named_with_its_test(repo):
    files = {
        "p.js": "module.exports = class { id() { return 'p' } callApi() { return new Promise(() => {}) } }"
    }
    tests = [{"vars": {"q": "a"}, "assert": [{"type": "is-json"}]}]
    files["promptfooconfig.yaml"] = {"prompts": ["{{q}}"], "providers": ["file://p.js"], "tests": tests}
    with pytest.raises(InputError, match=r"test-1: promptfoo\S+ gave no answer within"):
        hillgraph.run(repo(files), "promptfooconfig.yaml", config={"timeout_seconds": 15}, agent="true")


def script(kind, value):
    return {"assert": [{"type": kind, "value": value}]}


def test_what_fails_to_grade_is_an_error_and_nothing_is_sent_to_promptfoo(tmp_path, model_server):
    def model(reply, kind="chat"):
        return {
            "id": f"openai:{kind}:m",
            "config": {"apiBaseUrl": model_server(reply).url, "apiKey": "dummy"},
        }

    parsing = {"type": "javascript", "value": "JSON.parse(output).a"}
    rubric, similar = ({"type": kind, "value": "kind"} for kind in ("llm-rubric", "similar"))
    broken = {
        "threw error: no is not": script("javascript", "no.such"),
        "must return a boolean": script("javascript", "'yes'"),
        "threw error: down": script("javascript", "file://throw.js"),
        "ZeroDivisionError": script("python", "1 / 0"),
        "KeyError": script("python", "file://throw.py"),
        "Invalid regex": script("regex", "("),
        "is not valid JSON": {"assert": [parsing]},
        "`llm-rubric`": {"assert": [rubric | {"provider": model(lambda _: "I would say so")}]},
        "`similar`": {"assert": [similar | {"provider": model(lambda _: "", "embedding")}]},
        "no such model": script("contains", "a") | {"provider": model(lambda _: (400, "no such model"))},
        "nothing is not": script("contains", "a") | {"options": {"transform": "nothing.here"}},
    }
    graded = [
        script("javascript", "0.25"),
        script("python", "False"),
        {"assert": [{"type": "is-json"}, parsing]},
    ]
    tests = [{"vars": {"q": "a"}} | test for test in (*graded, *broken.values())]
    write(tmp_path, {"c.yaml": yaml.safe_dump({"prompts": ["{{q}}"], "providers": ["echo"], "tests": tests})})
    write(tmp_path, {"throw.js": "module.exports = () => { throw new Error('down') }"})
    write(tmp_path, {"throw.py": "def get_assert(output, context):\n    return {}['a']"})
    # Each request is noted, and only those for this machine are made.
    noting = (
        "const f = fetch; fetch = (u, ...r) => (console.error('asked', u), /127/.test(u) ? f(u, ...r) : 0)"
    )
    write(tmp_path, {"note.cjs": noting})
    driver, home = Path(promptfoo.__file__).with_suffix(".mjs"), INSTALLED / "node_modules/promptfoo"
    command = f"node -r ./note.cjs {driver} {home} c.yaml $0 3>&1 2>>log 1>&2"
    env = os.environ | {"PROMPTFOO_DISABLE_TELEMETRY": "true", "PROMPTFOO_CONFIG_DIR": str(tmp_path / "own")}

    listing = json.loads(subprocess.check_output(["sh", "-c", command, "list"], cwd=tmp_path, env=env))
    pipes, replies = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE), []
    with subprocess.Popen(["sh", "-c", command], cwd=tmp_path, env=env, text=True, **pipes) as child:
        for test in listing["tests"]:
            print(json.dumps({"id": 1, "input": [test["key"], "test"]}), file=child.stdin, flush=True)
            replies.append(json.loads(child.stdout.readline()))

    scores = [(reply["reply"][0]["passed"], reply["reply"][0]["score"]) for reply in replies[:3]]
    assert scores == [(True, 0.25), (False, 0), (False, 0)]
    for words, reply in zip(broken, replies[3:], strict=True):
        assert words in reply["error"]["text"] and "reply" not in reply
    asked = [line for line in (tmp_path / "log").read_text().splitlines() if line.startswith("asked")]
    assert asked and all("127.0.0.1" in line for line in asked)


def test_a_config_that_hillgraph_yaml_names_in_another_spelling_stays_hidden(repo, sandboxed):
    tests = [{"vars": {"q": "a"}, "description": "SECRET"} | script("contains", "yes")]
    prompt = {"app": "promptfoo", "corpus": "./c.yaml", "candidate": "./c.yaml:prompts.0"}
    files = {"c.yaml": {"prompts": ["no {{q}}"], "providers": ["echo"], "tests": tests}}
    root = repo(files | {"hillgraph.yaml": {"prompt": prompt, "noise": "none"}})
    summary = hillgraph.run(root, agent="grep -o 'SECRE[T]' c.yaml; sed -i s/no/yes/ c.yaml", steps=1)
    assert statuses(summary) == ["accepted"] and "SECRET" not in json.dumps(journal(summary, "proposed"))
