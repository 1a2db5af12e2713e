"""Judge one task, or the whole contract, in four layers. Each stage's units wait for the one before."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property, partial

from hillgraph.formats.plans.tasks import Clause, Task
from hillgraph.jobs.contract.automated_checks import AutomatedChecks
from hillgraph.jobs.contract.project import Work
from hillgraph.jobs.contract.reviewer import review
from hillgraph.jobs.contract.shortcuts import find_shortcuts
from hillgraph.jobs.contract.stored import (
    Compliance,
    Findings,
    Judgement,
    Layers,
    Opinion,
    Quality,
    Record,
    Review,
    Stubs,
)
from hillgraph.jobs.contract.suite import check_units, checked
from hillgraph.jobs.protocol import Call, Command, Output, Unit
from hillgraph.runtime.text.files import clip
from hillgraph.runtime.text.globs import matches

Issues = list[tuple[str, list[str]]]
"""What is wrong, and the tasks to blame."""

_RETRY = "{}, for Task {} alone"


class Evaluation:
    def __init__(self, work: Work, outputs: Mapping[str, Output]) -> None:
        self.work, self.outputs, self.project = work, outputs, work.project
        self.automated = AutomatedChecks(work, outputs)
        self.suite, self.earlier = self.automated.suite, self.automated.earlier

    def units(self) -> list[Unit]:
        units: list[Unit] = []
        for stage in self._stages():
            units += stage
            if any(unit.id not in self.outputs for unit in stage):
                break
        return units

    def _stages(self) -> Iterator[list[Unit]]:
        # Other trees go first: changing trees empties the checkout, and the checks may need the build.
        yield [*self.automated.trial_units(), *self.earlier.units(), *self.suite.units()]
        if self.automated.layer.status != "FAIL":
            yield [*check_units(self._stated)]
            yield [unit for task in self.work.tasks[1:] for unit in self._clean_retry(task)]
            if self.project.reviewed and not self._carried:
                yield [self._review_unit(task) for task in self.work.tasks]

    @cached_property
    def _stated(self) -> list[Clause]:
        every = (clause for task in self.work.tasks for clause in self.work.plan_files.clauses[task.id])
        return [clause for clause in every if clause.is_judged]

    @cached_property
    def _clauses(self) -> list[Clause]:
        """Known once the checks have run."""
        return [*self._stated, *self.earlier.clauses()]

    def _clean_retry(self, task: Task) -> list[Command]:
        """Other tasks' checks may have left files in the way, so a failure is tried in a clean checkout."""
        checks = check_units(self.work.plan_files.clauses[task.id])
        if all(self.outputs[unit.id].ok for unit in checks):
            return []
        other = self.work.tree.with_files({self.work.plan_files.plan.name: None})
        clean = Command("clean", "true", tree=other)  # changing trees empties the checkout
        units = [clean, *(unit for unit in self.suite.units() if unit.id == "build"), *checks]
        return [replace(unit, id=_RETRY.format(unit.id, task.id)) for unit in units]

    def _checked(self, clause: Clause) -> Judgement:
        retried = self.outputs.get(_RETRY.format(clause.id, clause.task))
        return checked(clause, retried or self.outputs[clause.id])

    def _review_unit(self, task: Task) -> Call:
        clauses = [clause for clause in self._clauses if clause.task == task.id and not clause.waived]
        results = {clause.id: self._checked(clause) for clause in clauses if clause.check}
        return Call(
            f"review {task.id}",
            partial(review, self.automated, task, clauses, results),
            self.project.reviews_at_once,
        )

    @cached_property
    def _carried(self) -> dict[str, Review]:
        """The review that the change passed before a merge moved it. The final check reviews it again."""
        if not ((attempt := self.work.attempt) and attempt.merges):
            return {}
        cards = reversed([*self.work.history.cards.items()])
        record = Record.of(
            next((card for id, card in cards if re.match(rf"{attempt.iteration}\b", id)), None)
        )
        is_same = record.outdated == self.earlier.outdated and len(record.judgements) == len(self._clauses)
        return record.reviews if is_same else {}

    @cached_property
    def _reviews(self) -> dict[str, Review]:
        ids = [task.id for task in self.work.tasks if self.project.reviewed]
        return self._carried or {
            id: Review.model_validate_json(self.outputs[f"review {id}"].text) for id in ids
        }

    def record(self) -> Record:
        layers = Layers(automated_checks=self.automated.layer)
        failed = ((name, s.detail) for name, s in self.automated.layer.checks.items() if s.status == "FAIL")
        faults = [(f"{name.replace('_', ' ')}: {why}", self._blamed(why)) for name, why in failed]
        gaps: Issues = []  # what the reviewer left open
        advice: list[str] = []
        if faults:
            for layer in (layers.stub_detection, layers.contract_compliance, layers.quality_scores):
                layer.detail = "layer 1 failed"
        else:
            layers.stub_detection, stubs = self._stubs()
            layers.contract_compliance, unmet, unjudged = self._compliance()
            layers.quality_scores, low, unscored = self._quality()
            faults, gaps = stubs + unmet + low, unscored + unjudged
            advice = [found.feedback for found in self._reviews.values() if found.scores and found.feedback]
        work, issues = self.work, [text for text, _ in faults + gaps]
        named = work.tasks[0].patterns() if work.assignment and work.tasks[0].lists_files else ["**"]
        findings = Findings(
            verdict="FAIL" if issues else "PASS",
            layer_results=layers,
            feedback=clip("\n\n".join([*issues, *advice]), 8000),
            blocking_issues=[clip(text.partition("\n")[0], 400) for text in issues],
            outside_files=[path for path in work.paths if not matches(named, path)],
        )
        return Record(
            findings=findings,
            results=self.suite.results,
            affected=[task.id for task in work.tasks if any(task.id in ids for _, ids in faults + gaps)],
            outdated=self.earlier.outdated,
            reviews=self._reviews if work.assignment and not issues else {},
            unreviewed=bool(gaps) and not faults,
        )

    def _blamed(self, text: str) -> list[str]:
        """The tasks whose files a failure names, or else the last one built."""
        names = set(re.findall(r"[\w.-]+", text))
        files = {
            task.id: task.files if task.lists_files else self.work.built(task) for task in self.work.tasks
        }
        found = [id for id, paths in files.items() if any(path.split("/")[-1] in names for path in paths)]
        return found or [self.work.tasks[-1].id]

    def _stubs(self) -> tuple[Stubs, Issues]:
        """Layer 2, and the shortcuts that it found."""
        found = find_shortcuts(self.work.before, self.work.tree, self.project.settings.test_files)
        found = [finding for finding in found if finding.kind not in self.project.settings.allow_shortcuts]
        issues = [(str(finding), self._blamed(finding.file)) for finding in found[:20]]
        return Stubs(status="FAIL" if found else "PASS", findings=found[:100]), issues

    def _compliance(self) -> tuple[Compliance, Issues, Issues]:
        """Layer 3, the clauses that are not met, and those that nobody judged."""
        judgements = [self._judged(clause) for clause in self._clauses]
        unmet = [(f"{j.id} is not met: {j.evidence}", [j.task]) for j in judgements if j.met is False]
        due = {
            c.id for c in self._clauses if not c.waived and (self.project.reviewed or c.kind == "criterion")
        }
        missed = (j for j in judgements if j.met is None and j.id in due)
        unjudged = [(f"{j.id} was not judged: {j.evidence}", [j.task]) for j in missed]
        layer = Compliance(status="FAIL" if unmet or unjudged else "PASS", criteria=judgements)
        return layer, unmet, unjudged

    def _judged(self, clause: Clause) -> Judgement:
        judgement, found = Judgement(id=clause.id, task=clause.task), self._reviews.get(clause.task)
        opinions = [o for o in (found.criteria if found else []) if o.id.strip().lower() == clause.id.lower()]
        opinion = min(opinions, key=lambda each: bool(each.met), default=Opinion(id=clause.id))
        if clause.waived:
            judgement.evidence = clause.text if clause.for_person else "waived"
        elif clause.check:
            judgement = self._checked(clause)
        elif opinion.met is False or (opinion.met and opinion.evidence):
            judgement.met, judgement.by = opinion.met, "reviewer"
            judgement.evidence = clip(opinion.evidence, 1200)
        elif found:
            judgement.evidence = "the reviewer gave no verdict with evidence"
        elif judgement.is_about_edited_tests:  # with no reviewer, a person has to allow it
            judgement.met, judgement.by, judgement.evidence = False, "check", clause.text
            opinion.rewrite = f"It changes {', '.join(f'`{name}`' for name in self.earlier.unexplained)}."
        else:
            judgement.evidence = "no check, no reviewer"
        if judgement.met is False:
            judgement.doubt, judgement.rewrite = clip(opinion.doubt, 1200), opinion.rewrite[:2000]
        return judgement

    def _quality(self) -> tuple[Quality, Issues, Issues]:
        """Layer 4, the scores that are too low, and the reviews that failed."""
        if not self.project.reviewed:
            return Quality(detail="no reviewer is configured"), [], []
        scores: dict[str, float] = {}
        low, failed = [], []
        for id, found in self._reviews.items():
            if not found.scores:
                failed.append((f"the reviewer failed on Task {id}: {found.feedback}", [id]))
            for name, score in found.scores or ():
                scores[name] = min(score, scores.get(name, 10.0))
                if score < (floor := getattr(self.project.settings.thresholds, name)):
                    low.append((f"Task {id} scores {score:g} for {name}, and needs {floor:g}", [id]))
        return Quality(status="FAIL" if low or failed else "PASS", scores=scores), low, failed
