"""OpenEvolve, AdaEvolve and TreeQuest, each tuned on TUNING and then run on PROBLEMS.

    uv venv build/rivals && uv pip install -p build/rivals -r evals/tree/requirements.txt
    build/rivals/bin/python -m evals.tree.rivals [--model provider:name]

Finished runs are kept in build/, so the command resumes. Tuning always uses the scripted proposer.
"""

import argparse
import functools
import hashlib
import json
import os
import re
import sys
from importlib.metadata import version
from itertools import product
from pathlib import Path
from statistics import fmean

from evals.tree import arms
from evals.tree.problems import PROBLEMS, TUNING, Scorer, make_proposer

HERE = Path(__file__).parent
SEEDS, HEATS, FINALS, FINALISTS = range(1, 11), range(100, 103), range(100, 108), 4
VARIANTS = [(False, 1), (True, 1), (True, 6)]  # noisy, and the measurements averaged for a candidate


def grid(*choices, **knobs):
    """Every combination of one value a knob, with each of `choices`: settings that go together."""
    combinations = [dict(zip(knobs, values, strict=True)) for values in product(*knobs.values())]
    return [each | choice for each in combinations for choice in choices or [{}]]


GRIDS = {
    "openevolve": [
        {},
        {"num_islands": 4, "population_size": 60, "archive_size": 25, "elite_selection_ratio": 0.3},
        *grid(
            {},
            {"exploration_ratio": 0, "exploitation_ratio": 1},
            num_islands=[1, 3],
            archive_size=[1, 3, 8],
            population_size=[8, 30],
        ),
        *grid(
            {"num_islands": 1, "feature_dimensions": ["front", "back"], "feature_bins": 4},
            archive_size=[1, 3],
            population_size=[8, 30],
        ),
    ],
    "adaevolve": [
        {"use_paradigm_breakthrough": False},
        *grid(
            {},
            {"intensity_min": 0, "intensity_max": 0.1},
            num_islands=[1, 2],
            population_size=[4, 8, 20],
            paradigm_improvement_threshold=[0.12, 0.5],
        ),
    ],
    "treequest": [
        {},
        {"dist_type": "beta"},
        *grid(m=[0, 1], kappa=[1e-2, 1e-4, 1e-6], tau_square=[1e-5, 1e-7, 1e-9]),
        *grid({"nu": 1000}, m=[0, 1], kappa=[1e-2, 1e-3], tau_square=[1e-6, 1e-8]),
    ],
}


def play(system, settings, name, seed, noisy, repeats, model):
    problem = (PROBLEMS | TUNING)[name]
    proposer, scorer, failures = make_proposer(problem, seed, model), Scorer(problem, seed, noisy), []

    def propose(text):  # The rivals log a failed call and go on, which would pass for a poor search.
        if not failures:
            try:
                return proposer(text)
            except Exception as error:
                failures.append(error)
        raise failures[0]

    def measure(text):
        return fmean(scorer(text) for _ in range(repeats))

    try:
        best = getattr(arms, system)(problem.start(seed), propose, measure, seed, settings)
    finally:
        if failures:
            raise failures[0]
    if proposer.calls != arms.MARKS[-1]:
        raise RuntimeError(f"{system} made {proposer.calls} proposals, not {arms.MARKS[-1]}")
    scores = {f"at_{n}": round(problem.score(text), 5) for n, text in zip(arms.MARKS, best, strict=True)}
    row = {"system": system, "problem": name, "seed": seed, "noisy": noisy, "repeats": repeats}
    return row | scores | {"score_calls": scorer.calls}


@functools.cache
def finished():
    """The file of finished runs, and what it holds. A change to what decides a run starts a new file."""
    sources = b"".join((HERE / name).read_bytes() for name in ("problems.py", "arms.py", "requirements.txt"))
    path = HERE.parents[1] / "build" / f"rivals-{hashlib.sha256(sources).hexdigest()[:12]}.jsonl"
    path.parent.mkdir(exist_ok=True)
    path.touch()
    return path, dict(map(json.loads, path.read_text().splitlines()))


def run(system, settings, name, seed, noisy=False, repeats=1, model=None):
    path, rows = finished()
    case = system, settings, name, seed, noisy, repeats, model
    if (key := json.dumps(case)) not in rows:
        rows[key] = play(*case)
        with path.open("a") as file:
            file.write(json.dumps([key, rows[key]]) + "\n")
    return rows[key]


def rank(system, candidates, seeds, noisy):
    """Best first, by the mean over problems and marks of the mean score's share of the best candidate's."""
    means = [
        [
            fmean(run(system, settings, name, seed, noisy)[f"at_{mark}"] for seed in seeds)
            for name, mark in product(TUNING, arms.MARKS)
        ]
        for settings in candidates
    ]
    tops = [max(column) for column in zip(*means, strict=True)]
    merits = [fmean(mean / top for mean, top in zip(row, tops, strict=True)) for row in means]
    return sorted(candidates, key=lambda settings: -merits[candidates.index(settings)])


def tune(system):
    finalists = rank(system, GRIDS[system], HEATS, False)[:FINALISTS]
    exact, noisy = (rank(system, finalists, FINALS, noisy)[0] for noisy in (False, True))
    return {"grid": len(GRIDS[system]), "exact": exact, "noisy": noisy}


def save(model, settings, rows):
    versions = {name: version(name) for name in ("openevolve", "skydiscover", "treequest")}
    head = json.dumps({"versions": versions, "proposer": model or "scripted", "settings": settings})
    body = ",\n".join(json.dumps(row, separators=(",", ":")) for row in rows)
    suffix = "-" + re.sub(r"[^\w.]+", "-", model) if model else ""
    path = HERE.parent / "results" / f"tree-rivals{suffix}.json"
    path.write_text(f'{head[:-1]}, "rows": [\n{body}\n]}}\n')


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--model", help="a chat model as the proposer; its rows go to a file of their own")
    model = parser.parse_args().model
    if os.environ.get("PYTHONHASHSEED") != "0":  # OpenEvolve samples from sets of strings
        os.execve(sys.executable, sys.orig_argv, os.environ | {"PYTHONHASHSEED": "0"})
    settings, rows = {}, []
    for system in GRIDS:
        settings[system] = tune(system)
        print(system, settings[system], flush=True)
        for name, (noisy, repeats) in product(PROBLEMS, VARIANTS):
            chosen = settings[system]["noisy" if noisy else "exact"]
            runs = [run(system, chosen, name, seed, noisy, repeats, model) for seed in SEEDS]
            means = (f"{fmean(row[f'at_{mark}'] for row in runs):.3f}" for mark in arms.MARKS)
            print(f"  {name:8}", f"noisy, mean of {repeats}" if noisy else "exact", *means, flush=True)
            rows += runs
    save(model, settings, rows)


if __name__ == "__main__":
    main()
