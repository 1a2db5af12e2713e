"""Read what people save, within limits, and write without tearing."""

import codecs
import json
import os
import re
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import yaml

from hillgraph.runtime.errors import InputError

MAX_TEXT_BYTES = 64 * 2**20
MAX_YAML_CHARS = 2**20
MAX_YAML_NODES = 100_000
MAX_DEPTH = 50

_BOMS = {codecs.BOM_UTF8: "utf-8", codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}


def _encoding(data: bytes) -> tuple[bytes, str]:
    return next(((bom, name) for bom, name in _BOMS.items() if data.startswith(bom)), (b"", "utf-8"))


def decode(data: bytes, name: str) -> str:
    """A file's text, with `\\n` line ends and no BOM."""
    bom, encoding = _encoding(data)
    try:
        text = data[len(bom) :].decode(encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{name}:{line}: this is not UTF-8 text. Save the file as UTF-8.") from None
    if "\0" in text:
        raise InputError(f"{name} holds NUL bytes, so it is not UTF-8 text. Save the file as UTF-8.")
    return re.sub("\r\n?", "\n", text)


def encode_like(original: bytes, text: str) -> bytes:
    """Undo `decode` for an edited text: the lines around the edit keep their bytes."""
    bom, encoding = _encoding(original)
    old = re.findall(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+", original[len(bom) :].decode(encoding))
    new = re.findall(r"[^\n]*\n|[^\n]+", text)
    ends = [line[len(line.rstrip("\r\n")) :] for line in old]
    usual = max(("\n", "\r\n", "\r"), key=ends.count)
    unused: dict[str, list[str]] = {}
    for line, end in zip(reversed(old), reversed(ends), strict=True):
        unused.setdefault(line.rstrip("\r\n"), []).append(end or usual)
    lines = [
        line[:-1] + (unused.get(line[:-1]) or [usual]).pop() if line.endswith("\n") else line for line in new
    ]
    return bom + "".join(lines).encode(encoding)


def read_text(path: Path, name: str | None = None) -> str:
    name = name or str(path)
    try:
        with path.open("rb") as file:
            data = file.read(MAX_TEXT_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error.strerror}. Check the path.") from None
    if len(data) > MAX_TEXT_BYTES:
        raise InputError(f"{name} is over the limit of {MAX_TEXT_BYTES >> 20} MB. Use a smaller file.")
    return decode(data, name)


def _bound_yaml(text: str, name: str) -> None:
    """Count nodes as aliases would expand them, before anything is built."""
    sizes: dict[str, int] = {}
    opened: list[tuple[str | None, int]] = []
    total = 0
    for event in yaml.parse(text, yaml.SafeLoader):
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, total))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = opened.pop()
            sizes[anchor or ""] = total - start
        elif isinstance(event, yaml.AliasEvent):
            circular = any(anchor == event.anchor for anchor, _ in opened)
            total += MAX_YAML_NODES if circular else sizes.get(event.anchor or "", 0)
        total += 1
        if total > MAX_YAML_NODES or len(opened) > MAX_DEPTH:
            raise InputError(
                f"{name} is over the limit of {MAX_YAML_NODES:,} values or {MAX_DEPTH} levels, "
                "with aliases expanded. Flatten it."
            )


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    problem = f"`{key.value}` is given twice"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


def load_yaml(text: str, name: str, first_line: int = 1) -> Any:
    if len(text) > MAX_YAML_CHARS:
        raise InputError(f"{name} is over the limit of {MAX_YAML_CHARS >> 20} MB of YAML. Shorten it.")
    try:
        _bound_yaml(text, name)
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = first_line + (error.problem_mark.line if error.problem_mark else 0)
        raise InputError(
            f"{name}:{line}: not valid YAML: {error.problem}. "
            "Indent with spaces, and quote values that hold `: ` or start with `*`."
        ) from None
    except (yaml.YAMLError, ValueError, LookupError, AttributeError) as error:  # a value that fails its tag
        raise InputError(f"{name}: not valid YAML: {error}") from None


def load_json(text: str, name: str, first_line: int = 1) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(f"{name}:{first_line + error.lineno - 1}: not valid JSON: {error.msg}.") from None
    except (RecursionError, ValueError):
        raise InputError(f"{name}:{first_line}: this JSON is too deep or too large. Flatten it.") from None


def json_in(reply: str) -> dict[str, Any] | None:
    """The last JSON object in a reply, which may wrap it in prose or a code fence."""
    found, at = None, reply.find("{")
    for _ in range(200):
        if at < 0:
            break
        try:
            found, end = json.JSONDecoder(strict=False).raw_decode(reply, at)
        except (ValueError, RecursionError):
            end = at + 1
        at = reply.find("{", end)
    return found


def clip(text: str, limit: int) -> str:
    """At most about `limit` characters, from both ends."""
    if len(text) <= limit:
        return text
    half = limit // 2
    return f"{text[:half]}\n[... {len(text) - 2 * half:,} characters left out ...]\n{text[-half:]}"


def tsv(rows: Iterable[Iterable[object]]) -> str:
    """Tab-separated rows in which no text can start a row, a column or a spreadsheet formula."""

    def cell(value: object) -> str:
        text = "" if value is None else " ".join(str(value).split())
        is_number = re.fullmatch(r"[-+]?[\d.]*(e[-+]?\d+)?", text)
        return f"'{text}" if text.startswith(tuple('=+-@"')) and not is_number else text

    return "".join("\t".join(map(cell, row)) + "\n" for row in rows)


def write_atomic(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.draft")
    draft.write_text(text, encoding="utf-8", errors="replace")
    os.replace(draft, path)


def remove(path: Path) -> None:
    """Remove anything, a read-only folder included, and never through a link."""
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    try:
        shutil.rmtree(path)
    except PermissionError:
        path.chmod(0o700)
        for entry in path.iterdir():
            remove(entry)
        path.rmdir()
