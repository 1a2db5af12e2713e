"""The user's repository. All that a run writes there is a branch, and ignored log files."""

import os
import re
import shlex
import shutil
from collections.abc import Container, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Literal

from hillgraph.runtime import disk
from hillgraph.runtime.errors import InputError
from hillgraph.runtime.git.command import Git, GitError
from hillgraph.runtime.journal import runs
from hillgraph.runtime.journal.values import Check
from hillgraph.runtime.text.files import write_atomic
from hillgraph.runtime.text.globs import literal

PROTECTED = ("main", "master")
OLDEST_GIT = 2, 38  # for `merge-tree --write-tree`
# When cloning another account's repository, git checks `safe.directory` again, for a different path.
TRUSTED_SOURCE = "--upload-pack=git -c 'safe.directory=*' upload-pack"


class Repository:
    def __init__(self, root: Path, env: Mapping[str, str] | None = None) -> None:
        self.root = root
        self.git = Git(root, env or {})
        self._ignored: set[str] = set()

    @property
    def head(self) -> str:
        return self.git.maybe("rev-parse", "--verify", "HEAD^{commit}")

    def commit(self, name: str) -> str:
        named = self.git.maybe("rev-parse", "--verify", "--end-of-options", name)  # `:/text` takes no suffix
        if named.isalnum() and (found := self.git.maybe("rev-parse", "--verify", f"{named}^{{commit}}")):
            return found
        raise InputError(f"`{name}` is no branch, tag or commit here. Check the name, or fetch it.")

    @property
    def branch(self) -> str:
        return self.git.maybe("symbolic-ref", "HEAD").removeprefix("refs/heads/")

    @cached_property
    def git_dir(self) -> Path:
        return (self.root / self.git("rev-parse", "--git-common-dir")).resolve()

    @cached_property
    def config(self) -> dict[str, str]:
        """The git settings that apply here. Git gives each section and key in lower case."""
        rows = (row.partition("\n") for row in self.git.maybe("config", "-z", "--list").split("\0"))
        return {key: value for key, _, value in rows}

    @cached_property
    def places(self) -> list[Path]:
        """Everywhere that its files and history are: other worktrees too."""
        rows = self.git("worktree", "list", "--porcelain", "-z").split("\0")
        others = (Path(row.removeprefix("worktree ")) for row in rows if row.startswith("worktree "))
        return [self.root, self.git_dir, *others]

    def submodule(self, path: str) -> "Repository":
        """Trusted as far as this one is, whichever account owns the two."""
        module = Repository(self.root / path, self.git.env)
        module.git = replace(module.git, settings={"safe.directory": str(module.root)})
        return module

    def global_file(self, name: Literal["ignore", "attributes"]) -> Path:
        usual = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git", name)
        key = "core.excludesfile" if name == "ignore" else "core.attributesfile"
        return self.root / os.path.expanduser(self.config.get(key) or usual)

    def exclusions(self) -> bytes:
        """The ignore rules that are not in the tree."""
        files = (self.global_file("ignore"), self.git_dir / "info/exclude")
        return b"\n".join(file.read_bytes() for file in files if file.is_file())

    def identity(self) -> dict[str, str]:
        name = self.config.get("user.name") or "hillgraph"
        email = self.config.get("user.email") or "hillgraph.localhost"
        fields = (("NAME", name), ("EMAIL", email))
        return {f"GIT_{who}_{field}": value for who in ("AUTHOR", "COMMITTER") for field, value in fields}

    def dirty(self, *options: str) -> list[str]:
        rows = self.git.paths("status", "--porcelain=2", "-uno", "--no-renames", *options)
        records = (row.split(" ", 10 if row[0] == "u" else 8) for row in rows if row[0] in "1u")
        return [fields[-1] for fields in records if not self._is_as_committed(fields)]

    def _is_as_committed(self, fields: list[str]) -> bool:
        """Git calls a file modified if it was committed before the attribute that would convert it."""
        _, state, _, _, staged_mode, mode, *_, staged, path = fields
        alike = state == ".M" and mode == staged_mode and mode.startswith("100")
        return alike and self.git.maybe("hash-object", "--no-filters", "--", path) == staged

    def differing(self, tree: str) -> set[str]:
        """The tracked files and submodules that are not as `tree` has them."""
        committed = self.git.paths("diff-tree", "-r", "--name-only", "--ignore-submodules=none", "HEAD", tree)
        return {*committed, *self.dirty("--ignore-submodules=untracked")}

    def check_usable(self) -> Check:
        problem = self._why_unusable()
        return Check(name="repository", passed=not problem, detail=problem or str(self.root))

    def require_usable(self) -> None:
        if problem := self._why_unusable():
            raise InputError(problem)

    def _why_unusable(self) -> str | None:
        if not self.root.is_dir():
            return f"{self.root} is gone. Move the repository back there."
        version = ".".join(re.findall("[0-9]+", self.git.maybe("version"))[:2])
        if not version or tuple(map(int, version.split("."))) < OLDEST_GIT:
            where = "Ubuntu 22.04 has one in `ppa:git-core/ppa`, and any system in conda-forge"
            problem = f"git {version} is too old" if version else "git cannot be run"
            return f"{problem}. Put git 2.38 or later first on PATH: {where}."
        try:
            self.git("rev-parse", "--show-toplevel")
        except GitError as error:
            return f"{self.root}: {self._cure(str(error))}"
        if not self.head:
            return f"{self.root} has no commit. Commit your files."
        is_partial = any(re.fullmatch(r"remote\..*\.promisor", key) for key in self.config)
        if is_partial and "\n?" in self.git("rev-list", "--objects", "--missing=print", "--no-walk", "HEAD"):
            return "this partial clone lacks some of HEAD's files. Run `git sparse-checkout disable`."
        return None

    def _cure(self, said: str) -> str:
        if "safe.directory" in said:
            command = f"git config --global --add safe.directory {shlex.quote(str(self.root))}"
            return f"it belongs to another account. If you trust it, run `{command}`."
        if "refstorage" in said.lower():
            return "this git cannot read its refs, which are in reftable. Use git 2.45 or later."
        return said if (self.root / ".git").exists() else f"{said}. Run `git init`, and commit."

    def note_origin(self, run_dir: Path) -> None:
        """Record which repository the run began in, since another may later take the same path."""
        (run_dir / "repository").write_text(f"{self.git_dir.stat().st_ino} {self.head}")

    def require_origin(self, run_dir: Path) -> None:
        """This must be the repository that the run began in, or a copy of it with the run's branch."""
        if not (run_dir / "repository").exists():  # a run of an earlier release
            return
        inode, head = (run_dir / "repository").read_text().split()
        folder = self.git.maybe("rev-parse", "--git-common-dir", "--verify", f"{head}^{{commit}}")
        is_same = folder and (self.root / folder.rpartition("\n")[0]).stat().st_ino == int(inode)
        branch = f"hillgraph/{run_dir.name}"
        if not (is_same or self.has(f"refs/heads/{branch}")):
            self.require_usable()
            raise InputError(
                f"Run {run_dir.name} belongs to the repository that was at {runs.origin(run_dir)[1]} when it "
                f"began, and {self.root} is another. Move that one back, or run `hillgraph apply "
                f"{run_dir.name}` in it. To use this one, run `git branch {branch} {head[:10]}`."
            )

    def has(self, name: str) -> bool:
        return bool(self.git.maybe("rev-parse", "--verify", f"{name}^{{commit}}"))

    def check_state(self, *, feature_branch: bool) -> list[Check]:
        branch, dirty, problem = self.branch, self.dirty(), ""
        if feature_branch and branch in PROTECTED:
            problem = f"this kind of run does not start on {branch}. Run `git switch -c NAME`."
        elif self.git.maybe("rev-parse", "--verify", "refs/heads/hillgraph"):
            problem = "a branch named `hillgraph` is in the way of `hillgraph/<run>`. Rename it."
        changed = f"uncommitted changes in {', '.join(dirty[:5])}. Commit or stash them."
        return [
            Check(name="branch", passed=not problem, detail=problem or branch or "detached HEAD"),
            Check(name="clean tree", passed=not dirty, detail=changed if dirty else "no uncommitted changes"),
        ]

    def fingerprint(self) -> list[object]:
        """Changes when the checkout or a ref does, apart from the result branches that other lanes move."""
        rows = self.git.paths("status", "--porcelain", "--no-renames")
        paths = [self.root / row[3:] for row in rows] + [self.git_dir / "config", self.git_dir / "hooks"]
        refs = [ref for ref in self.git("for-each-ref").split("\n") if "\trefs/heads/hillgraph/" not in ref]
        return [rows, [path.lstat().st_ctime_ns for path in paths if path.exists()], refs]

    def receive(self, source: Path, commit: str, ref: str) -> None:
        """Move `ref` forward. Git refuses if that would lose a commit, or if the branch is checked out."""
        self.require_origin(source.parent)
        quiet = ("--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules", "--no-prune")
        fetch = ("-c", "protocol.version=2", "fetch", *quiet, "--no-auto-gc")
        try:
            self.git(*fetch, str(source), f"{commit}:{ref}")
        except GitError as error:
            if self.git.maybe("rev-parse", "--verify", ref) != commit.lstrip("+"):
                raise disk.behind(error, self.git_dir) or error from None  # a worktree's may be another disk

    def deliver(self, source: Path, commit: str, run: str, own: Container[str] = ()) -> str:
        """The branch that now holds `commit`: a numbered one, if the user has taken over the usual one.

        A branch that is at one of the run's `own` commits may be moved back or aside.
        """
        for branch in (f"hillgraph/{run}", *(f"hillgraph/{run}-{number}" for number in range(2, 10))):
            is_own = own and self.git.maybe("rev-parse", "--verify", f"refs/heads/{branch}") in own
            try:
                self.receive(source, f"+{commit}" if is_own else commit, f"refs/heads/{branch}")
            except GitError as error:
                refusal = error
            else:
                return branch
        raise InputError(f"Cannot write the result branch in {self.root}: {refusal}. Fix that, and resume.")

    def unlock(self, run: str) -> None:
        """Remove the lock that a killed delivery left on this run's own refs."""
        for pattern in (f"refs/heads/hillgraph/{run}*.lock", f"refs/hillgraph/{run}/*.lock"):
            for lock in self.git_dir.glob(pattern):
                lock.unlink()

    def write_log(self, path: str, text: str, keep_old_in: Path) -> None:
        """Write an untracked file that git ignores. What stood there before this run is kept."""
        self.require_origin(keep_old_in.parent)
        target = self.root / path
        if path not in self._ignored:
            exclude = self.git_dir / "info" / "exclude"
            exclude.parent.mkdir(exist_ok=True)
            lines, line = exclude.read_bytes() if exclude.exists() else b"", os.fsencode(literal(path))
            if line not in lines.splitlines():
                with exclude.open("ab") as file:
                    file.write((b"\n" if lines[-1:] not in b"\n" else b"") + line + b"\n")
            if not (kept := keep_old_in / path).exists():
                kept.parent.mkdir(parents=True, exist_ok=True)
                draft = kept.with_name(".draft")  # half a copy must not pass for the whole
                shutil.copy2(target, draft) if target.is_file() else draft.write_bytes(b"")
                draft.rename(kept)
            self._ignored.add(path)
        write_atomic(target, text)
