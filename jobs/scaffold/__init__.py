"""The questions that `init` asks, and the config that it writes from the answers."""

import posixpath
import re
import shutil
import textwrap
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import yaml

from hillgraph.formats.plans.plan_files import find_plan_files
from hillgraph.jobs.config import Config
from hillgraph.jobs.contract import toolchain
from hillgraph.jobs.metric.harness import scripts_run
from hillgraph.jobs.scaffold import detect, detect_prompts, goals
from hillgraph.runtime.errors import InputError
from hillgraph.runtime.git.store import Store, Tree
from hillgraph.runtime.git.untracked_files import own_venvs
from hillgraph.runtime.git.user_repo import Repository
from hillgraph.runtime.settings import validated
from hillgraph.runtime.text.formatting import listed
from hillgraph.runtime.text.globs import comma_separated, literal, matches, under
from hillgraph.runtime.text.structured import load_bare

Ask = Callable[[str], str]
_FLAGS = {
    "metric": ("metric", "direction", "guard", "scope", "goal"),
    "contract": ("plan", "goal"),
    "prompt": ("candidate", "app", "corpus", "goal"),
    "skills": ("scope", "goal"),
}
_USUAL_PLANS = ("**/{plan,PLAN,tasks,TASKS,TODO}.md", "**/plans/*.md", "**/prd.json", "**/tasks/tasks.json")
_RUNS_SUITE = re.compile(
    r"(go test.*-bench|cargo bench|vitest bench|--benchmark|hyperfine|pyperf|jmh)[^|;&]*$"
)
_BUDGET = "# For a night, remove that cap and set a budget:\n# budget: {seconds: 28800, calls: 200}"
_LIMITS = f"max_iterations: 10\n{_BUDGET}"
_LANES = "# search: {parallel: 4}  # four attempts at once"
_TREE = "# search: {parallel: 4, strategy: tree}  # four attempts at once, and a way out of a local optimum"
_UNGUARDED = "# WARNING: no test guards this run, so a change that breaks the code can win. Set `guard`."


@dataclass
class Draft:
    repo: Path
    root: Tree
    folder: str  # that the config is for, and that its paths start at
    given: dict[str, str]
    ask: Ask | None
    job: str = ""
    lines: list[str] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)
    unwritten: tuple[str, str] | None = None  # the folder for a new benchmark, and what that must print

    @cached_property
    def tree(self) -> Tree:
        return toolchain.subtree(self.root, self.folder)

    @cached_property
    def evals(self) -> detect_prompts.Found:
        return detect_prompts.Found(self.tree)

    @property
    def text(self) -> str:
        return "\n".join(self.lines) + "\n"

    def answer(self, flag: str, question: str, proposed: str = "", choices: Sequence[str] = ()) -> str:
        """A flag's value; else what the user says at a terminal; else the proposal."""
        value = self.given.get(flag, "")
        while self.ask and (not value or (choices and value not in choices)):
            options = f" ({', '.join(choices)})" if choices else ""
            value = self.ask(f"{question}{options}{f' [{proposed}]' if proposed else ''}:") or proposed
            value = value.lower() if choices else value
        if not (value or proposed):
            self.missing.append(f"--{flag}: {question}")
        return value or proposed

    def globs(self, proposed: Sequence[str]) -> list[str]:
        text = self.answer("scope", "The files that may change, as globs", ", ".join(proposed))
        globs = comma_separated(text)
        if text and not self.tree.match(globs):
            raise InputError(f"No committed file matches {text}. Give globs from this folder, like 'src/**'.")
        return globs

    def put(self, key: str, value: object, comment: str = "") -> None:
        indent = key[: len(key) - len(key.lstrip())]
        margin = f"{indent}# "
        self.lines += textwrap.wrap(comment, 100, initial_indent=margin, subsequent_indent=margin)
        # A command reads best as a block, where it needs no quotes of YAML's.
        block = isinstance(value, str) and re.search("[\n'\"]", value)
        style, flow = "|" if block else None, None if isinstance(value, list) else False
        dumped = yaml.safe_dump(
            [value], default_style=style, default_flow_style=flow, allow_unicode=True, width=10**6
        )
        self.lines.append(f"{key}: " + dumped[2:].removesuffix("\n").replace("\n", f"\n{indent}"))


def draft(repository: Repository, given: dict[str, str], ask: Ask | None, folder: str = "") -> Draft:
    with closing(Store(repository.git_dir, {})) as store:
        result = Draft(repository.root, store.tree(repository.head), folder, given, ask)
        if folder:
            result.lines.append(f"# For {folder}. Paths start at this folder, and commands run in it.")
        result.job = _job(result)
        if strays := [flag for flag in given if flag not in (*_FLAGS[result.job], "job", "agent", "model")]:
            advice = "Leave it out, or set --job."
            raise InputError(f"--{strays[0]} does not apply to a {result.job} job. {advice}")
        {"metric": _metric, "contract": _contract, "prompt": _prompt, "skills": _skills}[result.job](result)
    if result.missing:
        lines = "".join(f"\n  {line}" for line in result.missing)
        raise InputError(f"The repository does not suggest these. Pass them, or run at a terminal:{lines}")
    validated(Config, load_bare(result.text, "hillgraph.yaml"), "hillgraph.yaml")
    return result


def _job(draft: Draft) -> str:
    if "job" in draft.given:
        return draft.given["job"]
    for job, flags in _FLAGS.items():
        if (set(flags) - {"scope", "goal"}) & set(draft.given):
            return job
    code, skills = detect.layout(draft.tree).sources, detect.skills(draft.tree)
    homes = [glob.removesuffix("SKILL.md") for glob in skills if glob.endswith("SKILL.md")]
    # Skills in a dot folder serve the people who work on the code. Anywhere else they are the product.
    product = any(not home.startswith("/.") for home in homes)
    fits = {"contract": _open_plans(draft.tree), "skills": skills if product else []}
    fits |= {"prompt": draft.evals.corpora[:1] if draft.evals.prompts else [], "metric": code}
    found = [job for job, files in (*fits.items(), ("skills", skills)) if files]
    if code and goals.metric_for(draft.given.get("goal", "")) in ("speed", "memory", "coverage", "lint"):
        found.insert(0, "metric")
    if "scope" in draft.given:
        named = draft.tree.match(comma_separated(draft.given["scope"]))
        about_skills = any(path.endswith("SKILL.md") for path in named) and set(named).isdisjoint(code)
        found.insert(0, "skills" if about_skills else "metric")
    return draft.answer("job", "The job", (found or ["metric"])[0], tuple(_FLAGS))


def _metric(draft: Draft) -> None:
    tree, found = draft.tree, detect.layout(draft.tree)
    tools = toolchain.detect(draft.root, draft.repo, folder=draft.folder)
    venvs = own_venvs(draft.repo / draft.folder) or own_venvs(draft.repo)
    offers = detect.tool_metrics(found, tools, _has_coverage(venvs))
    names = [*goals.WRITTEN, "size", *offers] if found.sources or "scope" in draft.given else [*offers]
    goal = draft.given.get("goal", "")
    suite, benchmarks = goals.suite(tree, tools, goal) or (None, [])
    fitting = goals.metric_for(goal) if goal else "speed" if suite else "size"
    question = "A command that measures the goal" + (f", or one of: {', '.join(names)}" if names else "")
    metric = draft.answer("metric", question, fitting if names else "")
    if metric in ("coverage", "lint") and metric not in offers:
        needs = "Python tests and the `coverage` package" if metric == "coverage" else "ruff and its settings"
        raise InputError(f"The {metric} metric needs {needs}. Give a command of your own instead.")
    offer, new = suite if metric == "speed" else offers.get(metric), ""
    if metric in goals.WRITTEN and not offer:
        offer, new = goals.written(metric, tree)
        draft.unwritten = posixpath.join(draft.folder, new, ""), goals.WRITTEN[metric][1]
    scope = draft.globs(found.test_scope if offer and offer.adds_tests else found.scope)
    if metric == "size":  # git reads its patterns from the root, wherever it runs
        offer = detect.size([under(draft.folder, glob) for glob in scope], tree.match(scope))
    if offer and draft.given.get("direction", offer.direction) != offer.direction:
        better = offer.direction or "whatever its units say"
        raise InputError(f"For {metric}, {better} is better. Leave out --direction.")
    direction: str | None = offer.direction if offer else draft.given.get("direction")
    if not (offer or _RUNS_SUITE.search(metric) or not metric):
        # For speed, either may be: the command can print a time or a rate.
        ways = {"speed": "", "memory": "lower", "loss": "lower", "lint": "lower", "size": "lower"}
        usual = ways.get(fitting, "higher") if goal else "higher"
        direction = draft.answer("direction", "Which is better", usual, ("higher", "lower"))
    verb = {"higher": "Raise", "lower": "Lower"}.get(direction or "", "Improve")
    plainly = f"{verb} the number that the metric prints"
    draft.put("goal", draft.answer("goal", "The goal, in a sentence", offer.goal if offer else plainly))
    draft.put("scope", scope, "The files that may change.")
    draft.lines.append("metric:")
    about = f"Prints {offer.about}. Any command that prints a number will do." if offer else ""
    draft.put("  command", offer.command if offer else metric, about or "The number on its last line counts.")
    if direction:
        draft.put("  direction", direction, "Which is better: higher or lower.")
    if new:
        holdout = f"sh {new}/holdout/holdout.sh {new}/holdout"
        draft.put(
            "  holdout", holdout, "Run at the end. The paths that it names are hidden from the mutator."
        )
    if offer and offer.pattern:
        draft.put("  extract_pattern", offer.pattern)
    usual = tools.get("test") or tools.get("build") or "none"
    usual += (
        " --benchmark-disable" if usual.endswith("pytest") and suite and "pytest" in suite.command else ""
    )
    guard = draft.answer("guard", "A command that must keep passing, or none", usual)
    if guard.lower() != "none":
        draft.put("guard", guard, "A change that makes this fail is never kept.")
    if guard.lower() == "none" or ("guard" not in draft.given and guard == tools.get("build")):
        draft.lines.append(_UNGUARDED)
    editable = {path for path in tree.match(scope) if not matches(found.tests, path)}
    # A script that the user put in scope by name, or that is all of it, is the thing measured.
    scripts = [path for path in (*scripts_run(metric, tree), *scripts_run(guard, tree)) if path not in scope]
    scripts += [path for path in benchmarks if path in editable and offer is suite]
    judges = [literal(path) for path in scripts if editable != {path} and not matches(found.tests, path)]
    judges += [f"/{new}/"] if new else []
    if sealed := [*(found.tests if editable else []), *dict.fromkeys(judges)]:  # unless tests are the work
        draft.lines.append("harness:")
        draft.put("  sealed", sealed, "What does the judging may not change.")
    _actors(draft)
    draft.lines += [_LIMITS, _TREE]


def _has_coverage(venvs: Sequence[Path]) -> bool:
    folders = [folder / "bin" for folder in venvs] or [Path(shutil.which("python3") or "").parent]
    return any((folder / "coverage").is_file() for folder in folders)


def _open_plans(tree: Tree, *, needs_contract: bool = True) -> list[str]:
    """The plans with work left to do: the shallowest first, and of dated names the latest."""
    folders = {path.rpartition("/")[0] for path in tree.paths if path.lower().endswith("contract.md")}
    found = []
    for path in reversed(tree.match(["*.md"] if needs_contract else _USUAL_PLANS)):
        if not needs_contract or path.rpartition("/")[0] in folders:
            with suppress(InputError):
                tasks = find_plan_files(tree, path).tasks.values()
                if not all(task.done for task in tasks):
                    found.append(path)
    return sorted(found, key=lambda path: path.count("/"))


def _contract(draft: Draft) -> None:
    plans = _open_plans(draft.tree) or _open_plans(draft.tree, needs_contract=False)
    plan = draft.answer("plan", "The plan to build", "".join(plans[:1]))
    clauses = find_plan_files(draft.root, posixpath.join(draft.folder, plan)).every_clause if plan else []
    unchecked = any(clause.kind == "criterion" and not (clause.check or clause.waived) for clause in clauses)
    if "goal" in draft.given:
        draft.put("goal", draft.given["goal"])
    draft.lines.append("contract:")
    draft.put("  plan", plan, "Built task by task, to its criteria or to the contract beside it.")
    draft.lines.append("  # test, lint and build are detected. To choose one: `test: COMMAND`")
    _actors(draft, also="reviewer" if unchecked else "")
    draft.lines += [_BUDGET, _LANES]


def _skills(draft: Draft) -> None:
    draft.put("job", "skills")
    draft.put("scope", draft.globs(detect.skills(draft.tree)), "`hillgraph score .` shows how these stand.")
    draft.lines.append("skills:")
    goal = draft.answer("goal", "The goal, in a sentence", "Make each skill easy to find and to follow")
    draft.put("  goals", [goal], "By priority. You may edit them while a run is going.")
    _actors(draft)
    draft.lines += [_LIMITS, _LANES]


def _prompt(draft: Draft) -> None:
    draft.put("goal", draft.answer("goal", "The goal, in a sentence", "Answer more of the cases correctly"))
    draft.lines.append("prompt:")
    found = draft.evals
    is_found = "candidate" not in draft.given
    app = draft.given.get("app") or (found.app if is_found else "")
    if app and "app" not in draft.given:
        app = draft.answer("app", "The function or runnable that answers a case, or none", app)
    app = "" if app.lower() == "none" else app
    question = "The prompt: a file, `app.py:NAME` or `prompts.yaml:key`"
    answer = draft.answer("candidate", question, ", ".join(found.prompts[: 8 if app else 1]))
    names = comma_separated(answer) if is_found else answer.split("\n")
    draft.put("  candidate", names if len(names) > 1 else answer, "Only this text changes.")
    if app:
        draft.put("  app", app, "Answers the cases, with your keys.")
    elif is_found and found.prompts[1:]:
        draft.lines.append(
            f"  # Also found: {listed(found.prompts[1:])}. For several at once, set `app` too."
        )
    question = "The labelled cases: CSV, JSON Lines, promptfoo tests or a folder"
    corpus = draft.answer("corpus", question, "".join([*found.corpora, *found.tables][:1]))
    draft.put("  corpus", corpus, "From 40 cases up, a share is held out for the final check.")
    _actors(draft, also="" if app else "worker")
    draft.lines += [_LIMITS, _LANES]


def _actors(draft: Draft, also: str = "") -> None:
    """Write who proposes changes. `also` is another role that the job needs someone for."""
    agent, model = draft.given.get("agent"), draft.given.get("model")
    if not (agent or model):
        question = "Who proposes changes: an agent command, or a model as provider:name"
        who = draft.answer("agent", question, detect.agent() or detect.model())
        agent, model = (None, who) if re.fullmatch(r"\w+:\S+", who) else (who, None)
    if also == "worker" and not model:
        model = draft.answer("model", "The model that answers the cases", detect.model())
    if agent:
        draft.put("agent", agent, "Proposes the changes: one call an attempt, on your account.")
    if model:
        weak = " This one needs no key, but is too small for real code."
        remark = weak if model == detect.LOCAL_MODEL else ""
        draft.put("models", model, f"provider:name, or local:NAME.{remark}")
    elif also == "reviewer":
        draft.lines += ["models:", "  reviewer:"]
        draft.put("    command", agent, "Judges, read-only, each criterion that has no Check: command.")
