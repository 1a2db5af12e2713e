"""Build a plan task by task: choose a task, brief the implementer, and have the result evaluated."""

from collections.abc import Mapping, Sequence
from functools import cached_property

from hillgraph.formats.plans.tasks import pattern
from hillgraph.formats.test_reports.results import NOT_INSTALLED
from hillgraph.jobs.contract import amendments, bookkeeping, permissions, preflight
from hillgraph.jobs.contract.evaluation import Evaluation
from hillgraph.jobs.contract.progress import Standing, next_task, refused, reopenings, standings
from hillgraph.jobs.contract.project import Project, Work
from hillgraph.jobs.contract.referee import ContractReferee
from hillgraph.jobs.contract.reporter import ContractReporter
from hillgraph.jobs.contract.stored import Assignment, Record, feedback, obstacle
from hillgraph.jobs.contract.suite import Suite
from hillgraph.jobs.protocol import Brief, Guard, Job, JobContext, Measurement, Policy, RunView, Unit
from hillgraph.jobs.rules import Rules
from hillgraph.prompts import render
from hillgraph.runtime.git.store import Tree
from hillgraph.runtime.journal.history import History
from hillgraph.runtime.journal.values import (
    Attempt,
    Check,
    Output,
    Question,
    Scorecard,
    Stop,
    Target,
)
from hillgraph.runtime.text.files import clip
from hillgraph.runtime.text.globs import literal


class ContractJob(Job):
    def __init__(self, context: JobContext) -> None:
        super().__init__(context)
        self.project = project = Project(context)
        self.settings, self.plan_files = project.settings, project.plan_files
        self.books = bookkeeping.Books(project)
        self.reporter = ContractReporter(project, self.books)
        # The attempt limit and the reopen limit end a run. This cap only leaves room for amendments.
        openings = len(self.plan_files.tasks) * (self.settings.max_reopens + 1)
        rounds = len(self.plan_files.every_clause) + openings
        self.policy = Policy(
            max_iterations=rounds * (self.settings.max_attempts + 1),
            baseline_rounds=1,
            roles=("reviewer",) if project.reviewed else (),
            unit="tasks",
            topic=self.plan_files.plan.name,
            installs=True,
            challenged=True,
            own_benches=project.reviews_at_once,
        )

    def commands(self) -> dict[str, str]:
        return self.project.commands()

    def check(self) -> list[Check]:
        return list(preflight.check_plan(self.project, self.rules(None)))

    def next(self, tree: Tree, history: History) -> Target | Question | Stop:
        tasks, limit = standings(self.project, history), self.settings.max_attempts
        if not (waiting := [id for id, standing in tasks.items() if not standing.done]):
            return Stop(reason="tasks_done", detail="every task has passed")
        if (times := reopenings(history)) > self.settings.max_reopens:
            detail = f"the final check has failed {times} time(s), last on Task {waiting[0]}"
            return Stop(reason="blocked", detail=detail, blocked=True)
        asked = {id: self._question(tree, id, tasks[id], history) for id in waiting}
        questions = {id: question for id, question in asked.items() if question}
        blocked = [id for id in waiting if tasks[id].spent >= limit or tasks[id].parked]
        ready = next_task(self.plan_files, tasks, [*questions, *blocked], history, limit)
        if ready or history.under_way:  # a person is needed only when nothing else can be done
            return self._target(tree, history, id := ready or waiting[0], tasks[id], is_ready=bool(ready))
        if questions:
            return next(iter(questions.values()))
        task, standing = self.plan_files.tasks[blocked[0]], tasks[blocked[0]]
        why = "cannot be done as written" if standing.parked else f"failed {limit} attempt(s)"
        detail = f"Task {task.id} ({task.title}) {why}: {standing.parked or standing.attempts[-1].note}"
        return Stop(reason="blocked", detail=detail, blocked=True, checkpoint=standing.checkpoint)

    def _question(self, tree: Tree, id: str, standing: Standing, history: History) -> Question | None:
        if standing.parked:
            return amendments.about_obstacle(self.project, id, standing, history)
        is_failing = standing.failures and not standing.amended
        return amendments.question(self.project, tree, standing, history) if is_failing else None

    def _target(self, tree: Tree, history: History, id: str, standing: Standing, *, is_ready: bool) -> Target:
        task = self.plan_files.tasks[id]
        # Such a plan never says which task sets the project up. With no test yet, there is none to get round.
        sets_up = self.project.reviewed and not task.lists_files and not tree.match(self.project.test_files)
        tests = Record.of(history.incumbent).results.get("test")
        edits_tests = bool(tests and tests.exit_code != NOT_INSTALLED)
        repairs = standing.reopened is not None
        last = standing.attempts[-1] if standing.attempts else None
        record = Record.of(last.after) if last else standing.reopened
        number = Assignment.of(last.target).number if last and standing.amended else standing.spent + 1
        return Target(
            id=f"task-{id}",
            title=f"Task {id}: {task.title}",
            query=task.title,
            builds_on=standing.checkpoint,
            rejudge=standing.amended or bool(record and record.unreviewed),
            since=standing.attempts[standing.outdated - 1].iteration if standing.outdated else 0,
            rung=standing.spent,
            data=Assignment(
                task=id, number=number, sets_up=sets_up, edits_tests=edits_tests, repairs=repairs
            ).data(),
            locks=[f"task-{id}", *task.files],
            ready=is_ready,
        )

    def brief(self, tree: Tree, attempt: Attempt, history: History) -> Brief:
        plan_files = self.project.terms(tree, history)
        task = plan_files.tasks[Assignment.of(attempt.target).task]
        standing, tip = standings(self.project, history)[task.id], tree.store.tree(history.tip)
        clauses = [clause for clause in plan_files.clauses[task.id] if not clause.waived]
        own = "".join(map(self.books.learning, standing.attempts))
        earlier = standing.attempts[standing.outdated :][-4:]
        tools = self.project.tools(tip)
        text = render(
            "contract/implement",
            demands=render("contract/task", plan_files=plan_files, task=task),
            assignment=Assignment.of(attempt.target),
            needs_tests=not standing.reopened and plan_files.asks_for_tests(task, tip),
            tools=tools,
            learnings=bookkeeping.relevant_learnings(self.books.learnings(history), task, own),
            reopened=standing.reopened and not standing.outdated and standing.reopened.findings.feedback,
            subjects=[] if self.project.keeps_books else self.project.subjects[:8],
            earlier=[(a, Assignment.of(a.target), refused(a), feedback(a)) for a in earlier],
            builds_on=attempt.target.builds_on,
            limit=self.settings.max_attempts,
            may_add_packages=not self.config.scope,
            may_propose=not self.project.reviewed and bool(standing.failures),
        )
        # Files that do not exist yet are named too, but no glob and no folder.
        named = [p for p in task.files if pattern(p) != p and not tree.match([f"{literal(p)}/"])]
        files = list(dict.fromkeys([*named, *tree.match(task.patterns())]))
        return Brief(text, files, tools | {clause.id: clause.check for clause in clauses if clause.check})

    def rules(self, target: Target | None) -> Rules:
        return permissions.rules(self.project, target) if target else self._overall_rules

    @cached_property
    def _overall_rules(self) -> Rules:
        return permissions.rules(self.project, None)

    def validate(self, before: Tree, after: Tree, attempt: Attempt, history: History) -> str | None:
        objection = permissions.objection(self.project, before, after, attempt.target)
        return objection or ((reason := obstacle(attempt)) and f"BLOCKED: {reason}") or None

    def units(self, measurement: Measurement, outputs: Mapping[str, Output]) -> Sequence[Unit]:
        if measurement.purpose == "baseline":
            return preflight.baseline_units(self.project)
        return Evaluation(Work(self.project, measurement), outputs).units()

    def score(self, measurement: Measurement, outputs: Mapping[str, Output]) -> Scorecard:
        done = {id for id, standing in standings(self.project, measurement.history).items() if standing.done}
        if measurement.purpose == "baseline":
            record = preflight.baseline_record(self.project, outputs)
            return Scorecard(value=len(done - {*record.affected}), data=record.data())
        work = Work(self.project, measurement)
        record = Evaluation(work, outputs).record()
        issues, outside = record.findings.blocking_issues, record.findings.outside_files
        note = clip("; ".join(issues), 500) if issues else "PASS"
        return Scorecard(
            value=len((done | {task.id for task in work.tasks}) - {*record.affected}),
            failure="retry" if issues else None,
            note=note + (f"; outside the task's files: {', '.join(outside[:10])}" if outside else ""),
            dimensions=record.findings.layer_results.quality_scores.scores,
            data=record.data(),
        )

    def referee(self, run: RunView) -> ContractReferee:
        return ContractReferee(run, self.project)

    def guarded_by(self, history: History) -> Guard:
        """The build and the tests. What failed on the result branch too does not count."""
        known = Record.of(history.incumbent).results
        tools = {tool: result.command for tool, result in known.items() if tool in ("build", "test")}

        def failure(outputs: Mapping[str, Output]) -> str | None:
            steps = Suite(tools, known, outputs).steps.values()
            return next((step.detail for step in steps if step.status == "FAIL"), None)

        return Guard(Suite(tools, {}, {}).units(), failure)
