"""Huge things are bounded or refused, within a cap on memory."""

import json
import resource

import pytest

from tests.kit import statuses
from tests.metric import BUMP, files, in_turn


def capped():
    resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))


@pytest.mark.slow
def test_gigabytes_of_output_and_huge_or_binary_files(repo, cli, tmp_path, no_sandbox):
    flood = "head -c 1500000000 /dev/zero | tr '\\0' x; echo"
    root = repo(files({"src/m.sh": "cat src/n.txt", "src/blob": bytes(range(256))}, metric="sh src/m.sh"))
    moves = [
        "truncate -s 20G src/huge",
        f"{BUMP}; head -c 3000 /dev/urandom > src/blob; head -c 1500000000 /dev/zero >&2",
        f"cat > src/m.sh <<'END'\n{flood}; echo 5\nEND\n",
    ]
    agent = in_turn(tmp_path / "notes", *moves)
    summary = json.loads(
        cli(root, "run", "--json", "--agent", agent, "--max-iterations", 3, preexec_fn=capped).stdout
    )
    assert statuses(summary) == ["rejected", "accepted", "discarded"]
    assert "16 MB" in summary["attempts"][0]["note"] and summary["attempts"][2]["value"] == 5
    assert next((tmp_path / "home").glob("runs/*/*/journal.jsonl")).stat().st_size < 100_000


def test_a_yaml_bomb_is_refused(repo, cli):
    bomb = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1}, ' * 9}]\n" for n in range(1, 30))
    done = cli(repo({"hillgraph.yaml": bomb}), "run", preexec_fn=capped)
    assert done.returncode == 2 and "over the limit" in done.stderr
