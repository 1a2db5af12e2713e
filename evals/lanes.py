"""Attempts an hour with 1, 4 and 16 lanes, for an agent that waits 10 to 60 s at random.

python -m evals.lanes [--seconds 900]

The three runs go at once, as they mostly wait. Each has the same time, and counts what it decided.
"""

import argparse
import os
import random
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import hillgraph
from evals.results import save
from tests.kit import journal, make_repo, write

# The nth call waits the nth time of one seeded list, and one change in three is a gain.
AGENT = """n=1; until mkdir $TURNS/$n 2> /dev/null; do n=$((n + 1)); done
sleep $(sed -n ${n}p waits); echo $((n % 3 ? -1 : 1)) > src/$n"""


def measure(scratch, lanes, seconds):
    chance, turns = random.Random(0), scratch / f"turns{lanes}"
    waits = [chance.uniform(10, 60) for _ in range(5000)]
    write(turns, {"0": ""})
    config = {
        "goal": "raise it",
        "scope": ["src/**"],
        "metric": "cat src/* | awk '{ s += $1 } END { print s }'",
        "agent": AGENT,
        "search": {"parallel": lanes},
        "workspace": {"writable": [str(turns)], "env": {"TURNS": str(turns)}},
        "budget": {"seconds": seconds},
        "max_iterations": 5000,
        "plateau_patience": 5000,
    }
    repo = make_repo(
        scratch / f"repo{lanes}", {"src/0": "1\n", "waits": "".join(f"{w:.2f}\n" for w in waits)}
    )
    summary = hillgraph.run(repo, config=config)
    decided = [r for r in journal(summary, "decided") if r["result"]["verdict"]["status"] != "abandoned"]
    spent = decided[-1]["elapsed"] - journal(summary, "baseline")[0]["elapsed"]
    return {
        "attempts": len(decided),
        "accepted": summary["accepted"],
        "mean_wait": round(sum(waits[: len(decided)]) / len(decided), 1),
        "an_hour": round(3600 * len(decided) / spent),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=900)
    seconds = parser.parse_args().seconds
    with tempfile.TemporaryDirectory() as scratch, ProcessPoolExecutor(3) as pool:
        os.environ["HILLGRAPH_HOME"] = f"{scratch}/home"
        going = {lanes: pool.submit(measure, Path(scratch), lanes, seconds) for lanes in (1, 4, 16)}
        rows = {lanes: each.result() for lanes, each in going.items()}
    for lanes, row in rows.items():
        row["ratio"] = round(row["an_hour"] / rows[1]["an_hour"], 2)
        print(lanes, row)
    save("lanes", {"seconds": seconds, "lanes": rows})


if __name__ == "__main__":
    main()
