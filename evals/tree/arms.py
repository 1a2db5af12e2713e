"""Each rival's own search, around a given proposer and scorer.

An arm takes the start, `propose(text)`, `measure(text)`, a seed and the rival's settings. It returns the
program that the rival holds as its best after each of MARKS proposals.
"""

import asyncio
import functools
import json
import logging
import random
import re
import signal
import sys
import tempfile
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import treequest as tq
from openevolve import config as oe
from openevolve.controller import OpenEvolve
from scipy.special import gammainccinv
from skydiscover import config as sky
from skydiscover.search.adaevolve.archive.diversity import CodeDiversity
from skydiscover.search.main_controller import MainController
from treequest.algos.ab_mcts_a.prob_state import PriorConfig

from evals.tree.problems import parse

MARKS = (100, 300)
CEILING = 3  # above every problem's optimum; TreeQuest takes only scores between 0 and 1
PARENT = re.compile(r"^# Current Program\n.*?```python\n(.*?)```", re.MULTILINE | re.DOTALL)


def client(reply):
    """An `init_client` for both OpenEvolve and SkyDiscover, which answers with `reply(prompt)`."""

    async def generate(system_message, messages, **_):
        return reply(messages[-1]["content"])

    return lambda _: SimpleNamespace(generate=generate, generate_with_context=generate)


def rewriter(propose):
    return client(lambda prompt: f"```python\n{propose(PARENT.search(prompt)[1])}```")


@contextmanager
def project(start, measure, seed, describe=lambda text: {}):
    """The paths of a program, its evaluator and an output folder. Ids are seeded, as sets of them are
    sampled. What the rivals do to the process's logging, import path and signals is undone."""

    def evaluate(path):
        text = Path(path).read_text()
        return {"combined_score": measure(text), **describe(text)}

    ids = random.Random(seed)
    sys.modules["benchmark_hook"] = SimpleNamespace(evaluate=evaluate)
    logging.disable(logging.WARNING)
    with (
        tempfile.TemporaryDirectory() as folder,
        patch.object(uuid, "uuid4", lambda: uuid.UUID(int=ids.getrandbits(128))),
        patch.object(logging.root, "handlers", []),
        patch.object(sys, "path", list(sys.path)),
        patch.object(signal, "signal"),
    ):
        Path(folder, "program.py").write_text(start)
        Path(folder, "evaluator.py").write_text("from benchmark_hook import evaluate\n")
        yield f"{folder}/program.py", f"{folder}/evaluator.py", folder


class InTurn(ThreadPoolExecutor):
    """For OpenEvolve's process pool: the same tasks in flight, finishing in order, with nothing to poll."""

    def __init__(self, initializer, initargs, **_):
        super().__init__(1, initializer=initializer, initargs=initargs)

    def submit(self, *task):
        future = super().submit(*task)
        future.result()
        return future


def halves(text):
    """Features that OpenEvolve's grid may use. Its own, length and characters used, barely vary here."""
    front, back = np.array_split(list(parse(text).values()), 2)
    return {"front": float(front.mean()), "back": float(back.mean())}


def openevolve(start, propose, measure, seed, settings):
    config = oe.Config(
        random_seed=seed,
        language="python",
        diff_based_evolution=False,
        checkpoint_interval=1,  # an iteration that it rejects has no checkpoint, and that may be a mark
        llm=oe.LLMConfig(models=[oe.LLMModelConfig(name="proposer", init_client=rewriter(propose))]),
        database=oe.DatabaseConfig(log_prompts=False, **settings),
        evaluator=oe.EvaluatorConfig(cascade_evaluation=False),
    )
    best = {0: start}
    with (
        project(start, measure, seed, halves) as (program, evaluator, folder),
        patch("openevolve.process_parallel.ProcessPoolExecutor", InTurn),
    ):
        system = OpenEvolve(program, evaluator, config, folder)
        system.database.log_island_status = lambda: None
        system._save_checkpoint = lambda n: best.update({n: system.database.get_best_program().code})
        delivered = asyncio.run(system.run(MARKS[-1]))
    return [best[max(n for n in best if n <= MARKS[0])], delivered.code]


def adaevolve(start, propose, measure, seed, settings):
    # The proposer takes no advice, so the ideas are blank. Each still sends the search to its best program.
    ideas = json.dumps([{"idea": "Improve it.", "description": "", "approach_type": ""}] * 3)
    config = sky.Config(
        random_seed=seed,
        language="python",
        diff_based_generation=False,
        checkpoint_interval=MARKS[0],
        llm=sky.LLMConfig(
            models=[sky.LLMModelConfig(name="proposer", api_base="", init_client=rewriter(propose))],
            guide_models=[sky.LLMModelConfig(name="guide", api_base="", init_client=client(lambda _: ideas))],
        ),
        search=sky.SearchConfig("adaevolve", sky.AdaEvolveDatabaseConfig(log_prompts=False, **settings)),
        evaluator=sky.EvaluatorConfig(cascade_evaluation=False),
    )
    best = {}
    with (
        project(start, measure, seed) as (program, evaluator, folder),
        patch("skydiscover.search.adaevolve.manager.AdaEvolveManager._setup_iteration_stats_logging"),
        remembered_distances(),
    ):
        system = MainController(program, evaluator, config=config, output_dir=folder)
        system._save_checkpoint = lambda n: best.update({n: system.database.get_best_program().solution})
        delivered = asyncio.run(system.run(MARKS[-1]))
    return [best[MARKS[0]], delivered.solution]


def remembered_distances():
    """AdaEvolve compares every pair of programs again after each change. These give the same values."""
    distance = CodeDiversity.distance

    @functools.cache
    def between(strategy, a, b):
        return distance(strategy, SimpleNamespace(solution=a), SimpleNamespace(solution=b))

    return patch.multiple(
        CodeDiversity,
        distance=lambda strategy, a, b: between(strategy, a.solution, b.solution),
        _tokenize=functools.cache(CodeDiversity._tokenize),
        _extract_features=functools.cache(CodeDiversity._extract_features),
    )


def treequest(start, propose, measure, seed, settings):
    def generate(parent):
        child = propose(parent or start)
        return child, min(1.0, max(0.0, measure(child) / CEILING))

    np.random.seed(seed)
    prior = dict(settings)
    kind = prior.pop("dist_type", "gaussian")
    search = tq.ABMCTSA(kind, prior_config=PriorConfig(kind, prior))
    tree, best = search.init_tree(), []
    # The same draw as SciPy's `invgamma.rvs`, whose argument checks take most of the run.
    quick = SimpleNamespace(rvs=lambda a, scale: 1 / gammainccinv(a, np.random.uniform()) * scale)
    with patch("treequest.algos.ab_mcts_a.prob_state.invgamma", quick):
        for n in range(1, MARKS[-1] + 1):
            tree = search.step(tree, {"proposer": generate}, inplace=True)
            if n in MARKS:
                best.append(tq.top_k(tree, search, k=1)[0][0])
    return best
