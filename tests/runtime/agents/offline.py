"""The only place where a real agent CLI runs: no network but loopback, no home, none of your variables."""

import os
import shutil
import socket
import sys
from pathlib import Path

from hillgraph.runtime.agents.presets import PRESETS

PROJECT = Path(__file__).resolve().parents[3]
NOBODY = 65534


def is_offline():
    return [name for _, name in socket.if_nameindex()] == ["lo"] and Path("/home/empty").is_dir()


def offline(argv, *, user="root", readable=(), writable=(), cwd=PROJECT):
    """`argv`, wrapped. /home is empty and open to all; what must be read beneath a home is put back."""
    node = Path(shutil.which("node")).resolve()
    needed = [Path(sys.base_prefix), Path(sys.prefix), node.parent, PROJECT, *readable]
    emptied = sorted({"/home", "/root", "/run", "/tmp", str(Path.home())})
    words = [shutil.which("bwrap"), "--ro-bind", "/", "/", "--dev", "/dev", "--bind", "/proc", "/proc"]
    words += ["--unshare-net", "--die-with-parent", "--clearenv"]
    for folder in emptied:
        words += ["--perms", "1777", "--tmpfs", folder]
    for option, paths in (("--ro-bind", needed), ("--bind", writable)):
        for path in paths:
            words += ["--dir", path, option, path, path]
    path = os.pathsep.join([str(Path(sys.executable).parent), "/run/bin", "/usr/bin", "/bin"])
    for name in PRESETS:  # a client that the machine has is not ours to run
        if found := shutil.which(name, path=path):
            words += ["--ro-bind", os.devnull, os.path.realpath(found)]
    words += ["--dir", "/run/bin", "--symlink", node, "/run/bin/node"]
    words += ["--perms", "0777", "--dir", "/home/empty", "--chdir", cwd]
    for name, value in {"PATH": path, "HOME": "/home/empty", "LANG": "C.UTF-8"}.items():
        words += ["--setenv", name, value]
    if os.geteuid():
        words += ["--unshare-user", "--uid", 0, "--gid", 0, "--cap-add", "ALL"] * (user == "root")
    elif user != "root":
        words += [shutil.which("setpriv"), f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
    return [str(word) for word in (*words, *argv)]
