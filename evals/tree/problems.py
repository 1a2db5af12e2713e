"""The problems, the proposers and the scorer that every system shares.

A program sets parameters between 0 and 1, one a line, with blank lines between so that git merges them.
"""

import math
import random
import re
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

PARAMETER = re.compile(r"^(\w+) = (-?\d*\.?\d+(?:e-?\d+)?)[ \t]*(?:#.*)?$", re.MULTILINE)
WIDTHS, STEPS = (1, 1, 2, 3), (0.02, 0.08, 0.25)  # parameters a proposal moves, and the deviation of a move


@dataclass(frozen=True)
class Problem:
    name: str
    goal: str
    starts: dict[str, tuple[float, float]]  # each parameter, and the range that it starts in
    function: Callable[[list[float]], float]
    sigma: float  # of the noisy variant: the mean gain that a greedy climb accepts from proposal 75 to 225

    def start(self, seed):
        rng = random.Random(f"start {self.name} {seed}")
        return self.render({name: rng.uniform(*span) for name, span in self.starts.items()})

    def render(self, values):
        return f"# {self.goal}\n" + "".join(f"\n{name} = {values[name]:.6f}\n" for name in self.starts)

    def score(self, text):
        values = parse(text)
        return self.function([values[name] for name in self.starts])


def parse(text):
    return {name: min(1.0, max(0.0, float(value))) for name, value in PARAMETER.findall(text)}


def packing(values):
    """Each circle takes half the way to its nearest neighbour, then each in turn grows until it touches."""
    centres = list(zip(values[::2], values[1::2], strict=True))
    walls = [min(x, y, 1 - x, 1 - y) for x, y in centres]
    gaps = [[math.inf if a is b else math.dist(a, b) for b in centres] for a in centres]
    radii = [min(wall, min(row) / 2) for wall, row in zip(walls, gaps, strict=True)]
    for n, row in enumerate(gaps):
        radii[n] = min(walls[n], *map(float.__sub__, row, radii))
    return sum(radii)


def bowl(values, coupling):
    """1 at the only optimum. The quadratic weighs its axes unequally, and ties each to the next."""
    off = [value - (0.2 + 0.6 * (0.618 * n % 1)) for n, value in enumerate(values, 1)]
    own = sum((1 + n % 3) * d * d for n, d in enumerate(off))
    return 1 / (1 + own / 2 + coupling * sum((a - b) ** 2 for a, b in pairwise(off)))


def trap(values, width, floor, dip, peak):
    """As the mean of the first `width` values rises from 0, this falls from 1 by `dip` as far as `floor`,
    then climbs to `peak`. The other values form a bowl, which multiplies it."""
    mean = sum(values[:width]) / width
    fall, climb = min(mean / floor, 1), max(mean - floor, 0) / (1 - floor)
    return (1 - dip * fall + (peak - 1 + dip) * climb) * bowl(values[width:], 0)


def circles(name, count, sigma):
    goal = f"Place {count} circles' centres in the unit square so that the sum of their radii is greatest."
    starts = {f"{axis}{n}": (0.05, 0.95) for n in range(count) for axis in "xy"}
    return Problem(name, goal, starts, packing, sigma)


def black_box(name, spans, function, sigma):
    goal = "Set each parameter between 0 and 1 so that a hidden function is greatest."
    return Problem(name, goal, {f"p{n}": span for n, span in enumerate(spans)}, function, sigma)


LOW, ANY = [(0.0, 0.15)], [(0.0, 1.0)]
PROBLEMS = {
    problem.name: problem
    for problem in [
        circles("circles", 26, 0.009),
        black_box("valley", LOW * 5 + ANY * 3, lambda v: trap(v, 5, 0.2, 0.1, 1.6), 0.004),
        black_box("smooth", ANY * 12, lambda v: bowl(v, 0.5), 0.008),
    ]
}
TUNING = {
    problem.name: problem
    for problem in [
        circles("circles-15", 15, 0.011),
        black_box("valley-4", LOW * 4 + ANY * 5, lambda v: trap(v, 4, 0.22, 0.12, 1.8), 0.006),
        black_box("smooth-9", ANY * 9, lambda v: bowl(v, 1.0), 0.007),
    ]
}


class Proposer:
    """A blind mutation. The nth call makes the same moves whichever program it is shown."""

    def __init__(self, problem, seed):
        self.problem, self.seed, self.calls = problem, seed, 0

    def __call__(self, text):
        self.calls += 1
        rng = random.Random(f"propose {self.problem.name} {self.seed} {self.calls}")
        values, step = parse(text), rng.choice(STEPS)
        for name in rng.sample(list(self.problem.starts), rng.choice(WIDTHS)):
            values[name] = abs((values[name] + rng.gauss(0, step) + 1) % 2 - 1)  # reflected at 0 and 1
        return self.problem.render(values)


class ModelProposer:
    """A chat model, shown only the program. A parameter that its reply does not set stays as it was."""

    def __init__(self, problem, model):
        from langchain.chat_models import init_chat_model

        self.problem, self.model, self.calls = problem, init_chat_model(model), 0

    def __call__(self, text):
        self.calls += 1
        ask = "Improve this program. Reply with the lines that you change, each as `name = number`."
        return self.problem.render(parse(text) | parse(self.model.invoke(f"{ask}\n\n{text}").text))


def make_proposer(problem, seed, model=None):
    return ModelProposer(problem, model) if model else Proposer(problem, seed)


class Scorer:
    def __init__(self, problem, seed, noisy):
        self.problem, self.noisy, self.calls = problem, noisy, 0
        self.rng = random.Random(f"noise {problem.name} {seed}")

    def __call__(self, text):
        self.calls += 1
        return self.problem.score(text) + (self.rng.gauss(0, self.problem.sigma) if self.noisy else 0)
