"""Find the programs and libraries outside the system's folders that a project's commands need.

Only the user's own environment and checkout are asked. A link that a candidate planted leads nowhere.
"""

import os
import re
import shlex
import subprocess
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from hillgraph.runtime.execution import sandbox
from hillgraph.runtime.text.masking import mask_credentials

Places = Iterable[tuple[str, str, str]]
"""A variable, the folder that it means when it is unset, and the names that are wanted inside."""

MODULES: Places = (
    ("CARGO_HOME", "~/.cargo", "registry git"),
    ("GOPATH", "~/go", "pkg"),
    ("GOMODCACHE", "", "."),
    ("", "~", ".m2/repository .m2/wrapper .nuget/packages"),
)
_TOOLS: Places = (
    ("RUSTUP_HOME", "~/.rustup", "."),
    ("GRADLE_USER_HOME", "~/.gradle", "caches wrapper jdks"),
    ("VOLTA_HOME", "~/.volta", "tools"),
    ("XDG_DATA_HOME", "~/.local/share", "uv/python gem mise/installs virtualenvs"),
    ("XDG_CONFIG_HOME", "~/.config", "mise/config.toml"),
    ("HF_HOME", "", "hub datasets modules"),
    ("", "~", ".local/lib .gem/ruby .tool-versions .python-version .nvmrc nltk_data"),
)
_BUILD_SETTINGS: Places = (
    ("CARGO_HOME", "~/.cargo", "config.toml config"),
    ("XDG_CONFIG_HOME", "~/.config", "go/env"),
)
PACKAGE_SETTINGS: Places = (
    *_BUILD_SETTINGS,
    ("", "~", ".npmrc .yarnrc .yarnrc.yml .bunfig.toml .pip/pip.conf .condarc .gemrc .bundle/config"),
    ("", "~", ".m2/settings.xml .gradle/gradle.properties .nuget/NuGet/NuGet.Config"),
    ("XDG_CONFIG_HOME", "~/.config", "pip/pip.conf uv/uv.toml pnpm/rc"),
    ("XDG_CONFIG_HOME", "~/.config", "pypoetry/config.toml pypoetry/auth.toml"),
    ("", "/etc", "pip.conf npmrc uv/uv.toml"),
    *((name, "", ".") for name in ("PIP_CONFIG_FILE", "UV_CONFIG_FILE", "NPM_CONFIG_USERCONFIG")),
)
_SEARCH_PATHS = re.compile(
    r"\w*(LIBRARY|INCLUDE|PREFIX|PKG_CONFIG|NODE|GEM|BROWSERS|VIRTUALENVS)_PATH|(PYTHON|CLASS|C)PATH|PERL5LIB"
    r"|R_LIBS\w*|(JAVA|GEM|CUDA|ANDROID|TORCH|COREPACK)_HOME|GOROOT|DOTNET_ROOT|CONDA_PREFIX|VIRTUAL_ENV|CC|CXX"
    r"|LD_PRELOAD|UV_PYTHON_INSTALL_DIR|PIP_FIND_LINKS|(HF_HUB|HF_DATASETS|TRANSFORMERS)_CACHE|NLTK_DATA"
    r"|\w*(SSL_CERT_FILE|SSL_CERT_DIR|CA_BUNDLE|CA_CERTS|PIP_CERT)"
)
_INSTALLED_WHOLE = ("pyvenv.cfg", "conda-meta", "include", "pkg/tool", "release", "Cellar")
_BESIDE_PROGRAMS = "bin lib lib64 libexec shims versions version installs plugins pyenv.d rbenv.d Cellar opt"
_KEYS_INSIDE = (".env*", ".condarc", "etc/npmrc", "pip.conf", "credentials*")
_INTERPRETER = re.compile(
    r"(python|pypy|node|ruby|perl|php|(ba|da|z)?sh|deno|bun|tsx|Rscript)[\d.]*|run|-jar"
)
_IMPORT_ROOTS = """import os, sys
finders = [m for n, m in list(sys.modules.items()) if n.startswith("__editable__")]
mapped = [os.path.dirname(p) for m in finders for p in getattr(m, "MAPPING", {}).values()]
print("\\n".join(sys.path + mapped))"""


def located(places: Places, env: Mapping[str, str]) -> list[Path]:
    """The paths that `places` describe, whether or not they exist."""
    homes = ((env.get(variable) or default, names) for variable, default, names in places)
    paths = (Path(os.path.expanduser(home), name) for home, names in homes if home for name in names.split())
    return [path for path in paths if path.is_absolute()]


def text_of(files: Iterable[Path]) -> str:
    readable = (file for file in files if os.path.isfile(file) and os.access(file, os.R_OK))
    return "\n".join(file.read_text(errors="replace") for file in readable)


def import_roots(python: Path | str | None) -> list[Path]:
    with suppress(OSError, subprocess.SubprocessError):
        if python:
            printed = subprocess.check_output([python, "-Ic", _IMPORT_ROOTS], text=True, timeout=20)
            return [Path(line) for line in printed.splitlines() if line]
    return []


def words_of(command: str, env: Mapping[str, str]) -> list[str]:
    """A command's words, with `~` and variables expanded."""
    lexer = shlex.shlex(command, posix=True, punctuation_chars="();<>|&=")
    lexer.whitespace_split = True
    with suppress(ValueError):
        filled = (re.sub(r"\$\{?(\w+)\}?", lambda found: env.get(found[1], ""), word) for word in lexer)
        return [os.path.expanduser(word) for word in filled]
    return []


def programs_in(command: str, env: Mapping[str, str]) -> list[Path]:
    """The executables and scripts that a command names by their full path. Data is not among them."""
    words = words_of(command, env)
    return [
        Path(word)
        for before, word in zip(["", *words], words, strict=False)
        if os.path.isabs(word) and os.path.isfile(word)
        if os.access(word, os.X_OK) or _INTERPRETER.fullmatch(os.path.basename(before))
    ]


def around(folder: Path) -> list[Path]:
    """A folder of programs and their libraries. Not all of its parent, which may hold the tool's login."""
    prefix = folder.parent
    if "node_modules" in folder.parts:
        return [Path(*folder.parts[: folder.parts.index("node_modules") + 1])]
    if folder.name not in ("bin", "sbin", "shims", "condabin"):
        return [folder]
    is_shared = prefix in (Path.home(), Path.home() / ".local") or os.path.exists(prefix / ".git")
    if not is_shared and any(os.path.exists(prefix / name) for name in _INSTALLED_WHOLE):
        return [prefix]
    return [folder, *(prefix / name for name in _BESIDE_PROGRAMS.split())]


def _followed(folders: list[Path], programs: list[Path]) -> Iterator[Path]:
    """The folders and programs, and the installations that their symlinks lead to."""
    system, seen = tuple(f"{os.path.realpath(path)}/" for path in sandbox.system()), set()
    while folders or programs:
        if programs:
            if not (real := os.path.realpath(program := programs.pop())).startswith(system):
                yield program
            homes = {program.parent, Path(real).parent}
            folders += [home for home in homes if home.name == "bin" or "node_modules" in home.parts]
        elif (folder := folders.pop()) not in seen and folder.is_absolute():
            seen.add(folder)
            if not f"{os.path.realpath(folder)}/".startswith(system):
                yield from (folder, *around(folder), *around(Path(os.path.realpath(folder))))
            elif folder in (Path("/usr/bin"), Path("/bin"), Path("/usr/sbin"), Path("/sbin")):
                continue  # the distribution's own links stay within the system
            with suppress(OSError), os.scandir(folder) as entries:
                programs += [Path(entry) for entry in entries if entry.is_symlink() and entry.is_file()]


def needed(env: Mapping[str, str], folders: Iterable[Path], commands: Iterable[str]) -> list[Path]:
    """The paths to mount, with hillgraph's own Python. `folders` hold programs that are not on PATH."""
    folders = [*folders, *map(Path, os.get_exec_path(env))]
    programs = [Path(sys.executable), *(path for command in commands for path in programs_in(command, env))]
    listed = (
        [*re.split("[: ]", value), value] for name, value in env.items() if _SEARCH_PATHS.fullmatch(name)
    )
    found = [*_followed(folders, programs), *located(_TOOLS, env), Path(sys.base_prefix)]
    found += [Path(entry) for entries in listed for entry in entries]
    for file in located(_BUILD_SETTINGS, env):
        if mask_credentials(text := text_of([file])) == text and not re.search(r"(?i)token *=", text):
            found.append(file)
    return narrow(found) + located(MODULES, env)  # which may yet be filled


def narrow(paths: Iterable[Path]) -> list[Path]:
    """Keep the paths that exist, except wide ones such as the home folder or /tmp."""
    wide = {Path("/tmp"), Path.home(), *Path.home().parents, Path.home() / ".local", Path.home() / ".config"}
    return [p for p in dict.fromkeys(paths) if p.is_absolute() and os.path.exists(p) and p not in wide]


def keys_in(folders: Iterable[Path]) -> list[Path]:
    found = (path for folder in folders for pattern in _KEYS_INSIDE for path in folder.glob(pattern))
    return [path for path in found if path.is_file() and path.suffix not in (".py", ".js", ".cjs", ".mjs")]
