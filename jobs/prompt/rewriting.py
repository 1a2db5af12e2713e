"""The usual strategy: show the mutator failures of every kind, and let it rewrite as much as it likes."""

import random
import re
from typing import Any

from hillgraph.cases.case import VARIABLE
from hillgraph.cases.results import Results
from hillgraph.formats.prompts.candidate import Section
from hillgraph.jobs.prompt.mutation import Mutation
from hillgraph.jobs.prompt.operators import REWRITE
from hillgraph.jobs.prompt.search import MOST_SHOWN, WORN, Search, badness, showings
from hillgraph.jobs.prompt.stored import Patch
from hillgraph.jobs.protocol import Ask, CallFailed, Edit, History, InputError

FEWEST_SHOWN = 8  # worn failures fill the batch up to this


class Rewriting(Search):
    shows, others, pattern = (MOST_SHOWN, 6000), "and", "chosen from the failures, most often"

    def failures(self, best: Results, history: History, dimension: str | None) -> list[str]:
        """Those that were shown least come first."""
        cases, tries, fresh = sorted(best.mendable), showings(history), best.ran
        random.Random(len(history.begun)).shuffle(cases)
        cases.sort(key=lambda c: (tries[c] >= WORN, c not in fresh, tries[c], badness(best, dimension, c)))
        return cases[: min(MOST_SHOWN, max(FEWEST_SHOWN, sum(tries[case] < WORN for case in cases)))]

    def edit(self, mutation: Mutation, ask: Ask) -> Edit:
        new, models = mutation.candidate, list(self.setup.settings.worker_models)
        examples, sections = [slot[0] for slot in mutation.slots], new.sections
        parts = [n for n, section in enumerate(sections) if _is_instruction(section)]
        named = {f"text_{number}" if parts[1:] else "text": n for number, n in enumerate(parts, 1)}
        shown = {field: sections[n] for field, n in named.items()}
        fields: dict[str, Any] = {name: {"type": "string"} for name in (*named, "summary")}
        fields |= {"add_examples": {"type": "boolean"}} if examples else {}
        fields |= {"model": {"enum": models}} if models else {}
        values = {"max_chars": self.setup.max_chars, "has_failures": bool(mutation.shown), "sections": shown}
        values |= {"can_copy": bool(examples), "models": models, "model": new.model.name}
        answer, patch = mutation.asked(ask, "prompt/rewrite", fields, **values), Patch(operator=REWRITE.id)
        try:
            if answer.get("model") in models and answer["model"] != new.model.name:
                patch.path, named, examples = "model.name", {}, []
                new = new.patched(patch.path, answer["model"])
            for field, n in reversed(named.items()):  # so the earlier sections keep their numbers
                if not isinstance(text := answer.get(field) or "", str):
                    raise CallFailed(f"`{field}` is not a text")
                if text.strip() not in ("", "\n".join(sections[n].lines).strip()):
                    lines = re.sub("\r\n?", "\n", text).rstrip("\n").split("\n")
                    new = new.with_member(new.sections[n].edited(lines))
            if examples and answer.get("add_examples") is True:
                new = new.with_member(new.members[-1].with_examples(examples, mutation.order))
        except InputError as error:
            raise CallFailed(str(error)) from None
        summary = " ".join(str(answer.get("summary") or "a new text").split())[:160]
        return mutation.edit(new, summary, answer, patch)


def _is_instruction(section: Section) -> bool:
    """Not an example, or a message of a chat that only holds a variable."""
    is_slot = VARIABLE.fullmatch("\n".join(section.lines).strip()) and section.role != "system"
    return section.role != "example" and not (is_slot and section.prompt.sections[1:])
