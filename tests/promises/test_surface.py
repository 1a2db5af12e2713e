"""Programs that were written for a release keep working."""

import json
import runpy
from pathlib import Path

import pytest

from tests.promises import RELEASES, surface
from tests.promises.stored import git, make_repo

CHECKOUT = Path(__file__).parents[2]
each_release = pytest.mark.parametrize("release", sorted(RELEASES.iterdir()), ids=lambda path: path.name)


@each_release
@pytest.mark.parametrize("part", surface.PARTS)
def test_nothing_public_is_lost(release, part, root):
    released = json.loads((release / "surface.json").read_text())[part]
    losses = surface.lost(released, surface.PARTS[part](CHECKOUT, root))
    assert not losses, "\n".join(losses)


@each_release
def test_the_released_example_of_a_job_runs_as_it_is(release, root, monkeypatch, capsys):
    agent = "sed -i.bak /TODO/d $(grep -l TODO *.py | head -n 1) && rm *.bak"
    files = {"a.py": "# TODO: one\n# TODO: two\n", "b.py": "# TODO: three\nb = 1\n"}
    repo = make_repo(root / "repo", files | {"todos.yaml": {"scope": ["*.py"], "agent": agent}})
    monkeypatch.chdir(repo)
    runpy.run_path(str(release / "own_job.py.txt"), run_name="__main__")
    [summary] = (json.loads(path.read_text()) for path in root.glob("home/runs/*/*/summary.json"))
    assert (summary["outcome"], summary["baseline"], summary["final"]) == ("confirmed", 3, 0)
    assert (summary["accepted"], summary["termination_reason"]) == (2, "done")
    assert git(repo, "show", f"{summary['branch']}:b.py") == "b = 1"
    assert capsys.readouterr().out.strip() == summary["conclusion"]
