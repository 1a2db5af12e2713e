"""Scope and seals, judged on the difference between two trees."""

import hashlib
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatch
from pathlib import PurePosixPath

from hillgraph.runtime.agents.brief import Excerpt
from hillgraph.runtime.git.store import ABSENT, Entry, Tree
from hillgraph.runtime.journal.values import Verdict
from hillgraph.runtime.text.files import MAX_TEXT_BYTES
from hillgraph.runtime.text.globs import matches, matching

SCOPE = "scope"  # the name of a job's check that something may change. Failing it is no bar to measuring.

# Files that change what a test runner or a linter does without being a test. Sealed unless scope names them.
RUNNER_CONFIG = (
    *("conftest.py", "sitecustomize.py", "usercustomize.py", "*.pth", "pytest.ini", ".pytest.ini"),
    *("pytest.toml", ".pytest.toml", "tox.ini", "setup.cfg", "pyproject.toml", ".coveragerc", ".flake8"),
    *("ruff.toml", ".ruff.toml", "mypy.ini", ".pylintrc", "package.json", ".npmrc", "jest.config.*"),
    *("vitest.config.*", ".mocharc*", ".eslintrc*", ".eslintignore", "eslint.config.*", ".gitattributes"),
    *(".gitignore", ".ignore", "hillgraph.yaml", "hillgraph.yml", "scalar-loop.yaml", "scalar-loop.yml"),
)
_TEST_FOLDERS = ("**/tests/**", "**/test/**", "**/__tests__/**", "**/testdata/**")
TEST_FILES = ["test_*.py", "*_test.*", "*.test.*", "*.spec.*", "*_spec.rb", *_TEST_FOLDERS]
# Dot-folders that belong to a project, and never to an agent.
PROJECT_FOLDERS = (
    *(".github", ".gitlab", ".gitea", ".forgejo", ".circleci", ".buildkite", ".devcontainer", ".husky"),
    *(".changeset", ".cargo", ".mvn", ".storybook", ".vitepress", ".well-known"),
)


@dataclass(frozen=True)
class Rules:
    scope: Sequence[str]
    sealed: Sequence[str] = ()
    frozen: Sequence[str] = ()
    hidden: Sequence[str] = ()  # may hold absolute paths outside the repository, for the sandbox to hide
    task: str = ""  # the work in words, beyond the goal. A dot-folder that it names is part of the work.
    excerpted: Mapping[str, Callable[[str], Excerpt]] = field(default_factory=dict)  # from a file's text

    def excerpts(self, tree: Tree) -> dict[str, Excerpt]:
        return {path: of(tree.text(path)) for path, of in self.excerpted.items()}

    def diff(self, before: Tree, after: Tree, context: int = 3) -> str:
        """A hidden file is left out, or stands as its excerpt, as its diff would show what it holds."""
        changes = before.changes(after)
        shown = [entry for entry in changes if not matches(self.hidden, entry.path)]
        old, new = ({path: e.text.encode() for path, e in self.excerpts(t).items()} for t in (before, after))
        after = after if shown == changes else before.with_entries(shown)
        if old != new:
            before, after = before.with_files(old), after.with_files(new)
        return before.diff(after, context)

    def names_seal(self, path: str, *, exists: bool = True) -> bool:
        return (
            matches(self.sealed, path)
            or (matches(self.hidden, path) and path not in self.excerpted)
            or (exists and matches(self.frozen, path))
        )

    def is_sealed(self, path: str, *, exists: bool = True) -> bool:
        if self.names_seal(path, exists=exists):
            return True
        name = PurePosixPath(path).name
        if not any(fnmatch(name, pattern) for pattern in RUNNER_CONFIG):
            return False
        return not matches((glob for glob in self.scope if PurePosixPath(glob).name == name), path)

    def allows(self, path: str, *, exists: bool = True) -> bool:
        return matches(self.scope, path) and not self.is_sealed(path, exists=exists)

    def state_folder(self, path: str, tree: Tree, goal: str) -> str | None:
        """The dot-folder in which this new file is only an agent's or a plug-in's own state, if it is."""
        naming = " ".join([goal, self.task, *self.scope, *self.sealed, *self.frozen, *self.hidden])
        for match in re.finditer(r"(?<![^/])(\.[^/]+)/", path):
            folder, name = path[: match.end(1)], match[1]
            if tree.has_folder(folder):
                belongs = matches(self.scope, path) or self.names_seal(path, exists=False)
            elif name in PROJECT_FOLDERS and matches(self.scope, path):
                belongs = True
            else:
                belongs = bool(re.search(rf"(?<![\w.]){re.escape(name)}(?![\w-])", naming))
            if not belongs:
                return folder
        return None

    def editable(self, tree: Tree) -> list[str]:
        return [path for path in matching(self.scope, tree.paths) if not self.is_sealed(path)]

    def covered(self, tree: Tree) -> list[str]:
        """The editable files; or, where only new files may come, the frozen ones that stand for them."""
        return self.editable(tree) or replace(self, frozen=()).editable(tree)

    def seals(self, tree: Tree) -> dict[str, str]:
        """The SHA-256 of each file that the config seals or freezes."""
        paths = sorted({*tree.match(self.sealed), *tree.match(self.frozen)} - {*tree.match(self.hidden)})
        return {path: digest for path in paths if (digest := _sha256(tree, path))}

    def breach(self, before: Tree, after: Tree, changes: Sequence[Entry]) -> Verdict | None:
        for entry in changes:
            if self.is_sealed(entry.path, exists=entry.old_mode != ABSENT):
                old, new = (_sha256(tree, entry.path)[:12] or "none" for tree in (before, after))
                how = f"SHA-256 {old} -> {new}" if old != new else f"mode {entry.old_mode} -> {entry.mode}"
                return Verdict(status="tampered", note=f"sealed file changed: {entry.path} ({how})")
        if outside := [entry.path for entry in changes if not matches(self.scope, entry.path)]:
            return Verdict(status="rejected", note=f"scope violation: {', '.join(outside[:10])}")
        if links := [entry.path for entry in changes if entry.mode in ("120000", "160000")]:
            return Verdict(status="rejected", note=f"a link can point outside the commit: {links[0]}")
        return None


def _sha256(tree: Tree, path: str) -> str:
    size = tree.size(path)
    return "" if size is None or size > MAX_TEXT_BYTES else hashlib.sha256(tree.read(path)).hexdigest()
