"""Escape what a model or a command wrote, for an HTML page or a pull request."""

import re
from collections.abc import Iterator, Mapping, Sequence

from markdown_it import MarkdownIt
from markupsafe import Markup, escape

from hillgraph import prompts
from hillgraph.runtime.text.formatting import defused
from hillgraph.runtime.text.masking import mask

MAX_NOTES_CHARS = 100_000
# Controls, and the marks that reorder text: with those a diff can read as something that it is not.
_UNSEEN = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_LINKS = ["link", "image", "autolink", "reference"]
_MARKDOWN = MarkdownIt("commonmark", {"html": False}).enable("table").disable(_LINKS)


def _visible(text: str) -> str:
    return _UNSEEN.sub(lambda found: f"\\u{ord(found[0]):04x}", text.replace("\r\n", "\n"))


def short(text: str, limit: int = 200) -> str:
    """Free text, masked and bounded."""
    text = _visible(mask(text.strip()))
    return text if len(text) <= limit else text[:limit] + "…"


def diff_html(text: str) -> Markup:
    kinds = {"+": "add", "-": "del", "@": "hunk"}
    lines = []
    for line in _visible(text).removesuffix("\n").split("\n"):
        kind = kinds.get(line[:1], "same")
        if line.startswith("diff --git "):
            both = line.removeprefix("diff --git ")
            kind, line = "file", both[len(both) // 2 + 1 :].replace("b/", "", 1)
        lines.append(f'<span class="{kind}">{escape(line)}\n</span>')
    return Markup("".join(lines))


def inline(text: str, limit: int = 200) -> str:
    """One line of Markdown that can start no cell, tag, link or list, and notifies nobody."""
    line = re.sub(r"[\\`*_\[\]<>|~&$]|^[-+=#]|#$", r"\\\g<0>", " ".join(short(text, limit).split()))
    return defused(re.sub(r"^(\d+)([.)])(?= |$)", r"\1\\\2", line))


def _fenced(text: str) -> str:
    return prompts.fenced(_visible(text))


def _blocks(closing: str, board: Sequence[Mapping[str, str]]) -> Iterator[tuple[bool, str]]:
    """Each block of a job's closing notes, and whether it is code; less what the report shows itself."""
    source = short(closing, MAX_NOTES_CHARS)
    lines = source.split("\n")
    for token in _MARKDOWN.parse(source):
        if token.level or not token.map:
            continue
        block = "\n".join(lines[slice(*token.map)]).rstrip()
        is_board = token.type == "table_open" and board and all(f"\n| {row['id']}:" in block for row in board)
        if token.type in ("fence", "code_block"):
            if token.info != "diff":
                yield True, token.content
        elif not (is_board or (board and block.startswith("## "))):  # the headline says as much
            yield False, re.sub(r"^#{1,2} ", "### ", block)


def notes_html(closing: str, board: Sequence[Mapping[str, str]]) -> Markup:
    blocks = (_fenced(block) if code else block for code, block in _blocks(closing, board))
    return Markup(_MARKDOWN.render("\n\n".join(blocks)))


def notes_markdown(closing: str, board: Sequence[Mapping[str, str]], limit: int) -> str:
    def inert(block: str) -> str:
        return defused(re.sub(r"(\\.)|[<\[$]|&(?=#|\w+;)", lambda found: found[1] or f"\\{found[0]}", block))

    kept = []
    for code, block in _blocks(closing, board):
        kept.append(_fenced(block) if code else inert(block))
        limit -= len(kept[-1])
        if limit < 0:
            kept[-1] = "The rest is in the HTML report."
            break
    return "\n\n".join(kept)
