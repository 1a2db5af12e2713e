import hashlib
from contextlib import closing
from dataclasses import dataclass, field
from types import SimpleNamespace

import pytest

from hillgraph.jobs.rules import Rules
from hillgraph.runtime.git.store import ABSENT, Entry, Store
from hillgraph.runtime.text.files import MAX_TEXT_BYTES
from hillgraph.runtime.text.globs import matching
from tests.kit import make_repo

FILE, PROGRAM, LINK, SUBMODULE = "100644", "100755", "120000", "160000"
RULES = Rules(["src/**"], sealed=["src/bench.py"], frozen=["src/tests/**"], hidden=["src/answers.txt"])


@dataclass
class Tree:
    """As much of a commit as the rules read."""

    paths: dict[str, bytes] = field(default_factory=dict)

    def match(self, patterns):
        return matching(patterns, self.paths)

    def size(self, path):
        return len(self.paths[path]) if path in self.paths else None

    def read(self, path):
        return self.paths[path]

    def has_folder(self, folder):
        return any(path.startswith(f"{folder}/") for path in self.paths)


def sha256(content):
    return hashlib.sha256(content).hexdigest()


def breach(*changes, before=None, after=None):
    """A change is a path, and its old and new modes."""
    entries = [Entry(path, mode, "", old_mode) for path, old_mode, mode in changes]
    return RULES.breach(Tree(before or {}), Tree(after or {}), entries)


@pytest.mark.parametrize(
    "path", ["src/bench.py", "src/answers.txt", "src/tests/test_a.py", "src/conftest.py"]
)
@pytest.mark.parametrize("mode", [FILE, PROGRAM, LINK, ABSENT])
def test_a_sealed_file_may_not_be_edited_deleted_or_linked(path, mode):
    assert breach(("outside.py", FILE, FILE), (path, FILE, mode)).status == "tampered"
    assert RULES.is_sealed(path) and not RULES.allows(path)


def test_a_frozen_folder_takes_new_files_and_a_seal_does_not():
    assert breach(("src/tests/test_new.py", ABSENT, FILE)) is None
    assert RULES.allows("src/tests/test_new.py", exists=False) and RULES.names_seal("src/tests/test_a.py")
    for path in ("src/bench.py", "src/answers.txt", "src/deep/jest.config.js"):
        assert breach((path, ABSENT, FILE)).status == "tampered"


def test_a_runners_config_is_open_only_if_the_scope_names_it():
    rules = Rules(["**", "app/package.json"])
    assert rules.allows("app/package.json") and rules.allows("main.py")
    assert not (rules.allows("lib/package.json") or rules.allows("conftest.py"))
    assert not Rules(["package.json"], sealed=["*.json"]).allows("package.json")


def test_a_broken_seal_says_what_changed():
    old, new, edit = {"src/bench.py": b"old"}, {"src/bench.py": b"new"}, ("src/bench.py", FILE, FILE)
    assert f"{sha256(b'old')[:12]} -> {sha256(b'new')[:12]})" in breach(edit, before=old, after=new).note
    assert "-> none)" in breach(("src/bench.py", FILE, ABSENT), before=old).note
    assert "mode 100644 -> 100755" in breach(("src/bench.py", FILE, PROGRAM), before=old, after=old).note


def test_a_change_must_stay_in_scope():
    assert breach(("src/a.py", FILE, PROGRAM), ("src/link", LINK, ABSENT)) is None
    verdict = breach(("src/a.py", FILE, FILE), *((name, ABSENT, FILE) for name in "abcdefghijk"))
    assert (verdict.status, verdict.note) == ("rejected", "scope violation: a, b, c, d, e, f, g, h, i, j")
    assert not RULES.allows("README.md")


@pytest.mark.parametrize("mode", [LINK, SUBMODULE])
def test_a_link_is_rejected(mode):
    verdict = breach(("src/one", ABSENT, mode), ("src/two", ABSENT, mode))
    assert verdict.status == "rejected" and verdict.note.endswith("src/one")


def test_what_is_editable_and_what_is_sealed():
    names = ["README.md", "src/a.py", "src/answers.txt", "src/bench.py", "src/conftest.py", "src/tests/t.py"]
    tree = Tree(dict.fromkeys(names, b""))
    assert RULES.editable(tree) == ["src/a.py"]
    assert RULES.seals(tree) == dict.fromkeys(["src/bench.py", "src/tests/t.py"], sha256(b""))
    assert Rules([], sealed=["src/a*"], hidden=["*.txt"]).seals(tree).keys() == {"src/a.py"}


def test_frozen_files_are_covered_only_if_none_is_editable():
    frozen = dict.fromkeys(["README.md", "src/bench.py", "src/tests/t.py"], b"")
    assert RULES.covered(Tree(frozen)) == ["src/tests/t.py"]
    assert RULES.covered(Tree(frozen | {"src/a.py": b""})) == ["src/a.py"]


def test_a_huge_sealed_file_is_not_read():
    tree = Tree({"large": bytes(MAX_TEXT_BYTES), "huge": bytes(MAX_TEXT_BYTES + 1)})
    assert Rules([], sealed=["*"]).seals(tree).keys() == {"large"}


@pytest.mark.parametrize(
    ("scope", "more", "path", "goal", "dropped"),
    [
        ("**", {}, "src/a.py", "", None),
        ("**", {}, "src/.serena/cache/a", "", "src/.serena"),
        ("**", {}, ".serena/a", "Set up .serena/", None),
        ("**", {}, ".serena/a", "Set up my.serena and .serena-2", ".serena"),
        ("**", {"task": "Add .serena/a"}, ".serena/a", "", None),
        (".serena/**", {}, ".serena/a", "", None),
        ("**", {}, ".github/ci.yml", "", None),
        ("**", {}, ".github/.serena/a", "", ".github/.serena"),
        ("src/**", {}, ".github/ci.yml", "", ".github"),
        ("**", {}, ".tracked/new", "", None),
        ("src/**", {}, ".tracked/new", "", ".tracked"),
        ("src/**", {"sealed": [".tracked/**"]}, ".tracked/new", "", None),  # kept, to be refused
        ("src/**", {"frozen": [".tracked/**"]}, ".tracked/new", "", ".tracked"),
    ],
)
def test_which_dot_folders_are_only_an_agents_state(scope, more, path, goal, dropped):
    assert Rules([scope], **more).state_folder(path, Tree({".tracked/old": b""}), goal) == dropped


def test_a_diff_leaves_out_a_hidden_file_or_shows_its_excerpt(tmp_path):
    lines = "".join(f"line {n}\n" for n in range(9))
    store = Store(
        make_repo(
            tmp_path / "repo", {"open": lines, "secret": "old answer\n", "mixed": "old prompt\nold test\n"}
        )
        / ".git",
        {},
    )
    with closing(store):
        before, edited = store.tree("HEAD"), {"open": lines.replace("4", "four").encode()}
        after = before.with_files(edited | {"secret": b"new answer\n", "mixed": b"new prompt\nnew test\n"})
        first_line = {"mixed": lambda text: SimpleNamespace(text=text.splitlines(True)[0])}
        plain = Rules(["**"], hidden=["secret", "mixed"]).diff(before, after)
        excerpted = Rules(["**"], hidden=["secret", "mixed"], excerpted=first_line).diff(before, after)
    assert (
        "+line four" in plain
        and " line 7\n" in plain + "\n"
        and "line 8" not in plain
        and "new " not in plain
    )
    assert "+new prompt" in excerpted and "test" not in excerpted and "answer" not in excerpted
