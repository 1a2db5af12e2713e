"""A string in a Python file: a literal, an f-string or a docstring, and how to write another in its place."""

import ast
import inspect
import re
import textwrap
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

from hillgraph.cases.case import Case
from hillgraph.formats.prompts.candidate import escaped
from hillgraph.formats.prompts.embedded import Embedded
from hillgraph.formats.prompts.python_names import Part, homes, parsed, parts_of
from hillgraph.runtime.errors import InputError
from hillgraph.runtime.execution.units import Message

MAX_HOPS = 5  # from a name to the name that it is set to
_LITERAL = re.compile(r"""#[^\n]*|([rRuU]?)(\"{3}|'{3}|"|')((?:\\.|[^\\])*?)\2""", re.S)
_ESCAPES = {"\n": "\\n", "\t": "\t", "\\": "\\\\"}


def _value(source: str) -> str:
    (statement,) = parsed(source, "").body
    return str(ast.literal_eval(statement.value)) if isinstance(statement, ast.Expr) else ""


def _template(node: ast.AST) -> str:
    """An f-string's text, as it would stand between its quotes."""
    if isinstance(node, ast.FormattedValue):
        conversion = f"!{node.conversion:c}" if node.conversion > 0 else ""
        spec = f":{_template(node.format_spec)}" if node.format_spec else ""
        return f"{{{ast.unparse(node.value)}{conversion}{spec}}}"
    return "".join(map(_template, node.values)) if isinstance(node, ast.JoinedStr) else escaped(_text(node))


def _text(node: ast.AST) -> str:
    return str(node.value) if isinstance(node, ast.Constant) else _template(node)


def _escaped(text: str, quote: str) -> str:
    text = "".join(_ESCAPES.get(char) or (char if char.isprintable() else repr(char)[1:-1]) for char in text)
    return text.replace(quote, "".join(f"\\{char}" for char in quote))


@dataclass(frozen=True)
class PythonString(Embedded):
    """One of several parts has a `key` such as `PROMPT[2]`."""

    is_whole: bool = True  # False if the program joins it to more, or fills it in

    @cached_property
    def _found(self) -> Part:
        key, _, number = self.key.rstrip("]").partition("[")
        parts = parts_of(self.text, self.path, key)[int(number or 1) - 1 :]
        if not (parts and isinstance(parts[0].node, ast.Constant | ast.JoinedStr)):
            raise InputError(f"{self.name} is no longer a string.")
        return parts[0]

    @cached_property
    def _fields(self) -> list[str]:
        nodes = self._found.node.values if isinstance(self._found.node, ast.JoinedStr) else ()
        return sorted({_template(node) for node in nodes if isinstance(node, ast.FormattedValue)})

    @property
    def parts(self) -> dict[str, object]:
        """An f-string's fields are code, which no edit may change."""
        return super().parts | {"the fields of the f-string": self._fields}

    @cached_property
    def is_format_string(self) -> bool:
        is_f_string = isinstance(self._found.node, ast.JoinedStr)
        return is_f_string or (not self._found.is_docstring and super().is_format_string)

    def quoted(self, line: str) -> str:
        line = super().quoted(line)
        for field in self._fields:
            line = line.replace(escaped(field), field)
        return line

    def opening(self, case: Case) -> list[Message]:
        if not self.is_whole:
            advice = "Set `prompt.app` for your code to complete it."
            raise InputError(f"{self.name} is only part of what a model is sent. {advice}")
        return super().opening(case)

    @cached_property
    def _source(self) -> tuple[int, int]:
        node, lines = self._found.node, self.text.split("\n")

        def offset(line: int | None, column: int | None) -> int:  # Python counts columns in bytes
            *above, own = lines[:line]
            return sum(len(text) + 1 for text in above) + len(own.encode()[:column].decode())

        return offset(node.lineno, node.col_offset), offset(node.end_lineno, node.end_col_offset)

    @cached_property
    def span(self) -> tuple[int, int]:
        """With the brackets that only hold the string's pieces together."""
        start, end = self._source
        before, after = self.text[:start].rstrip(), self.text[end:].lstrip()
        is_bracketed = before.endswith("(") and before[:-1].rstrip().endswith("=") and after.startswith(")")
        return (len(before) - 1, len(self.text) - len(after) + 1) if is_bracketed else (start, end)

    @cached_property
    def body(self) -> str:
        return self.as_read(_text(self._found.node))

    def as_read(self, body: str) -> str:
        if self._found.is_docstring:
            return inspect.cleandoc(body).strip()
        return textwrap.dedent(body) if self._found.is_dedented else body

    def spellings(self, body: str) -> Iterator[str]:
        if self._found.is_docstring and "\n" in (body := body.strip()):
            margin = " " * self._found.node.col_offset
            body = f"{textwrap.indent(body, margin).lstrip()}\n{margin}"
        elif self._found.is_dedented:
            old = _text(self._found.node)
            pairs = zip(old.split("\n"), self.body.split("\n"), strict=True)
            margin = next(line.removesuffix(bare) for line, bare in pairs if bare)
            closing = old.rpartition("\n")[2] if self.body.endswith("\n") and body.endswith("\n") else ""
            body = textwrap.indent(body, margin) + closing
        start, end = self._source
        if isinstance(self._found.node, ast.JoinedStr):
            for quote in ('"""', "'''"):
                lines = "\n".join(_escaped(line, quote) for line in body.split("\n"))
                yield f"{self.text[:start]}f{quote}{lines}{quote}{self.text[end:]}"
            return
        pieces = [piece for piece in _LITERAL.finditer(self.text, start, end) if piece[2]]
        if len(pieces) > 1:
            yield self._in_pieces(pieces, body)
        prefix, quote = pieces[0][1], pieces[0][2]
        if len(quote) == 3 or "\n" in body.strip():
            for kept in dict.fromkeys([prefix, ""]):
                yield self.text[:start] + _block(pieces[0], kept, body) + self.text[end:]
        yield f"{self.text[:start]}{quote[0]}{_escaped(body, quote[0])}{quote[0]}{self.text[end:]}"

    def _in_pieces(self, pieces: list[re.Match[str]], body: str) -> str:
        """The pieces before and after the change stay as they were written."""
        while len(pieces) > 1 and body.startswith(value := _value(pieces[0][0])):
            pieces, body = pieces[1:], body.removeprefix(value)
        while len(pieces) > 1 and body.endswith(value := _value(pieces[-1][0])):
            pieces, body = pieces[:-1], body.removesuffix(value)
        start, quote = pieces[0].start(), pieces[0][2][0]
        gap = "\n" + " " * (start - self.text.rfind("\n", 0, start) - 1)
        lines = re.findall(r"[^\n]*\n|[^\n]+", body) or [""]
        written = gap.join(quote + _escaped(line, quote) + quote for line in lines)
        return self.text[:start] + written + self.text[pieces[-1].end() :]


def strings_at(path: str, key: str, read: Callable[[str], str | None], hops: int = 0) -> list[PythonString]:
    """The literals that make up a name's text, in this file and in those that it imports from."""
    found, text = [], read(path) or ""
    parts = parts_of(text, path, key)
    for number, part in enumerate(parts, 1):
        own = [PythonString(path, text, f"{key}[{number}]" if parts[1:] else key)]
        if isinstance(part.node, ast.Name | ast.Attribute):
            own = []
            for file, name in homes(text, path, ast.unparse(part.node)) if hops < MAX_HOPS else ():
                with suppress(InputError):  # it is set elsewhere, or computed
                    own = own or strings_at(file, name, read, hops + 1)
            # Of what is joined in by name, an address or a company's name is not ours to edit.
            own = [one for one in own if part.is_whole or len(one.body.split()) >= 3]
        found += [one if part.is_whole else replace(one, is_whole=False) for one in own]
    return [one for one in found if one.is_whole or re.search(r"\w", one.body)]


def _block(old: re.Match[str], prefix: str, body: str) -> str:
    """In triple quotes. A line that the old literal had keeps its spelling, such as a `\\` that wraps it."""
    quote, is_raw = old[2][0] * 3, prefix.lower() == "r"
    opening = "\\\n" if old[3].startswith("\\\n") and old[1].lower() != "r" else ""
    written = {}
    for line in re.findall(r"(?:\\.|[^\\\n])+", old[3].removeprefix(opening), re.S):
        with suppress(InputError):
            written[_value(f"{prefix}{quote}{line}\n{quote}")[:-1]] = line
    lines = (line if is_raw else written.get(line) or _escaped(line, quote) for line in body.split("\n"))
    return f"{prefix}{quote}{opening}" + "\n".join(lines) + quote
