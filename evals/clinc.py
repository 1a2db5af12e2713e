"""A whole prompt run, with the default settings, on seven intents of CLINC150.

python -m evals.clinc --data data_small.json [--model provider:name]
"""

import argparse
import json
import os
import tempfile
from pathlib import Path
from statistics import fmean
from typing import Any

import hillgraph
from evals import search_tasks
from evals.search import WORKER
from evals.search_arms import prompt_at, repository
from hillgraph.runtime.files import write_atomic

CYCLES = 5


def one_run(data: Path, model: str, seed: int) -> dict[str, Any]:
    """One corpus of 70 cases, from which the examples are copied too. A reply must be exactly the label."""
    task = search_tasks.clinc(data, seed)
    task = search_tasks.Task(task.instruction, [], task.train + task.val, task.holdout, task.max_tokens)
    config = {
        "prompt": {"candidate": "prompt.yaml", "corpus": "val.jsonl", "holdout": "holdout.jsonl"},
        "models": {"default": model},
        "max_iterations": CYCLES,
        "seed": seed,
    }
    if model.startswith("local:"):
        config["models"] = {"default": model, "worker": {"name": model, "max_tokens": task.max_tokens}}
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["HILLGRAPH_HOME"] = f"{scratch}/home"
        repo = repository(Path(scratch) / "repo", task)
        summary = hillgraph.run(repo, config=config)
        kept = {key: summary[key] for key in ("outcome", "holdout", "usage", "attempts")}
        return kept | {"model": model, "prompt": prompt_at(repo, summary["best_commit"])}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--data", type=Path, help="CLINC150's data_small.json")
    parser.add_argument("--model", default=WORKER, help="for every role")
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3])
    parser.add_argument("--out", type=Path, default=Path(__file__).parent / "results" / "clinc.json")
    options = parser.parse_args()
    if not (options.data and options.data.exists()):
        print("Skipped: --data does not name CLINC150's data_small.json.")
        return
    runs = json.loads(options.out.read_text()) if options.out.exists() else {}
    if any(run["model"] != options.model for run in runs.values()):
        parser.error(f"{options.out} holds another model's results. Give another --out.")
    for seed in options.seeds:
        if str(seed) not in runs:
            runs[str(seed)] = one_run(options.data, options.model, seed)
            write_atomic(options.out, json.dumps(runs, indent=1) + "\n")
    for seed, run in runs.items():
        print(f"seed {seed}: {run['outcome']}, {run['usage']['calls']} calls, hold-out {run['holdout']}")
    gains = [run["holdout"]["mean"] if run["holdout"] else 0 for run in runs.values()]
    print(f"Mean gain on the hold-out: {100 * fmean(gains):.1f} points")


if __name__ == "__main__":
    main()
