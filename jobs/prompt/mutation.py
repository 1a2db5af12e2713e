"""One attempt's brief for the mutator, and what every kind of edit by a chat model has in common."""

import random
from collections.abc import Mapping, Sequence
from typing import Any

from hillgraph.cases.case import Case
from hillgraph.cases.comparing.sampling import known
from hillgraph.cases.results import Marked
from hillgraph.formats.prompts.agent_file import AgentFile
from hillgraph.formats.prompts.candidate import Candidate
from hillgraph.jobs.prompt import examples
from hillgraph.jobs.prompt.operators import EXAMPLES, REWRITE
from hillgraph.jobs.prompt.setup import Setup
from hillgraph.jobs.prompt.stored import Aim, Patch
from hillgraph.jobs.protocol import Ask, Attempt, CallFailed, Edit, History, Tree
from hillgraph.prompts import render
from hillgraph.runtime.agents.brief import object_schema

Shown = Sequence[tuple[Case, str, Marked]]  # failures: the case, its input as it is quoted, and its flaw


class Mutation:
    def __init__(self, setup: Setup, tree: Tree, attempt: Attempt, history: History, shown: Shown) -> None:
        self.setup, self.tree, self.history, self.shown = setup, tree, history, shown
        self.candidate, self.aim = setup.candidate(tree), Aim.of(attempt)
        self.cards = [card for card in attempt.evidence or () if not card.rejected]
        self.offered = [one for one in setup.menu if one.id in self.aim.operators] or setup.menu
        self.failing = [setup.corpus.by_id[case] for case in self.aim.cases]
        self.order = random.Random(seed := f"{setup.config.seed}:{attempt.iteration}")
        self.slots: Sequence[Sequence[Case]] = []  # for each example that may be copied, some choices
        if self.failing and not self.offered[1:] and self.offered[0].id in (REWRITE.id, *EXAMPLES):
            self.slots = examples.slots(setup, self.failing, self.candidate.body, seed)
        in_cards = {card.source_ref for card in self.cards}
        self.situation = render(
            "prompt/situation",
            target=attempt.target,
            aim=self.aim,
            shown=shown,
            goal=setup.config.goal,
            minimize=setup.settings.minimize,
            past=[one for one in history.attempts[-5:] if f"attempt {one.iteration}" not in in_cards],
            is_free=setup.is_free,
            history=history,
            best=known(history),
            scale=setup.rubric.scale,
        )

    def for_agent(self) -> str:
        prompts = self.candidate.members
        others = [one for one in self.setup.menu if one not in self.offered and one.id != "delete"]
        return render(
            "prompt/agent",
            situation=self.situation,
            aim=self.aim,
            sections=self.candidate.sections,
            has_settings=any(isinstance(prompt, AgentFile) for prompt in prompts),
            slots=self.slots,
            max_chars=self.setup.max_chars,
            is_free=self.offered == [REWRITE],
            operators=self.offered + others,
            names=[prompt.name for prompt in prompts],
            strings=any(prompt.name != prompt.path for prompt in prompts),
        )

    def asked(self, ask: Ask, template: str, fields: dict[str, Any], **values: object) -> dict[str, Any]:
        """The chat model's answer, with these `fields` and the evidence card that it cites."""
        if self.cards:
            fields = {"evidence": {"enum": [card.id for card in self.cards]}, **fields}
        optional = ("add_examples", "model", *(() if self.setup.needs_link else ("evidence",)))
        required = [name for name in fields if name not in optional]
        text = render(template, situation=self.situation, cards=self.cards, aim=self.aim, **values)
        answer = ask(text, object_schema(**fields) | {"required": required})
        for name in required:
            if "enum" in fields[name] and answer.get(name) not in fields[name]["enum"]:
                given = str(answer.get(name))[:60]
                raise CallFailed(f"`{name}` is {given!r}, which was not among the choices")
        return answer

    def edit(self, new: Candidate, what: str, answer: Mapping[str, Any], patch: Patch) -> Edit:
        cited = [card.id for card in self.cards if card.id == answer.get("evidence")]
        if len(new.members) > 1:
            pairs = zip(self.candidate.members, new.members, strict=True)
            patch.prompt = next((now.name for was, now in pairs if was.body != now.body), "")
            what += f" in {patch.prompt}"
        files = self.tree.rewritten(new.files)
        return Edit(files, f"{patch.operator}: {what}", cited, patch.model_dump(exclude_none=True))
