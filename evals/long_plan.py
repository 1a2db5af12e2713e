"""How hillgraph's own CPU time grows with the length of a plan.

python -m evals.long_plan [--tasks 20 200]

Each task has one file and one check, and the agent is a one-line script. The time is that of hillgraph's own
process, after a first run of two tasks has paid for the imports. Git and the commands are counted apart.
"""

import argparse
import os
import tempfile
from pathlib import Path

import hillgraph
from evals.results import save
from tests.kit import make_repo

TASK = """
### Task {n}: Write part {n}

**Files:**
- Create: `part{n}.txt`

Write the part, so that it can be read by itself. Keep to the style of the parts before it.

Check: `test -e part{n}.txt`
"""
AGENT = "touch part$(grep -o '^# Task [0-9]*' {prompt_file} | tr -dc 0-9).txt"


def measure(scratch, tasks):
    plan = "# Parts\n" + "".join(TASK.format(n=n) for n in range(1, tasks + 1))
    repo, before = make_repo(scratch / str(tasks), {"plan.md": plan}), os.times()
    summary = hillgraph.run(repo, "plan.md", agent=AGENT)
    user, system, children_user, children_system, _ = (b - a for a, b in zip(before, os.times(), strict=True))
    assert (summary["outcome"], summary["accepted"]) == ("complete", tasks), summary["conclusion"]
    return {"own": round(user + system, 2), "children": round(children_user + children_system, 2)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", type=int, nargs=2, default=[20, 200])
    sizes = parser.parse_args().tasks
    with tempfile.TemporaryDirectory() as folder:
        os.environ["HILLGRAPH_HOME"] = f"{folder}/home"
        _, few, many = (measure(Path(folder), tasks) for tasks in (2, *sizes))
    result = {"tasks": sizes, "cpu_seconds": [few, many], "ratio": round(many["own"] / few["own"], 1)}
    print(result)
    save("long_plan", result)


if __name__ == "__main__":
    main()
