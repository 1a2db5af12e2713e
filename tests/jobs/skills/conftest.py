import json
import shlex

import pytest

from tests.kit import write

AGENT = """
import json, pathlib, sys
notes = pathlib.Path(sys.argv[1])
turn = len(list(notes.glob("prompt*")))
(notes / f"prompt{turn}").write_text(sys.stdin.read())
for name, text in json.loads((notes / "turns").read_text())[turn].items():
    path = pathlib.Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink() if text is None else path.write_text(text)
print(f"SUMMARY: =turn {turn}")
"""


@pytest.fixture
def agent(tmp_path, no_sandbox):
    """A command that writes the next turn's files each time that it is called."""

    def script(*turns):
        write(tmp_path, {"agent.py": AGENT, "turns": json.dumps(turns)})
        return shlex.join(["python", "-S", str(tmp_path / "agent.py"), str(tmp_path)])

    return script
