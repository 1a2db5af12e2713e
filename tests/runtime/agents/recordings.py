"""What the real agent CLIs printed. `make agents ARGS=--record` writes it, and the quick tests replay it."""

import json
import re
from pathlib import Path

from tests.runtime.agents.offline import PROJECT
from tests.runtime.agents.programs import INSTALLS

RECORDED = Path(__file__).with_name("recorded")


def load(name):
    """For each scenario: `stdout`, `stderr`, and `exit_code`, which is None if it had to be ended."""
    path = RECORDED / f"{name}.json"
    return json.loads(path.read_text()) if path.exists() else {}


def save(name, scenario, done, folder):
    def lines(text):
        text = re.sub(rf"{re.escape(str(folder))}/home/[^\s\"\\]*?/(edit|work)\b", "/project", text)
        for private, neutral in ((folder, "/home/user"), (INSTALLS, "/opt"), (PROJECT, "/opt/hillgraph")):
            text = text.replace(str(private), neutral)
        return re.sub(r"-home-tests-[\w-]+", "-project", text).splitlines()

    entry = {"stdout": lines(done.stdout), "stderr": lines(done.stderr), "exit_code": done.exit_code}
    text = json.dumps(load(name) | {scenario: entry}, indent=1, sort_keys=True, ensure_ascii=False)
    (RECORDED / f"{name}.json").write_text(text + "\n")
