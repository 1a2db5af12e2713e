"""Run a user's command in a checkout: with what it needs, and without what it must not have."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from hillgraph.runtime.execution import doorway, environment, own_settings, pipelines, sandbox, toolchains
from hillgraph.runtime.execution.network import Gateway, hosts_file
from hillgraph.runtime.execution.processes import Finished, Launch, Processes
from hillgraph.runtime.execution.trust import MEASURED, Trust
from hillgraph.runtime.execution.units import Command
from hillgraph.runtime.git.checkout import Checkout
from hillgraph.runtime.git.store import Store
from hillgraph.runtime.git.untracked_files import UntrackedFiles, own_venvs
from hillgraph.runtime.git.user_repo import Repository
from hillgraph.runtime.journal import runs
from hillgraph.runtime.journal.budget import Meter
from hillgraph.runtime.journal.values import Output
from hillgraph.runtime.logs import Logger
from hillgraph.runtime.settings import WorkspaceSettings
from hillgraph.runtime.text.files import clip, remove, write_atomic

ASK_SECONDS = 10
_NOTES, _COSTS = "notes.md", "costs"
_STOPWATCH = Path(__file__).with_name("stopwatch.py")
_GIT_CONFIG = "[user]\nname = hillgraph\nemail = hillgraph@localhost\n"
_LONGEST_TEMP = 50  # a socket's path holds 107 bytes
log = Logger(__name__)


class Elsewhere(Checkout, ABC):
    """A checkout whose commands run on another machine."""

    plan: Any  # how it is to be prepared there

    @abstractmethod
    def run(self, *arguments: Any) -> Finished:
        """Those of `Shell.raw`, but for the checkout. Raises `Outage` if the machine is lost."""


@dataclass
class Shell:
    repository: Repository
    settings: WorkspaceSettings
    timeout: float
    processes: Processes
    meter: Meter
    secret_names: Sequence[str] = ()  # variables that the config says hold keys
    hidden: Sequence[Path] = ()  # outside the repository
    logins: Sequence[Path] = ()  # the agents' own files, which measured code may not read
    commands: Sequence[str] = ()  # from the config. Only these decide which toolchains are visible.
    has_build: bool = False  # so what it writes in the checkout is kept for a tree's samples
    _answers: dict[tuple[str, ...], Finished] = field(default_factory=dict, init=False)
    _serving: dict[Path, Gateway] = field(default_factory=dict, init=False)

    @cached_property
    def sandboxed(self) -> bool:
        return sandbox.is_active(self.settings.sandbox)

    @property
    def closes_network(self) -> bool:
        return self.sandboxed and "all" not in self.settings.network and sandbox.can_close_network()

    @cached_property
    def users_environment(self) -> dict[str, str]:
        """Read once, so that no variable can reach a command without having been checked for a secret."""
        given = {name: value for name, value in self.settings.env.items() if value is not None}
        return environment.with_downloads(os.environ | given)

    @cached_property
    def secrets(self) -> dict[str, str]:
        variables = self.users_environment.items()
        return {n: v for n, v in variables if n in self.secret_names or environment.is_secret(n, v)}

    def wipe(self, checkout: Checkout) -> None:
        remove(checkout.scratch)
        remove(checkout.scratch.with_suffix(".settings"))
        (checkout.scratch / "tmp").mkdir(parents=True)

    @cached_property
    def _import_roots(self) -> list[Path]:
        """Where the project's Python finds its modules."""
        own = (venv / "bin/python" for venv in own_venvs(self.repository.root))
        return toolchains.import_roots(next(own, None) or shutil.which("python") or shutil.which("python3"))

    @cached_property
    def _toolchains(self) -> tuple[list[Path], list[Path]]:
        """The toolchains that every command may read, and the credential files inside them."""
        env, programs = self.users_environment, [venv / "bin" for venv in own_venvs(self.repository.root)]
        named = (Path(env[name]) for name in self.settings.env if name in env)
        found = toolchains.needed(env, programs, self.commands) + toolchains.narrow(self._import_roots)
        ours = [Path(doorway.__file__), _STOPWATCH, Path(__file__).parents[1] / "apps"]  # they run in there
        return [*found, *toolchains.narrow(named), *ours], toolchains.keys_in(found)

    def environment(self, checkout: Checkout, trust: Trust) -> dict[str, str]:
        users = self.users_environment
        withheld = {name for name in self.secrets if not re.fullmatch(trust.secrets, name)} | {"TMPDIR"}
        env = {
            n: v for n, v in users.items() if n not in withheld and not n.startswith(("GIT_", "HILLGRAPH_"))
        }
        env = environment.pointed_at(checkout, env, self.repository.root, self._import_roots)
        env |= environment.own_folders(env, checkout, trust, self.has_build or bool(self.settings.cache))
        if self.closes_network:
            env = {name: value for name, value in env.items() if not name.lower().endswith("_proxy")}
            env |= {} if trust.outside or trust.watches or self.settings.network else environment.OFFLINE
        return env | {name: users[name] for name in self.settings.env if name in users} | dict(trust.env)

    def view(self, trust: Trust) -> sandbox.View:
        """What a command sees, apart from its checkout."""
        repo, (shown, keys) = self.repository.root, self._toolchains
        writable = [repo / Path(path).expanduser() for path in self.settings.writable]
        readable = [repo / Path(path).expanduser() for path in self.settings.readable]
        is_agent = trust.is_blind and trust.outside
        logins = [] if is_agent else [path for path in self.logins if path not in writable]
        forbidden = [runs.home(), *logins, *(self.hidden if trust.is_blind else ())]

        def allowed(paths: Sequence[Path]) -> list[Path]:
            inside = [p for p in paths for top in forbidden if p.resolve().is_relative_to(top.resolve())]
            return [path for path in paths if path != repo and path not in inside]

        own = [path for path in shown if any(place in path.parents for place in trust.settings)]
        return sandbox.View(
            shown=[*shown, *self.hidden],
            hidden=[*forbidden, *self.repository.places, *keys],
            readable=[*allowed(readable), *trust.readable, *own, *own_settings.extensions_in(trust.settings)],
            writable=[*allowed(writable), *trust.writable],
            stand_ins={place: place for place in trust.settings},
        )

    def _view_from(self, checkout: Checkout, trust: Trust, stack: ExitStack) -> sandbox.View:
        view = self.view(replace(trust, is_blind=True) if checkout.untracked_files.hidden else trust)
        links = (self.repository.root / link for link in checkout.untracked_files.links)
        copying = own_settings.copied(trust.settings, checkout.scratch.with_suffix(".settings"))
        return replace(
            view,
            readable=[*view.readable, *checkout.store.object_folders, *links, *filter(None, [trust.history])],
            writable=[*view.writable, checkout.path, checkout.scratch, checkout.cache_folder],
            stand_ins=stack.enter_context(copying) if trust.settings else {},
        )

    @contextmanager
    def _launching(
        self, command: str, checkout: Checkout, trust: Trust
    ) -> Iterator[tuple[Launch, Gateway | None]]:
        with ExitStack() as stack:
            checkout.cache_folder.mkdir(parents=True, exist_ok=True)
            env = self.environment(checkout, trust := _handed_over(trust, checkout.scratch, stack))
            argv, gateway, descriptors = ["/bin/sh", "-c", command], None, []
            if trust.is_timed:
                remove(costs := checkout.scratch / _COSTS)
                argv = [
                    os.path.realpath(sys.executable),
                    "-IS",
                    str(_STOPWATCH),
                    str(costs),
                    env.get("LC_CTYPE", ""),
                    *argv,
                ]
            if not self.sandboxed:
                temp = _short(checkout.scratch / "tmp", stack)
                yield Launch(argv, checkout.path, {"TMPDIR": temp} | env), None
                return
            view, options, texts = self._view_from(checkout, trust, stack), [], {}
            if not view.shows(own := Path.home() / ".gitconfig"):
                texts[os.path.realpath(own.parent) + "/.gitconfig"] = _GIT_CONFIG
            if self.closes_network:
                served = self._serving[checkout.path].served if checkout.path in self._serving else ()
                hosts = [*self.settings.network, *trust.hosts, *(f"localhost:{port}" for port in served)]
                if hosts or trust.outside or trust.serves or trust.watches:
                    gateway = Gateway(hosts, self.users_environment, trust)
                    descriptors.append(stack.enter_context(gateway).inside.fileno())
                    argv, env = [*gateway.argv, *argv], env | gateway.variables
                options.append("--unshare-net")
                texts[os.path.realpath("/etc/hosts")] = hosts_file(gateway)
            for path, text in texts.items():
                descriptors.append(descriptor := os.memfd_create("text"))
                stack.callback(os.close, descriptor)
                os.pwrite(descriptor, text.encode(), 0)
                options += ["--ro-bind-data", str(descriptor), path]
            argv = view.wrap(argv, checkout.path, checkout.scratch / "tmp", options)
            yield Launch(argv, checkout.path, {"TMPDIR": "/tmp"} | env, True, descriptors), gateway

    def raw(
        self,
        command: str,
        checkout: Checkout,
        stdin: str = "",
        timeout: float | None = None,
        trust: Trust = MEASURED,
        is_over: Callable[[Finished], bool] | None = None,
    ) -> Finished:
        log.debug("in %s: %s", checkout.path.name, command)
        if isinstance(checkout, Elsewhere):
            done = checkout.run(command, stdin, timeout, trust, is_over)
        else:
            with self._launching(command, checkout, trust) as (launch, gateway):
                done = self.processes.run(launch, stdin, timeout or self.timeout, self.meter.check, is_over)
            done = replace(done, refused=sorted(gateway.refused) if gateway else ())
            if trust.is_timed:
                costs = own_settings.read_unlinked(checkout.scratch / _COSTS).decode(errors="replace")
                found = re.findall(r"(wall_s|cpu_s|peak_mb)=(\d{1,9}\.\d+)", costs)
                done = replace(done, costs={name: float(value) for name, value in found})
            if trust.history:
                notes = own_settings.read_unlinked(checkout.scratch / _NOTES)[: 2**20]
                done = replace(done, notes=notes.decode(errors="replace").replace("\r\n", "\n"))
        log.debug("exit %s after %.2f s%s", done.exit_code, done.seconds, _printed(done))
        return done

    def ask(self, argv: Sequence[str], trust: Trust, seconds: float = ASK_SECONDS) -> Finished:
        """Have a program describe itself: once, briefly, with no input, and in an empty folder."""
        if (key := tuple(argv)) not in self._answers:
            with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
                (here := Path(folder).resolve() / "empty").mkdir()
                empty = Checkout(here, Store(here.with_name("none"), {}), UntrackedFiles(here, here))
                self.wipe(empty)
                with self._launching(shlex.join(argv), empty, trust) as (launch, _):
                    self._answers[key] = self.processes.run(launch, "", seconds, self.meter.check)
        return self._answers[key]

    def charge(self, unit: Command) -> None:
        """Count a run of the metric against `budget.measurements`. A guard may print a number too."""
        if unit.kind == "number" and not unit.faults:
            self.meter.charge_measurement()

    def measure(self, unit: Command | str, checkout: Checkout, trust: Trust = MEASURED) -> Output:
        unit = Command("", unit) if isinstance(unit, str) else unit
        command, trust = pipelines.watched(unit), replace(trust, is_timed=unit.kind == "number")

        def run() -> Finished:
            self.charge(unit)
            return self.raw(command, checkout, unit.stdin, unit.timeout, trust)

        done = self.meter.waiting_out_outages(run)
        output = Output(text=done.stdout, stderr=done.stderr, exit_code=done.exit_code, seconds=done.seconds)
        output.costs = dict(done.costs)
        output.picked = clip(unit.pick(done.stdout), 2000) if unit.pick else ""
        return pipelines.judged(unit, output)

    @contextmanager
    def serving(self, command: str, checkout: Checkout) -> Iterator[None]:
        """Run a server in the background. This machine and the checkout's other commands reach its ports."""
        with self._launching(command, checkout, replace(MEASURED, serves=True)) as (launch, gateway):
            self._serving |= {checkout.path: gateway} if gateway else {}
            try:
                with self.processes.started(launch):
                    yield
            finally:
                self._serving.pop(checkout.path, None)

    @contextmanager
    def conversing(
        self, command: str, checkout: Checkout, trust: Trust
    ) -> Iterator["subprocess.Popen[bytes]"]:
        """A process with a pipe for each of its three streams."""
        with (
            self._launching(command, checkout, trust) as (launch, _),
            self.processes.started(launch, None, subprocess.PIPE) as child,
        ):
            yield child


def _short(temp: Path, stack: ExitStack) -> str:
    """The same folder, by a path that leaves room for a socket's name."""
    if len(bytes(temp)) <= _LONGEST_TEMP or not os.access("/tmp", os.W_OK):
        return str(temp)
    (link := Path(f"/tmp/hillgraph-{uuid.uuid4().hex[:12]}")).symlink_to(temp)
    stack.callback(remove, link)
    return str(link)


def _handed_over(trust: Trust, scratch: Path, stack: ExitStack) -> Trust:
    """Write the prompt and the notes to files, and name those in variables."""
    env = dict(trust.env)
    if trust.prompt is not None:
        file = stack.enter_context(tempfile.NamedTemporaryFile(dir=scratch, suffix=".md"))  # noqa: SIM115
        Path(file.name).write_bytes(trust.prompt.encode(errors="replace"))
        env["HILLGRAPH_PROMPT_FILE"] = file.name
    if trust.history:
        write_atomic(scratch / _NOTES, trust.notes)
        env |= {"HILLGRAPH_HISTORY": str(trust.history), "HILLGRAPH_NOTES": str(scratch / _NOTES)}
    return replace(trust, env=env)


def _printed(done: Finished) -> str:
    """For the log: whole lines from the end of each stream, as half a secret would not be masked."""
    streams = {"stdout": done.stdout, "stderr": done.stderr}.items()
    ends = ((name, text[-4000:].partition("\n")[2] if text[4000:] else text) for name, text in streams)
    return "".join(f"\n{name}: {text.rstrip()}" for name, text in ends if text.strip())
