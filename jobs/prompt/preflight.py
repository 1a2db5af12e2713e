"""Signs, before the search, that a prompt, an app or a corpus would not be read as its owner means it."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence

from hillgraph.cases import splitting
from hillgraph.cases.case import Case
from hillgraph.cases.cells import column_name
from hillgraph.cases.comparing.sampling import FEWEST, FINAL_SHARE, USUAL, Sampling
from hillgraph.cases.pasting import pasted
from hillgraph.cases.results import Results
from hillgraph.formats.prompts.agent_file import AgentFile
from hillgraph.formats.prompts.candidate import TEMPLATE_TAG, Candidate
from hillgraph.jobs.prompt import saving
from hillgraph.jobs.prompt.edits import several_in_one
from hillgraph.jobs.prompt.setup import Setup
from hillgraph.jobs.protocol import Check, InputError
from hillgraph.runtime.journal.values import caution
from hillgraph.runtime.llm import chat
from hillgraph.runtime.llm.prices import priced
from hillgraph.runtime.settings import Actor
from hillgraph.runtime.stats import noise_rule, over_cases
from hillgraph.runtime.text.formatting import listed
from hillgraph.runtime.text.globs import matching


def of_setup(setup: Setup) -> Iterator[Check]:
    first, settings, corpus = setup.first, setup.settings, setup.corpus
    rules = setup.rules()
    for path in {*matching(rules.hidden, first.files)} - {*rules.excerpted}:
        problem = f"{path} holds the prompt, but is hidden from the mutator, as the cases are."
        advice = "Move the prompt to a file of its own (for promptfoo, `file://prompt.txt`)."
        raise InputError(f"{problem} {advice}")
    yield Check(name="candidate", passed=True, detail=f"{first.name}, {first.length:,} characters")
    if inside := sorted(pasted(corpus.tuning, first.wording) | pasted(corpus.holdout, first.wording)):
        detail = f"The prompt already holds the input of {listed(inside)}, which flatters its score."
        yield caution("pasted cases", detail)
    if not settings.app and any(scorer.kind == "tool_calls" for scorer in setup.rubric.scorers):
        advice = "Set `prompt.app`, or other `prompt.dimensions`."
        raise InputError(f"The cases expect tool calls, and only your app has tools. {advice}")
    app, others = settings.app, settings.worker_models.values()
    if setup.listing:
        yield from setup.listing.checks()
    else:
        yield from _of_app(app, setup.config.models.worker) if app else of_template(first, corpus.scored)
    for problem in filter(None, (chat.problem(actor) for actor in others if not actor.command)):
        yield Check(name="worker_models", passed=False, detail=problem)
    if settings.minimize == "dollars":
        yield from _of_prices([setup.context.models.actor("worker"), *others])
    if setup.sampling:
        yield _of_sampling(setup.sampling, setup.vetoes.exist)
    yield from corpus.checks()
    held, advice = _held(setup)
    yield splitting.size_check(held, advice)
    if settings.minimize and held < (least := over_cases.fewest(0, noise_rule.REPORTED_RISK, saving.MARGIN)):
        detail = f"To confirm a saving alone takes {least} held-out cases, and there are {held}. {advice}"
        yield caution("minimize", detail)
    yield from setup.rubric.checks()


def of_template(candidate: Candidate, cases: Sequence[Case]) -> list[Check]:
    """Where hillgraph fills the prompt in."""
    if problem := several_in_one(candidate, cases[0]):
        advice = "Give it a file of its own. If they are one prompt, rename the file to .md."
        raise InputError(f"{problem}. Which one is to be improved? {advice}")
    columns = {"input", *(name for case in cases for name in case.columns)}
    for prompt in (one for one in candidate.members if not isinstance(one, AgentFile)):
        for tag in TEMPLATE_TAG.findall(prompt.body):
            if columns & set(map(column_name, re.findall(r"\w+", tag))):
                problem = f"{prompt.name}: the template feature `{tag}` is not supported."
                advice = "Write `{name}` or `{{name}}`, or set `prompt.app` for your code to fill it."
                raise InputError(f"{problem} {advice}")
    for case in cases:
        candidate.messages(case)
        if case.assertions is not None:  # promptfoo would send nothing in its place
            names = re.findall(r"\{\{ *(\w+) *\}\}", candidate.body)
            if missing := [name for name in names if column_name(name) not in case.variables]:
                advice = "Add it to the test. A variable named like an answer never reaches a prompt."
                raise InputError(f"{case.where}: no variable fills {{{{{missing[0]}}}}}. {advice}")
    sent = "".join(message["content"] for message in candidate.messages(cases[0]))
    unfilled = sorted(name for name in candidate.variables if re.search(rf"\{{ *{name} *\}}", sent))
    detail = f"No column fills {listed(unfilled)}, so workers get the braces as they are."
    return [caution("variables", detail)] if unfilled else []


def _of_app(app: str, worker: Actor | None) -> list[Check]:
    if worker and worker.is_local:
        problem = chat.problem(worker)
        return [Check(name="app", passed=not problem, detail=problem or f"{app}, served by {worker.label}")]
    if worker and not worker.price:
        return [caution("app", f"{app} calls its own models, so `models.worker` is not used.")]
    return [Check(name="app", passed=True, detail=f"{app}, which calls its own models")]


def _of_prices(workers: Sequence[Actor | None]) -> list[Check]:
    names = [w.label if w else "the app" for w in workers if not w or priced(w, 1, 1).unpriced_calls]
    detail = f"No price is known for {listed(names)}. Give the worker a `price`, or minimize `tokens`."
    return [Check(name="minimize", passed=False, detail=detail)] if names else []


def _held(setup: Setup) -> tuple[int, str]:
    """How many different held-out cases the final check runs, and how to get more."""
    cases = setup.final if setup.corpus.holdout else ()
    is_cut = len(cases) < len(setup.corpus.holdout)
    advice = "Raise `budget.calls`." if is_cut else "Add cases, or raise `prompt.holdout`."
    return len(splitting.alike(cases)), advice


def _of_sampling(sampling: Sampling, can_veto: bool) -> Check:
    detail = "To fit the budget, each change runs a sample of the cases, and the final check "
    detail += f"{len(sampling.final)} {'held-out' if sampling.corpus.holdout else 'tuning'} cases."
    if not can_veto:
        return caution("sample", detail)
    why = "As one case can veto a change, the baseline and each winner run every tuning case."
    cases = (2 * len(sampling.order) + USUAL + FEWEST) / (1 - 2 * FINAL_SHARE)
    if sampling.cap and sampling.cap < (least := math.ceil(cases * sampling.calls_a_case)):
        advice = f"Raise `budget.calls` to {least:,} for one change, or use fewer cases."
        return Check(name="sample", passed=False, detail=f"{why} {advice}")
    return caution("sample", f"{detail} {why}")


def of_baseline(setup: Setup, found: Results) -> Iterator[Check]:
    flaws, ran, sent = found.flaws.values(), len(found.marks), found.sent
    kinds = {dimension.kind for dimension in setup.rubric.dimensions}
    for check, count in Counter(check for flaw in flaws for check in flaw.broken).items():
        if count == ran:
            detail = f"Every case fails `{check}`, so it vetoes nothing yet. Check that it works."
            yield caution("hard check", detail)
    if unsent := [one.name for one in setup.first.members if sent is not None and one.name not in sent]:
        yield caution("app", f"No traced model call held {listed(unsent)}. Check that the app uses it.")
    if found.fields and kinds & {"exact", "contains", "regex", "assertions"}:
        detail = f"It returns an object ({listed(found.fields)}), and the cases expect a text. Point "
        detail += "`prompt.app` at a function that returns the answer, or give the graph an `output_schema`."
        yield Check(name="app", passed=False, detail=detail, advice=bool(found.value))
    if found.gives_lists is False and kinds & {"exact", "contains", "regex"}:
        where = next(case.where for case in setup.corpus.tuning if case.expects_list)
        detail = f"{where}: the expected value is a list, and no reply was one. If any of its items is "
        detail += "right, name the column `ideal`. If all are wanted, write it as a string."
        yield Check(name="expected lists", passed=False, detail=detail)
    held, advice = _held(setup)
    yield from splitting.room_checks(held, found.value / setup.rubric.scale, advice)
