"""What can be seen in the text of a shell command, and how to run one in a subfolder."""

import posixpath
import re
import shlex
import sys
from pathlib import Path

from hillgraph.runtime.git.untracked_files import own_venvs
from hillgraph.runtime.text.files import NO_BREAK, pasted

WORD = r"[^\s'\";|&<>()=:]+"
# Runs the project's own Python if it has one, and else ours. Arguments may follow.
PYTHON = (
    f'for python in .venv/bin/python "${{VIRTUAL_ENV:-.venv}}/bin/python" {shlex.quote(sys.executable)}; '
    'do [ -x "$python" ] && break; done; "$python"'
)
_CD = re.compile(r"""\s*cd\s+('[^']*'|"[^"$`]*"|[^\s;&|$`]+) *(?:&&|(?:\|\| *exit[ \d]*)?[;\n])""")
_TEXT = re.compile(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*"|(?<!\S)#[^\n]*|<<.*""", re.S)


def entering(folder: str, repo: Path, command: str) -> str:
    """The command, run in `folder` with the programs that are installed there."""
    if not (folder and command):
        return command
    tools = [f"{venv.name}/bin" for venv in own_venvs(repo / folder)[:1]]
    tools += ["node_modules/.bin"] if (repo / folder / "node_modules/.bin").is_dir() else []
    path = "".join(f"$PWD/{each}:" for each in tools)
    # After `cd x && a; b`, the `b` would run at the root if the folder were gone.
    then = " || exit 1; " if re.search(r"[;&\n]|\|\|", command.replace("&&", "")) else " && "
    cd = f"cd {shlex.quote(f'./{folder}')}"
    return (f'{cd} && PATH="{path}$PATH"' if path else cd) + then + command


def leading_folder(command: str) -> tuple[str, str]:
    """The folder that a command begins by changing to, and the rest of it."""
    folder = "."
    while found := _CD.match(command):
        folder, command = posixpath.join(folder, found[1].strip("'\"")), command[found.end() :]
    return posixpath.normpath(folder), command


def paths_in(command: str, pattern: str | re.Pattern[str] = WORD) -> list[str]:
    """Each word as a path from where the command starts, whether or not there is such a file."""
    folder, rest = leading_folder(command)
    homes = [folder, "."] if re.search(r"\bcd\s", rest) else [folder]  # it may go back
    words = (posixpath.normpath(posixpath.join(home, w)) for home in homes for w in re.findall(pattern, rest))
    return [path for path in dict.fromkeys([folder, *words]) if path != "."]


def path_words(command: str) -> list[str]:
    """The words that look like paths. In `make bench`, `bench` says nothing about a folder of that name."""
    marked = re.sub(r"(\bcd|-C|--prefix|--cwd|--dir(?:ectory)?)[ =]+(?=\w)", r"\1 ./", command)
    words = paths_in(marked, r"(?<![^\s'\";|&<>(=])(?![/-])[\w.@-]*[./][\w.@/-]*\w")
    return [word for word in words if not word.startswith("/")]


def names_folder(command: str, folder: str) -> bool:
    return any(f"{word}/".startswith(f"{folder}/") for word in path_words(command))


def mistyped(command: str) -> str:
    """Why the shell would not read a pasted command as it looks, if it would not."""
    found = re.search(rf"(?<![^\s=])(?:[“„‘]|[–—−](?=[\w-]))|[{NO_BREAK}]", _TEXT.sub("x", command))
    return f"{pasted(found[0]).strip()} If you mean it, put it in straight quotes." if found else ""
