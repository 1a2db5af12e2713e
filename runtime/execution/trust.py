"""What each kind of command gets beyond its own directory, the system and the toolchains."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from hillgraph.runtime.execution import toolchains
from hillgraph.runtime.text.addresses import address

_PACKAGE_MANAGERS = (
    r"(?i)(?!.*(PUBLISH|PYPI_TOKEN)|CARGO_REGISTRY_TOKEN)"
    r"((PIP|UV|POETRY|CONDA|NPM|PNPM|YARN|NODE_AUTH|COREPACK|CARGO|BUNDLE|MAVEN|NUGET)_.*|GOPROXY)"
)
_MODEL_PROVIDERS = (
    "ANTHROPIC CLAUDE OPENAI CODEX GEMINI GOOGLE_API GOOGLE_GEMINI GOOGLE_GENAI GOOGLE_GENERATIVE "
    "GOOGLE_VERTEX AZURE_OPENAI AZURE_API AIDER OPENCODE OPENROUTER DEEPSEEK MISTRAL GROQ XAI "
    "TOGETHER TOGETHERAI FIREWORKS COHERE CEREBRAS PERPLEXITY MOONSHOT DASHSCOPE "
    "ZHIPU MINIMAX OLLAMA LM_STUDIO LITELLM CURSOR AMP LLM"
)
# A word in a command's settings, and the variables, files and hosts that it then needs.
_PLATFORMS = {
    "use_bedrock|bedrock/|amazon.bedrock": ("AWS_.*", "~/.aws", ""),
    "use_vertex|vertex.?ai|google.vertex": (
        "(GOOGLE|VERTEX|VERTEXAI|CLOUDSDK)_.*",
        "~/.config/gcloud $GOOGLE_APPLICATION_CREDENTIALS",
        "",
    ),
    "use_foundry": ("AZURE_.*", "~/.azure", ""),
    "ollama|--oss": ("OLLAMA_.*", "", "localhost:11434"),
    "lm_?studio": ("LM_STUDIO_.*", "", "localhost:1234"),
}
_URL = r"""https?://[^\s"',;|\\)]+"""
_LOCAL_SOURCE = re.compile(r"(?:file://|(?:cafile|cert|find-links) *= *)(/\S+)")
_ENDPOINT = re.compile(rf"(?i)(?:base.?url|api.?base|endpoint|_host|s?_proxy)\W{{1,6}}({_URL}|[\w.-]+:\d+)")


@dataclass(frozen=True)
class Trust:
    secrets: str = ""  # a pattern for the names of the secret variables that it keeps
    outside: bool = True  # it reaches other machines
    hosts: Sequence[str] = ()
    readable: Sequence[Path] = ()
    writable: Sequence[Path] = ()
    settings: Sequence[Path] = ()  # an agent's own, of which it gets a copy
    is_blind: bool = True  # it cannot see `harness.hidden`
    installs: bool = False  # a setup or a build, which starts with empty package caches
    serves: bool = False  # this machine reaches its ports
    watches: bool = False  # what it tries to reach is noted
    is_timed: bool = False  # its wall time, CPU time and peak memory are taken
    env: Mapping[str, str] = field(default_factory=dict)
    prompt: str | None = None  # for the file that $HILLGRAPH_PROMPT_FILE names
    history: Path | None = None  # with it, the agent gets $HILLGRAPH_HISTORY and $HILLGRAPH_NOTES
    notes: str = ""


MEASURED = Trust(outside=False, is_blind=False)


def _hosts(texts: Sequence[str]) -> list[str]:
    found = []
    for text in texts:
        with suppress(ValueError):
            found.append("{}:{}".format(*address(text)))
    return found


def installer(env: Mapping[str, str]) -> Trust:
    """A setup or a build: the package managers' settings, and the registries that those name."""
    files = [file for file in toolchains.located(toolchains.PACKAGE_SETTINGS, env) if file.is_file()]
    values = [value for name, value in env.items() if re.fullmatch(_PACKAGE_MANAGERS, name)]
    text = "\n".join([toolchains.text_of(files), *values])
    readable = [*files, *toolchains.narrow(map(Path, _LOCAL_SOURCE.findall(text)))]
    named = "".join(f"|{name}" for name in re.findall(r"\$\{(\w+)", text))
    hosts = _hosts(re.findall(_URL, text))
    return Trust(_PACKAGE_MANAGERS + named, hosts=hosts, readable=readable, is_blind=False, installs=True)


def caller(
    env: Mapping[str, str], settings: str = "", providers: str = "", named: Sequence[str] = ()
) -> Trust:
    """A program that calls models: its providers' variables, and the endpoints that those or `settings` name.

    Left out, `providers` are all that are known.
    """
    names = [f"({'|'.join((providers or _MODEL_PROVIDERS).split())})_.*", *map(re.escape, named)]
    own = (f"{name}={value}" for name, value in env.items() if re.fullmatch("|".join(names), name))
    text = "\n".join([settings, *(line for line in own if not re.search("=(0|false|)$", line))])
    files: list[Path] = []
    hosts = _hosts(_ENDPOINT.findall(text))
    for word, (variables, paths, host) in _PLATFORMS.items():
        if re.search(word, text, re.I):
            names.append(variables)
            files += map(Path, toolchains.words_of(paths, env))
            hosts += host.split()
    return Trust("|".join(names), hosts=hosts, readable=toolchains.narrow(files))
