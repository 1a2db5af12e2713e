"""What the user's app did for one case, as a mutator reads it."""

import re
from collections.abc import Sequence
from typing import Any

from hillgraph.cases.case import VARIABLE
from hillgraph.formats.prompts.candidate import TEMPLATE_TAG, Candidate
from hillgraph.runtime.text.files import clip

TELLING_CHARS = 12  # a shorter piece of a prompt could be anyone's


def _pieces(prompt: Candidate) -> list[str]:
    """The stretches of a prompt that reach a model as they are, longest first."""
    text = VARIABLE.sub("\n", TEMPLATE_TAG.sub("\n", prompt.body))
    pieces = {piece.strip() for piece in re.split(r"[\n{}]", text)} - {""}
    longest = max(map(len, pieces), default=0)
    return sorted((p for p in pieces if len(p) >= min(TELLING_CHARS, longest)), key=lambda p: (-len(p), p))


class Traces:
    def __init__(self, candidate: Candidate) -> None:
        self._pieces = {prompt.name: _pieces(prompt) for prompt in candidate.members}

    def prompts_in(self, step: dict[str, Any]) -> list[str]:
        """Those of which a model was sent most of the text."""
        texts = [step.get("tools", ""), *(text for _, text in step["sent"])]
        sent = "\n".join(texts) if step["kind"] == "model" else ""
        return [
            name
            for name, pieces in self._pieces.items()
            if 2 * sum(len(piece) for piece in pieces if piece in sent) > sum(map(len, pieces))
        ]

    def told(self, steps: Sequence[dict[str, Any]], limit: int) -> str:
        """The mutator has the prompts already, so their own words are left out of what was sent."""
        share, lines = max(limit // (2 * len(steps) or 1), 60), []
        for n, step in enumerate(steps, 1):
            used, sent = self.prompts_in(step), []
            for role, text in step["sent"]:
                for piece in (piece for name in used for piece in self._pieces[name]):
                    text = text.replace(piece, "\0")
                sent.append(f"{role}: " + re.sub(r"\0[\s\0]*", "[prompt] ", text).strip())
            title = " ".join(filter(None, [step["kind"], "call", step["name"] and f"`{step['name']}`"]))
            lines += [
                f"{n}. {title}" + (f", with {' and '.join(used)}" if used else ""),
                f"   sent: {clip(' | '.join(sent), share)}",
                f"   got: {clip(step.get('got', ''), share)}",
            ]
        return clip("\n".join(lines), 2 * limit)
