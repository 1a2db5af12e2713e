"""A whole run on real timing noise: 19 changes to a comment, and one real speed-up.

python -m evals.wallclock [--lanes 4]     with lanes, each agent burns a core for 1 to 4 s
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

import hillgraph
from evals.results import save
from tests.kit import make_repo

PROGRAM = """def count(words):
    known = list(words[:100])
    return sum(word in known for word in words)
"""
BENCHMARK = """import time
from program import count

began = time.perf_counter()
assert count(sorted(str(n * 7919 % 100_003) for n in range(100_000))) == 100
print(time.perf_counter() - began)
"""
AGENT = """n=1; until mkdir $TURNS/$n 2> /dev/null; do n=$((n + 1)); done
[ -z "$BURN" ] || timeout $((1 + $$ % 4)) sh -c 'while :; do :; done'
if [ $n = 10 ]
then sed 's/list(/set(/' program.py > new && mv new program.py && echo use a set
else sed "$((5 + 2 * n))s/^/# $n/" program.py > new && mv new program.py && echo add a comment
fi"""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lanes", type=int, default=1)
    lanes = parser.parse_args().lanes
    config = {
        "goal": "Make count() faster",
        "scope": ["program.py"],
        "metric": {"command": f"'{sys.executable}' -S benchmark.py", "direction": "lower"},
        "plateau_patience": 20,
        "search": {"parallel": lanes, "strategy": "tree" if lanes > 1 else "greedy"},
    }
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["HILLGRAPH_HOME"] = f"{scratch}/home"
        repo = make_repo(
            Path(scratch, "repo"), {"program.py": PROGRAM + "\n" * 50, "benchmark.py": BENCHMARK}
        )
        (turns := Path(scratch, "turns")).mkdir()
        config["workspace"] = {
            "writable": [str(turns)],
            "env": {"TURNS": str(turns), "BURN": "1" if lanes > 1 else ""},
        }
        summary = hillgraph.run(repo, config=config, agent=AGENT, max_iterations=20)
        samples = Path(summary["run_dir"], "journal.jsonl").read_text().count('"kind":"sample"')
    result = {
        "noise": next(check["detail"] for check in summary["checks"] if check["name"] == "noise"),
        "attempts": [f"{a['description']}: {a['status']} ({a['note']})" for a in summary["attempts"]],
        "measurements": samples,
        "outcome": summary["outcome"],
        "fresh": summary["fresh"],
    }
    print(*(f"{name}: {value}" for name, value in result.items()), sep="\n")
    save("wallclock" if lanes == 1 else "wallclock-lanes", result)


if __name__ == "__main__":
    main()
