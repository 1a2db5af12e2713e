"""From what follows `local:` to a GGUF file on disk."""

import hashlib
import os
import re
import sys
from collections.abc import Sequence
from fnmatch import fnmatch
from importlib.util import find_spec
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from hillgraph.runtime.errors import InputError

_EXTRA = ("xllamacpp", "gguf", "numpy", "huggingface_hub", "langchain_openai")
_HUB_NAME = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?:/(.+\.gguf))?", re.I)
_PART = re.compile(r"-(\d{5})-of-(\d{5})\.gguf$")
_PREFERRED = ("q4_k_m", "q8_0", "q5_k_m", "q4_0")
_SOURCES = ("config.json", "tokenizer.json", "tokenizer_config.json", "chat_template.jinja", "*.safetensors")
_CONVERTER = 1  # raise it when convert.py's output changes


def _path(name: str) -> Path:
    return Path(os.path.expanduser(name)).absolute()


def problem(name: str) -> str | None:
    """Why `local:name` cannot be used, as far as one can tell without the network."""
    if not all(find_spec(module) for module in _EXTRA):
        return "local models need the `local` extra. In hillgraph's clone, run: pip install '.[local]'"
    path = _path(name)
    if name and os.path.isdir(path):
        usable = any(path.glob("*.gguf")) or any(path.glob("*.safetensors"))
        return None if usable else f"{path} holds no .gguf or .safetensors file. Name the model's own folder."
    if os.path.isfile(path):
        return None if path.suffix.lower() == ".gguf" else f"{path} is not a .gguf file. Name its folder."
    if _HUB_NAME.fullmatch(name):
        return None
    return f"`{name}` is not a folder, a .gguf file or a Hugging Face name (owner/model). Check the name."


def prepare(name: str) -> Path:
    """Download and convert, each only once."""
    try:
        if why := problem(name):
            raise InputError(why)
        hub = None if os.path.exists(_path(name)) else _HUB_NAME.fullmatch(name)
        found = (_cached(hub[1], hub[2]) or _download(hub[1], hub[2])) if hub else _path(name)
        if found.is_file():
            return found
        chosen = _choose([path.name for path in found.iterdir()])
        return found / chosen[0] if chosen else _converted(found, name)
    except InputError as error:
        raise InputError(f"local:{name}: {error}") from None
    except OSError as error:
        raise InputError(f"local:{name}: {error}. Check the disk's space and permissions.") from None


def _choose(files: Sequence[str], wanted: str | None = None) -> list[str]:
    """One GGUF model among a repository's files: all its parts, in order."""
    models = sorted(file for file in files if file.lower().endswith(".gguf") and "mmproj" not in file.lower())
    if wanted:
        models = [wanted] if wanted in files else []
    if not models:
        return []
    first = next((file for kind in _PREFERRED for file in models if kind in file.lower()), models[0])
    if part := _PART.search(first):
        return [f"{first[: part.start()]}-{n:05}-of-{part[2]}.gguf" for n in range(1, int(part[2]) + 1)]
    return [first]


def _cached(repo: str, wanted: str | None) -> Path | None:
    """What an earlier download left, if it is whole. Asking the hub again could change the model mid-run."""
    from huggingface_hub import constants

    home = Path(constants.HF_HUB_CACHE) / f"models--{repo.replace('/', '--')}"
    if not (home / "refs/main").is_file():
        return None
    folder = home / "snapshots" / (home / "refs/main").read_text().strip()
    files = [path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()]
    if chosen := _choose(files, wanted):
        return folder / chosen[0] if set(chosen) <= set(files) else None
    whole = {"config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"} <= set(files)
    return folder if not wanted and (whole or _target(folder).exists()) else None


def _download(repo: str, wanted: str | None) -> Path:
    from huggingface_hub import errors, hf_hub_download, list_repo_files

    from hillgraph.runtime.llm.local.convert import check_architecture

    try:
        files = list_repo_files(repo)
        if chosen := _choose(files, wanted):
            parts = [hf_hub_download(repo, file) for file in chosen]
            return Path(parts[0])
        if wanted:
            offered = ", ".join(file for file in files if file.endswith(".gguf")) or "none"
            raise InputError(f"{repo} has no file {wanted}. Its GGUF files: {offered}.")
        at_top = [file for file in files if "/" not in file]
        sources = [file for pattern in _SOURCES for file in at_top if fnmatch(file, pattern)]
        if "config.json" not in sources or not sources[-1].endswith(".safetensors"):
            raise InputError("it holds neither GGUF nor safetensors weights. Name a GGUF build of the model.")
        folder = Path(hf_hub_download(repo, "config.json")).parent
        check_architecture(folder)
        for file in sources[1:]:
            hf_hub_download(repo, file)
        return folder
    except InputError:
        raise
    except Exception as error:  # the hub's client lets its HTTP library's own errors through
        if isinstance(error, errors.HfHubHTTPError) and error.response.status_code in (401, 403, 404):
            raise InputError(
                "there is no such path, and Hugging Face has no such model or keeps it private. "
                "Check the name; for a gated model, accept its terms and set HF_TOKEN."
            ) from None
        raise InputError(f"the download failed ({error}). Check the network and the disk's space.") from None


def _target(folder: Path) -> Path:
    sources = sorted(path for pattern in _SOURCES for path in folder.glob(pattern))
    stamps = [(str(path.resolve()), path.stat().st_size, path.stat().st_mtime_ns) for path in sources]
    digest = hashlib.sha256(repr((_CONVERTER, stamps)).encode()).hexdigest()
    return user_cache_path("hillgraph") / "models" / f"{digest[:16]}.gguf"


def _converted(folder: Path, name: str) -> Path:
    from hillgraph.runtime.llm.local.convert import convert

    target = _target(folder)
    if target.exists():
        return target
    target.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(target.with_suffix(".lock")):
        if not target.exists():
            print(f"Converting {name} to GGUF, once, into {target.parent}", file=sys.stderr)
            draft = target.with_suffix(".draft")
            try:
                convert(folder, draft)
                with draft.open("rb") as file:
                    os.fsync(file.fileno())
                draft.replace(target)
            finally:
                draft.unlink(missing_ok=True)
    return target
