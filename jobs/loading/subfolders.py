"""Monorepos: rewrite a config's paths and commands so that they start at the repository's root.

A config in `packages/api` may say `src/**` or `packages/api/src/**`. The tracked files show which is meant,
and the code after loading sees only the second form.
"""

import os
import posixpath
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path, PurePosixPath

from hillgraph.formats.skills.results import SKILL_PATH
from hillgraph.jobs.config import Config
from hillgraph.jobs.contract.source import mentions
from hillgraph.jobs.loading import keys
from hillgraph.jobs.skills.catalog import is_skill_file, own_globs
from hillgraph.runtime.agents.command import preset_of
from hillgraph.runtime.errors import InputError
from hillgraph.runtime.execution.commandline import entering, path_words
from hillgraph.runtime.git.user_repo import Repository
from hillgraph.runtime.logs import Logger
from hillgraph.runtime.text.globs import literal, matching, under

# A plan in such a folder describes the code above it.
_FOR_DOCUMENTS = re.compile(r"(^|/)(docs?|plans?|specs?|ralph|tasks|openspec|stories|\.[^/]+)(/|$)")


@dataclass
class _Places:
    """The folders that a config's paths may start from: its own, and each above it. "" is the root."""

    repo: Path
    folders: list[str]  # the likeliest first

    @cached_property
    def files(self) -> list[str]:
        return Repository(self.repo).git.paths("ls-files") if (self.repo / ".git").exists() else []

    @cached_property
    def _known(self) -> set[str]:
        return {*self.files, *(str(above) for file in self.files for above in PurePosixPath(file).parents)}

    def holds(self, folder: str, path: str) -> bool:
        """Whether the path or glob, taken from this folder, matches something that is tracked."""
        if re.search(r"[*?{\\]", path):
            return bool(matching([under(folder, path)], self.files))
        return posixpath.normpath(posixpath.join(folder, path.lstrip("/"))) in self._known

    def is_spelt_out(self, path: str) -> bool:
        """Whether it begins with one of the folders, as in `packages/api/src`, and so starts at the root."""
        path = re.sub(r"^!?\.?/?(?<!\.)", "", path).replace("\\", "")
        opening = (folder for folder in self.folders if folder and f"{path}/".startswith(f"{folder}/"))
        return any(not self.holds(folder, path) for folder in opening)

    def fitting(self, paths: Sequence[str]) -> list[str]:
        if any(map(self.is_spelt_out, paths)):
            return [""]
        return [folder for folder in self.folders if any(self.holds(folder, path) for path in paths)]

    def path(self, folder: str, path: str) -> str:
        stays = not folder or path.startswith(("/", "~")) or self.is_spelt_out(path)
        return path if stays else posixpath.normpath(posixpath.join(folder, path))

    def glob(self, folder: str, glob: str) -> str:
        outside = glob.startswith("/") and len(Path(glob).parts) > 2 and os.path.exists(glob)
        stays = self.is_spelt_out(glob) or (outside and not self.holds(folder, glob))
        return glob if stays else under(folder, glob)

    def command(self, folder: str, command: str) -> str:
        if not folder or any(map(self.is_spelt_out, path_words(command))):
            return command
        root = posixpath.relpath(".", folder)
        return entering(folder, self.repo, command.replace(SKILL_PATH, f"{root}/{SKILL_PATH}"))

    def function(self, folder: str, function: str) -> str:
        source, _, name = function.rpartition(":")
        file = source if source.endswith(".py") else f"{source.replace('.', '/')}.py"
        return f"{self.path(folder, file)}:{name}" if folder and self.holds(folder, file) else function


def anchor(config: Config, repo: Path, start: str) -> None:
    """`start` is the folder where the user stands. It decides between readings that both fit."""
    file = PurePosixPath(config.origin.path or "/")
    home = PurePosixPath(start) if file.is_absolute() else file.parent
    folders = [str(each) if each.name else "" for each in (home, *home.parents)]
    places = _Places(
        repo, sorted(folders, key=lambda folder: not PurePosixPath(start).is_relative_to(folder))
    )
    folder, workdir = _reading(config, places, start) if home.name else ("", "")
    if folder:
        keys.rewrite(config, keys.GLOBS, partial(places.glob, folder))
        keys.rewrite(config, (*keys.CARRIED, *keys.PATHS), partial(places.path, folder))
        if config.skills and not config.scope:
            inside = (file for file in places.files if file.startswith(f"{folder}/") and is_skill_file(file))
            config.scope = own_globs(inside) or [under(folder, "SKILL.md")]
    if workdir:
        _seal_scorer(config, places, workdir)
        keys.rewrite(config, (*keys.COMMANDS, "notify"), partial(places.command, workdir))
        keys.rewrite(config, keys.FUNCTIONS, partial(places.function, workdir))
    if start or home.name:
        config.origin = config.origin.model_copy(update={"folder": folder, "workdir": workdir})


def _reading(config: Config, places: _Places, start: str) -> tuple[str, str]:
    """The folder that the paths start at, and the one that the commands run in."""
    likeliest, paths = places.folders[0], [glob for glob in config.scope if not glob.startswith("!")]
    commands = keys.values(config, keys.COMMANDS)
    commands += [function.rpartition(":")[0] for function in keys.values(config, keys.FUNCTIONS)]
    if config.prompt:
        paths = [name.partition(":")[0] for name in config.prompt.candidates]
    elif config.skills and not paths:
        paths = ["SKILL.md*"]
    elif config.contract:
        # A plan is found from its config, while the code that it describes may be higher up.
        home = next(iter(places.fitting([config.contract.plan])), likeliest)
        keys.rewrite(config, keys.PLAN_FILES, partial(places.path, home))
        with suppress(InputError):  # the job says what is wrong with its plan
            files, checks = mentions(places.repo, config.contract)
            paths, commands = paths + files, commands + checks
        likeliest = next(folder for folder in places.folders if not _FOR_DOCUMENTS.search(folder))
    named = [path_words(command) for command in commands]
    fits = places.fitting(paths) or places.fitting([word for words in named for word in words])
    folder = workdir = next(iter(fits), likeliest)
    local = [word for words in named if not any(map(places.is_spelt_out, words)) for word in words]
    if (start or folder) and (runs_in := places.fitting(local)) and folder not in runs_in:
        workdir = runs_in[0]  # such as a scope from the root, beside `python bench.py`
    if folder or workdir or start or len(fits) > 1:
        _say(config, folder, workdir, fits[1:])
    return folder, workdir


def _seal_scorer(config: Config, places: _Places, workdir: str) -> None:
    """The skills job seals the files that its scorer names, but looks for them from the root."""
    scorer = config.skills and config.skills.scorer
    files = (places.path(workdir, word) for word in path_words(scorer or ""))
    if seals := [literal(file) for file in files if file in places.files and not is_skill_file(file)]:
        config.harness = config.harness.model_copy(update={"sealed": [*config.harness.sealed, *seals]})


def anchor_actors(config: Config, repo: Path) -> None:
    """Rewrite `local:` model folders and agents' scripts, so that a run can be resumed from anywhere."""
    folder = config.origin.workdir or config.origin.folder
    places = _Places(repo, [folder, ""])
    for value in keys.values(config, keys.ACTORS):
        for actor in value if isinstance(value, list) else [value]:
            if actor.label.startswith("local:"):
                homes = (home / actor.label.removeprefix("local:") for home in (repo / folder, repo))
                actor.name = next((f"local:{path}" for path in homes if path.exists()), actor.name)
            elif folder and actor.command and not preset_of(actor):
                is_local = folder in places.fitting(path_words(actor.command))
                actor.command = places.command(folder if is_local else "", actor.command)


def _say(config: Config, folder: str, workdir: str, others: Sequence[str]) -> None:
    def shown(place: str) -> str:
        return f"{place}/" if place else "the repository's root"

    where = "there" if workdir == folder else f"in {shown(workdir)}"
    text = f"{config.origin.path or 'config'}: paths start at {shown(folder)}, and commands run {where}."
    if others:
        text += f" The paths also fit {shown(others[0])}; to mean that, run hillgraph from there"
        text += " and name this file." if config.origin.path else "."
    Logger(__name__).warning("%s", text)
