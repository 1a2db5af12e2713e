"""Put a run's parts together from its folder. A node gets only those that its signature names."""

import copy
import threading
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from hillgraph.engine.deliver.publisher import Publisher
from hillgraph.engine.measure.checkouts import Checkouts
from hillgraph.engine.measure.executor import Executor
from hillgraph.engine.mutate.memory import Memory
from hillgraph.engine.run.host import Host
from hillgraph.engine.run.lease import Lease
from hillgraph.engine.run.run import Run
from hillgraph.engine.run.services import Services
from hillgraph.engine.run.team import Team
from hillgraph.runtime.errors import Interrupted
from hillgraph.runtime.journal.values import Stop

STOPPED = Stop(reason="interrupted", detail=Interrupted().detail)
_open: dict[Path, "OpenRun"] = {}
opened = _open.get  # for whoever handles a signal


class OpenRun:
    """It holds the run's lock until its `lease` is closed."""

    has_breakpoints = False  # inside an attempt

    def __init__(self, folder: Path, host: Host) -> None:
        self.lease = lease = Lease(folder)
        try:
            self.run = run = Run(lease, host)
            self.services = Services(run)
            self.checkouts = Checkouts(run, self.services)
            self.executor = Executor(self.checkouts)
            self.memory, self.publisher = Memory(run), Publisher(run)
            if run.config.workspace.in_place:
                run.meter.folders.append(run.repo)
                self.checkouts.work.release()  # a killed run may have left a candidate there
                lease.on_close(self.checkouts.work.release)
        except BaseException:
            lease.close()
            raise
        self._lanes, self._lock = {0: self}, threading.Lock()
        _open[folder] = self
        lease.on_close(_open.pop, folder)

    @cached_property
    def team(self) -> Team:
        is_apart = self.run.config.search.cluster or (self.run.has_job and self.run.job.policy.own_benches)
        return Team(self.run.config.search.parallel if is_apart else 1, self.run.meter.check)

    def for_lane(self, lane: int) -> "OpenRun":
        """The same parts, but for a directory to edit in and the measurement under way."""
        with self._lock:  # so that what the lanes share is made once
            _ = self.services.preparer, self.team
            shared = None if self.services.cluster or self.run.job.policy.own_benches else self.checkouts.work
            if lane not in self._lanes:
                parts = self._lanes[lane] = copy.copy(self)
                parts.checkouts = replace(self.checkouts, lane=lane, shared=shared)
                parts.executor = Executor(parts.checkouts)
            return self._lanes[lane]

    def abandon(self, why: Stop = STOPPED) -> None:
        """Leave the run resumable, without waiting for its step. Safe from any thread."""
        self.lease.stopping.set()
        with suppress(Exception):  # the step may be anywhere, even before the journal's first record
            self.publisher.publish(None if self.run.history.finished else why)
        self.lease.close()
