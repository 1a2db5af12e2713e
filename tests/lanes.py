"""A small repository for each job, with an agent that makes real gains in any order."""

from tests.jobs.skills.samples import DESCRIPTION, named

_TASKS = {1: ("a", ""), 2: ("b", ""), 3: ("c", "Depends on: Task 1\n"), 4: ("b", "")}


def skills(names="abc"):
    return {f"skills/{name}/SKILL.md": named(name).replace(DESCRIPTION, "Does things.") for name in names}


def fix_skill(prompt):
    return f"sed -i 's/Does things./{DESCRIPTION}/' $(grep -o 'skills/./SKILL.md' {prompt} | head -1)"


def plan():
    """Task 3 needs task 1, and task 4 shares a file with task 2."""
    tasks = (
        f"### Task {n}: T{n}\n{needs}**Files:**\n- Modify: `{f}.txt`\n\n" for n, (f, needs) in _TASKS.items()
    )
    checks = (
        f"## Task {n}: T{n}\n- [ ] AC-{n}.1: Done\n  - Check: `grep -q {n} {f}.txt`\n"
        for n, (f, _) in _TASKS.items()
    )
    return {"plan.md": "".join(tasks), "contract.md": "".join(checks), "a.txt": "", "b.txt": "", "c.txt": ""}


def build_task(prompt, first="true"):
    task = f"$(grep -o 'Task [0-9]' {prompt} | head -1 | tr -dc 0-9)"
    return f"t={task}; {first}; echo $t >> $(echo $t | tr 1234 abcb).txt"
