"""A job of your own: clear the TODO notes, one file at a time, while the code still compiles."""

import hillgraph
from hillgraph.jobs.protocol import Brief, Command, Job, Policy, Scorecard, Stop, Target


class Todos(Job):
    policy = Policy(direction="lower", unit="notes")

    def next(self, tree, history):
        left = [path for path in tree.match(self.config.scope) if b"TODO" in tree.read(path)]
        return Target(id=left[0], title=f"Clear {left[0]}") if left else Stop(reason="done")

    def brief(self, tree, attempt, history):
        return Brief(f"Do what the TODO notes in {attempt.target.id} ask.", files=[attempt.target.id])

    def units(self, measurement, outputs):
        return [Command("compile", "python3 -m compileall -q .")]

    def score(self, measurement, outputs):
        if not outputs["compile"].ok:
            return Scorecard(failure="guard_failed", note=outputs["compile"].text)
        paths = measurement.tree.match(self.config.scope)
        return Scorecard(value=sum(measurement.tree.read(path).count(b"TODO") for path in paths))


if __name__ == "__main__":
    print(hillgraph.run(".", "todos.yaml", job=Todos)["conclusion"])  # it gives `scope` and the mutator
