"""The directories that are laid out from a run's private clone, for agents to work in and to measure in."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from hillgraph.engine.run.run import Run
from hillgraph.engine.run.services import Services
from hillgraph.runtime.execution.cluster import RemoteCheckout
from hillgraph.runtime.execution.preparing import Plan
from hillgraph.runtime.git import untracked_files
from hillgraph.runtime.git.checkout import Checkout, InPlace
from hillgraph.runtime.git.store import Store, Tree


@dataclass
class Checkouts:
    run: Run
    services: Services
    lane: int = 0
    shared: Checkout | None = None  # the measuring directory, in which the lanes of one machine take turns

    def _checkout(self, name: str, store: Store, hidden: Sequence[str]) -> Checkout:
        run, settings, start = self.run, self.run.config.workspace, self.run.workspace.working.start
        path, lacking = run.dir / name, [*start.vacant, *start.linked]
        files = untracked_files.plan(
            self.run.repository, settings, run.tree(run.base), path, hidden, start.submodules, lacking
        )
        return Checkout(path, store, files)

    def _named(self, name: str) -> str:
        return f"{name}-{self.lane}" if self.lane else name

    @cached_property
    def _shown_base(self) -> Tree:
        return self.run.workspace.visible(self.run.tree(self.run.base), self.run.hidden)

    def _export(self, name: str, *, remote: bool) -> Checkout:
        name, export = self._named(name), self.run.workspace.export
        if remote and (cluster := self.services.cluster):
            return RemoteCheckout(self.run.dir / name, export, self._shown_base, cluster, measures=False)
        return self._checkout(name, export, self.run.hidden)

    @cached_property
    def edit(self) -> Checkout:
        """A chat model's tools work on this machine."""
        mutators = (actor for role, actor in self.services.actors if role == "mutator")
        return self._export("edit", remote=all(actor and actor.command for actor in mutators))

    @cached_property
    def answer(self) -> Checkout:
        """For a worker that is a command."""
        is_remote = isinstance(self.edit, RemoteCheckout)
        return self._export("edit-answers", remote=False) if is_remote else self.edit

    @cached_property
    def work(self) -> Checkout:
        """One directory serves every measurement, so that candidate and incumbent run from like places."""
        base, clone = self.run.tree(self.run.base), self.run.workspace.clone
        if self.run.config.workspace.in_place:
            return InPlace(self.run.repository, clone, base, self.run.warn)
        if cluster := self.services.cluster:
            return RemoteCheckout(self.run.dir / self._named("work"), clone, base, cluster, measures=True)
        return self.shared or self._checkout(self._named("work"), clone, ())

    @cached_property
    def challenge(self) -> Checkout:
        """Apart from the mutator's, so that neither finds what the other left."""
        return self._export("edit-challenge", remote=False)

    @cached_property
    def disposable(self) -> Checkout:
        """Where witnesses run, which is never the user's own checkout."""
        in_place = self.run.config.workspace.in_place
        return self._checkout("work", self.run.workspace.clone, ()) if in_place else self.work

    def lay_export(
        self,
        checkout: Checkout,
        tree: Tree,
        *,
        keeps_cache: bool = False,
        parent: str | None = None,
        more: dict[str, bytes] | None = None,
    ) -> Tree:
        """Put `tree` and `more` files there, as a repository with no history or hidden paths."""
        shown = self.run.workspace.visible(tree, self.run.hidden)
        shown = shown.with_files(more) if more else shown
        commit = self.run.workspace.export.commit(shown.sha, parent, "The project as it stands")
        self.services.preparer.lay(checkout, self._shown_base, shown, commit, Plan(keeps_cache=keeps_cache))
        return shown
