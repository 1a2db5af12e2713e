"""Start the user's own promptfoo, with everything that it would tell its makers turned off."""

import json
import os
import re
import shlex
import shutil
from dataclasses import replace
from pathlib import Path

from hillgraph.runtime.errors import InputError
from hillgraph.runtime.execution import toolchains
from hillgraph.runtime.execution.shell import Shell
from hillgraph.runtime.execution.trust import Trust, caller
from hillgraph.runtime.execution.units import Invoke
from hillgraph.runtime.git.untracked_files import own_venvs
from hillgraph.runtime.text.files import clip, read_text, write_atomic
from hillgraph.runtime.text.masking import mask
from hillgraph.runtime.text.structured import load_json, load_yaml

PROMPTFOO = "promptfoo"  # as `prompt.app`. In a unit, a colon and the config's path follow.
_OFF = ("TELEMETRY", "UPDATE", "SHARING", "REMOTE_GENERATION", "REDTEAM_REMOTE_GENERATION")
_VARIABLE = re.compile(r"""(?:\benv\.|apiKeyEnvar"?: *["']?)(\w+)""")
# The words by which `caller` knows an endpoint or a platform, for those of promptfoo.
_WORDS = {"'http": "endpoint http", "'vertex:": "vertexai ", "'bedrock:": "bedrock/"}


def config_of(unit: Invoke) -> str:
    """If the unit is for promptfoo. A module of the user's may have that name too."""
    name, _, config = unit.app.partition(":")
    return config if name == PROMPTFOO and not config.isidentifier() else ""


def _installed(shell: Shell, config: Path) -> Path:
    """The package's folder: the project's own, or that of the program on PATH."""
    program = shutil.which(PROMPTFOO, path=shell.users_environment.get("PATH"))
    own = [folder / "node_modules" / PROMPTFOO for folder in config.parents]
    for home in (*own, *(Path(program).resolve().parents if program else ())):
        if home.name == PROMPTFOO and (home / "package.json").exists():
            return home.resolve()
    advice = "Install it, as with `npm install --global promptfoo`."
    raise InputError(f"{config.name} needs promptfoo, which is not on PATH or in node_modules. {advice}")


def launch(shell: Shell, config: str, mode: str = "serve") -> tuple[str, Trust]:
    """The command for a checkout's root. It reaches the providers' endpoints, and no URL of a test."""
    file, script = shell.repository.root / config, Path(__file__).with_suffix(".mjs")
    home, text = _installed(shell, file), read_text(file, config)
    data = (load_json if file.suffix == ".json" else load_yaml)(text, config)
    keys = ("providers", "targets", "defaultTest", "env")
    settings = str([*map(data.get, keys)]) if isinstance(data, dict) else ""
    settings = re.sub("|".join(_WORDS), lambda word: _WORDS[word[0]], settings).replace("'", " ")
    settings += toolchains.text_of([dotenv := file.with_name(".env")])
    trust = caller(shell.users_environment, settings, named=_VARIABLE.findall(text))
    env = {f"PROMPTFOO_DISABLE_{name}": "true" for name in _OFF} | {"PROMPTFOO_CACHE_ENABLED": "false"}
    trust = replace(trust, env=env, readable=[*trust.readable, script, dotenv, *toolchains.around(home)])
    # A folder of its own holds no login, and keeps these evals out of the user's history.
    node = shlex.join(["node", str(script), str(home), config, mode, str(dotenv)])
    return f'PROMPTFOO_CONFIG_DIR="$TMPDIR/promptfoo" {node} 3>&1 1>&2', trust


def write_listing(shell: Shell, config: str, file: Path) -> None:
    """Its prompts, providers and tests as JSON, from the user's checkout, which promptfoo can only read."""
    (command, trust), repo = launch(shell, config, "list"), shell.repository.root
    path = [*(str(venv / "bin") for venv in own_venvs(repo)), shell.users_environment.get("PATH", os.defpath)]
    env = {**trust.env, "PATH": os.pathsep.join(path), "PYTHONDONTWRITEBYTECODE": "1"}
    trust = replace(trust, env=env, readable=[*trust.readable, repo], writable=[file.parent])
    write_atomic(draft := file.with_name(".draft"), "")
    line = f"cd {shlex.quote(str(repo))} && ({command}) >{shlex.quote(str(draft))}"
    done = shell.ask(["sh", "-c", line], trust, shell.timeout)
    said = json.loads(draft.read_bytes() or "{}") if done.exit_code == 0 else {}
    if "tests" not in said:
        why = "it timed out" if done.exit_code is None else said.get("error", {}).get("text", done.stderr)
        raise InputError(f"promptfoo cannot load {config}: {clip(mask(why.strip()), 600)}")
    draft.rename(file)
