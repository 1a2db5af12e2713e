"""What can be checked before anything is measured, whatever the job."""

from hillgraph.jobs.rules import SCOPE
from hillgraph.engine.run import Run
from hillgraph.runtime.agents import command
from hillgraph.runtime.llm import chat
from hillgraph.runtime.git.untracked_files import VENVS
from hillgraph.runtime.errors import InputError
from hillgraph.runtime.text.files import remove
from hillgraph.runtime.text.globs import matches
from hillgraph.runtime.journal.values import Check
from hillgraph.runtime.execution.risky_commands import screen
from hillgraph.runtime.settings import Actor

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


def examine(run: Run) -> tuple[list[Check], bool]:
    """Every check; and whether measuring is safe and can work, so that `check` may say all in one go."""
    own, actors, commands = run.job.check(), roles(run), _screened(run)
    vital = [*commands, *(c for c in actors if c.name != "mutator"), *(c for c in own if c.name != SCOPE)]
    checks = [*own, *actors, *commands, *_seals(run), *_spending(run), *_surroundings(run)]
    return checks, not any(check.blocks for check in vital)


def _problem(run: Run, role: str, actor: Actor | None) -> str | None:
    if actor is None:
        agent = "`--agent COMMAND` or " if role == "mutator" else ""
        return (
            f"none is set. Pass {agent}`--model provider:name` (`local:NAME` needs no key), or set `models`."
        )
    if actor.command:
        base, repo = run.tree(run.base), run.repository.root
        copied = [*VENVS, "node_modules", *run.config.workspace.copy_]
        return command.problem(actor, repo, lambda path: base.exists(path) or matches(copied, path))
    remote = role == "worker" and run.config.workers.url
    return None if remote or run.models.is_hosts(actor) else chat.problem(actor)


def roles(run: Run) -> list[Check]:
    checks = []
    for role, actor in run.actors:
        problem = _problem(run, role, actor)
        idle = role == "mutator" and run.config.max_iterations == 0
        passed, detail = not problem, problem or (actor.label if actor else "")
        if actor and passed and not idle:
            misfit = command.misfit(run.shell, actor, editing=role == "mutator")
            detail, passed = misfit or (detail, passed)
        checks.append(Check(name=role, passed=passed, detail=detail, advice=idle))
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
        preset = command.preset_of(actor)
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
