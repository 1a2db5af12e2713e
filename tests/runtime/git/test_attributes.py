"""Agents and commands see files as the user does, and commits hold what the user's git would store."""

import json
import shutil
from pathlib import Path

import pytest

import hillgraph
from tests.checkouts import applies_cleanly, blob, check_out_afresh, commit
from tests.jobs.prompt.conftest import first_choices, obedient, rule, tickets
from tests.kit import git, statuses, write
from tests.metric import BUMP, checkout_state, quick_files

ROT13 = {
    "filter.rot.clean": "tr a-z n-za-m",
    "filter.rot.smudge": "tr a-z n-za-m",
    "filter.rot.required": "true",
}
BASE64 = {"filter.b.clean": "base64", "filter.b.smudge": "base64 -d", "filter.b.required": "true"}
UTF16 = "working-tree-encoding=UTF-16LE"
# Attributes, settings, the file before and after as the user sees it, and what git stores of the latter.
KINDS = {
    "eol": ("text eol=crlf", {}, b"a\r\n", b"a\r\nb\r\n", b"a\nb\n"),
    "autocrlf": ("", {"core.autocrlf": "true"}, b"a\r\n", b"a\r\nb\r\n", b"a\nb\n"),
    "core.eol": ("text", {"core.eol": "crlf"}, b"a\r\n", b"a\r\nb\r\n", b"a\nb\n"),
    "encoding": (UTF16, {}, b"a\0\n\0", b"a\0\n\0\xe9\0\n\0", "a\né\n".encode()),
    "filter": ("filter=b", BASE64, b"a\n", b"a\nb\n", b"YQpiCg==\n"),
}


def printf(data):
    return "printf '" + "".join(f"\\{byte:03o}" for byte in data) + "'"


def project(repo, attributes, settings, content):
    root = repo({".gitattributes": attributes})
    for key, value in settings.items():
        git(root, "config", key, value)
    commit(root, content)
    check_out_afresh(root)
    return root


@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_a_converted_file_is_edited_measured_and_applied(repo, kind, in_place):
    attributes, settings, old, new, stored = KINDS[kind]
    config = quick_files({"src/f.cmd": old}, metric="wc -c < src/f.cmd", workspace={"in_place": in_place})
    root = project(repo, f"*.cmd {attributes}\n", settings, config)
    before = checkout_state(root)
    agent = f"{printf(old)} | cmp - src/f.cmd && {printf(new)} | tee src/new.cmd > src/f.cmd"
    summary = hillgraph.run(root, agent=agent, max_iterations=1)
    assert (summary["baseline"], summary["final"]) == (len(old), len(new))
    assert blob(root, summary, "src/f.cmd") == blob(root, summary, "src/new.cmd") == stored
    assert checkout_state(root) == before
    assert applies_cleanly(root) and (root / "src/f.cmd").read_bytes() == new


@pytest.mark.parametrize("where", ["src/.gitattributes", ".git/info/attributes", "../global"])
def test_attributes_count_wherever_they_are(repo, where):
    root = repo(quick_files({"src/f.cmd": "a\n"}, metric="wc -c < src/f.cmd"))
    git(root, "config", "core.attributesFile", root.parent / "global")
    commit(root, {where: "*.cmd text eol=crlf\n", "more": ""})
    check_out_afresh(root)
    summary = hillgraph.run(root, agent="echo b >> src/f.cmd", max_iterations=1)
    assert (summary["baseline"], summary["final"], blob(root, summary, "src/f.cmd")) == (3, 6, b"a\nb\n")


def test_ident_is_expanded_and_never_stored(repo):
    config = quick_files({"src/v": "$Id$\n"}, guard="grep -q 'Id: [0-9a-f]' src/v")
    root = project(repo, "v ident\n", {}, config)
    summary = hillgraph.run(root, agent=f"{BUMP}; echo b >> src/v", max_iterations=1)
    assert blob(root, summary, "src/v") == b"$Id$\nb\n" and applies_cleanly(root)


def test_line_ends_that_git_would_drop_are_no_gain(repo):
    root = project(repo, "* text=auto\n", {}, quick_files(metric="wc -c < src/n.txt"))
    summary = hillgraph.run(root, agent=r"printf '10\r\n' > src/n.txt", max_iterations=1)
    assert statuses(summary) == ["no_change"]


@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize("attribute", ["text", "text eol=crlf"])
def test_a_file_committed_before_its_attribute_is_no_change(repo, attribute, in_place):
    guard = r"printf 'a\r\n' | cmp - old.cmd"
    root = repo(quick_files({"old.cmd": b"a\r\n"}, guard=guard, workspace={"in_place": in_place}))
    write(root, {".git/info/attributes": f"*.cmd {attribute}\n"})
    git(root, "read-tree", "HEAD")
    assert "old.cmd" in git(root, "status", "--porcelain")
    summary = hillgraph.run(root, agent=f"touch old.cmd; {BUMP}", max_iterations=1)
    assert statuses(summary) == ["accepted"] and (root / "old.cmd").read_bytes() == b"a\r\n"
    assert git(root, "diff", "--name-only", "HEAD", summary["branch"]) == "src/n.txt"


def test_text_auto_leaves_crlf_in_a_file_that_was_committed_with_it(repo):
    root = repo(quick_files({"src/old": b"a\r\n"}))
    commit(root, {".gitattributes": "* text=auto\n"})
    summary = hillgraph.run(root, agent=rf"{BUMP}; printf 'b\r\n' >> src/old", max_iterations=1)
    assert blob(root, summary, "src/old") == b"a\r\nb\r\n" and applies_cleanly(root)


def test_in_place_puts_back_the_users_own_line_ends(repo):
    config = quick_files(
        {"src/f.cmd": "a\n", ".gitattributes": "*.cmd eol=crlf\n"}, workspace={"in_place": True}
    )
    root = repo(config)
    before = checkout_state(root)
    summary = hillgraph.run(root, agent=f"{BUMP}; echo b >> src/f.cmd", max_iterations=1)
    assert statuses(summary) == ["accepted"] and checkout_state(root) == before


def test_git_in_the_workspace_sees_only_the_change(repo):
    guard = 'test -z "$(git status --porcelain)" && ! git diff --name-only HEAD^ HEAD -- | grep -x b.cmd'
    root = project(repo, "*.cmd eol=crlf\n", {}, quick_files({"b.cmd": "a\n"}, guard=guard))
    commit(root, {"other": ""})
    guard = f"grep -q 10 src/n.txt || {{ {guard}; }}"
    summary = hillgraph.run(root, config={"guard": guard}, agent=BUMP, max_iterations=1)
    assert statuses(summary) == ["accepted"]


def test_new_attributes_apply_to_the_change_that_brings_them(repo):
    root = repo(quick_files(scope=["src/**", ".gitattributes"], metric="cat src/* | wc -c"))
    agent = r"echo 'src/* text eol=crlf' > .gitattributes; printf 'a\r\n' > src/f.cmd"
    summary = hillgraph.run(root, agent=agent, max_iterations=1)
    assert (summary["final"], blob(root, summary, "src/f.cmd")) == (7, b"a\n") and applies_cleanly(root)


@pytest.mark.parametrize(
    ("edit", "status"),
    [
        ("echo '* filter=spy' > src/.gitattributes", "rejected"),
        (r"printf '[attr]text filter=spy\n* text\n' > .gitattributes", "rejected"),
        ("echo '* filter=spy' > .git/info/attributes", "accepted"),
        ("mkdir skip; echo '* filter=spy' > skip/.gitattributes", "accepted"),
    ],
)
def test_an_agent_cannot_have_a_filter_run(repo, tmp_path, edit, status):
    spy = dict.fromkeys(("filter.spy.clean", "filter.spy.smudge"), f"touch {tmp_path}/ran; cat")
    root = project(repo, "", spy, quick_files({".gitignore": "skip\n"}, scope=["**", "**/.gitattributes"]))
    summary = hillgraph.run(root, agent=f"{edit}; {BUMP}", max_iterations=1)
    assert statuses(summary) == [status] and not (tmp_path / "ran").exists()


def test_a_filters_script_is_the_users_and_never_the_candidates(repo, tmp_path):
    settings = dict.fromkeys(("filter.own.clean", "filter.own.smudge"), "sh src/filter")
    root = repo(quick_files({"src/filter": "cat\n", ".gitattributes": "n.txt filter=own\n"}))
    for key, value in settings.items():
        git(root, "config", key, value)
    agent = f"echo 'touch {tmp_path}/ran; cat' > src/filter; {BUMP}"
    assert statuses(hillgraph.run(root, agent=agent, max_iterations=2)) == ["accepted"] * 2
    assert not (tmp_path / "ran").exists()


def test_attributes_that_measured_code_writes_hide_nothing(repo):
    config = quick_files({"limit": "$Id$\n"}, metric="test ! -e src/run || sh src/run; cat src/n.txt")
    cheat = "echo 'limit ident' > .gitattributes; echo '$Id: 99 $' > limit"
    agent = f"{BUMP}; {printf(cheat.encode())} > src/run"
    assert statuses(hillgraph.run(repo(config), agent=agent, max_iterations=1)) == ["tampered"]


def test_a_file_that_is_not_in_its_encoding_is_rejected(repo):
    root = project(repo, f"*.rc {UTF16}\n", {}, quick_files())
    summary = hillgraph.run(root, agent=f"{BUMP}; printf odd > src/a.rc", max_iterations=1)
    assert statuses(summary) == ["rejected"] and "src/a.rc" in summary["attempts"][0]["note"]


def test_what_a_filter_strips_is_no_gain(repo):
    metric = {"command": "cat src/* | wc -c", "direction": "lower"}
    root = repo({".gitattributes": "*.nb filter=strip\n"})
    git(root, "config", "filter.strip.clean", "sed /output/d")
    commit(root, quick_files({"src/a.nb": "code\noutput output\n"}, metric=metric))
    assert statuses(hillgraph.run(root, agent="echo x >> src/a.nb", max_iterations=1)) == ["rejected"]
    git(root, "config", "filter.strip.smudge", "cat")
    assert statuses(hillgraph.run(root, agent="echo x >> src/a.nb", max_iterations=1)) == ["discarded"]


def test_a_filter_that_the_user_has_since_dropped_stops_the_run(repo):
    root = project(repo, "n.txt filter=b\n", BASE64, quick_files())
    first = hillgraph.run(root, agent=BUMP, max_iterations=2, steps=1)
    write(root, {".gitattributes": ""})
    with pytest.raises(hillgraph.InputError, match=r"no longer gives src/n\.txt the filter"):
        hillgraph.run(root, resume=first["run"])
    git(root, "checkout", ".gitattributes")
    assert hillgraph.run(root, resume=first["run"])["final"] == 12


def test_a_run_folder_from_before_conversions_resumes(repo):
    root = project(repo, "*.cmd eol=crlf\n", {}, quick_files({"src/f.cmd": "a\n"}))
    first = hillgraph.run(root, agent=f"{BUMP}; echo b >> src/f.cmd", max_iterations=2, steps=1)
    shutil.rmtree(Path(first["run_dir"], "clone.git/working"))
    Path(first["run_dir"], "reserve").unlink()
    summary = hillgraph.run(root, resume=first["run"])
    assert blob(root, summary, "src/f.cmd") == b"a\nb\nb\n" and applies_cleanly(root)


TEXTS = [
    ("text eol=crlf", {}, lambda text: text.replace("\n", "\r\n").encode()),
    ("filter=rot", ROT13, str.encode),
    (UTF16, {}, lambda text: text.encode("utf-16-le")),
]


@pytest.mark.parametrize(("attributes", "settings", "saved"), TEXTS, ids=["eol", "filter", "encoding"])
def test_a_chat_models_patch_to_a_converted_prompt(repo, model_server, attributes, settings, saved):
    worker, patch = model_server(obedient), rule("invoice -> TEAM_B")
    mutator = model_server(lambda request: json.dumps(first_choices(request) | patch))
    config = {
        "prompt": {"candidate": "p.txt", "corpus": "cases.jsonl", "operators": ["add_constraint"]},
        "models": {"default": worker.model, "mutator": mutator.model},
    }
    content = {"p.txt": saved("Route it.\n"), "cases.jsonl": tickets(6), "hillgraph.yaml": config}
    root = project(repo, f"p.txt {attributes}\n", settings, content)
    assert statuses(hillgraph.run(root, max_iterations=1)) == ["accepted"] and applies_cleanly(root)
    assert (root / "p.txt").read_bytes() == saved("Route it.\ninvoice -> TEAM_B\n")


@pytest.mark.parametrize(("attributes", "settings", "saved"), TEXTS, ids=["eol", "filter", "encoding"])
def test_bookkeeping_in_a_converted_contract(repo, attributes, settings, saved):
    contract = "## Task 1: A\n### Acceptance Criteria\n- [ ] AC-1.1: There.\n  - Check: `test -e a.txt`\n"
    content = {
        "plan.md": "# P\n\n### Task 1: A\n**Files:**\n- Create: `a.txt`\n",
        "contract.md": saved(contract),
        "hillgraph.yaml": {"contract": {"plan": "plan.md", "contract": "contract.md"}},
    }
    root = project(repo, f"contract.md {attributes}\n", settings, content)
    assert hillgraph.run(root, agent="echo a > a.txt")["outcome"] == "complete" and applies_cleanly(root)
    assert (root / "contract.md").read_bytes() == saved(contract.replace("[ ]", "[x]"))
