"""What a run reaches outside itself: the shell, search providers, a cluster and other servers."""

import threading
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from pathlib import Path

from hillgraph.engine.run.run import Run
from hillgraph.jobs.protocol import Policy
from hillgraph.runtime.agents import presets
from hillgraph.runtime.evidence.search import Search
from hillgraph.runtime.execution.cluster import Cluster
from hillgraph.runtime.execution.lacking import Examiner
from hillgraph.runtime.execution.preparing import Preparer
from hillgraph.runtime.execution.shell import Shell
from hillgraph.runtime.git.layers import Layers
from hillgraph.runtime.llm.remote import RemoteWorkers
from hillgraph.runtime.settings import Actor


class Services:
    """Each is made when it is first used, so that preflight can report one that cannot be."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self._turn = threading.Lock()

    @property
    def turn(self) -> AbstractContextManager[object]:
        """To run measured code. Lanes with checkouts of their own may still share a port or a database."""
        return (
            self._turn if self._policy.own_benches and not self.run.config.search.cluster else nullcontext()
        )

    @cached_property
    def _policy(self) -> Policy:
        return self.run.job.policy if self.run.has_job else Policy()

    @property
    def actors(self) -> list[tuple[str, Actor | None]]:
        """Everyone whom the run may call, by role."""
        models, rungs = self.run.models, range(max(len(self.run.config.models.ladder), 1))
        mutators = [("mutator", models.actor("mutator", rung)) for rung in rungs]
        challengers = [("challenger", named)] if (named := models.challenger()) else []
        return [*mutators, *challengers, *((role, models.actor(role)) for role in self._policy.roles)]

    @cached_property
    def shell(self) -> Shell:
        run, settings = self.run, self.run.config.workspace
        keys = [actor.api_key_env for _, actor in self.actors if actor and actor.api_key_env]
        outside = [Path(path) for path in run.hidden if Path(path).is_absolute()]
        hidden = [path for path in outside if len(path.parts) > 2 and path.exists()]
        logins = presets.every_place(settings.env)
        commands = [*(run.job.commands().values() if run.has_job else ()), settings.setup or ""]
        commands += [actor.command for _, actor in self.actors if actor and actor.command]
        return run.shell(keys, hidden, logins, commands, bool(self._policy.build))

    @cached_property
    def examiner(self) -> Examiner:
        start = self.run.history.start
        return Examiner(self.shell, is_users=not (start.fork or start.rival or self.run.host.is_aside))

    @cached_property
    def preparer(self) -> Preparer:
        layers = Layers(self.run.dir / "layers")
        return Preparer(self.shell, layers, installs=self._policy.installs, examiner=self.examiner)

    @cached_property
    def search(self) -> Search | None:
        run, explore, tools = self.run, self.run.config.explore, self.run.host.search_tools
        if explore.enabled and (tools or any(each.type != "local_memory" for each in explore.providers)):
            return Search(explore, run.repo, run.dir / "search", tools, run.hidden)
        return None

    @cached_property
    def cluster(self) -> Cluster | None:
        if not self.run.config.search.cluster or self.run.config.workspace.in_place:
            return None
        cluster = Cluster(self.run.config.search, self.shell)
        self.run.lease.on_close(cluster.close)
        return cluster

    @cached_property
    def remote(self) -> RemoteWorkers | None:
        return RemoteWorkers(urls) if (urls := self.run.config.workers.url) else None
