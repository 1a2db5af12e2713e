"""The noise is seeded by a counter, so that each run draws the same samples."""

import json
import os

import pytest

import hillgraph
from hillgraph.runtime.stats import stall_watch
from tests.kit import forked_cli, journal, statuses, write
from tests.metric import files, in_turn, put

NOISY = """n=$(wc -c < "$1"); printf x >> "$1"
awk -v n="$n" '$1 + 0 == 0 { exit 1 } { x = n + 1
  for (i = 0; i < 12; i++) { x = (x * x * 31 + n * 7 + i) % 10007; s += x / 10007 }
  print $1 + s - 6 }' src/n.txt
"""


@pytest.fixture
def noisy(repo, tmp_path, no_sandbox):
    (tmp_path / "counter").touch()
    return repo(files({"noisy.sh": NOISY}, metric=f"sh noisy.sh {tmp_path}/counter", noise="low"))


def test_changes_that_do_nothing_gain_nothing(noisy, tmp_path):
    agent = in_turn(tmp_path / "notes", *(f"echo {n} > src/comment" for n in range(8)))
    summary = hillgraph.run(noisy, agent=agent, max_iterations=8)
    assert summary["noisy"] and statuses(summary) == ["discarded"] * 8
    firsts = {r["draw"]: r["card"]["value"] for r in journal(summary, "scored")}
    assert any(firsts[f"{n}.after.0"] > firsts[f"{n}.before.0"] for n in range(1, 9)), "luck had its chance"
    [noise] = [check["detail"] for check in summary["checks"] if check["name"] == "noise"]
    assert "standard deviation" in noise and "smallest gain" in noise


def test_a_real_gain_is_measured_in_pairs_and_confirmed_afresh(noisy):
    summary = hillgraph.run(noisy, agent=put(16), max_iterations=1)
    assert (statuses(summary), summary["outcome"]) == (["accepted"], "confirmed")
    draws = [record["draw"] for record in journal(summary, "sample")]
    first = draws.index("1.after.0")
    assert draws[first + 1] == "1.before.0"
    final = [name.split(".")[2] for name in draws if name.startswith("confirm")]
    assert final[:4] == ["before", "after", "after", "before"]
    assert 0 < summary["fresh"]["low"] < 6 < summary["fresh"]["high"]
    assert summary["delta"] == pytest.approx(summary["fresh"]["mean"])


def test_a_run_with_one_clear_gain_takes_few_measurements(noisy, tmp_path):
    summary = hillgraph.run(noisy, config={"noise": "medium"}, agent=put(18), max_iterations=1)
    assert (statuses(summary), summary["outcome"]) == (["accepted"], "confirmed")
    assert (tmp_path / "counter").stat().st_size <= 24 + stall_watch.runs("medium") - 5


def test_a_clear_loss_is_discarded_after_three_measurements(noisy):
    summary = hillgraph.run(noisy, agent=put(1), max_iterations=1)
    draws = [record["draw"] for record in journal(summary, "scored")]
    assert statuses(summary) == ["discarded"] and draws[-3:] == ["1.after.0", "1.before.0", "1.after.1"]


def test_a_gain_that_was_a_fluke_is_not_confirmed(repo, tmp_path, no_sandbox):
    fluke = f"if test -e src/seed && mkdir {tmp_path}/once; then echo 99; else cat src/n.txt; fi"
    summary = hillgraph.run(repo(files(metric=fluke)), agent="touch src/seed", max_iterations=1)
    assert (statuses(summary), summary["outcome"], summary["final"]) == (["accepted"], "no_gain", 10)


SEEDS = [  # a file, its line, and whether a change to the 1 in it is refused
    ("m.py", "random.seed(1)", True),
    ("m.py", "Forest(trees=50, random_state=1)", True),
    ("m.py", "RANDOM_SEED: int = 1  # fixed", True),
    ("m.py", "parser.add_argument('--seed', type=int, default=1)", True),
    ("m.py", "rng = np.random.default_rng(1)", True),
    ("m.json", '{"trees": 50, "randomSeed": 1}', True),
    ("m.sh", "train --seed 1 --trees 50", True),
    ("seed.txt", "1", True),
    ("m.py", "Forest(trees=1, random_state=7)", False),
    ("m.py", "Forest(seed=7, trees=1)", False),
    ("m.py", "num_seeds = 1", False),
    ("m.py", "seed_length = 1", False),
    ("m.py", "size = 1  # grows from the seed", False),
    ("seed.sql", "limit 1", False),
]


def test_only_a_change_to_a_seeds_own_value_is_refused(repo, tmp_path, no_sandbox):
    lines = {f"src/{chr(97 + n)}/{path}": f"{line}\n" for n, (path, line, _) in enumerate(SEEDS)}
    agent = in_turn(tmp_path / "notes", *(f"sed -i s/1/2/ {path}" for path in lines))
    root = repo(files(lines, noise="none", plateau_patience=len(SEEDS)))
    found = statuses(hillgraph.run(root, agent=agent, max_iterations=len(SEEDS)))
    assert found == ["rejected" if refused else "discarded" for *_, refused in SEEDS]


def test_one_crash_in_the_final_comparison_is_drawn_again(repo, tmp_path, no_sandbox):
    flaky = f"grep -q 11 src/n.txt && ! mkdir {tmp_path}/a && mkdir {tmp_path}/b && exit 1; cat src/n.txt"
    summary = hillgraph.run(repo(files(metric=flaky)), agent=put(11), max_iterations=1)
    assert summary["outcome"] == "confirmed" and "drawn again" in summary["warnings"][-1]


def counting(tmp_path, name):
    """Sets `$n` to how often this has run."""
    return f"printf x >> {tmp_path}/{name}; n=$(wc -c < {tmp_path}/{name})"


def stalling(tmp_path, when):
    stall = f"{counting(tmp_path, 'n')}; test {when} && echo -500 && exit"
    return f"grep -q 18 src/n.txt && {{ {stall}; }}; sh noisy.sh {tmp_path}/counter"


@pytest.mark.parametrize("stalled", [1, 2, 6])
def test_one_stall_loses_neither_a_gain_nor_its_confirmation(noisy, tmp_path, stalled):
    metric = stalling(tmp_path, f"$n = {stalled}")
    summary = hillgraph.run(noisy, config={"metric": metric}, agent=put(18), max_iterations=1)
    assert (statuses(summary), summary["outcome"]) == (["accepted"], "confirmed")
    assert [summary["attempts"][0]["value"], summary["final"]] == pytest.approx([18, 18], abs=2)


def test_stalls_that_the_change_brings_are_not_excused(noisy, tmp_path):
    metric = stalling(tmp_path, "$((n % 4)) = 0")
    summary = hillgraph.run(noisy, config={"metric": metric}, agent=put(18), max_iterations=1)
    assert (statuses(summary), summary["outcome"]) == (["accepted"], "no_gain")


def test_stalls_too_rare_for_the_first_pairs_are_not_confirmed(noisy, tmp_path):
    config = {"metric": stalling(tmp_path, "$n -gt 7 -a $((n % 6)) = 2"), "noise": "medium"}
    summary = hillgraph.run(noisy, config=config, agent=put(18), max_iterations=1)
    assert (statuses(summary), summary["outcome"]) == (["accepted"], "no_gain")
    assert "the result stalled in" in summary["left_out"][0]["why"]


def test_a_change_whose_stalls_outweigh_its_gain_is_discarded(noisy, tmp_path):
    metric = stalling(tmp_path, "$((n % 4)) = 1")
    summary = hillgraph.run(noisy, config={"metric": metric}, agent=put(18), max_iterations=1)
    assert (statuses(summary), summary["outcome"]) == (["discarded"], "no_gain")


def test_luck_in_a_final_comparison_that_has_grown_noisy_is_not_confirmed(repo, tmp_path, no_sandbox):
    """Two lucky samples get a comment accepted, and the wider noise then opens with five more."""
    values = f"set -- 6 6 8 4 12 9 7 {'-9 9 -6 6 ' * 30}; shift $((n - 1)); echo $((100 + $1))"
    calm = f"{counting(tmp_path, 'base')}; echo $((100 + n % 3 - 1))"
    command = f"if test -e src/comment; then {counting(tmp_path, 'n')}; {values}; else {calm}; fi"
    root = repo(files(metric={"command": command, "probe": False}))
    summary = hillgraph.run(root, agent="touch src/comment", max_iterations=1)
    assert statuses(summary) == ["accepted"] and summary["outcome"] != "confirmed"


def test_a_narrow_loser_is_measured_once_more_and_a_clear_one_is_not(noisy, tmp_path):
    agent = in_turn(tmp_path / "notes", *[put(10.3)] * 3, *[put(1)] * 2)
    summary = hillgraph.run(noisy, agent=agent, max_iterations=5)
    assert [attempt["value"] is not None for attempt in summary["attempts"]] == [
        True,
        True,
        False,
        True,
        False,
    ]


def test_noise_none_does_not_confirm_what_visibly_varies(repo, tmp_path, no_sandbox):
    rising = f"{counting(tmp_path, 'n')}; echo $(( $(cat src/n.txt) * 100 + n ))"
    root = repo(files(metric=rising, noise="none"))
    summary = hillgraph.run(root, agent="touch src/comment", max_iterations=1)
    assert statuses(summary) == ["accepted"]
    afresh = [r for r in journal(summary, "scored") if r["draw"].startswith("confirm.dev.after")]
    assert summary["outcome"] == "no_gain" and summary["left_out"] and len(afresh) >= 6
    assert hillgraph.run(root, agent=put(11), max_iterations=1)["outcome"] == "confirmed"


def test_a_coarse_metric_that_repeats_itself_by_chance_is_not_confirmed(repo, tmp_path, no_sandbox):
    coin = f"{counting(tmp_path, 'n')}; case $n in 4|6|9|10|13) echo 11;; *) echo 10;; esac"
    root = repo(files(metric={"command": coin, "probe": False}))
    summary = hillgraph.run(root, agent="touch src/comment", max_iterations=1)
    assert statuses(summary) == ["accepted"] and summary["outcome"] != "confirmed"


@pytest.mark.parametrize("every", [10, 4])
@pytest.mark.parametrize("is_noisy", [False, True])
def test_a_metric_that_sometimes_fails_loses_no_gain(noisy, tmp_path, every, is_noisy):
    value = f"sh noisy.sh {tmp_path}/counter" if is_noisy else "cat src/n.txt"
    flaky = f"{counting(tmp_path, 'n')}; test $((n % {every})) = 1 && exit 1; {value}"
    config = {"metric": {"command": flaky, "holdout": flaky}, "guard": "true"}
    agent = "echo $(( $(cat src/n.txt) + 9 )) > src/n.txt"
    summary = hillgraph.run(noisy, config=config, agent=agent, max_iterations=2)
    assert (statuses(summary), summary["outcome"]) == (["accepted"] * 2, "confirmed")
    assert any("drawn again" in check["detail"] for check in summary["checks"])


@pytest.mark.parametrize("fails", ["$((n % 2)) = 1", "$((n % 3)) != 0", "1"])
def test_a_candidate_that_fails_far_more_often_is_a_crash(repo, tmp_path, no_sandbox, fails):
    flaky = f"grep -q 11 src/n.txt && {{ {counting(tmp_path, 'n')}; test {fails} && exit 1; }}; cat src/n.txt"
    summary = hillgraph.run(repo(files(metric=flaky)), agent=put(11), max_iterations=1)
    assert (statuses(summary), summary["attempts"][0]["value"]) == (["crashed"], None)


def test_a_redrawn_sample_still_has_to_pass_the_guard(repo, tmp_path, no_sandbox):
    flaky = f"grep -q 11 src/n.txt && mkdir {tmp_path}/once && exit 1; cat src/n.txt"
    root = repo(files(metric=flaky, guard="grep -q 10 src/n.txt"))
    assert statuses(hillgraph.run(root, agent=put(11), max_iterations=1)) == ["guard_failed"]


def test_an_incumbent_that_stops_working_does_not_cost_the_candidate(noisy, tmp_path):
    metric = f"test -e {tmp_path}/late && grep -q 10 src/n.txt && exit 1; sh noisy.sh {tmp_path}/counter"
    agent = f"touch {tmp_path}/late; {put(19)}"
    summary = hillgraph.run(noisy, config={"metric": metric}, agent=agent, max_iterations=1)
    assert (statuses(summary), summary["outcome"]) == (["accepted"], "inconclusive")


MORE = "echo $(( $(cat src/n.txt) + 30 )) > src/n.txt"


def test_a_budget_of_measurements_is_planned_for_from_the_check_to_an_extension(repo, tmp_path, no_sandbox):
    (tmp_path / "counter").touch()
    settings = {"metric": f"sh noisy.sh {tmp_path}/counter", "agent": MORE}
    root = repo(files({"noisy.sh": NOISY}, budget={"measurements": 14}, **settings))

    def cli(*words):
        done = forked_cli(root, [*words, "--json"], os.environ)
        assert done.stdout, done.stderr
        return json.loads(done.stdout), (tmp_path / "counter").stat().st_size

    checked, runs = cli("check")
    assert "14 runs of the metric: 4 so far, about 6 for the end, and 1 each for 4 attempts" in str(checked)
    summary, runs = cli("run")
    assert (summary["outcome"], statuses(summary)) == ("confirmed", ["accepted"] * 4)
    assert "too few to rule out" in summary["conclusion"]
    assert (len(journal(summary, "charged")), runs) == (14, 4 + 12), "two were the check's"
    write(root, files(budget={"measurements": 22}, **settings))
    summary, runs = cli("resume", "--max-iterations", "50")
    assert (summary["outcome"], len(statuses(summary)), runs) == ("confirmed", 6, 4 + 20)
