"""What the mutator of a metric run is told."""

import re

import hillgraph
from hillgraph.jobs import loading
from tests.kit import statuses
from tests.metric import in_turn, put, quick_files

SHOW = "echo hot: $(cat src/n.txt); cat $(find . -name '*.dat') /dev/null"


def test_the_profile_is_of_the_best_and_never_of_the_hold_out(repo, tmp_path, no_sandbox):
    profile = f"echo >> {tmp_path}/profiled; {SHOW}; echo litter > src/profile.out"
    metric = {"command": "cat src/n.txt", "holdout": "cat held/h.dat src/n.txt", "profile": profile}
    root = repo(quick_files({"held/h.dat": "unseen\n", "open.dat": "seen\n"}, metric=metric))
    summary = hillgraph.run(root, agent=in_turn(tmp_path / "notes", *map(put, (9, 11, 8))), max_iterations=3)
    prompts = [(tmp_path / "notes" / n).read_text() for n in "012"]
    assert statuses(summary) == ["discarded", "accepted", "discarded"]
    assert [re.search(r"hot: (\d+)\nseen", prompt)[1] for prompt in prompts] == ["10", "10", "11"]
    assert not re.search("unseen|h.dat", "".join(prompts)) and "Behaviour must not change" in prompts[0]
    assert (tmp_path / "profiled").read_text() == "\n\n"


def test_a_profile_that_can_reach_a_hidden_file_is_withheld(repo, tmp_path, no_sandbox):
    metric = {"command": "cat src/n.txt", "profile": f"cat {tmp_path}/repo0/held.dat"}
    root = repo(quick_files({"held.dat": "unseen"}, metric=metric, harness={"hidden": ["held.dat"]}))
    summary = hillgraph.run(root, agent=in_turn(tmp_path / "notes", "true"), max_iterations=1)
    assert "unseen" not in (tmp_path / "notes/0").read_text() and "no profile" in str(summary["warnings"])


# Its noise is a share of its level.
TIMER = """import pathlib, sys
from src.work import churn
turn = pathlib.Path(sys.argv[1])
turn.write_text(turn.read_text() + "x" if turn.exists() else "")
print(churn() * (1 + len(turn.read_text()) * 7 % 11 / 100), "ms")
"""


def test_a_timing_is_profiled_unasked_and_its_noise_follows_a_large_gain(repo, tmp_path, no_sandbox):
    work = "def churn():\n    return 1000\n"
    metric = {"command": f"python timer.py {tmp_path}/turn", "direction": "lower", "probe": False}
    files = quick_files(
        {"timer.py": TIMER, "src/work.py": work}, metric=metric, noise="low", goal="Go faster"
    )
    agent = in_turn(tmp_path / "notes", "sed -i s/1000/10/ src/work.py", "true")
    hillgraph.run(repo(files), agent=agent, steps=2)
    first, second = ((tmp_path / "notes" / n).read_text() for n in "01")
    assert re.search(r"own +with callees", first) and re.search(r"printed \S+ ms at the start", first)
    before, after = (float(re.search(r"deviation of about (\S+) now", text)[1]) for text in (first, second))
    assert 15 < before < 60 and 0.1 < after < 0.8


def test_a_profile_that_is_switched_on_or_off_is_no_command(tmp_path):
    for word, read in {"false": False, "Off": False, "true": None, "'false'": "false"}.items():
        (tmp_path / "hillgraph.yaml").write_text(
            f"goal: a\nscope: a\nmetric: {{command: a, profile: {word}}}"
        )
        assert loading.load(tmp_path, None, {}).metric.profile == read
