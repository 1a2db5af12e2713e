"""What a repository's committed files suggest for a first config."""

import os
import re
import shlex
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Literal

from hillgraph.runtime.agents.presets import PRESETS
from hillgraph.runtime.git.store import Tree
from hillgraph.runtime.text.globs import literal, matching

LOCAL_MODEL = "local:HuggingFaceTB/SmolLM2-1.7B-Instruct"
_KEYED = {"ANTHROPIC_API_KEY": "anthropic:claude-sonnet-4-5", "OPENAI_API_KEY": "openai:gpt-5"}
_JS, _JVM, _C = "js jsx mjs cjs ts tsx", "java kt scala", "c h cc cpp hpp"
_LANGUAGES = ("py", _JS, "go", "rs", _JVM, _C, "cs", "rb", "php", "swift", "sh")
_TESTS = (
    *("**/tests/", "**/test/", "**/__tests__/", "**/spec/", "**/testdata/", "test_*", "**/test.*"),
    *("**/tests.*", "*_test.*", "*.test.*", "*.spec.*", "*_spec.rb"),
)
_ASIDE = (
    *("/.*", "**/node_modules/", "**/vendor/", "**/third_party/", "/dist/", "/build/", "/docs/"),
    *("/examples/", "/scripts/", "/bench*", "/setup.py", "/versioneer.py", "/noxfile.py", "**/conftest.py"),
    *("/*.config.*", "*.min.js"),
)

# Neither count can be lowered by joining lines, shortening names or deleting comments.
_SYNTAX_NODES = (
    'python3 -c "import ast, sys; print(sum(not isinstance(node, (ast.Expr, ast.Constant))\n'
    "  for path in sys.stdin.read().split(chr(0))[:-1]\n"
    "  for node in ast.walk(ast.parse(open(path, 'rb').read()))))\""
)
_TOKENS = "xargs -0 grep -ahvE '^\\s*(//|/\\*|\\*( |/|$)|# )' -- |\n  grep -aoE '\\w+|\\S' | wc -l"


@dataclass(frozen=True)
class Proposal:
    """A metric, and what goes with it."""

    goal: str
    command: str
    direction: Literal["higher", "lower"] | None  # a suite's units say which
    about: str
    pattern: str | None = None
    adds_tests: bool = False


@dataclass(frozen=True)
class Layout:
    """The code of the repository's main language."""

    sources: list[str]
    scope: list[str]
    tests: list[str]  # globs that match something
    test_scope: list[str]  # where new Python tests go


def _globs(paths: Sequence[str]) -> list[str]:
    """One glob for each top-level folder and file type. A few files at the root stand by name."""
    loose = [path for path in paths if "/" not in path]
    globs = [literal(path) if len(loose) <= 5 else f"/*{PurePosixPath(path).suffix}" for path in loose]
    for path in (PurePosixPath(path) for path in paths if "/" in path):
        globs.append(f"{literal(path.parts[0])[1:]}/**/*{path.suffix}")
    return list(dict.fromkeys(globs))


def layout(tree: Tree) -> Layout:
    aside, tests = set(tree.match(_ASIDE)), set(tree.match(_TESTS))
    code = [path for path in tree.paths if path not in aside]
    by_language = [matching([f"*.{end}" for end in ends.split()], code) for ends in _LANGUAGES]
    files = max(by_language, key=lambda paths: len(set(paths) - tests))
    sources, checks = [p for p in files if p not in tests], [p for p in files if p in tests]
    seals, left = [], set(tests)
    for glob in _TESTS:
        if found := set(matching([glob], left)):
            seals.append(glob)
            left -= found
    homes = (re.match(r"(.*?/)??tests?/", path) for path in checks)
    folders = dict.fromkeys(f"{literal(home[0])[1:]}**/*.py" for home in homes if home)
    return Layout(sources, _globs(sources), seals, [*folders] or [glob for glob in seals if glob[-1] != "/"])


def size(scope: Sequence[str], files: Sequence[str]) -> Proposal:
    listing = "git ls-files -zci " + " ".join(f"-x {shlex.quote(glob)}" for glob in scope)
    python = all(path.endswith(".py") for path in files)
    counter, unit = (_SYNTAX_NODES, "syntax nodes") if python else (_TOKENS, "tokens")
    goal = "Simplify the code, keeping its behaviour, its public interface and its comments"
    return Proposal(goal, f"{listing} |\n  {counter}", "lower", f"the size of the code in scope, in {unit}")


def tool_metrics(found: Layout, tools: Mapping[str, str], has_coverage: bool) -> dict[str, Proposal]:
    """The metrics that the repository's own tools give, by name."""
    proposals, test, lint = {}, tools.get("test", ""), tools.get("lint", "")
    if has_coverage and test.startswith("python3 -m ") and found.test_scope:
        include = ",".join(dict.fromkeys(re.sub("(?s)/.*", "/*", path) for path in found.sources))
        tests = (glob.removeprefix("**/") for glob in found.tests)
        omit = ",".join(f"*/{glob}*" if glob.endswith("/") else f"*/{glob}" for glob in tests)
        command = (
            f"python3 -m coverage run --source=. {test.removeprefix('python3 ')} &&\n"
            f"  python3 -m coverage report -m --precision=2 --fail-under=0 \\\n"
            f"  --include={shlex.quote(include)} --omit={shlex.quote(omit)}"
        )
        goal = "Add tests that assert what the untested code does, and weaken no existing test"
        about, total = "the share of lines that the tests run", r"^TOTAL.*?([\d.]+)%"
        proposals["coverage"] = Proposal(goal, command, "higher", about, total, adds_tests=True)
    if lint.endswith("ruff check ."):
        finding = f"found=$({lint} --ignore-noqa --exit-zero --quiet --output-format concise)"
        counting = "printf '%s\\n' \"$found\" | awk 'NF { print; n++ } END { print n + 0 }'"
        goal, about = "Fix what ruff reports, without silencing it", "the number of ruff's findings"
        proposals["lint"] = Proposal(goal, f"{finding} &&\n  {counting}", "lower", about)
    return proposals


def skills(tree: Tree) -> list[str]:
    found = tree.match(["**/SKILL.md", "!**/node_modules/**"])
    homes = (PurePosixPath(path).parent for path in found)
    folders = (f"{literal(str(home.parent))}/*/".replace("/./", "/") if home.name else "/" for home in homes)
    return [f"{folder}{name}" for folder in dict.fromkeys(folders) for name in ("SKILL.md", "references/**")]


def agent() -> str | None:
    return next(filter(shutil.which, PRESETS), None)


def model() -> str:
    return next((name for key, name in _KEYED.items() if os.environ.get(key)), LOCAL_MODEL)
