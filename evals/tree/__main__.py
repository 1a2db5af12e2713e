"""A simulation: hillgraph's search beside its rivals', all with one scripted proposer.

python -m evals.tree [--model provider:name]     our rows, and the table; `evals.tree.rivals` makes theirs
python -m evals.tree --do-nothing 1000           how often a tree with 4 lanes confirms nothing but noise
"""

import argparse
import json
import math
import re
from collections import defaultdict
from itertools import product
from pathlib import Path
from statistics import fmean, stdev

from evals.noise import Metric
from evals.results import save
from evals.tree.ours import Search
from evals.tree.problems import PROBLEMS, Proposer, Scorer, make_proposer

MARKS, SEEDS = (100, 300), range(1, 11)
OURS = {"greedy": ("greedy", 1), "tree": ("tree", 1), "tree, 4 lanes": ("tree", 4)}
T_95 = 2.262  # for ten seeds


def ours(model):
    for (system, (strategy, lanes)), problem, noisy, seed in product(
        OURS.items(), PROBLEMS.values(), (False, True), SEEDS
    ):
        proposer, scorer = make_proposer(problem, seed, model), Scorer(problem, seed, noisy)
        bests = list(Search(problem, problem.start(seed), proposer, scorer, strategy, MARKS[-1]).run(lanes))
        row = {"system": system, "problem": problem.name, "seed": seed, "noisy": noisy, "repeats": 1}
        yield (
            row
            | {f"at_{n}": round(problem.score(bests[n - 1]), 5) for n in MARKS}
            | {"score_calls": scorer.calls}
        )


def table(rows, noisy):
    """The last line is the tree's lead over each column's best rival, with a 95% interval, paired by seed."""
    cells = defaultdict(lambda: defaultdict(list))
    for row, mark in product((row for row in rows if row["noisy"] == noisy), MARKS):
        name = row["system"] + (f", mean of {row['repeats']}" if row["repeats"] > 1 else "")
        cells[name][row["problem"], mark].append(row[f"at_{mark}"])
    columns, leads = list(product(PROBLEMS, MARKS)), []
    print(f"\n| {'Noisy' if noisy else 'Exact'} |", " | ".join(f"{p} {n}" for p, n in columns), "|")
    for name, scores in cells.items():
        print(f"| {name} |", " | ".join(f"{fmean(scores[column]):.3f}" for column in columns), "|")
    for column in columns if cells.keys() - OURS.keys() else ():
        best = max((scores[column] for name, scores in cells.items() if name not in OURS), key=fmean)
        gaps = [own - theirs for own, theirs in zip(cells["tree"][column], best, strict=True)]
        leads.append(f"{fmean(gaps):+.3f} ± {T_95 * stdev(gaps) / math.sqrt(len(gaps)):.3f}")
    print("| Tree less the best rival |", " | ".join(leads), "|")


class Nothing:
    """A score that no change moves, with the noise of evals/noise.py."""

    noisy = True

    def __init__(self, kind, run):
        self.metric = Metric(kind, f"tree {kind} {run}")

    def __call__(self, text):
        return self.metric(0)


def do_nothing(runs, attempts=40):
    problem, result = PROBLEMS["valley"], {}
    for kind in ("normal", "spiky", "drift"):
        kept = confirmed = 0
        for run in range(runs):
            search = Search(
                problem, problem.start(run), Proposer(problem, run), Nothing(kind, run), "tree", attempts
            )
            list(search.run(lanes=4))
            kept, confirmed = kept + bool(search.history.accepted), confirmed + search.is_confirmed()
        result[kind] = {"runs": runs, "attempts": attempts, "kept_a_change": kept, "confirmed": confirmed}
        print(kind, result[kind], flush=True)
    save("tree-do-nothing", result)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--model", help="a chat model as the proposer; its rows go to a file of their own")
    parser.add_argument("--do-nothing", type=int, metavar="RUNS")
    options = parser.parse_args()
    if options.do_nothing:
        return do_nothing(options.do_nothing)
    suffix = "-" + re.sub(r"[^\w.]+", "-", options.model) if options.model else ""
    rows, theirs = list(ours(options.model)), Path(__file__).parents[1] / f"results/tree-rivals{suffix}.json"
    save(f"tree{suffix}", {"proposer": options.model or "scripted", "rows": rows})
    rows += json.loads(theirs.read_text())["rows"] if theirs.exists() else []
    for noisy in (False, True):
        table(rows, noisy)
    return None


if __name__ == "__main__":
    main()
