"""python -m evals.reflection [settings|gepa|ours|idle]: measure that part afresh, and print the tables."""

import itertools
import json
import sys
from pathlib import Path
from statistics import fmean, stdev

from evals.reflection.tasks import REPORTED

RESULTS = Path(__file__).parents[1] / "results"
BUDGETS, CASES, NOISES = (500, 1000, 2000, 4000), (200, 1000), (0, 0.05, 0.15)
CELLS = list(itertools.product(REPORTED, CASES, NOISES))
SEEDS, TUNING_SEEDS, IDLE_RUNS = range(1, 6), range(100, 103), 300
SETTINGS = list(itertools.product((3, 8, 20, 40), (15, 30, 60, 100)))  # minibatch, validation cases


def key(*parts):
    return " ".join(map(str, parts))


def stored(part):
    return json.loads((RESULTS / f"reflection-{part}.json").read_text())


def settings():
    """GEPA's best for each task, noise and budget, on tuning seeds."""
    from evals.reflection import rival

    best = {}
    for name, noise in itertools.product(REPORTED, NOISES):
        runs = list(itertools.product(CASES, TUNING_SEEDS))
        scores = {
            setting: [rival.search(REPORTED[name](s), cases, noise, BUDGETS, *setting) for cases, s in runs]
            for setting in SETTINGS
        }
        for n, calls in enumerate(BUDGETS):
            means = {setting: fmean(run[n] for run in found) for setting, found in scores.items()}
            best[key(name, noise, calls)] = max(means, key=means.get)
    return best


def gepa():
    from evals.reflection import rival

    best = stored("settings")
    return {
        key(name, cases, noise, calls): [
            rival.search(REPORTED[name](seed), cases, noise, [calls], *best[key(name, noise, calls)])[0]
            for seed in SEEDS
        ]
        for (name, cases, noise), calls in itertools.product(CELLS, BUDGETS)
    }


def ours():
    from evals.reflection.ours import search

    return {
        key(name, cases, noise, calls): [search(REPORTED[name](seed), cases, noise, calls) for seed in SEEDS]
        for (name, cases, noise), calls in itertools.product(CELLS, BUDGETS)
    }


def idle():
    """Without noise an idle change is never kept, so every run here has some."""
    from evals.reflection.ours import search

    cells = itertools.cycle(itertools.product(REPORTED, CASES, NOISES[1:], BUDGETS[:2]))
    runs = zip(range(1, IDLE_RUNS + 1), cells, strict=False)
    return [search(REPORTED[name](seed), *rest, is_idle=True) for seed, (name, *rest) in runs]


def tables():
    theirs, runs, nothing = stored("gepa"), stored("ours"), stored("idle")
    own = {cell: [run["score"] for run in found] for cell, found in runs.items()}
    print("| Task | Cases | Noise | " + " | ".join(f"{calls:,} calls" for calls in BUDGETS) + " |")
    print("|---" * (3 + len(BUDGETS)) + "|")
    for name, cases, noise in CELLS:
        cells = (key(name, cases, noise, calls) for calls in BUDGETS)
        pairs = " | ".join(f"{100 * fmean(own[c]):.0f} / {100 * fmean(theirs[c]):.0f}" for c in cells)
        print(f"| {name.capitalize()} | {cases:,} | {noise:.0%} | {pairs} |")
    for mine, other in (*zip(BUDGETS, BUDGETS, strict=True), (1000, 2000)):
        leads = {
            cell: [
                100 * (a - b) for a, b in zip(own[key(*cell, mine)], theirs[key(*cell, other)], strict=True)
            ]
            for cell in CELLS
        }
        by_seed = [fmean(lead) for lead in zip(*leads.values(), strict=True)]
        behind = {key(*cell): round(fmean(lead), 1) for cell, lead in leads.items() if fmean(lead) < 0}
        error = stdev(by_seed) / len(by_seed) ** 0.5
        print(f"{mine} against {other} calls: {fmean(by_seed):+.1f} (error {error:.1f}); behind in {behind}")
    for cell in own:
        leads = [100 * (a - b) for a, b in zip(own[cell], theirs[cell], strict=True)]
        if fmean(leads) < -(error := stdev(leads) / len(leads) ** 0.5):
            print(f"Behind by more than the error: {cell}, {fmean(leads):+.1f} (error {error:.1f})")
    for calls in BUDGETS:
        found = [run for cell in CELLS for run in runs[key(*cell, calls)]]
        sure = [run for run in found if run["outcome"] == "confirmed"]
        print(
            f"{calls} calls: {fmean(run['attempts'] for run in found):.0f} attempts,",
            f"{len(sure)} of {len(found)}",
            f"confirmed, {sum(run['score'] <= run['start'] for run in sure)} wrongly;",
            f"{sum(run['score'] < run['start'] for run in found)} below their start, and",
            f"{sum(run['unweeded'] < run['start'] for run in found)} before weeding, which cost",
            f"{100 * fmean(run['unweeded'] - run['score'] for run in found):.2f} points",
        )
    kept = sum(run["kept"] > 0 for run in nothing)
    sure = sum(run["outcome"] == "confirmed" for run in nothing)
    print(f"Idle: {len(nothing)} runs, {kept} delivered a change, {sure} confirmed")


if __name__ == "__main__":
    for part in sys.argv[1:]:
        found = {"settings": settings, "gepa": gepa, "ours": ours, "idle": idle}[part]()
        (RESULTS / f"reflection-{part}.json").write_text(json.dumps(found) + "\n")
    tables()
