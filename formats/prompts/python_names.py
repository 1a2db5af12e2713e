"""From a name in a Python file to the string literals that make up its text. Nothing is run."""

import ast
import posixpath
import warnings
from collections.abc import Iterator
from functools import lru_cache
from pathlib import PurePosixPath
from typing import NamedTuple

from hillgraph.runtime.errors import InputError
from hillgraph.runtime.text.files import pasted
from hillgraph.runtime.text.formatting import listed

_Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
_Setting = ast.Assign | ast.AnnAssign | ast.AugAssign | ast.keyword
_WRAPPERS = ("dedent", "from_template", "field", "Field", "SystemMessage", "HumanMessage")


class Part(NamedTuple):
    node: ast.expr  # a literal, an f-string, or a name that may stand for more
    is_whole: bool = True  # nothing is joined to it or filled into it
    is_dedented: bool = False
    is_docstring: bool = False


@lru_cache(maxsize=64)
def parsed(text: str, path: str) -> ast.Module:
    try:
        with warnings.catch_warnings(action="ignore"):  # of escapes such as `\d`
            return ast.parse(text)
    except SyntaxError as error:
        advice = pasted(error.text or "") or " Fix it."
        raise InputError(f"{path}:{error.lineno or 1}: not valid Python: {error.msg}.{advice}") from None
    except (ValueError, RecursionError, MemoryError):
        raise InputError(f"{path} is nested too deeply for Python to read. Flatten it.") from None


def _settings(scope: ast.AST, name: str, *, in_calls: bool) -> Iterator[ast.AST]:
    """What gives the name a value in one scope. With `in_calls`, a keyword argument does too."""
    for child in ast.iter_child_nodes(scope):
        if isinstance(child, _Definition):
            yield from [child] if child.name == name else []
        elif isinstance(child, ast.Name) and child.id == name and isinstance(child.ctx, ast.Store):
            yield from [scope] if getattr(scope, "value", True) else []
        elif isinstance(child, ast.keyword) and child.arg == name:
            yield child
        elif in_calls or isinstance(child, ast.stmt | ast.Tuple | ast.ExceptHandler):
            yield from _settings(child, name, in_calls=in_calls)


def _parts(part: Part) -> Iterator[Part]:
    inside: list[ast.expr] = []
    match part.node:
        case ast.Constant(value=str()) | ast.Name() | ast.Attribute():
            yield part
        case ast.JoinedStr():
            yield part._replace(is_whole=False)
        case ast.BinOp(left=left, op=op, right=right):
            inside = [left, right] if isinstance(op, ast.Add) else [left] * isinstance(op, ast.Mod)
        case ast.Tuple(elts=[ast.Constant(value="system" | "user" | "human" | "ai" | "assistant"), text]):
            inside = [text]
        case ast.List(elts=items) | ast.Tuple(elts=items):
            inside = items
        case ast.Call(func=ast.Attribute(attr="strip" | "lstrip" | "rstrip", value=text)):
            yield from _parts(part._replace(node=text))
        case ast.Call(func=ast.Attribute(attr="format" | "partial", value=text)):
            inside = [text]
        case ast.Call(func=function, args=args, keywords=keywords):
            called = getattr(function, "attr", getattr(function, "id", ""))
            texts = args[:1] or [one.value for one in keywords if one.arg in ("default", "content")]
            inside = texts if called in ("join", "from_messages") else []
            if texts and called in _WRAPPERS:
                yield from _parts(Part(texts[0], part.is_whole, part.is_dedented or called == "dedent"))
    for node in inside:
        yield from _parts(Part(node, is_whole=False))


def parts_of(text: str, path: str, key: str) -> list[Part]:
    """`key` is a name, and then perhaps a field, a variable or a keyword argument inside what it names."""
    found: list[ast.AST] = [parsed(text, path)]
    for depth, name in enumerate(key.split(".")):
        found = list(_settings(found[0], name, in_calls=depth > 0))
        found = [node for node in found if not isinstance(node, ast.keyword)] or found
        if not found:
            known = listed(list(strings_in(text, path)))
            advice = (
                f"Name one of its strings: {known}." if known else "Write the prompt there, and commit it."
            )
            raise InputError(f"{path} sets no `{key}`. {advice}")
        first, *others = (getattr(node, "lineno", 1) for node in found if node is found[0] or not _adds(node))
        if others:
            problem = f"`{name}` is set here and on line {first}"
            raise InputError(f"{path}:{others[0]}: {problem}. Give the prompt a name of its own.")
    if isinstance(own := found[0], _Definition):
        if not (ast.get_docstring(own) and isinstance(opening := own.body[0], ast.Expr)):
            raise InputError(f"{path}:{own.lineno}: `{key}` has no docstring. Write a first one.")
        return [Part(opening.value, is_docstring=True)]
    values = [node.value for node in found if isinstance(node, _Setting) and node.value]
    return [part for value in values for part in _parts(Part(value, is_whole=len(found) == 1))]


def _adds(node: ast.AST) -> bool:
    return isinstance(node, ast.AugAssign) and isinstance(node.op, ast.Add)


def strings_in(text: str, path: str) -> dict[str, str]:
    """Each constant that is one literal."""
    found = {}
    for node in parsed(text, path).body:
        if isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
            target = node.targets[0] if isinstance(node, ast.Assign) else node.target
            for part in _parts(Part(node.value)):
                if part.is_whole and isinstance(part.node, ast.Constant):
                    found[ast.unparse(target)] = str(part.node.value)
    return found


def homes(text: str, path: str, reference: str) -> Iterator[tuple[str, str]]:
    """The files and keys where `PROMPT` or `prompts.SYSTEM` may be set: here, or in an imported module."""
    yield path, reference
    head, *rest = reference.split(".")
    for node in parsed(text, path).body:
        for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
            if (alias.asname or alias.name) == head:
                package, level = getattr(node, "module", None) or "", getattr(node, "level", 0)
                *module, name = [*filter(None, f"{package}.{alias.name}".split(".")), *rest]
                above = list(map(str, PurePosixPath(path).parents))
                for root in above[level - 1 : level] if level else [*above, "src"]:
                    stem = posixpath.normpath(posixpath.join(root, *module))
                    yield from ((file, name) for file in (f"{stem}.py", f"{stem}/__init__.py"))
