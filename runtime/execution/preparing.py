"""Make a checkout ready for its commands: its files, what `workspace.setup` installs, and the build.

The setup and the build each run once for a given set of inputs. What they write is saved as a layer, and
restored from then on. The final comparison uses no earlier layer: it makes both of its sides from scratch.
"""

import hashlib
import threading
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from hillgraph.runtime.errors import CallFailed, InputError
from hillgraph.runtime.execution import installers
from hillgraph.runtime.execution.lacking import Examiner
from hillgraph.runtime.execution.shell import Elsewhere, Shell
from hillgraph.runtime.execution.trust import installer
from hillgraph.runtime.execution.units import Command
from hillgraph.runtime.git.checkout import Checkout, InPlace
from hillgraph.runtime.git.layers import Layer, Layers
from hillgraph.runtime.git.store import ABSENT, Entry, Tree
from hillgraph.runtime.git.untracked_files import VENVS, within
from hillgraph.runtime.text.files import clip
from hillgraph.runtime.text.globs import matches, matching
from hillgraph.runtime.text.masking import mask

DEPENDENCY_FILES = (
    "**/{pyproject.toml,setup.py,setup.cfg,Pipfile,*requirements*.{txt,in},requirements/*,constraints*.txt}",
    "**/{package.json,package-lock.json,npm-shrinkwrap.json,pnpm-*.yaml,bun.lockb,deno.json,*.lock}",
    "**/{Cargo.toml,go.mod,go.sum,Gemfile,*.gemspec,composer.json,mix.exs,pom.xml,*.gradle,*.gradle.kts}",
    "**/{environment.y*ml,pixi.toml,conanfile.*,vcpkg.json,*.csproj,Package.swift}",
)
# Compile bytecode and fix timestamps, so that installs import equally fast and their files deduplicate.
_ALIKE = (
    'export UV_COMPILE_BYTECODE="${UV_COMPILE_BYTECODE-1}" SOURCE_DATE_EPOCH="${SOURCE_DATE_EPOCH-315532800}"'
)


@dataclass(frozen=True)
class Plan:
    """What a checkout is laid out for."""

    measures: bool = False
    keeps_cache: bool = False  # an agent's own, which no measurement ever sees
    build: str | None = None
    parent: str = ""  # the checked-out tree whose cache the build starts from
    is_clean: bool = False  # no cache at all, and nothing that was made earlier in the run
    is_first: bool = False  # the baseline is still being measured
    is_probe: bool = False  # a tree that is broken on purpose
    is_on_trial: bool = False  # a build that fails is not tried again


@dataclass(frozen=True)
class _Order:
    """One request to lay a tree out."""

    checkout: Checkout
    base: Tree
    tree: Tree
    commit: str
    plan: Plan

    @property
    def is_base(self) -> bool:
        return self.tree.sha == self.base.sha

    @property
    def pinned(self) -> str:
        """Ends the names of the baseline's layers, which are never dropped."""
        return self.base.checked_out.sha


class Preparer:
    def __init__(
        self, shell: Shell, layers: Layers, *, installs: bool = False, examiner: Examiner | None = None
    ) -> None:
        self._shell, self._layers, self._settings, self._examiner = shell, layers, shell.settings, examiner
        self._installs = installs  # without `workspace.setup`, by the command that a tree's files call for
        self._failures: dict[str, str] = {}  # by the layer that was to be made
        self._setting_up = threading.Lock()
        self._uncached: dict[Checkout, tuple[_Order, Layer | None]] = {}  # see `measured`
        self._final = ""  # ends the names of the layers that the final comparison under way has made

    def lay(self, checkout: Checkout, base: Tree, tree: Tree, commit: str, plan: Plan) -> None:
        """Raises `CallFailed` if this tree cannot be set up or built."""
        order = _Order(checkout, base, tree, commit, plan)
        self._shell.wipe(checkout)
        self._uncached.pop(checkout, None)
        if not plan.keeps_cache:  # the baseline's caches may hold what was compiled from hidden files
            checkout.caches.restore(self._layers.get(f"caches-{order.pinned}") if plan.measures else None)
        self._final = (self._final or uuid.uuid4().hex) if plan.is_clean else ""
        if isinstance(checkout, Elsewhere):
            checkout.reset(tree, commit)
            checkout.plan = plan
        elif isinstance(checkout, InPlace):
            checkout.reset(tree, commit)
            if plan.build:
                self._run("the build", plan.build, order)
        else:
            made = self._set_up(order)
            built = self._built(order, made) if plan.measures else None
            checkout.reset(tree, commit, made, built, self._settings.cache if plan.keeps_cache else ())

    def keep_caches(self, checkout: Checkout, base: Tree) -> None:
        """Save the compiler and package caches that the baseline left. Each later sample starts with them."""
        pinned = base.checked_out.sha
        with self._layers.lock:
            self._layers.extend(f"caches-{pinned}", checkout.caches.changes(self._layers), pinned)

    def measured(self, checkout: Checkout, base: Tree, *, trusted: bool) -> None:
        """`trusted`: only the user's own code ran, so what it cached in `.venv` and the like may stay."""
        files, pinned = checkout.untracked_files, base.checked_out.sha
        with self._layers.lock:
            order, earlier = self._uncached.pop(checkout, (None, None))
            if order:  # with no build of its own, a tree's cache is what its first measurement left
                layer = self._written(order, earlier).only(self._settings.cache)
                self._layers.save(f"built-{order.tree.checked_out.sha}", layer, pinned)
            elif trusted and not self._final and (roots := files.roots):
                # What was cached beside a setup's files would favour the baseline over a tree with its own.
                made = self._layers.get(f"setup-{pinned}") or Layer()
                roots = [*{*roots} - {within(path, roots) for path in made.files}]
                written = files.changes(self._layers) if roots else {}
                new = {path: copy for path, copy in written.items() if within(path, roots)}
                self._layers.extend(f"warm-{checkout.path.name}-{pinned}", new, pinned)

    def _run(self, what: str, command: str, order: _Order) -> None:
        unit, trust = Command("", command), installer(self._shell.users_environment)
        output, lacks = self._shell.measure(unit, order.checkout, trust), ""
        if self._examiner and order.plan.is_first and order.tree == order.base:
            output = self._examiner.examined(unit, order.checkout, output, trust)
            lacks = self._examiner.findings.get(command, "")
        self._shell.wipe(order.checkout)
        if not output.ok:
            said = clip(mask(output.text + output.stderr), 1500)
            raise CallFailed(f"{what} {output.ending}\n{said}\n{lacks}".strip())

    def _set_up(self, order: _Order) -> list[Layer]:
        """What the baseline's measurements cached in the user's files, and what is installed for the tree."""
        plan, made = order.plan, None
        if order.is_base or (self._settings.setup and not plan.is_clean):
            try:
                made = self._installed(replace(order, tree=order.base), None)
            except CallFailed as failure:
                ending, _, said = str(failure).partition("\n")
                raise InputError(f"{ending}. Fix it.\n{said}") from None
        try:
            made = (not order.is_base and self._installed(order, made)) or made
        except CallFailed:
            if plan.is_probe:  # the metric itself has to notice
                return []
            if plan.measures:  # an agent can still mend it, with the baseline's packages
                raise
        warm = self._layers.get(f"warm-{order.checkout.path.name}-{order.pinned}")
        if warm and (made or plan.is_clean):  # Python checks bytecode against its source
            warm = warm.only(["**/*.pyc"])
        return [layer for layer in (warm, made) if layer]

    def _installed(self, order: _Order, baseline: Layer | None) -> Layer | None:
        """The layer of a tree's setup, which runs unless an earlier one had the same inputs."""
        setup, plan, checkout, tree = self._settings.setup, order.plan, order.checkout, order.tree
        # Through a link, an install would reach the user's own packages.
        linked = {Path(link).name for link in checkout.untracked_files.links} & {*VENVS, "node_modules"}
        if not (setup or (self._installs and not linked and not plan.is_probe)):
            return None
        changes, commit = order.base.changes(tree), order.commit
        manifests = matching(DEPENDENCY_FILES, (entry.path for entry in changes))
        if not (command := setup or installers.detected(order.base, tree, manifests)):
            return None
        if plan.is_probe and changes:  # with a broken manifest it would fail, whatever the metric reads
            changes = [entry for entry in changes if entry.path not in manifests]
            commit = tree.store.commit(tree.sha, commit, "Broken on purpose")  # a setup may install HEAD

        def name_for(read: Sequence[str]) -> str:
            if self._final or order.is_base:
                return f"setup-{tree.checked_out.sha}{self._final}"
            return f"setup-{_inputs_digest(order.base, changes, read)}"

        with self._setting_up:
            for name, earlier in self._layers.named("setup-").items():
                if name == name_for(earlier.read) and (layer := self._layers.get(name)):
                    return layer
            name = name_for(read := baseline.read if baseline else [])
            if name in self._failures and changes and (not plan.measures or (setup and plan.is_on_trial)):
                raise CallFailed(self._failures[name])
            checkout.reset(tree, commit)
            what = "`workspace.setup`" if setup else "installing the packages"
            try:
                opened = checkout.read_by(tree, lambda: self._run(what, f"{_ALIKE}\n{command}", order))
            except CallFailed as failure:
                self._failures[name] = str(failure)
                raise
            checkout.untracked_files.made = roots = checkout.untracked()
            with self._layers.lock:
                layer = Layer(roots, checkout.untracked_files.changes(self._layers))
                read = sorted({*read, *opened, *checkout.copied_to(tree, layer)}) if setup else []
                return self._layers.save(name_for(read), replace(layer, read=read), order.pinned)

    def _built(self, order: _Order, made: Sequence[Layer]) -> Layer | None:
        """The tree's build. With `workspace.cache`, it starts from its parent's cache or the baseline's."""
        plan, sha = order.plan, order.tree.checked_out.sha
        cache = () if plan.is_clean else self._settings.cache
        if not (plan.build or cache):
            return None

        def find(sha: str) -> Layer | None:
            clean = self._layers.get(f"clean-{sha}{self._final}")
            return clean or (self._layers.get(f"built-{sha}") if cache else None)

        if own := find(sha):
            return own
        earlier = (find(plan.parent) or find(order.pinned)) if cache else None
        earlier = earlier and earlier.only(cache)
        if not plan.build:
            if not plan.is_probe:
                self._uncached[order.checkout] = order, earlier
            return earlier
        name = f"{'built' if earlier and earlier.files else 'clean'}-{sha}{self._final}"
        if plan.is_on_trial and name in self._failures:
            raise CallFailed(self._failures[name])
        order.checkout.reset(order.tree, order.commit, made, earlier)
        try:
            self._run("the build", plan.build, order)
        except CallFailed as failure:
            if plan.is_probe:  # the metric itself has to notice
                return None
            self._failures[name] = str(failure)
            raise
        with self._layers.lock:
            return self._layers.save(name, self._written(order, earlier), order.pinned)

    def _written(self, order: _Order, earlier: Layer | None) -> Layer:
        """All that was written since the checkout was laid out, on top of the cache that it started from."""
        checkout = order.checkout
        checkout.untracked_files.built = roots = [*checkout.untracked(), *checkout.touched()]
        files = (earlier or Layer()).files | checkout.untracked_files.changes(self._layers)
        return Layer(roots, files, checkout.dates(order.tree))


def _inputs_digest(base: Tree, changes: Sequence[Entry], read: Sequence[str]) -> str:
    """Hash the changes that affect a setup: to manifests, to files it read, and new files beside those."""
    sources = {*read} - {*matching(DEPENDENCY_FILES, read)}
    folders = {str(folder) for path in sources for folder in PurePosixPath(path).parents}

    def is_input(entry: Entry) -> bool:
        if entry.path in sources or matches(DEPENDENCY_FILES, entry.path):
            return True
        above = filter(base.has_folder, map(str, PurePosixPath(entry.path).parents))
        return entry.old_mode == ABSENT and next(above, ".") in folders

    inputs, pinned = [*filter(is_input, changes)], base.checked_out.sha
    return hashlib.sha256(ascii([pinned, inputs]).encode()).hexdigest() if inputs else pinned
