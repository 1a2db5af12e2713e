"""GEPA's arm: the published package, with its own reflection prompt."""

import gepa
from gepa.core.adapter import EvaluationBatch


class Adapter:
    propose_new_texts = None

    def __init__(self, worker, start):
        self.worker, self.calls, self.steps = worker, 0, [(0, start)]

    def evaluate(self, batch, candidate, capture_traces=False):
        self.calls += len(batch)
        prompts = "\n".join(candidate.values())
        replies = [self.worker(prompts, row["input"]) for row in batch]
        pairs = list(zip(batch, replies, strict=True))
        scores = [float(row["expected"] in reply) for row, reply in pairs]
        return EvaluationBatch(replies, scores, pairs if capture_traces else None)

    def make_reflective_dataset(self, candidate, eval_batch, components_to_update):
        records = [
            {"Inputs": row["input"], "Generated Outputs": reply, "Feedback": f"Expected {row['expected']}"}
            for row, reply in eval_batch.trajectories
        ]
        return dict.fromkeys(components_to_update, records)

    def on_valset_evaluated(self, event):
        if event["is_best_program"]:
            self.steps.append((self.calls, "\n".join(event["candidate"].values())))

    def log(self, message):
        pass


def search(task, cases, noise, budgets, minibatch, validation):
    """The true score of its best prompt at each budget. Only its worker calls are counted."""
    rows, propose = task.cases(cases), task.proposer()
    adapter = Adapter(task.worker(noise), "\n".join(task.start()))
    gepa.optimize(
        seed_candidate={f"prompt {n}": text for n, text in enumerate(task.start())},
        trainset=rows[validation:],
        valset=rows[:validation],
        adapter=adapter,
        reflection_lm=lambda text: f"```\n{propose(text)[0]}```",
        reflection_minibatch_size=minibatch,
        max_metric_calls=max(budgets),
        cache_evaluation=not noise,
        track_best_outputs=False,
        seed=task.seed,
        logger=adapter,
        callbacks=[adapter],
    )
    return [task.true_score([text for at, text in adapter.steps if at <= calls][-1]) for calls in budgets]
