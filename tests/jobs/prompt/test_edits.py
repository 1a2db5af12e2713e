"""What an edit may change, and what it must leave as it is."""

import shlex

from tests.jobs.prompt.conftest import AGENT, rule
from tests.kit import git, statuses


def test_a_run_delivers_the_file_with_only_the_string_changed(world):
    saved = b'\xef\xbb\xbf# bot\r\nP = """Route the ticket.\r\n"""\r\nLIMIT = 3\r\n'
    summary = world.attempts({"bot.py": saved}, [rule("invoice -> TEAM_B")], prompt={"candidate": "bot.py:P"})
    git(world.repo, "checkout", "-q", summary["branch"])
    assert (world.repo / "bot.py").read_bytes() == saved.replace(b"ticket.", b"ticket.\r\ninvoice -> TEAM_B")
    assert world.worker.requests[0]["messages"][0]["content"] == "Route the ticket."


def test_an_agent_may_change_the_string_alone(world, tmp_path, no_sandbox):
    start = 'P = "Route for {shop}, $name."\nQ = "Greet {shop}."\nLIMIT = 3\n'
    better = start.replace("Route", "invoice -> TEAM_B")
    edits = {
        "more of bot.py did": better.replace("3", "4"),
        "line ends": better.replace("\n", "\r\n"),
        "not valid Python": better.replace('name."', "name."),
        "the f-string": better.replace('P = "', 'P = f"'),
        "must be doubled": better.replace("for", "}"),
        "{shop} was dropped": better.replace("for {shop}", ""),
        "`$name` was dropped": better.replace("$name", ""),
        "0 -> 0.3333": 'P = (\n    "invoice -> TEAM_B "\n    "{shop} $name"\n)' + start[start.index("\nQ") :],
    }
    (tmp_path / "edits").mkdir()
    for n, text in enumerate(edits.values()):
        (tmp_path / "edits" / str(n)).write_bytes(text.encode())
    agent = f"mv $(ls -d {shlex.quote(str(tmp_path))}/edits/* | head -1) bot.py"
    prompt = {"candidate": ["bot.py:P", "bot.py:Q"]}
    summary = world.attempts({"bot.py": start}, prompt=prompt, agent=agent, max_iterations=len(edits))
    assert statuses(summary) == ["rejected"] * 7 + ["accepted"]
    for reason, attempt in zip(edits, summary["attempts"], strict=True):
        assert reason in attempt["note"]


def test_bad_edits_are_rejected_before_any_worker_runs(world, tmp_path, no_sandbox):
    start = AGENT + "Greet {customer}.\n"
    edits = {
        "{customer} was dropped": AGENT,
        "code fence": start.replace("Route the", "```\nRoute the") + "```\n",
        "prompt.max_chars": start + "Be careful. " * 400,
        "one patch a cycle": start.replace("small", "small\n  temperature: 1") + "More.\n",
        "not front matter": start.replace("Routes tickets", "Routes things"),
        "`temperature` must be": start.replace("small", "small\n  temperature: 9"),
        "no worker for the model": start.replace("small", "large"),
        "the same request": start + "\n",
        "{expected} is a new variable": start + "Say {expected}.\n",
    }
    (tmp_path / "edits").mkdir()
    for n, text in enumerate(edits.values()):
        (tmp_path / "edits" / str(n)).write_text(text)
    agent = f"test ! -e cases.jsonl && mv $(ls -d {shlex.quote(str(tmp_path))}/edits/* | head -1) r.agent.md"
    summary = world.run(
        {"r.agent.md": start}, prompt={"candidate": "r.agent.md"}, agent=agent, max_iterations=9
    )
    for reason, attempt in zip(edits, summary["attempts"], strict=True):
        assert attempt["status"] == "rejected" and reason in attempt["note"]
    assert len(world.worker.requests) == 6
