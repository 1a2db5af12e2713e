"""Run a group of benchmarks. Raw results go to evals/results/.

python -m evals trust     noise, a dear metric, small hold-outs, wall-clock noise and the kill sweep
python -m evals cost      the engine, the fan-out, the skills scorer and a long plan
python -m evals lanes     attempts an hour, noise and kills with lanes, and the tree beside its rivals
python -m evals search    the prompt job beside GEPA, real and simulated; options such as --model apply
python -m evals all       those four. `evals.builds` needs a copy of cmark, and is run alone.
"""

import subprocess
import sys

GROUPS = {
    "trust": ["noise", "suites", "dear", "holdout", "weeding", "wallclock", "kills"],
    "lanes": ["lanes", "wallclock --lanes 4", "kills --lanes 4 --kills 400", "tree", "plans"],
    "cost": ["engine", "fanout", "scorer", "long_plan"],
    "search": ["search", "reflection settings gepa ours idle"],
}
GROUPS["all"] = [name for names in GROUPS.values() for name in names]

if len(sys.argv) < 2 or sys.argv[1] not in GROUPS:
    sys.exit(__doc__)
for name in GROUPS[sys.argv[1]]:
    options = sys.argv[2:] if name == "search" else []
    if status := subprocess.call([sys.executable, "-m", *f"evals.{name}".split(), *options]):
        sys.exit(status)
