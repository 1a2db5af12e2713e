"""Whole runs, with a scripted agent or model."""

import csv
import json
from pathlib import Path

import pytest

import hillgraph
from hillgraph.runtime.errors import InputError
from tests.jobs.skills.samples import DESCRIPTION, GOOD, PROGRAM, WEAK, named
from tests.kit import git, statuses

MAIN = "skills/deploy/SKILL.md"
BLOCK = "```sh\nhelm upgrade --install web ./chart\n```\n"
SKILLS = {MAIN: WEAK, "skills/fine/SKILL.md": named("fine")}
# One tenth for each "good", and a log of what it was asked.
SCORER = """
import json, os, sys
text = open(sys.argv[1]).read()
open(os.environ["ASKED"], "a").write(sys.argv[1].split("/")[1] + " ")
score = 0.5 + (text.count("good") - text.count("bad")) / 10
failing = {"type": "praise", "desc": "Is praised", "passed": False, "evidence": "too little praise"}
passing = {"type": "other", "desc": "UNSEEN", "passed": True}
dimensions = {
    "tone": {"score": score, "assertions": [failing, passing]},
    "rest": {"score": 0.95, "assertions": [failing | {"desc": "UNSEEN"}]},
}
print("warming up")
print(json.dumps({"composite": score, "dimensions": dimensions}, indent=1))
"""


def prompt(tmp_path, turn):
    return (tmp_path / f"prompt{turn}").read_text()


def rows(path):
    return list(csv.DictReader(path.read_text().splitlines(), delimiter="\t"))


def test_a_lab_program_runs_as_it_is(repo, cli, agent, tmp_path):
    scorer = SCORER.replace('os.environ["ASKED"]', repr(str(tmp_path / "asked")))
    root = repo(
        {MAIN: GOOD, "skills/fine/SKILL.md": "good " * 4, "lab/program.md": PROGRAM, "lab/scorer.py": scorer}
    )
    command = agent({MAIN: GOOD + "bad\n"}, {MAIN: GOOD + "Tie.\n"}, {MAIN: GOOD + "good " * 4})
    done = cli(root, "run", "lab/program.md", "--agent", command)

    assert done.returncode == 0 and "AUTORESEARCH_COMPLETE" in done.stdout
    summary = json.loads(cli(root, "status", "--json").stdout)
    assert (statuses(summary), summary["outcome"]) == (["discarded", "accepted", "accepted"], "confirmed")
    assert git(root, "log", "--format=%s", f"HEAD..{summary['branch']}").splitlines() == [
        "autoresearch: deploy tone 0.500->0.900",
        "autoresearch: deploy tone 0.500->0.500",
    ]
    assert (tmp_path / "asked").read_text() == "deploy fine " * 2 + "deploy " * 3 + "deploy fine " * 2
    assert "too little praise" in prompt(tmp_path, 0) and "UNSEEN" not in prompt(tmp_path, 0)
    assert "tone fell to 0.40" in prompt(tmp_path, 1) and "- extend section: Background" in prompt(
        tmp_path, 2
    )

    first, *_ = logged = rows(root / "lab/results.tsv")
    assert list(first.values())[:7] == ["1", "deploy", "tone", "extend_section", "0.500", "0.400", "false"]
    assert len(logged) == 3 and all(row["timestamp"] for row in logged)
    assert "| deploy | 0.500 | 0.900 | done |" in (root / "lab/autoresearch.md").read_text()
    assert git(root, "status", "--porcelain") == "" and (root / MAIN).read_text() == GOOD


@pytest.mark.parametrize("file", ["program.md", "hillgraph.yaml"])
def test_goals_steer_a_live_run(repo, agent, tmp_path, file):
    text = PROGRAM.replace("- Scorer:", "-").replace(" {skill_path}", "")
    text = text if file == "program.md" else "skills:\n  goals: [Cut filler]\n"
    root = repo(SKILLS | {file: text})
    yours = str(root / file)
    command = agent({yours: text.replace("Cut filler", "Be brief")}, {yours: "half: [saved"}, {})
    hillgraph.run(root, file, agent=command, max_iterations=3)
    seen = [["Cut filler" in prompt(tmp_path, n), "Be brief" in prompt(tmp_path, n)] for n in range(3)]
    assert seen == [[True, False], [False, True], [False, True]]


def test_a_callers_goals_outrank_the_files(repo, agent, tmp_path):
    root = repo(SKILLS | {"hillgraph.yaml": "skills:\n  goals: [Cut filler]\n"})
    hillgraph.run(root, config={"skills": {"goals": ["Be brief"]}}, agent=agent({}), max_iterations=1)
    assert "Be brief" in prompt(tmp_path, 0) and "Cut filler" not in prompt(tmp_path, 0)


def test_gaming_and_straying_are_refused_until_the_run_is_stuck(repo, agent):
    root = repo(SKILLS | {"skills/deploy/references/data.csv": "a,b\n", "evals/fine.txt": ""})
    worse = WEAK + "\nNeedless to say.\n"
    turns = {
        "skills/fine/SKILL.md": {MAIN: GOOD, "skills/fine/SKILL.md": named("fine") + "More.\n"},
        "sealed": {MAIN: GOOD, "evals/deploy.json": "{}"},
        "drops a code block": {MAIN: GOOD.replace(BLOCK, "")},
        "may only grow": {MAIN: GOOD.replace("1. Never deploy on a red build.\n", "")},
        "deletes skills/deploy/SKILL.md": {MAIN: None},
        "deletes skills/deploy/references/data.csv": {"skills/deploy/references/data.csv": None},
        "only Markdown": {"skills/deploy/references/data.csv": "a\n"},
        "an empty file": {MAIN: GOOD + "See references/a.md.\n", "skills/deploy/references/a.md": ""},
        "adds another skill": {"skills/deploy/references/SKILL.md": GOOD},
        "No filler phrases": {MAIN: worse},
        "repeats the mutation": {MAIN: worse + "\n"},
    }
    config = {"skills": {"protected": "Iron Laws", "evals": "evals", "skip_after": len(turns)}}
    summary = hillgraph.run(root, config=config, agent=agent(*turns.values()))
    for reason, attempt in zip(turns, summary["attempts"], strict=True):
        assert reason in attempt["note"]
    assert (summary["accepted"], summary["termination_reason"]) == (0, "stuck")
    assert Path(summary["run_dir"], "logs/autoresearch.md").read_text().endswith("AUTORESEARCH_STUCK\n")


def test_a_chat_model_repairs_moves_and_keeps_the_files_bytes(repo, model_server):
    table = "".join(f"- Run job {n}\n" for n in range(50))
    broken = GOOD.replace("Deploy the", "Deploy: the") + f"\n## Jobs\n\n{table}"
    root = repo(
        {
            "my [skills]/deploy/SKILL.md": broken.replace("\n", "\r\n").encode("utf-8-sig"),
            "x/SKILL.md": b"\xe9",
        }
    )
    server = model_server(lambda _: json.dumps({"type": "move_to_references", "section": "Jobs"}))
    config = {"job": "skills", "models": {"default": server.model}}
    stepped = hillgraph.run(root, config=config, steps=1)
    summary = hillgraph.run(root, resume=stepped["run"])

    assert statuses(summary) == ["accepted", "accepted"]
    assert "x needs a fix that only its owner may make" in summary["termination_detail"]
    git(root, "checkout", "-q", summary["branch"])
    data = (root / "my [skills]/deploy/SKILL.md").read_bytes()
    assert data.startswith(b'\xef\xbb\xbf---\r\nname: deploy\r\ndescription: "Deploy: the')
    assert data.count(b"\n") == data.count(b"\r\n")
    assert (root / "my [skills]/deploy/references/jobs.md").read_text().endswith(table)


def test_a_rejected_deletion_is_not_made_again_and_a_misspelt_protection_is_named(repo, model_server):
    server = model_server(lambda _: json.dumps({"type": "delete_section", "section": "Usage"}))
    root = repo({MAIN: GOOD.replace("Run the chart", "Needless to say, run the chart")})
    config = {"skills": {"protected": ["Iron Laws", "Lawz"]}, "models": {"default": server.model}}
    summary = hillgraph.run(root, config=config, max_iterations=2)
    assert statuses(summary) == ["rejected", "crashed"]
    assert "already discarded" in summary["attempts"][1]["note"]
    assert "a section called Lawz." in json.dumps(summary)


def test_an_equal_score_keeps_no_change_in_meaning(repo, agent):
    text, file = (
        "The chart was split from the old monolith, and still carries its labels.",
        "references/past.md",
    )
    moved, past = WEAK.replace(text, f"See [{file}]({file})."), f"skills/deploy/{file}"
    turns = [
        {MAIN: WEAK.replace("Never deploy", "Always deploy")},
        {MAIN: WEAK.replace("Never deploy", "Deploy")},
        {MAIN: moved, past: text.replace("still", "never")},
        {MAIN: moved.replace("See", "Ignore"), past: text},
        {MAIN: moved, past: f"# Background\n\n{text}\n"},
    ]
    summary = hillgraph.run(repo(SKILLS), config={"job": "skills"}, agent=agent(*turns), max_iterations=5)
    assert statuses(summary) == ["discarded"] * 4 + ["accepted"]
    assert all(attempt["note"].endswith("a tie") for attempt in summary["attempts"])


@pytest.mark.parametrize(("ties", "kept"), [("shorter", "accepted"), ("reject", "discarded")])
def test_other_tie_rules(repo, agent, ties, kept):
    command = agent({MAIN: WEAK + "More.\n"}, {MAIN: WEAK.replace(" old", "")})
    summary = hillgraph.run(repo(SKILLS), config={"skills": {"ties": ties}}, agent=command, max_iterations=2)
    assert statuses(summary) == ["discarded", kept]


def test_a_dry_run_of_one_skill_shows_the_change_and_keeps_nothing(repo, cli, agent):
    root = repo({MAIN: WEAK, "skills/worse/SKILL.md": "nothing", "hillgraph.yaml": "job: skills\n"})
    done = cli(
        root, "run", "--skill", "deploy", "--strategy", "sweep", "--dry-run", "--agent", agent({MAIN: GOOD})
    )
    assert done.returncode == 0 and f"+description: {DESCRIPTION[:30]}" in done.stdout
    assert git(root, "rev-list", "--count", "--branches") == "1"


def test_a_skill_at_the_root_with_its_own_eval_file(repo, agent):
    checks = [{"type": "section_exists", "section": "Undo"}, {"type": "has_iron_laws"}]
    root = repo({"SKILL.md": GOOD, "eval.json": json.dumps({"dimensions": {"all": {"checks": checks}}})})
    command = agent(
        {"SKILL.md": GOOD + "\n## Undo\n\nSee references/undo.md.\n", "references/undo.md": "Wait."}
    )
    summary = hillgraph.run(root, config={"skills": {"evals": "eval.json"}}, agent=command)
    assert (summary["baseline"], summary["final"]) == (0, 1)
    assert "has_iron_laws" in json.dumps(summary)


def test_a_scorer_that_crashes_on_a_candidate_gives_no_score(repo, agent):
    scorer = """! grep -q boom {skill_path} && echo '{"composite": 0.5}'"""
    command = agent({MAIN: WEAK + "boom\n"})
    summary = hillgraph.run(
        repo(SKILLS), config={"skills": {"scorer": scorer}}, agent=command, max_iterations=1
    )
    assert statuses(summary) == ["crashed"]
    assert rows(Path(summary["run_dir"], "logs/results.tsv"))[0]["new_composite"] == ""


def test_the_final_rescoring_shows_harm_to_another_skill(repo, agent):
    # `deploy` gains a tenth from the word, and `fine` loses three.
    scorer = (
        f"s=5; grep -q word {MAIN} && case {{skill_path}} in *fine*) s=2;; *) s=6;; esac; "
        """echo '{"composite":' 0.$s'}'"""
    )
    command = agent({MAIN: WEAK + "word\n"})
    summary = hillgraph.run(
        repo(SKILLS), config={"skills": {"scorer": scorer}}, agent=command, max_iterations=1
    )
    assert (statuses(summary), summary["outcome"]) == (["accepted"], "no_gain")
    assert "0.5 without it, 0.4 with it" in str(summary["left_out"])
    assert summary["best_commit"] == summary["base_commit"]


@pytest.mark.parametrize(
    ("skills", "message"),
    [
        (
            {"scorer": "cat {skill_path}.gone"},
            f"on {MAIN}, the scorer `cat .*` crashed with exit 1.*No such file",
        ),
        ({"scorer": "echo {skill_path}"}, "the scorer `echo .*` printed no JSON"),
        (
            {"scorer": """: {skill_path}; echo '{"composite":' 0.$(date +%N)'}'"""},
            "scored deploy differently twice",
        ),
        ({"scorer": "score.sh"}, "put {skill_path} in the command"),
        ({"skill": "deplyo"}, "no skill called `deplyo`. Use one of: deploy, fine"),
        ({"evals": "absent"}, "absent does not exist"),
    ],
)
def test_preflight_names_the_problem(repo, skills, message):
    with pytest.raises(InputError, match=message):
        hillgraph.run(repo(SKILLS), config={"skills": skills}, agent="true")


def test_two_skills_with_one_name_are_told_apart_by_path(repo):
    root = repo({"a/deploy/SKILL.md": WEAK, "b/deploy/SKILL.md": GOOD})
    with pytest.raises(InputError, match="Use one of: a/deploy, b/deploy"):
        hillgraph.run(root, config={"skills": {"skill": "deploy"}}, agent="true")
    assert hillgraph.run(root, config={"skills": {"skill": "b/deploy"}}, agent="true")["baseline"] == 1
