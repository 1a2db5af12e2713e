"""Run agents and measurements on a Ray cluster. The journal, the budget and every decision stay here.

A checkout borrows a station for a whole attempt, so its pairs run on one node. Ray places the stations.
"""

import os
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from hillgraph.runtime.errors import CallFailed, Halt, InputError, Outage, Unusable
from hillgraph.runtime.execution.processes import Finished
from hillgraph.runtime.execution.shell import Elsewhere, Shell
from hillgraph.runtime.execution.station import Station, packed
from hillgraph.runtime.execution.trust import Trust
from hillgraph.runtime.git.store import Store, Tree
from hillgraph.runtime.git.untracked_files import UntrackedFiles
from hillgraph.runtime.logs import Logger
from hillgraph.runtime.settings import SearchSettings

PLACING_SECONDS = 60  # with no station for this long, the cluster is taken to have an outage
# Every node has one of any resource with this prefix. Ray Serve limits its replicas a node in the same way.
_ONE_A_NODE = {"node:__internal_implicit_resource_hillgraph": 1}
_SOME_CPU = 0.01  # so that a node started with --num-cpus=0 gets no work
log = Logger(__name__)


def _connected(address: str) -> Any:
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    try:
        import ray
    except ImportError:
        raise InputError("`search.cluster` needs the `ray` extra of hillgraph. Install it.") from None
    try:
        if not ray.is_initialized():
            ray.init(address, log_to_driver=False, logging_level="error")
    except (OSError, ValueError, RuntimeError) as error:
        raise InputError(
            f"Cannot reach the Ray cluster at {address}: {error}\nStart it with `ray start`."
        ) from None
    return ray


class Cluster:
    def __init__(self, search: SearchSettings, shell: Shell) -> None:
        self._ray, self._check = _connected(search.cluster or ""), shell.meter.check
        # What the report says of the sandbox must hold on every node.
        settings = shell.settings.model_copy(update={"sandbox": "required" if shell.sandboxed else "off"})
        shared = ("timeout", "secret_names", "hidden", "logins", "commands", "has_build")
        self._shell = {"settings": settings, **{name: getattr(shell, name) for name in shared}}
        own = dict(search.resources)
        needs = {
            "num_cpus": own.pop("CPU", _SOME_CPU),
            "num_gpus": own.pop("GPU", 0),
            "resources": own | _ONE_A_NODE,
        }
        self._options: dict[bool, Mapping[str, Any]] = {True: needs, False: {"num_cpus": _SOME_CPU}}
        # By whether they measure. Each is under a reference that is ready once Ray has found it a node.
        self._idle: dict[bool, dict[Any, Any]] = {True: {}, False: {}}
        self._lent: dict[bool, set[Any]] = {True: set(), False: set()}
        self._waiting = {True: 0, False: 0}
        self._all: list[Any] = []
        self._lock = threading.Lock()
        nodes = [node["Resources"] for node in self._ray.nodes() if node["Alive"]]
        wanted = {
            **search.resources,
            "CPU": search.resources.get("CPU", 0) + _SOME_CPU * (search.parallel + 1),
        }
        self.benches = sum(all(node.get(name, 0) >= n for name, n in wanted.items()) for node in nodes)

    def borrow(self, measures: bool) -> Any:
        """Whichever station is free first. There is one, idle or on order, for each checkout that waits."""
        idle, deadline = self._idle[measures], time.monotonic() + PLACING_SECONDS
        with self._lock:
            self._waiting[measures] += 1
            if len(idle) < self._waiting[measures]:
                actor = self._ray.remote(Station).options(
                    **self._options[measures], scheduling_strategy="SPREAD"
                )
                self._all.append(new := actor.remote(self._shell))
                idle[new.trees.remote()] = new
        try:
            while time.monotonic() < deadline:
                with self._lock:
                    if ready := self._ray.wait([*idle], timeout=0)[0]:
                        self._lent[measures].add(station := idle.pop(ready[0]))
                        return station
                    if measures and self._lent[measures]:  # a long measurement in another lane is no outage
                        deadline = time.monotonic() + PLACING_SECONDS
                time.sleep(0.05)
                self._check()
        finally:
            with self._lock:
                self._waiting[measures] -= 1
        raise Outage("no node of the Ray cluster is free")

    def give_back(self, station: Any, measures: bool) -> None:
        with self._lock:
            self._lent[measures].remove(station)
            self._idle[measures][station.trees.remote()] = station

    def discard(self, station: Any, measures: bool) -> None:
        self._lent[measures].remove(station)
        self._ray.kill(station)

    def result(self, pending: Any) -> Any:
        while not self._ray.wait([pending], timeout=0.1)[0]:
            self._check()
        try:
            return self._ray.get(pending)
        except self._ray.exceptions.RayTaskError as error:
            if isinstance(error.cause, InputError | Unusable | CallFailed):
                raise error.cause from None
            raise Outage(f"a Ray node failed: {error.cause!r}") from None
        except self._ray.exceptions.RayError as error:
            raise Outage(f"a Ray node was lost: {str(error).strip().splitlines()[-1]}") from None

    def close(self) -> None:
        for station in self._all:
            self._ray.kill(station)


class RemoteCheckout(Elsewhere):
    """Its commands run in a station's copy. Its own files are only for the job's Python to read."""

    def __init__(self, path: Path, store: Store, base: Tree, cluster: Cluster, *, measures: bool) -> None:
        super().__init__(path, store, UntrackedFiles(path, path))
        self._base, self._cluster, self._measures = base, cluster, measures
        self._station: Any = None
        self._tree, self._is_sent = base, False
        self._ran: list[tuple[Any, ...]] = []  # since the last reset
        self._touched: list[str] = []
        self._created: list[str] = []
        self._snapshot: Tree | None = None
        self._lock = threading.Lock()

    def reset(self, tree: Tree, commit: str, *layers: object, **more: object) -> None:
        super().reset(tree, commit)
        self._tree, self._is_sent, self._snapshot = tree, False, None
        self._ran, self._touched, self._created = [], [], []

    def _ask(self, method: str, *arguments: Any) -> Any:
        try:
            return self._cluster.result(getattr(self._station, method).remote(*arguments))
        except (Outage, Halt) as reason:  # ending a station is also how its command is ended
            log.info("%s: %s", self.path.name, reason)
            self._cluster.discard(self._station, self._measures)
            self._station, self._is_sent = None, False
            raise

    def run(self, *arguments: Any) -> Finished:
        with self._lock:
            self._station = self._station or self._cluster.borrow(self._measures)
            if not self._is_sent:
                base, tree = self._base.checked_out.sha, self._tree.checked_out.sha
                pack = packed(self.store, [base, tree], self._ask("trees"))
                exclusions = (self.store.directory / "info/exclude").read_bytes()
                self._ask("lay", pack, base, tree, exclusions, self.plan)
                for earlier in self._ran:  # on another node now, and a guard needs what the metric built
                    self._ask("run", *earlier)
                self._is_sent = True

            arguments = tuple(map(self._for_station, arguments))
            reply: tuple[Finished, list[str], list[str]] = self._ask("run", *arguments)
            done, self._touched, self._created = reply
            self._ran.append(arguments)
            return done

    def _for_station(self, argument: object) -> object:
        if not (isinstance(argument, Trust) and (folder := argument.history)):
            return argument
        paths = [folder / "index.tsv", *folder.glob("[0-9]*/[!.]*"), *folder.glob("witnesses/**/*")]
        files = {str(path.relative_to(folder)): path.read_bytes() for path in paths if path.is_file()}
        return replace(argument, history=self._ask("remember", files))

    def touched(self) -> list[str]:
        return self._touched

    def created(self) -> list[str]:
        return self._created

    def snapshot(self, is_wanted: Callable[[str], bool]) -> Tree:
        if not self._ran:
            return Tree(self.store, self._tree.checked_out.sha)
        if not self._snapshot:
            sha, pack = self._ask("snapshot", set(filter(is_wanted, self.created())))
            self.store.git("index-pack", "--stdin", stdin=pack)
            self._snapshot = Tree(self.store, sha)
        return self._snapshot

    def give_back(self) -> None:
        if self._station:
            self._cluster.give_back(self._station, self._measures)
        self._station, self._is_sent = None, False
