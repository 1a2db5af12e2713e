"""hillgraph's arm: its prompt job, planning, referee and final check, without git and HTTP.

tests/jobs/prompt/test_reflection.py checks that the whole engine makes the same calls to the same end.
"""

import json
import subprocess
import tempfile
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

from hillgraph.cases.results import Results
from hillgraph.engine.deliver import concluding
from hillgraph.engine.mutate import planning
from hillgraph.jobs.config import Config
from hillgraph.jobs.prompt import setup
from hillgraph.jobs.prompt.corpus import load_corpus
from hillgraph.jobs.prompt.job import PromptJob
from hillgraph.jobs.protocol import Change, History, JobContext, Measurement, Output, Stop, Verdict
from hillgraph.jobs.referees.measurements import next_of, scored
from hillgraph.jobs.referees.weighing import Version
from hillgraph.runtime.errors import Halt
from hillgraph.runtime.journal import records
from hillgraph.runtime.journal.budget import Meter
from hillgraph.runtime.journal.values import Usage
from hillgraph.runtime.settings import Actor

_LOADED = {}


def project(task, cases, calls):
    """The files and the config that a user would have."""
    files = {f"prompt{n}.txt": text for n, text in enumerate(task.start())}
    prompt = {"candidate": [*files], "corpus": "cases.jsonl", "dimensions": "contains"}
    files["cases.jsonl"] = "".join(json.dumps(row) + "\n" for row in task.cases(cases))
    return files, {"prompt": prompt, "budget": {"calls": calls}}


def answer(propose, brief):
    """The proposer's texts, in the fields that the brief asks for."""
    texts = propose(brief)
    fields = {f"text_{n}" if texts[1:] else "text": text for n, text in enumerate(texts, 1)}
    return fields | {"summary": "more rules", "evidence": "E1"}


@dataclass
class Files:
    """A commit is its files, as JSON."""

    sha: str

    @property
    def store(self):
        return SimpleNamespace(tree=Files)

    def exists(self, path):
        return path in json.loads(self.sha)

    def text(self, path):
        return json.loads(self.sha)[path]

    def rewritten(self, texts):
        return texts


def _corpus(key, *given):
    """Runs that follow each other often have the same cases."""
    if key not in _LOADED:
        _LOADED.clear()
        _LOADED[key] = load_corpus(*given)
    return _LOADED[key]


def merged(ours, base, theirs):
    """Git's merge of three texts, or None if they conflict."""
    if base in (ours, theirs):
        return theirs if base == ours else ours
    with tempfile.TemporaryDirectory() as folder:
        for name, text in zip("abc", (ours, base, theirs), strict=True):
            Path(folder, name).write_text(text)
        done = subprocess.run(["git", "merge-file", "-p", *"abc"], cwd=folder, capture_output=True, text=True)
    return None if done.returncode else done.stdout


class Replies(dict):
    """The worker is called when the job first reads a case's reply."""

    def __init__(self, run, prompts):
        self.run, self.prompts, self.left = run, prompts, run.meter.left()["calls"]

    def __missing__(self, unit):
        if len(self) >= self.left:
            raise Halt("budget", "")
        self[unit] = Output(text=self.run.worker(self.prompts, self.run.inputs[unit]))
        return self[unit]


class Search:
    """It stands for the run, and for its journal."""

    path, elapsed, effort = Path("journal"), 0, "medium"

    def __init__(self, task, cases, noise, calls, is_idle):
        files, config = project(task, cases, calls)
        self.worker, self.propose, self.config = task.worker(noise), task.proposer(is_idle), Config(**config)
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "cases.jsonl").write_text(files.pop("cases.jsonl"))
            self.base, models = json.dumps(files), SimpleNamespace(actor=lambda role: Actor(name="a:b"))
            context = JobContext(
                self.config, Path(folder), Files(self.base), models, Path(folder).joinpath, None
            )
            with patch.object(
                setup, "load_corpus", partial(_corpus, (type(task), task.seed, len(task.words), cases))
            ):
                self.job = PromptJob(context)
        self.history = History().apply(records.Started(run="", repo="", base=self.base, job="prompt"))
        self.warnings, self.paid_attempts = [], 0
        self.max_iterations, self.tree = self.job.policy.max_iterations, Files
        self.referee, self.meter = self.job.referee(self), Meter(self.config.budget, self, print, None)
        self.inputs = {f"case:{c.id}": c.input for c in self.job.setup.corpus.scored}
        assert self.job.setup.sampling, "the budget is tight"

    def record(self, record):
        self.history = self.history.apply(record)

    def measure(self, request):
        history, name = self.history, request["id"].partition(".")[0]
        attempt = history.attempt(request["iteration"]) if request["iteration"] else None
        so_far = {"cases": request.get("cases", ())}
        so_far |= {"befores": scored(history, f"{name}.before"), "afters": scored(history, f"{name}.after")}
        given = (Files(request["revision"]), request["purpose"], history, request["split"], request["round"])
        outputs = Replies(self, "\n".join(json.loads(request["revision"]).values()))
        try:
            card = self.job.score(Measurement(*given, attempt, **so_far), outputs)
        finally:
            self.record(records.Spent(role="worker", usage=(usage := Usage(calls=len(outputs)))))
        cost = {"seconds": 0, "usage": usage, "volatile": []}
        self.record(records.Scored(measurement=request["id"], purpose=given[1], card=card, **cost))

    def attempt(self, n):
        tip = self.history.tip
        self.record(records.Spent(role="mutator", usage=Usage(calls=1)))
        brief = self.job.brief(Files(tip), self.history.attempt(n), self.history)
        new = json.dumps(json.loads(tip) | brief.patch(lambda text, _: answer(self.propose, text)).files)
        result = records.Result(verdict=Verdict(status="no_change"))
        if new != tip:
            change = Change.model_construct(
                commit=new, parent=tip, tree=new, files=[], description="more rules"
            )
            self.record(records.Proposed(iteration=n, change=change))
            attempt = self.history.attempt(n)
            found = self.referee.repeated(change)
            while not isinstance(found := found or self.referee.weigh(attempt), Verdict):
                found = self.measure(found)
            result = self.referee.result(attempt, found)[0]
        self.record(records.Decided(iteration=n, result=result, commit=new, scatter=[]))

    def warn(self, text):
        self.warnings.append(text)

    def move(self, onto, n):
        change = self.history.attempt(n).change
        versions = [json.loads(commit) for commit in (onto, change.parent, change.commit)]
        files = {path: merged(*(one[path] for one in versions)) for path in versions[0]}
        return None if None in files.values() else Version(json.dumps(files), json.dumps(files))

    def run(self):
        self.measure(next_of(self.history, "baseline", self.base, "baseline"))
        self.record(
            records.Baselined(card=self.history.cards["baseline.0"], checks=[], noisy=False, scatter=[])
        )
        try:
            while not isinstance(step := planning.next_step(self), Stop):
                self.record(step)
                self.attempt(step.iteration)
        except Halt:
            pass
        self.record(records.Stopped(stop=Stop(reason="budget")))
        self.unweeded, move, spent_out = self.history.best, cache(self.move), ""
        while not self.history.outcome:
            self.meter.reserve(0, Usage())
            found, spent_out = concluding.next_step(self, move, spent_out), ""
            try:
                self.measure(found) if isinstance(found, dict) else self.record(found)
            except Halt:
                spent_out = "the budget is spent"
        return self.history.outcome


def _parsing_once():
    """The job parses a scorecard at each use: nothing beside a model call, but most of the time here."""
    parse, parsed = Results.of, {}

    def of(card):
        if id(card) not in parsed:
            parsed[id(card)] = card, parse(card)
        return parsed[id(card)][1]

    return patch.object(Results, "of", of)


def search(task, cases, noise, calls, is_idle=False):
    run = Search(task, cases, noise, calls, is_idle)
    run.referee.final_measurements = cache(run.referee.final_measurements)
    with _parsing_once():
        outcome, history = run.run(), run.history
    commits = {"start": history.base, "unweeded": run.unweeded, "score": history.best}
    scores = {name: task.true_score("\n".join(json.loads(one).values())) for name, one in commits.items()}
    counts = {"calls": history.spent.calls, "attempts": len(history.attempts), "kept": len(history.accepted)}
    return {**scores, "outcome": outcome, **counts}
