"""Held-out score for each worker call: hillgraph, GEPA, and prompts with no search.

    python -m evals.search --data data_small.json [--model provider:name]

Each finished piece is saved at once, so the same command resumes.
"""

import argparse
import json
import os
import random
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from statistics import fmean, quantiles
from typing import Any

from evals import search_tasks
from evals.search_arms import Cast, Cost, Search, gepa_search, hillgraph_search, is_right, shown
from evals.search_tasks import LABELS, Task
from hillgraph.runtime.chat import Clients, is_local
from hillgraph.runtime.files import write_atomic
from hillgraph.runtime.settings import Actor
from hillgraph.runtime.units import Message

WORKER = "local:HuggingFaceTB/SmolLM2-135M-Instruct"
PROPOSER = "local:HuggingFaceTB/SmolLM2-360M-Instruct"
LOCAL_PROPOSAL_TOKENS = 160
SEARCHES = {"hillgraph": hillgraph_search, "gepa": gepa_search}
SHOTS = {"start": 0, "one-a-label": LABELS, "all-examples": search_tasks.PER_SET}
Cell = dict[str, Any]  # one task and seed: its searches, and the held-out marks of each arm


def held_out(task: Task, cast: Cast, prompt: Sequence[Message]) -> str:
    """A 1 or a 0 for each held-out case."""
    replies = (
        cast.ask(cast.worker, [*prompt, {"role": "user", "content": row["input"]}]) for row in task.holdout
    )
    return "".join(
        str(int(is_right(row, reply.text))) for row, reply in zip(task.holdout, replies, strict=True)
    )


def fill(cell: Cell, task: Task, cast: Cast, arms: Sequence[str], budget: int, seed: int) -> Iterator[str]:
    """Do what the cell lacks, and yield after each piece."""
    for arm in arms:
        if arm in SHOTS:
            prompts = {arm: shown(task.instruction, task.train[: SHOTS[arm]])}
        else:
            if arm not in cell["searches"]:
                cell["searches"][arm] = asdict(SEARCHES[arm](task, cast, budget, seed))
                yield f"{arm} searched: {cell['searches'][arm]['total']}"
            search = Search([(Cost(**cost), prompt) for cost, prompt in cell["searches"][arm]["steps"]])
            prompts = {arm: search.steps[-1][1], f"{arm}, half": search.within(budget // 2)}
        for name, prompt in prompts.items():
            if name not in cell["arms"]:
                known = next((one["marks"] for one in cell["arms"].values() if one["prompt"] == prompt), None)
                cell["arms"][name] = {"prompt": prompt, "marks": known or held_out(task, cast, prompt)}
                yield f"{name}: {fmean(map(int, cell['arms'][name]['marks'])):.1%}"


def interval(seeds: Sequence[Sequence[int]]) -> str:
    """The mean in points, with a 95% bootstrap interval over seeds and, within each, over cases."""
    rng = random.Random(0)
    draws = [
        fmean(fmean(rng.choices(one, k=len(one))) for one in rng.choices(seeds, k=len(seeds)))
        for _ in range(2000)
    ]
    cuts = quantiles(draws, n=40)
    return f"{100 * fmean(map(fmean, seeds)):.1f} ({100 * cuts[0]:.0f} to {100 * cuts[-1]:.0f})"


def cost_of(cell: Cell, arm: str, budget: int) -> dict[str, float]:
    """All of a search; or, at half the budget, what it had spent when it found that prompt."""
    name, _, half = arm.partition(", ")
    if name not in cell["searches"]:
        return asdict(Cost())
    search = cell["searches"][name]
    found = [cost for cost, _ in search["steps"] if cost["worker_calls"] <= budget // 2]
    return dict(found[-1] if half else search["total"])


def report(results: dict[str, Any]) -> Iterator[str]:
    for task, by_seed in results["tasks"].items():
        cells = list(by_seed.values())
        arms = [arm for arm in cells[0]["arms"] if all(arm in cell["arms"] for cell in cells)]
        marks = {arm: [list(map(int, cell["arms"][arm]["marks"])) for cell in cells] for arm in arms}
        yield f"\n| {task} | Held out, % | By seed | Worker calls | Proposer calls | Tokens | Seconds |"
        yield "|---" * 7 + "|"
        for arm in arms:
            costs = [cost_of(cell, arm, results["setup"]["budget"]) for cell in cells]
            spent = " | ".join(f"{fmean(cost[key] for cost in costs):,.0f}" for key in costs[0])
            each = ", ".join(f"{100 * fmean(one):.0f}" for one in marks[arm])
            yield f"| {arm} | {interval(marks[arm])} | {each} | {spent} |"
        yield ""
        for ours, theirs in (
            ("hillgraph, half", "gepa"),
            ("hillgraph", "one-a-label"),
            ("hillgraph", "all-examples"),
        ):
            if ours in marks and theirs in marks:
                pairs = zip(marks[ours], marks[theirs], strict=True)
                gains = [[a - b for a, b in zip(*pair, strict=True)] for pair in pairs]
                yield f"{ours} less {theirs}: {interval(gains)}"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "--data", type=Path, help="CLINC150's data_small.json; without it, that task is skipped"
    )
    parser.add_argument("--model", help="the worker and the proposer, in place of the local models")
    parser.add_argument("--proposer", help="another model to propose, for both sides")
    parser.add_argument("--budget", type=int, default=210, help="worker calls for each search")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--tasks", nargs="+", choices=["clinc", "trips"], default=["clinc", "trips"])
    parser.add_argument("--arms", nargs="*", choices=[*SHOTS, *SEARCHES], default=[*SHOTS, *SEARCHES])
    parser.add_argument("--out", type=Path, default=Path(__file__).parent / "results" / "search.json")
    options = parser.parse_args()
    worker, proposer = (
        Actor(name=options.model or WORKER),
        Actor(name=options.proposer or options.model or PROPOSER),
    )
    proposer.max_tokens = LOCAL_PROPOSAL_TOKENS if is_local(proposer) else None
    setup = {
        "worker": worker.name,
        "proposer": proposer.name,
        "budget": options.budget,
        "gepa": version("gepa"),
    }
    results = json.loads(options.out.read_text()) if options.out.exists() else {"setup": setup, "tasks": {}}
    if results["setup"] != setup:
        parser.error(f"{options.out} holds results for {results['setup']}. Give another --out.")
    if "clinc" in options.tasks and not (options.data and options.data.exists()):
        print("Skipping clinc: --data does not name CLINC150's data_small.json.")
        options.tasks.remove("clinc")
    clients = Clients()
    with tempfile.TemporaryDirectory() as home:
        os.environ["HILLGRAPH_HOME"] = home
        for seed in options.seeds:
            for name in options.tasks:
                task = search_tasks.clinc(options.data, seed) if name == "clinc" else search_tasks.trips(seed)
                cell = (
                    results["tasks"].setdefault(name, {}).setdefault(str(seed), {"searches": {}, "arms": {}})
                )
                limits = {"temperature": 0, "max_tokens": task.max_tokens if is_local(worker) else None}
                cast = Cast(worker.model_copy(update=limits), proposer, clients)
                for done in fill(cell, task, cast, options.arms, options.budget, seed):
                    write_atomic(options.out, json.dumps(results, indent=1) + "\n")
                    print(f"{name}, seed {seed}, {done}", flush=True)
    clients.close()
    print("\n".join(report(results)))


if __name__ == "__main__":
    main()
