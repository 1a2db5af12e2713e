"""Repositories that are more than their blobs: with submodules, attributes and filters."""

import subprocess

from tests.kit import cli, git, write

LOCAL = ("-c", "protocol.file.allow=always")


def commit(root, files=()):
    write(root, dict(files))
    git(root, "add", "-A")
    git(root, "-c", "user.name=t", "-c", "user.email=t@localhost", "commit", "-qm", "more")


def add_submodule(root, source, path):
    git(root, *LOCAL, "submodule", "-q", "add", source, path)
    git(root, *LOCAL, "submodule", "-q", "update", "--init", "--recursive")
    commit(root)
    return root


def check_out_afresh(root):
    for path in git(root, "ls-files", "-z").split("\0")[:-1]:
        (root / path).unlink()
    git(root, "checkout", "-q", "HEAD", "--", ".")


def blob(root, summary, path):
    return subprocess.check_output(["git", "cat-file", "blob", f"{summary['branch']}:{path}"], cwd=root)


def applies_cleanly(root):
    done = cli(root, "apply")
    assert done.returncode == 0, done.stderr
    git(root, "read-tree", "HEAD")  # forget the time stamps, so that git compares content
    return git(root, "status", "--porcelain") == ""
