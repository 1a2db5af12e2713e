"""A run's private clone, and the two directories laid out from it: one to edit in, one to measure in."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from hillgraph.engine.run import Run
from hillgraph.engine.services import Services
from hillgraph.runtime.errors import InputError
from hillgraph.runtime.git import untracked_files
from hillgraph.runtime.git.checkout import Checkout, InPlace
from hillgraph.runtime.git.store import Store, Tree
from hillgraph.runtime.git.user_repo import Repository
from hillgraph.runtime.git.workspace import Workspace
from hillgraph.runtime.text.files import clip
from hillgraph.runtime.text.masking import mask


@dataclass
class Checkouts:
    run: Run
    repository: Repository
    workspace: Workspace
    services: Services

    def _checkout(self, name: str, store: Store, hidden: Sequence[str], base: Tree) -> Checkout:
        run, settings, start = self.run, self.run.config.workspace, self.workspace.working.start
        path, lacking = run.dir / name, [*start.vacant, *start.linked]
        files = untracked_files.plan(
            self.repository, settings, run.tree(run.base), path, hidden, start.submodules, lacking
        )
        return Checkout(path, store, files, (base, self._set_up) if settings.setup else None)

    def _set_up(self, checkout: Checkout) -> None:
        output = self.services.shell.measure(self.run.config.workspace.setup or "", checkout)
        if not output.ok:
            said = clip(mask(output.text + output.stderr), 1500)
            raise InputError(f"`workspace.setup` {output.ending}. Fix it.\n{said}")
        files = checkout.untracked_files
        files.made = [path for path in checkout.untracked() if path not in files.roots]

    @cached_property
    def edit(self) -> Checkout:
        shown = self.workspace.visible(self.run.tree(self.run.base), self.run.hidden)
        return self._checkout("edit", self.workspace.export, self.run.hidden, shown)

    @cached_property
    def work(self) -> Checkout:
        """One directory serves every measurement, so that candidate and incumbent run from like places."""
        base = self.run.tree(self.run.base)
        if self.run.config.workspace.in_place:
            return InPlace(self.repository, self.workspace.clone, base, self.run.warn)
        return self._checkout("work", self.workspace.clone, (), base)

    def lay_for_editing(self, tree: Tree) -> Tree:
        """Put `tree` in the edit directory, as a one-commit repository without the hidden paths."""
        shown = self.workspace.visible(tree, self.run.hidden)
        self.services.shell.wipe(self.edit)
        self.edit.reset(shown, self.workspace.export.commit(shown.sha, None, "The project as it stands"))
        return shown
