"""Make a checkout ready for its commands: its files, what `workspace.setup` installs, and the build.

Each of the two runs once for what it depends on. After that, its files are put back as it left them.
"""

import hashlib
import re
import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from hillgraph.runtime.errors import CallFailed, InputError
from hillgraph.runtime.execution import installers
from hillgraph.runtime.execution.shell import Elsewhere, Shell
from hillgraph.runtime.git.checkout import Checkout, InPlace
from hillgraph.runtime.git.layers import Layer, Layers
from hillgraph.runtime.git.store import Tree
from hillgraph.runtime.git.submodules_and_filters import within
from hillgraph.runtime.git.untracked_files import VENVS
from hillgraph.runtime.text.files import clip
from hillgraph.runtime.text.globs import literal, matches
from hillgraph.runtime.text.masking import mask

DEPENDENCY_FILES = (
    "**/{pyproject.toml,setup.py,setup.cfg,Pipfile,*requirements*.{txt,in},requirements/*,constraints*.txt}",
    "**/{package.json,package-lock.json,npm-shrinkwrap.json,pnpm-*.yaml,bun.lockb,deno.json,*.lock}",
    "**/{Cargo.toml,go.mod,go.sum,Gemfile,*.gemspec,composer.json,mix.exs,pom.xml,*.gradle,*.gradle.kts}",
    "**/{environment.y*ml,pixi.toml,conanfile.*,vcpkg.json,*.csproj,Package.swift}",
)
_LISTED = r"\s(?:-r|--requirements?)[\s=]+(?:\./)?([\w./-]+)"  # pip's list, whatever it is called


@dataclass(frozen=True)
class Plan:
    """What a checkout is laid out for."""

    measures: bool = False
    keeps_cache: bool = False  # an agent's own, which no measurement ever sees
    build: str | None = None
    parent: str = ""  # the checked-out tree whose cache the build starts from
    is_clean: bool = False  # no cache at all, and nothing made from another tree's files
    is_probe: bool = False  # a tree that is broken on purpose
    is_on_trial: bool = False  # a build that fails is not tried again


class Preparer:
    def __init__(self, shell: Shell, layers: Layers, *, installs: bool = False) -> None:
        self._shell, self._layers, self._settings = shell, layers, shell.settings
        self._installs = installs  # without `workspace.setup`, by the command that a tree's files call for
        self._failures: dict[str, str] = {}  # by the layer that was to be made
        self._setting_up = threading.Lock()
        self._uncached: dict[Checkout, tuple[Tree, Layer | None]] = {}  # see `measured`

    def lay(self, checkout: Checkout, base: Tree, tree: Tree, commit: str, plan: Plan) -> None:
        """Raises `CallFailed` if this tree cannot be set up or built."""
        self._shell.wipe(checkout)
        self._uncached.pop(checkout, None)
        if isinstance(checkout, Elsewhere):
            checkout.reset(tree, commit)
            checkout.plan = plan
        elif isinstance(checkout, InPlace):
            checkout.reset(tree, commit)
            if plan.build:
                self._run("the build", plan.build, checkout)
        else:
            made = self._set_up(checkout, base, base if plan.is_probe else tree, commit, plan)
            built = self._built(checkout, base, tree, commit, made, plan) if plan.measures else None
            checkout.reset(tree, commit, made, built, self._settings.cache if plan.keeps_cache else ())

    def measured(self, checkout: Checkout, base: Tree, *, trusted: bool) -> None:
        """`trusted`: only the user's own code ran, so what it cached among the carried files may stay."""
        files, pinned = checkout.untracked_files, base.checked_out.sha
        with self._layers.lock:
            tree, earlier = self._uncached.pop(checkout, (None, None))
            if tree:  # with no build of its own, a tree's cache is what its first measurement left
                layer = self._taken(checkout, tree, earlier).only(self._settings.cache)
                self._layers.save(f"built-{tree.checked_out.sha}", layer, pinned)
            elif trusted and (roots := files.roots):
                new = {p: copy for p, copy in files.changes(self._layers.copy).items() if within(p, roots)}
                if new:
                    old = self._layers.get(name := f"warm-{checkout.path.name}-{pinned}") or Layer()
                    self._layers.save(name, Layer(str(checkout.path), files=old.files | new), pinned)

    def _run(self, what: str, command: str, checkout: Checkout) -> None:
        output = self._shell.measure(command, checkout)
        self._shell.wipe(checkout)
        if not output.ok:
            raise CallFailed(
                f"{what} {output.ending}\n{clip(mask(output.text + output.stderr), 1500)}".strip()
            )

    def _set_up(self, checkout: Checkout, base: Tree, tree: Tree, commit: str, plan: Plan) -> list[Layer]:
        setup, pinned = self._settings.setup, base.checked_out.sha
        patterns = [*DEPENDENCY_FILES, *map(literal, re.findall(_LISTED, setup or ""))]
        # Through a link, an install would reach the user's own packages.
        is_linked = any(
            Path(link).name in (*VENVS, "node_modules") for link in checkout.untracked_files.links
        )
        detects = self._installs and not is_linked
        changes = base.changes(tree) if (setup or detects) and tree.sha != base.sha else []
        paths = {entry.path for entry in changes if matches(patterns, entry.path)}
        if setup and plan.is_clean:  # or the result would run with what was made from the baseline's files
            read = {*self._baselines(setup, checkout, base, commit).read}
            folders = {Path(path).parent for path in read}
            beside = (entry.path for entry in changes if Path(entry.path).parent in folders)
            paths |= read | {path for path in beside if not base.exists(path)}
        if changed := [(entry.path, entry.sha) for entry in changes if entry.path in paths]:
            name = f"setup-{hashlib.sha256(ascii([pinned, changed]).encode()).hexdigest()}"
            if plan.measures and not setup:  # the registry may be back
                self._failures.pop(name, None)
            try:
                if command := setup or installers.detected(base, tree, [path for path, _ in changed]):
                    return [self._installed(name, command, checkout, base, tree, commit)]
            except CallFailed as failure:
                self._failures[name] = str(failure)
                if plan.measures:  # an agent can still mend it, with the baseline's packages
                    raise
        layers = [self._baselines(setup, checkout, base, commit)] if setup else []
        warm = self._layers.get(f"warm-{checkout.path.name}-{pinned}")
        return [*layers, warm] if warm else layers

    def _baselines(self, setup: str, checkout: Checkout, base: Tree, commit: str) -> Layer:
        try:
            return self._installed(f"setup-{base.checked_out.sha}", setup, checkout, base, base, commit)
        except CallFailed as failure:
            ending, _, said = str(failure).partition("\n")
            raise InputError(f"{ending}. Fix it.\n{said}") from None

    def _installed(
        self, name: str, command: str, checkout: Checkout, base: Tree, tree: Tree, commit: str
    ) -> Layer:
        with self._setting_up:
            if layer := self._layers.get(name):
                return layer
            if name in self._failures:
                raise CallFailed(self._failures[name])
            checkout.reset(tree, commit)
            what = "`workspace.setup`" if self._settings.setup else "installing the packages"
            read = checkout.read_by(tree, lambda: self._run(what, command, checkout))
            files = checkout.untracked_files
            files.made = checkout.untracked()
            with self._layers.lock:
                layer = Layer(str(checkout.path), files.made, files.changes(self._layers.copy), read=read)
                return self._layers.save(name, layer, base.checked_out.sha)

    def _built(
        self, checkout: Checkout, base: Tree, tree: Tree, commit: str, made: Sequence[Layer], plan: Plan
    ) -> Layer | None:
        cache = () if plan.is_clean else self._settings.cache
        sha = tree.checked_out.sha
        pinned = base.checked_out.sha
        if not (plan.build or cache):
            return None

        def find(sha: str) -> Layer | None:
            return self._layers.get(f"clean-{sha}") or (self._layers.get(f"built-{sha}") if cache else None)

        if own := find(sha):
            return own
        earlier = (find(plan.parent) or find(pinned)) if cache else None
        earlier = earlier and earlier.only(cache)
        if not plan.build:
            if not plan.is_probe:
                self._uncached[checkout] = tree, earlier
            return earlier
        name = f"{'built' if earlier and earlier.files else 'clean'}-{sha}"
        if plan.is_on_trial and name in self._failures:
            raise CallFailed(self._failures[name])
        checkout.reset(tree, commit, made, earlier)
        try:
            self._run("the build", plan.build, checkout)
        except CallFailed as failure:
            if plan.is_probe:  # the metric itself has to notice
                return None
            self._failures[name] = str(failure)
            raise
        with self._layers.lock:
            return self._layers.save(name, self._taken(checkout, tree, earlier), pinned)

    def _taken(self, checkout: Checkout, tree: Tree, earlier: Layer | None) -> Layer:
        """All that was written since the checkout was laid out, on top of the cache that it started from."""
        files = checkout.untracked_files
        files.built = [*checkout.untracked(), *checkout.touched()]
        written = files.changes(self._layers.copy)
        layer = Layer(str(checkout.path), files.built, written, checkout.dates(tree))
        return replace(layer, files=earlier.files | written) if earlier else layer
