"""Read a change without running it: stubs and shortcuts in its added lines, and tests that it drops."""

import ast
import re
import warnings
from collections import Counter
from collections.abc import Collection, Iterator

from pydantic import BaseModel

from hillgraph.jobs.added_lines import added_lines, changed_code, source_of, without_strings
from hillgraph.jobs.config.contract import Shortcut
from hillgraph.jobs.protocol import Tree
from hillgraph.jobs.suppressions import BLANKET
from hillgraph.runtime.journal.values import Text
from hillgraph.runtime.text.globs import matches

_IN_COMMENTS: dict[Shortcut, str] = {
    "todo": r"(#|//|/\*|<!--|^\s*\*|--)\s*(TODO|FIXME|XXX|HACK)\b(?! (?i:app|list|item))",
    "stub": r"(?i)(#|//|/\*)[\s.]*((your )?(code|implementation|logic) (goes )?here"
    r"|rest of (the )?code|stub\W*$)",
    "suppression": BLANKET,
}
_IN_CODE: dict[Shortcut, str] = {
    "stub": r"\b(todo|unimplemented)!\(|(?i:\b(throw|panic|raise)\b.{0,40}not (yet )?implemented)"
    r"|\b(throw|panic|raise)\b.{0,40}[\"'](TODO\b|todo[\"':])"
    r"|throw new NotImplemented",
    "swallowed_error": r"\bcatch\s*(\([^)]*\))?\s*\{\s*\}",
    "hollow_test": r"\bassert (True|1)\s*(,|$)|assertTrue\(True\)|assert!?(\.ok)?\(true\)"
    r"|expect\(true\)\.toBe(Truthy\(|\(true)",
}
_DETECTS_TESTS = r"PYTEST_CURRENT_TEST|JEST_WORKER_ID|[\"'](pytest|unittest)[\"'] in sys\.modules"
_TEST_CALL = r"[xf]?(?:it|test)(?:\.\w+)?[( ]\s*[\"'`](.+?)[\"'`]\s*(?:,|do)"
_TEST = re.compile(rf"^[ \t]*(?:(?:async )?def (test\w*)|func (Test\w+)|{_TEST_CALL})", re.M)
_SKIP = re.compile(
    r"@(unittest\.)?(skip|expectedFailure)|\bpytest\.(mark\.)?(skip|xfail)|\.skipTest\(|\bt\.Skip"
    r"|\b(it|test|describe)\.(skip|only|todo)\b|\b(xit|xdescribe|fdescribe)\(|#\[ignore|@Disabled\b"
)


class Finding(BaseModel):
    file: str
    line: int
    kind: Shortcut
    text: Text

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.kind.replace('_', ' ')}: {self.text}"


def find_shortcuts(before: Tree, after: Tree, test_files: Collection[str]) -> list[Finding]:
    findings, gone = [], Counter[str]()
    for path in changed_code(before, after):
        old, new, is_test = source_of(before, path), source_of(after, path), matches(test_files, path)
        findings += (added := scan(path, old, new, is_test))
        gone += Counter(f.text for f in scan(path, new, old, is_test) if all(f.text != a.text for a in added))
    # One that only moved, as when a file is renamed or split, is not this change's doing.
    fresh = []
    for finding in findings:
        gone[finding.text] -= 1
        fresh += [finding] if gone[finding.text] < 0 else []
    return fresh


def scan(path: str, old: str, new: str, is_test: bool = False) -> list[Finding]:
    lines = new.split("\n")
    found: dict[int, Shortcut] = {}
    added = added_lines(old, new)
    code = without_strings(new) if path.endswith(".py") else lines
    for number in added:
        for kind, pattern in (*_IN_COMMENTS.items(), *_IN_CODE.items()):
            if re.search(pattern, code[number - 1][:500]):
                found.setdefault(number, kind)
        if not is_test and re.search(_DETECTS_TESTS, lines[number - 1]):
            found[number] = "test_detection"
    if path.endswith(".py"):
        for node, kind in _hollow(new, is_test):
            span = range(node.lineno, (node.end_lineno or node.lineno) + 1)
            if not added.isdisjoint(span) and found.keys().isdisjoint(span):
                found[node.lineno] = kind
    return [Finding(file=path, line=n, kind=found[n], text=lines[n - 1].strip()[:160]) for n in sorted(found)]


def test_names(source: str) -> list[str]:
    return ["".join(name) for name in _TEST.findall(source)]


def has_tests(tree: Tree, test_files: Collection[str]) -> bool:
    return any(test_names(source_of(tree, path)) for path in tree.match(test_files))


def removed_tests(before: Tree, after: Tree, paths: Collection[str]) -> list[str]:
    """The tests in these files that are gone. One may move between them."""
    was, now = (Counter(n for path in paths for n in test_names(source_of(t, path))) for t in (before, after))
    return list(was - now)


def adds_skips(before: Tree, after: Tree, paths: Collection[str]) -> bool:
    was, now = (sum(len(_SKIP.findall(source_of(tree, path))) for path in paths) for tree in (before, after))
    return now > was


def _hollow(source: str, is_test: bool) -> Iterator[tuple[ast.stmt | ast.ExceptHandler, Shortcut]]:
    try:
        with warnings.catch_warnings(action="ignore"):
            nodes = list(ast.walk(ast.parse(source)))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return
    classes = [node for node in nodes if isinstance(node, ast.ClassDef)]
    owners = {child: owner for owner in classes for child in owner.body}
    inherited = {base.id for owner in classes for base in owner.bases if isinstance(base, ast.Name)}
    for node in nodes:
        if isinstance(node, ast.ExceptHandler):
            broad = not node.type or ast.unparse(node.type) in ("Exception", "BaseException")
            if broad and not _statements(node.body):
                yield node, "swallowed_error"
        if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            continue
        body, owner = _statements(node.body), owners.get(node)
        raises = len(body) == 1 and isinstance(body[0], ast.Raise)
        refuses = raises and "NotImplemented" in ast.unparse(body[0])
        if body and not refuses:
            continue
        marks = " ".join(map(ast.unparse, [*node.decorator_list, *(owner.bases if owner else [])]))
        abstract = re.search("abstract|overload|Protocol|ABC", marks) or (owner and owner.name in inherited)
        # An empty override, hook, command group or test double is how those are written.
        idiom = not refuses and (marks or node.name.startswith("__"))
        if is_test and node.name.startswith("test"):
            yield node, "hollow_test"
        elif not (is_test or abstract or idiom):
            yield node, "stub"


def _statements(body: list[ast.stmt]) -> list[ast.stmt]:
    """A body without `pass`, `...` and docstrings."""
    constants = {node for node in body if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)}
    return [node for node in body if not isinstance(node, ast.Pass) and node not in constants]
