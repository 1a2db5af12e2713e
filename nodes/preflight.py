"""Start a run, or open it again; and check all that can be checked before anything is measured."""

import os
from pathlib import Path

from hillgraph import examples
from hillgraph.jobs import loading
from hillgraph.jobs.config import Config
from hillgraph.nodes.delivery import publish
from hillgraph.nodes.run import Host, Run
from hillgraph.nodes.state import Input, State
from hillgraph.nodes.step import entered
from hillgraph.runtime import agents, chat, runs, sandbox, workspace
from hillgraph.runtime.carried import remove
from hillgraph.runtime.errors import InputError
from hillgraph.runtime.files import write_atomic
from hillgraph.runtime.globs import matches
from hillgraph.runtime.masking import mask
from hillgraph.runtime.records import Check
from hillgraph.runtime.repository import Repository
from hillgraph.runtime.screen import screen
from hillgraph.runtime.settings import Actor
from hillgraph.runtime.summary import protections

RISKY = "risky command"


class PreflightFailed(InputError):
    def __init__(self, checks: list[Check]) -> None:
        self.checks = checks
        super().__init__("\n".join(f"FAIL {check.name}: {check.detail}" for check in checks if check.blocks))


def refuse(run: Run, checks: list[Check]) -> PreflightFailed:
    """A run that never got past its preconditions leaves nothing behind."""
    run.close()
    remove(run.dir)
    return PreflightFailed(checks)


def preflight(given: Input, host: Host) -> State:
    repo = _repository(given, host)
    folder = runs.run_dir(repo, given.run or runs.new_id())
    if (folder / "summary.json").exists() and given.has_settings:  # a thread that is used again
        folder = runs.run_dir(repo, runs.new_id())
    checks = [] if (folder / "summary.json").exists() else _create(folder, repo, given, host)
    with entered(folder, host, alone=True) as run:
        if not run.history.started:
            _start(run, checks, given)
        elif not run.history.outcome and (failed := [check for check in _roles(run) if check.blocks]):
            raise PreflightFailed(failed)
        _note_protections(run)
        until = given.steps and len(run.history.attempts) + given.steps
    return {"repo": str(repo), "run": folder.name, "until": until, "halt": None}


def _repository(given: Input, host: Host) -> Path:
    if host.repos is not None:
        repo = Path(given.repo).expanduser().resolve() if given.repo else host.repos[0]
        file = given.file and (repo / given.file).resolve()
        own = repo in host.repos and (
            not file or Repository(repo).git.maybe("ls-files", "--", f":(literal){file}")
        )
        if not own or given.config or given.agent or given.model or given.example:
            names = ", ".join(map(str, host.repos))
            raise InputError(
                f"This server works only on {names}, and only with their own committed config files."
            )
        return repo
    if given.example:
        return examples.lay_out(given.example, runs.home() / "demos" / f"{given.example}-{runs.new_id()}")
    if not given.repo:
        raise InputError("Give `repo`, the path of a git repository, or choose an `example`.")
    return runs.repository_root(given.repo)


def settings_for(repo: Path, given: Input, host: Host) -> Config:
    capped = given.max_iterations is not None and host.trusts_caller
    inline = (given.config or {}) | ({"max_iterations": given.max_iterations} if capped else {})
    config = loading.load(repo, given.file, inline, own_job=host.job is not None)
    config = loading.with_actors(config, given.model, given.agent)
    loading.anchor_local_models(config, repo)
    return config


def _create(folder: Path, repo: Path, given: Input, host: Host) -> list[Check]:
    repository = Repository(repo)
    checks, config = [repository.check_usable()], Config()
    usable = checks[0].passed
    try:
        config = settings_for(repo, given, host)
        sandbox.mode(config.workspace.sandbox)
    except InputError as error:
        if usable and isinstance(error, loading.MissingFields):
            raise
        checks.append(Check(name="config", passed=False, detail=str(error)))
    loaded = all(check.passed for check in checks)
    if usable:
        checks += repository.check_state(
            feature_branch=config.origin.tool == "scalar-loop" or config.workspace.in_place
        )
    if runs.home().is_relative_to(repo):
        raise InputError(f"Runs would be kept inside the repository, in {runs.home()}. Set $HILLGRAPH_HOME.")
    if not loaded or (config.workspace.in_place and any(check.blocks for check in checks)):
        raise PreflightFailed(checks)
    folder.mkdir(parents=True, exist_ok=True)
    folder.chmod(0o700)
    base = repository.head
    workspace.create(folder, repository, base)
    (folder / "origin").write_bytes(os.fsencode(f"{base}\n{repo}"))
    write_atomic(folder / "config.json", config.model_dump_json(indent=2, exclude_unset=True))
    return checks


def _start(run: Run, checks: list[Check], given: Input) -> None:
    try:
        job = run.job
        own, roles, commands = job.check(), _roles(run), _screened(run)
        checks += [*own, *roles, *commands, *_seals(run), *_spending(run), *_surroundings(run)]
    except InputError as error:
        raise refuse(run, [*checks, Check(name="config", passed=False, detail=str(error))]) from None
    # `check` goes on to measure wherever that is safe and can work, so that all is said in one go.
    vital = [*commands, *(c for c in roles if c.name != "mutator"), *(c for c in own if c.name != "scope")]
    if any(check.blocks for check in (vital if given.mode == "check" else checks)):
        raise refuse(run, checks)
    run.journal.append(
        "started",
        run=run.dir.name,
        repo=str(run.repository.root),
        base=run.base,
        job=run.config.job or type(job).__name__,
        goal=mask(run.config.goal),
        unit=job.policy.unit,
        direction=job.policy.direction,
        file=run.config.origin.path,
        at_most=given.max_iterations,
        mode=given.mode,
        stepwise=given.steps is not None,
        checks=checks,
    )
    publish(run)


def _problem(run: Run, role: str, actor: Actor | None) -> str | None:
    if actor is None:
        agent = "`--agent COMMAND` or " if role == "mutator" else ""
        return (
            f"none is set. Pass {agent}`--model provider:name` (`local:NAME` needs no key), or set `models`."
        )
    if actor.command:
        base, copied = (
            run.tree(run.base),
            [".venv", "venv", "env", "node_modules", *run.config.workspace.copy_],
        )
        return agents.problem(
            actor, run.repository.root, lambda path: base.exists(path) or matches(copied, path)
        )
    remote = role == "worker" and run.config.workers.url
    return None if remote or run.models.is_hosts(actor) else chat.problem(actor)


def _roles(run: Run) -> list[Check]:
    checks = []
    for role, actor in run.actors:
        problem = _problem(run, role, actor)
        idle = role == "mutator" and run.config.max_iterations == 0
        checks.append(
            Check(
                name=role, passed=not problem, detail=problem or (actor.label if actor else ""), advice=idle
            )
        )
    return checks


def _screened(run: Run) -> list[Check]:
    commands = [*run.job.commands().items(), ("workspace.setup", run.config.workspace.setup)]
    commands += [(role, actor.command) for role, actor in run.actors if actor]
    checks = []
    for name, command in commands:
        if command and (finding := screen(command, run.config.goal)):
            what = f"the {name} command {finding.reason}: `{command[:200]}`."
            if finding.refused:
                checks.append(Check(name="refused command", passed=False, detail=f"{what} It is never run."))
            else:
                allowed = run.config.allow_risky_commands
                how = "" if allowed else " Confirm with `--yes`, or set `allow_risky_commands: true`."
                checks.append(Check(name=RISKY, passed=False, detail=what + how, advice=allowed))
    return checks or [Check(name="commands", passed=True, detail="none looks destructive")]


def _seals(run: Run) -> list[Check]:
    """A misspelt seal would leave its files open without a word."""
    harness, base, repo = run.config.harness, run.tree(run.base), run.repository.root
    patterns = [glob for glob in (*harness.sealed, *harness.frozen, *harness.hidden) if glob[:1] != "!"]
    idle = [glob for glob in patterns if not base.match([glob]) and not (repo / glob.rstrip("/*")).exists()]
    detail = f"no tracked file matches {', '.join(idle)}. Patterns are relative to the repository's root."
    return [Check(name="harness", passed=False, detail=detail, advice=True)] if idle else []


def _spending(run: Run) -> list[Check]:
    budget, checks = run.config.budget, []
    for role, actor in run.actors:
        if actor is None:
            continue
        preset = agents.preset_of(actor)
        counted = bool(preset or not actor.command)
        if budget.dollars and not (
            chat.is_local(actor) or (preset and preset.reports_dollars) or (counted and actor.price)
        ):
            detail = (
                f"`budget.dollars` cannot be enforced, as the price of the {role} ({actor.label}) is "
                "unknown. Give it a `price`, or cap `calls`."
            )
            checks.append(Check(name="budget", passed=False, detail=detail))
        elif budget.tokens and not counted:
            detail = f"the {role} command reports no tokens for `budget.tokens` to count. Cap `calls` too."
            checks.append(Check(name="budget", passed=False, detail=detail, advice=True))
    return checks


def _surroundings(run: Run) -> list[Check]:
    search = run.search
    checks = [
        Check(name="evidence", passed=False, detail=text, advice=True)
        for text in (search.problems() if search else ())
    ]
    bare = "none, so cheating is detected, not prevented. It needs Linux, and `bubblewrap`."
    sandboxed = run.shell.sandboxed
    return [
        *checks,
        Check(name="sandbox", passed=sandboxed, detail="bubblewrap" if sandboxed else bare, advice=True),
    ]


def _note_protections(run: Run) -> None:
    """A resume in a weaker setting lowers what the report claims. A stronger one does not raise it."""
    if run.history.outcome or (run.history.protections and run.shell.sandboxed):
        return
    now = protections(run.shell.sandboxed, run.job.policy.holdout, run.config.workspace.in_place)
    if now != run.history.protections:
        run.journal.append("protected", protections=now)
    if not run.shell.sandboxed:
        run.warn("No sandbox is in force, so cheating is detected, not prevented.")
