"""A run that a release stored opens whole, and resumes to the end that the release itself reaches."""

import json
import re
import sys
from pathlib import Path

import pytest

from hillgraph.cli.main import main
from tests.promises import RELEASES, stored
from tests.promises.stored import git

ARCHIVES = {f"{path.parent.name}/{path.name.split('.')[0]}": path for path in RELEASES.glob("*/*.tar.xz")}


@pytest.fixture
def command(monkeypatch, capsys):
    """The console script, in this process: starting Python for each call would take minutes."""

    def call(*args):
        monkeypatch.setattr(sys, "argv", ["hillgraph", *map(str, args)])
        with pytest.raises(SystemExit) as ending:
            main()
        printed = capsys.readouterr()
        assert not ending.value.code, printed.out + printed.err
        return printed.out

    return call


def records(folder, kind):
    lines = (folder / "journal.jsonl").read_text().splitlines()
    return [record for record in map(json.loads, lines) if record["kind"] == kind]


def assert_opens(command, folder, statuses, changes):
    """`changes` are `proposed` records."""
    status = json.loads(command("status", "--json"))
    assert (status["run"], status["running"]) == (folder.name, False)
    assert [attempt["status"] for attempt in status["attempts"]] == statuses
    assert folder.name in command("status")
    page, markdown = Path(command("report").strip()).read_text(), command("report", "--markdown")
    for number, attempt in enumerate(status["attempts"], 1):
        assert attempt["description"] in page
        assert attempt["status"] in command("show", number)
    assert status["attempts"][0]["description"] in markdown
    for record in changes:
        assert f"b/{record['change']['files'][0]}\n" in command("show", record["iteration"])


@pytest.mark.parametrize("name", sorted(ARCHIVES))
def test_a_stored_run_opens_resumes_and_applies(name, root, command, monkeypatch):
    released = json.loads((RELEASES / f"{name}.json").read_text())
    folder, repo = stored.thaw(ARCHIVES[name], root), root / "repo"
    monkeypatch.chdir(repo)
    journal, changes = (folder / "journal.jsonl").read_bytes(), records(folder, "proposed")
    expected = released["end"]
    if name.endswith("/prompt-in-samples"):  # its six held-out cases are too few for the 99% bar
        expected["outcome"] = "dev_only"
    assert_opens(command, folder, expected["statuses"][: len(records(folder, "decided"))], changes)
    paid = {(record["draw"], record["unit"]) for record in records(folder, "sample")}

    words = ["answer", *released["answer"]] if released["answer"] else ["resume"]
    summary = json.loads(command(*words, "--json"))

    scores = {key: pytest.approx(expected[key], abs=released["tolerance"]) for key in ("baseline", "final")}
    found = stored.end(repo, summary)
    for end in (found, expected):  # a commit that is made today has no such prefix
        end["subjects"] = [re.sub(r"^hillgraph\(\d+\): ", "", subject) for subject in end["subjects"]]
    assert found == expected | scores
    assert set(released["summary_keys"]) <= set(stored.keys(summary))
    assert (folder / "journal.jsonl").read_bytes().startswith(journal)
    again = [(record["draw"], record["unit"]) for record in records(folder, "sample")][len(paid) :]
    assert paid.isdisjoint(again), "a recorded sample was drawn again"
    numbers = [record["iteration"] for record in records(folder, "proposed")]
    assert numbers == sorted(set(numbers)), "a recorded change was asked for again"
    assert_opens(command, folder, expected["statuses"], changes)

    command("apply")
    assert git(repo, "rev-parse", "HEAD") == git(repo, "rev-parse", summary["branch"])
    assert git(repo, "status", "--porcelain", "-uno") == ""
