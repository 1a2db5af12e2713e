"""Find the config file that applies in a folder, and tell which tool it was written for."""

import os
import re
from contextlib import suppress
from pathlib import Path

from hillgraph.formats.configs.hs_loop import LOOKS_LIKE as HS_LOOP
from hillgraph.runtime.errors import InputError
from hillgraph.runtime.text.files import read_text

_USUAL = (
    *("hillgraph.yaml", "hillgraph.yml", "scalar-loop.yaml", "scalar-loop.yml"),
    *("hacker.config.yaml", "hacker.config.yml", "hacker.config.json", "hacker.config.ts"),
    *("program.md", "lab/autoresearch/program.md", "plan.md"),
)


def config_in(folder: Path) -> Path | None:
    for path in (folder / name for name in _USUAL):
        if path.is_file():
            return path
    for path in sorted([*folder.glob("*.txt"), *folder.glob("*loop*.md")]):
        with suppress(InputError):  # it is no text
            is_short = path.is_file() and path.stat().st_size < 20_000
            if is_short and HS_LOOP.search(read_text(path, legacy=True)):
                return path
    return None


def _is_surely_one(path: Path) -> bool:
    """A stray plan.md, or notes that say `Verify:`, must not hide a config in a folder above."""
    if path.name == "plan.md":
        return path.with_name("contract.md").is_file()
    if path.suffix not in (".md", ".txt"):
        return True
    return bool(re.search(r"(?im)^\W*(scope\W*:|hs:loop|.*mutable surface)", read_text(path, legacy=True)))


def locate(repo: Path, start: str, file: str | None) -> Path:
    """The named file, or else the nearest config, from the folder `start` up to the repository's root."""
    folders = [repo / folder for folder in (Path(start), *Path(start).parents)]
    if file:
        paths = [Path(os.path.abspath(folder / Path(file).expanduser())) for folder in folders]
        return next(filter(Path.exists, paths), paths[0])
    if found := list(filter(None, map(config_in, folders))):
        return next((path for path in found if path.parent == repo or _is_surely_one(path)), found[0])
    where = f"{folders[0]}, like each folder above it," if start else repo
    raise InputError(f"{where} holds no hillgraph.yaml. Write one with `hillgraph init`, or name a file.")


def tool_of(path: Path, text: str) -> str:
    name = path.name.lower()
    if name.startswith("hacker.config"):
        return "hacker"
    is_yaml = name.endswith((".yaml", ".yml"))
    if "promptfooconfig" in name or (is_yaml and re.search(r"(?m)^(providers|defaultTest):", text)):
        return "promptfoo"
    if name in ("prd.json", "tasks.md", "tasks.json") or (
        name.endswith(".json") and re.search(r'(?i)"user_?stories"', text)
    ):
        return "easyharness"
    if name.endswith((".yaml", ".yml", ".json")):
        return "scalar-loop" if name.startswith("scalar-loop") else "hillgraph"
    if name == "program.md" or re.search(r"(?im)^#+\s*mutable surface", text):
        return "lab"
    if re.search(r"(?im)^#+[^\w\n]*task\b", text):
        return "easyharness"
    has_keys = not name.endswith("plan.md") and re.search(r"(?im)^(goal|scope)\s*:", text)
    return "hs:loop" if HS_LOOP.search(text) or has_keys or not name.endswith(".md") else "easyharness"
