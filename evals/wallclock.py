"""A whole run on real timing noise: 19 changes to a comment, and one real speed-up.

python -m evals.wallclock
"""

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
AGENT = """if grep -q '^- 9, ' {prompt_file} && ! grep -q '^- 10, ' {prompt_file}
then sed 's/list(/set(/' program.py > new && mv new program.py && echo use a set
else echo "# $(cksum < {prompt_file})" >> program.py && echo add a comment
fi"""


def main():
    config = {
        "goal": "Make count() faster",
        "scope": ["program.py"],
        "metric": {"command": f"'{sys.executable}' -S benchmark.py", "direction": "lower"},
        "plateau_patience": 20,
    }
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["HILLGRAPH_HOME"] = f"{scratch}/home"
        repo = make_repo(Path(scratch, "repo"), {"program.py": PROGRAM, "benchmark.py": BENCHMARK})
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
    save("wallclock", result)


if __name__ == "__main__":
    main()
