"""When one of the baseline's commands fails, find out whether the sandbox is why, and which key cures it."""

import os
import re
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from hillgraph.runtime.execution import toolchains
from hillgraph.runtime.execution.shell import Elsewhere, Shell
from hillgraph.runtime.execution.trust import MEASURED, Trust, installer
from hillgraph.runtime.execution.units import Command
from hillgraph.runtime.git.checkout import Checkout
from hillgraph.runtime.journal import runs
from hillgraph.runtime.journal.values import Output
from hillgraph.runtime.text.files import clip
from hillgraph.runtime.text.formatting import listed

SEARCH_SECONDS = 120
_OFFLINE = re.compile(
    r"(?i)offline|network (was|is|connectivity is) (disabled|unreachable)|name resolution|dial (tcp|udp)"
    r"|could not resolve|UnknownHost|\b(ENOTCACHED|ENOTFOUND|EAI_AGAIN|ENETUNREACH)\b"
)
_READ_ONLY = re.compile(r"(?i)read-only file system|\bEROFS\b")
_PATH = re.compile(r"(?:(?<![\w./~-])|(?<=://))/[\w.@+-][^\s:'\"`,;()\[\]<>]*")
_MANIFESTS = {"registry": "*Cargo.toml", "git": "*Cargo.toml", "pkg": "*go.mod", "repository": "*pom.xml"}


def _advice(verb: str, things: Sequence[object], key: str) -> list[str]:
    return [f"it {verb} {listed([*map(str, things)], 5)}: add that to `workspace.{key}`"] if things else []


def named_in(text: str, shell: Shell, trust: Trust) -> list[str]:
    """Advice for each path or variable that `text` mentions and the sandbox withholds."""
    view = shell.view(trust)
    ours = [runs.home(), *shell.repository.places, *shell.hidden, Path("/proc"), Path("/dev")]

    def paths(text: str) -> list[Path]:
        found = dict.fromkeys(Path(word.rstrip(".")) for word in _PATH.findall(text))
        return [path for path in found if not any(map(path.is_relative_to, ours))]

    unseen = [p for p in toolchains.narrow(paths(text)) if not view.shows(p) or p.is_socket()]
    unwritten = paths("\n".join(line for line in text.splitlines() if _READ_ONLY.search(line)))
    folders = [path if os.path.isdir(path) else path.parent for path in unwritten if path.name != "sh"]
    withheld = (n for n in shell.secrets if not (n in shell.settings.env or re.fullmatch(trust.secrets, n)))
    names = [name for name in withheld if re.search(rf"\b{re.escape(name)}\b", text)]
    return [
        *_advice("cannot see", [path for path in unseen if path not in unwritten], "readable"),
        *_advice("cannot write in", folders, "writable"),
        *_advice("is not given", names, "env"),
    ]


class Examiner:
    """`is_users`: the baseline is the user's own commit, and may be tried with their files in view."""

    def __init__(self, shell: Shell, *, is_users: bool) -> None:
        self._shell, self._is_users = shell, is_users
        self.findings: dict[str, str] = {}  # by command; empty where the sandbox is not at fault

    def examined(
        self,
        unit: Command,
        checkout: Checkout,
        failed: Output,
        trust: Trust = MEASURED,
        afresh: Callable[[bool], None] = lambda keep: None,
    ) -> Output:
        """Diagnose a failure. A command that only lacked downloads may make them once, and is run again.

        `afresh` lays the checkout out again, and is told whether to keep its caches.
        """
        shell, said = self._shell, f"{failed.text[-20_000:]}\n{failed.stderr[-20_000:]}"
        is_confined = shell.sandboxed and not isinstance(checkout, Elsewhere)
        if not (is_confined and failed.exit_code) or unit.command in self.findings:
            return failed
        self.findings[unit.command], needs_network = "", False
        if _OFFLINE.search(said) or (trust.installs and _READ_ONLY.search(said)):
            fetching = replace(installer(shell.users_environment), installs=trust.installs)
            if shell.measure(unit, checkout, replace(fetching, writable=self._modules(checkout))).ok:
                afresh(True)
                if (again := shell.measure(unit, checkout, trust)).ok:
                    return again
                needs_network = not trust.outside
        words = " ".join(toolchains.words_of(unit.command, shell.users_environment))
        named = named_in(f"{unit.command}\n{words}\n{said}", shell, trust)
        reached, files = self._tried(unit, checkout, trust, _PATH.findall(f"{words}\n{said}"))
        if files:
            afresh(False)
        lacks = _advice("needs", files, "readable") or _advice("tried to reach", reached, "network") + named
        if not (files or reached) and (needs_network or _OFFLINE.search(said)) and shell.closes_network:
            lacks.append("it finds no network: put `host:port` or `all` in `workspace.network`")
        if lacks:
            command = clip(unit.command, 80)
            self.findings[unit.command] = f"`{command}` fails in the sandbox, where {'; '.join(lacks)}."
        return failed

    def _modules(self, checkout: Checkout) -> list[Path]:
        """The user's own caches of packages, which the command would fill if they ran it by hand."""
        folders = toolchains.located(
            toolchains.MODULES if self._is_users else (), self._shell.users_environment
        )
        for folder in folders:
            if folder.name in _MANIFESTS and checkout.git.maybe("ls-files", _MANIFESTS[folder.name]):
                with suppress(OSError):
                    folder.mkdir(parents=True, exist_ok=True)
        return folders

    def _tried(
        self, unit: Command, checkout: Checkout, trust: Trust, named: list[str]
    ) -> tuple[list[str], list[Path]]:
        """Rerun it to find the hosts that it tries to reach and, by bisection, the hidden files it needs."""
        shell, deadline = self._shell, time.monotonic() + SEARCH_SECONDS
        view = shell.view(trust)

        def unseen(paths: Sequence[Path]) -> list[Path]:
            return [path for path in paths if self._is_users and not (view.shows(path) or path.is_socket())]

        def passes(paths: Sequence[Path]) -> bool:
            shown = replace(trust, readable=[*trust.readable, *paths])
            return time.monotonic() < deadline and shell.measure(unit, checkout, shown).ok

        tops = [path for path in Path("/").iterdir() if path.name not in ("proc", "dev", "tmp", "run")]
        suspects = unseen(toolchains.narrow([*map(Path, named), *sorted(Path.home().glob("*")), *tops]))
        suspects = [path for path in suspects if not path.is_relative_to(runs.home())]
        watching = replace(trust, readable=[*trust.readable, *suspects], watches=True)
        shell.charge(unit)
        done = shell.raw(unit.command, checkout, unit.stdin, None, watching)
        reached = [h if port in (80, 443) and h != "localhost" else f"{h}:{port}" for h, port in done.refused]
        if done.exit_code != 0 or passes([]) or not passes(suspects):  # not for want of a file, or only flaky
            return reached, []
        found = suspects
        while suspects:
            halves = suspects[: len(suspects) // 2], suspects[len(suspects) // 2 :]
            if not (suspects := next((half for half in halves if half and passes(half)), [])):
                break
            if len(suspects) == 1 or len(found) > 1:
                found = suspects
            if len(suspects) == 1:
                suspects = unseen(sorted(found[0].glob("*"))[:500])
        return reached, found
