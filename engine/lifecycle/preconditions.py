"""What can be checked before anything is measured, whatever the job."""

from hillgraph.engine.mutate import briefing
from hillgraph.engine.run.run import Run
from hillgraph.engine.run.services import Services
from hillgraph.jobs.rules import SCOPE
from hillgraph.runtime.agents import command as agent_command
from hillgraph.runtime.errors import InputError
from hillgraph.runtime.execution import sandbox
from hillgraph.runtime.execution.risky_commands import screen
from hillgraph.runtime.git.store import ABSENT, SUBMODULE
from hillgraph.runtime.git.untracked_files import VENVS
from hillgraph.runtime.journal.values import Check, caution
from hillgraph.runtime.llm import chat, prices
from hillgraph.runtime.settings import Actor
from hillgraph.runtime.text.files import remove
from hillgraph.runtime.text.formatting import count, listed
from hillgraph.runtime.text.globs import matches

RISKY = "risky command"


class PreflightFailed(InputError):
    def __init__(self, checks: list[Check]) -> None:
        self.checks = checks
        super().__init__("\n".join(f"FAIL {check.name}: {check.detail}" for check in checks if check.blocks))


def refuse(run: Run, checks: list[Check]) -> PreflightFailed:
    """A run that never got past its preconditions leaves nothing behind."""
    run.lease.close()
    remove(run.dir)
    return PreflightFailed(checks)


def examine(services: Services) -> tuple[list[Check], bool]:
    """Every check; and whether measuring is safe and can work, so that `check` may say all in one go."""
    run = services.run
    own = run.job.check() + _search(run, services)
    actors, commands = roles(services), screened(run, services)
    vital = [*commands, *(c for c in actors if c.name != "mutator"), *(c for c in own if c.name != SCOPE)]
    settings = [
        *_challenger(run),
        *_seals(run),
        *_cache(run),
        *briefing.checks(run),
        *_spending(run, services),
    ]
    checks = [*own, *actors, *commands, *settings, *_surroundings(services)]
    return checks, not any(check.blocks for check in vital)


def comparable(run: Run, rival: str) -> list[str]:
    """For `compare`. Raises if the two cannot be compared, and warns if they may not be measured alike."""
    changes, rules = run.tree(run.base).changes(run.tree(rival)), run.job.rules(None)
    if not run.referee.compares:
        raise InputError(f"A {run.config.job} job has no score to compare.")
    if run.config.workspace.in_place and run.base != run.repository.head:
        raise InputError("With `workspace.in_place`, the first of the two must be checked out.")
    if moved := [entry.path for entry in changes if SUBMODULE in (entry.mode, entry.old_mode)]:
        raise InputError(f"The two differ in the submodule {moved[0]}, and that cannot be compared.")
    sealed = [one.path for one in changes if rules.names_seal(one.path, exists=one.old_mode != ABSENT)]
    return [f"The two differ in {listed(sealed)}, so they may not be measured alike."] if sealed else []


def _problem(run: Run, role: str, actor: Actor | None) -> str | None:
    if actor is None:
        agent = "`--agent COMMAND` or " if role == "mutator" else ""
        model = "`--model provider:name` (`local:NAME` needs no key)"
        return f"none is set. Pass {agent}{model}, or set `models`."
    if actor.command:
        base, repo = run.tree(run.base), run.repo
        copied = [*VENVS, "node_modules", *run.config.workspace.copy_]
        return agent_command.problem(actor, repo, lambda path: base.exists(path) or matches(copied, path))
    remote = role == "worker" and run.config.workers.url
    return None if remote or run.models.is_hosts(actor) else chat.problem(actor)


def roles(services: Services) -> list[Check]:
    run, checks = services.run, []
    for role, actor in services.actors:
        problem = _problem(run, role, actor)
        idle = role == "mutator" and run.config.max_iterations == 0 and not run.history.extension
        passed, detail = not problem, problem or (actor.label if actor else "")
        if actor and passed and not idle:
            misfit = agent_command.misfit(services.shell, actor, editing=role in ("mutator", "challenger"))
            detail, passed = misfit or (detail, passed)
        checks.append(Check(name=role, passed=passed, detail=detail, advice=idle))
    return checks


def _challenger(run: Run) -> list[Check]:
    """`roles` checks one that the config names."""
    if not run.job.policy.challenged or run.models.challenger() or run.config.models.challenger is False:
        return []
    detail = "none, so only the guard checks behaviour. `models.challenger` sets one"
    detail = f"{run.challenger.label}, as the mutator" if run.challenger else detail
    return [Check(name="challenger", passed=True, detail=detail)]


def screened(run: Run, services: Services) -> list[Check]:
    guard = {"guard": run.config.guard.command} if run.config.guard else {}
    own = guard | run.job.commands() if run.has_job else {}
    commands = [*own.items(), ("workspace.setup", run.config.workspace.setup)]
    commands += [(role, actor.command) for role, actor in services.actors if actor]
    checks, notify = [], run.config.notify
    for name, command in [*commands, ("notify", notify)]:
        # To write to some host is what `notify` is for.
        if command and (finding := screen(command, run.config.goal, may_post=name == "notify")):
            what = f"the {name} command {finding.reason}: `{command[:200]}`."
            if finding.refused:
                checks.append(Check(name="refused command", passed=False, detail=f"{what} It is never run."))
            else:
                allowed = run.config.allow_risky_commands
                how = "" if allowed else " Confirm with `--yes`, or set `allow_risky_commands: true`."
                checks.append(Check(name=RISKY, passed=False, detail=what + how, advice=allowed))
    return checks or [Check(name="commands", passed=True, detail="none looks destructive")]


def _search(run: Run, services: Services) -> list[Check]:
    search, workspace = run.config.search, run.config.workspace
    if workspace.in_place and (search.parallel > 1 or search.cluster):
        detail = "`workspace.in_place` has only your one checkout, so the run has one lane and no cluster"
        return [caution("lanes", detail)]
    if not services.cluster:
        detail = "`search.resources` are a Ray cluster's. Set `search.cluster` too."
        return [Check(name="cluster", passed=False, detail=detail)] if search.resources else []
    if workspace.copy_ or workspace.link:
        problem = "`workspace.copy` and `link` do not reach other machines."
        return [
            Check(name="cluster", passed=False, detail=f"{problem} Fetch those files in `workspace.setup`.")
        ]
    if benches := services.cluster.benches:
        return [Check(name="cluster", passed=True, detail=f"{count(benches, 'node')} can measure")]
    detail = f"no node has {search.resources}, and a little CPU for agents. Fix `search.resources`."
    return [Check(name="cluster", passed=False, detail=detail)]


def _seals(run: Run) -> list[Check]:
    """A misspelt seal would leave its files open without a word."""
    harness, base, repo = run.config.harness, run.tree(run.base), run.repo
    patterns = [glob for glob in (*harness.sealed, *harness.frozen, *harness.hidden) if glob[:1] != "!"]
    idle = [glob for glob in patterns if not base.match([glob]) and not (repo / glob.rstrip("/*")).exists()]
    detail = f"no tracked file matches {', '.join(idle)}. Patterns are relative to the repository's root."
    return [caution("harness", detail)] if idle else []


def _cache(run: Run) -> list[Check]:
    workspace = run.config.workspace
    if workspace.cache and workspace.in_place:
        cause = "`workspace.in_place` builds in your checkout"
        return [caution("cache", f"{cause}, so even the final comparison is not built clean")]
    tracked = listed(run.tree(run.base).match(workspace.cache), 3)
    detail = f"`workspace.cache` is for what a build writes, and {tracked} is committed. Narrow it."
    return [Check(name="cache", passed=False, detail=detail)] if tracked else []


def _spending(run: Run, services: Services) -> list[Check]:
    budget, checks = run.config.budget, []
    for role, actor in services.actors:
        if actor is None:
            continue
        preset = agent_command.preset_of(actor)
        counted = bool(preset or not actor.command)
        is_priced = (preset and preset.reports_dollars) or (counted and prices.is_known(actor))
        if budget.dollars and not is_priced:
            detail = (
                f"`budget.dollars` cannot be enforced, as the price of the {role} ({actor.label}) is "
                "unknown. Give it a `price`, or cap `calls`."
            )
            checks.append(Check(name="budget", passed=False, detail=detail))
        elif budget.tokens and not counted:
            detail = f"the {role} command reports no tokens for `budget.tokens` to count. Cap `calls` too."
            checks.append(caution("budget", detail))
    return checks


def _surroundings(services: Services) -> list[Check]:
    search = services.search
    checks = [caution("evidence", text) for text in (search.problems() if search else ())]
    shell, cure = services.shell, sandbox.obstacle()
    if not shell.sandboxed:
        detail = f"none, so cheating is detected, not prevented, and an agent can read your files. {cure}"
        return [*checks, caution("sandbox", detail.strip())]
    for role, actor in services.actors:
        if actor and actor.command and (lacks := agent_command.unseen(shell, actor)):
            checks.append(caution("kept out", f"the {role} runs in the sandbox, where {lacks}."))
    detail = f"its network is open. {cure}" if cure else "bubblewrap"
    return [*checks, Check(name="sandbox", passed=not cure, detail=detail, advice=True)]
