from pathlib import Path

import pytest

import hillgraph
from tests.kit import journal

EXAMPLE = Path(__file__).parents[3] / "examples" / "prompt"


@pytest.mark.slow
def test_one_cycle_of_the_demo_gains_on_the_holdout(repo):
    files = {path.name: path.read_text() for path in EXAMPLE.iterdir()}
    files["cases.csv"] = "".join(files["cases.csv"].splitlines(keepends=True)[:51])
    summary = hillgraph.run(repo(files), max_iterations=1)
    assert journal(summary, "proposed")[0]["change"]["data"]["operator"].endswith("_example")
    assert summary["holdout"]["after"] > summary["holdout"]["before"]
