"""How long `hillgraph score` takes on 500 skills: `python -m evals.scorer`."""

import json
import platform
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from evals.results import save

ROOT = Path(__file__).parent.parent
SKILLS, RUNS = 500, 5


def write_skills(folder: Path) -> list[int]:
    """Each is one example's front matter and every example's body, which makes a skill of ordinary length."""
    examples = [
        path.read_text().split("---\n", 2) for path in sorted(ROOT.glob("examples/skills/*/*/SKILL.md"))
    ]
    body = "".join(example[2] for example in examples)
    sizes = []
    for n in range(SKILLS):
        text = f"---\n{examples[n % len(examples)][1]}---\n{body}\nThis is skill {n}.\n"
        (folder / f"skill-{n}").mkdir()
        (folder / f"skill-{n}" / "SKILL.md").write_text(text)
        sizes.append(text.count("\n"))
    return sizes


def main() -> None:
    hillgraph = Path(sys.executable).with_name("hillgraph")
    with tempfile.TemporaryDirectory() as folder:
        sizes = write_skills(Path(folder))
        seconds, outputs = [], set()
        for _ in range(RUNS):
            start = time.perf_counter()
            outputs.add(subprocess.check_output([hillgraph, "score", folder, "--json"], text=True))
            seconds.append(round(time.perf_counter() - start, 2))
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    result = {
        "command": "hillgraph score FOLDER --json",
        "python": platform.python_version(),
        "skills_scored": min(len(output.splitlines()) for output in outputs),
        "lines_a_skill": statistics.median(sizes),
        "seconds": seconds,
        "median_seconds": statistics.median(seconds),
        "mean_cpu_seconds": round((usage.ru_utime + usage.ru_stime) / RUNS, 2),
        "same_output_every_run": len(outputs) == 1,
    }
    save("scorer", result)
    print(json.dumps(result, indent=1))


if __name__ == "__main__":
    main()
