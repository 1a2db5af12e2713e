"""Read a mutator's last words: what it changed, which evidence it used, and whether it gives up."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from hillgraph.runtime.llm import chat
from hillgraph.runtime.text.formatting import uncoloured
from hillgraph.runtime.text.masking import mask

_GIVE_UP = re.compile(r"(?:SCALAR_LOOP|HILLGRAPH)_GIVE_UP:(.*)")


@dataclass
class Reply:
    text: str = ""  # the mutator's own lines, less any echo of the prompt
    evidence: list[str] = field(default_factory=list)
    data: dict[str, Any] = field(default_factory=dict)
    by_tools: bool = False

    @classmethod
    def to(cls, prompt: str, printed: str, card_ids: Sequence[str]) -> "Reply":
        echo = set(prompt.splitlines())
        own = "\n".join(line for line in chat.answer_in(printed, prompt).splitlines() if line not in echo)
        return cls(own, [id for id in card_ids if re.search(rf"\b{id}\b", own)])

    @property
    def lines(self) -> list[str]:
        return [line.rstrip() for line in self.text.splitlines() if line.strip()]

    @property
    def notes(self) -> str:
        return "\n".join(re.findall(r"(?m)^NOTE: *(.+)", self.text))

    @property
    def reason_to_give_up(self) -> str:
        found = filter(None, map(_GIVE_UP.match, reversed(self.lines)))
        return next((match[1].strip() or "no reason given" for match in found), "")

    def description(self, files: Sequence[str]) -> str:
        summaries = (re.match(r"(?i)\W{0,4}summary\W{0,3}:\W*(.+)", line) for line in self.lines)
        prose = [line for line in self.lines if not _GIVE_UP.match(line) and re.search("[A-Za-z]", line)]
        prose = [line for line in prose if not line.startswith(("NOTE:", "DISPUTE:"))]
        said = [f"edit {', '.join(files[:3]) or 'nothing'}", *prose, *(m[1] for m in summaries if m)][-1]
        text = "".join(filter(str.isprintable, " ".join(uncoloured(mask(said)).split())))
        return text if len(text) <= 120 else text[:117] + "..."
