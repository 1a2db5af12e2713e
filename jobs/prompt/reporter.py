"""What a prompt run writes for people: its closing words, Hacker's scratchpad and an agent's evolution."""

import json
import posixpath
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from hillgraph.cases.results import Results
from hillgraph.formats.prompts.agent_file import AgentFile, sidecar_of
from hillgraph.jobs.prompt import stages
from hillgraph.jobs.prompt.setup import Setup
from hillgraph.jobs.protocol import Document, History, Reporter, Scorecard, Tree, mask
from hillgraph.prompts import render
from hillgraph.runtime.text.files import clip


@dataclass
class PromptReporter(Reporter):
    setup: Setup

    def trace(self, card: Scorecard) -> str:
        """The tuning cases that failed, without their labels, or the feedback that may quote them."""
        rows = (
            {"case": id, "score": flaw.score, "input": clip(self.setup.corpus.by_id[id].input, 600)}
            | {"reply": flaw.reply, "mistake": flaw.mistake, "broken": flaw.broken}
            | ({"trace": flaw.trace} if flaw.trace else {})
            for id, flaw in Results.of(card).flaws.items()
        )
        return "\n".join(json.dumps(row, ensure_ascii=False) for row in rows)

    def document(self, tree: Tree, history: History) -> Document | None:
        agent = self.setup.candidate(tree) if history.stop and history.accepted else None
        sidecar = sidecar_of(self.setup.first.path)
        may_record = sidecar and self.setup.rules().allows(sidecar)
        if not (isinstance(agent, AgentFile) and agent.is_harness and may_record):
            return None
        last, recorded = history.accepted[-1], agent
        parent, score = last.change and last.change.parent, round(history.incumbent.value or 0, 4)
        lineage = {"engine": "hillgraph", "cycle": last.iteration, "parent": parent}
        for key, value in {**lineage, "score": score, "mutatedAt": last.at}.items():
            recorded = recorded.patched(f"extensions.evolution.{key}", value)
        assert recorded.composed == agent.composed, "bookkeeping must not change what was scored"
        files = tree.rewritten(recorded.files)
        return Document("hillgraph: record the prompt's evolution", files) if files else None

    def views(self, history: History, summary: Mapping[str, Any]) -> dict[str, str]:
        stage = stages.progress(history, self.setup.settings, self.setup.rubric).stage
        beside = posixpath.dirname(self.setup.config.origin.path or "")
        path = posixpath.join("" if posixpath.isabs(beside) else beside, "hacker-scratchpad.md")
        best = self.setup.candidate_at(history.best)
        champion = {"name": best.name, "text": mask(best.text if best.name == best.path else best.body)}
        return {path: render("prompt/scratchpad", history=history, stage=stage, **champion) + "\n"}

    def closing(self, history: History) -> str:
        if not (history.accepted and history.baseline):
            return ""
        before, after = Results.of(history.baseline), Results.of(history.incumbent)
        base = self.setup.context.base
        diff = mask(self.setup.rules().diff(base, base.store.tree(history.best)))
        return render("prompt/closing", history=history, diff=diff, before=before, after=after)
