"""CPU time of a 10-attempt run on cmark, with and without `metric.build` and `workspace.cache`.

python -m evals.builds CMARK [--without COMMAND]

CMARK is an unpacked cmark 0.30.2. `--without` is the hillgraph that builds inside its metric,
such as an earlier release's. The sandbox is off, since it hides its processes' CPU time from their parent.
"""

import argparse
import json
import os
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

from evals.results import save
from tests.kit import HILLGRAPH, git, journal, write

BUILD = "cmake -S . -B build -DCMAKE_BUILD_TYPE=Release > /dev/null && make -sC build cmark_exe > /dev/null"
GUARD = "python3 test/spec_tests.py --no-normalize --spec test/spec.txt --program build/src/cmark"
TIMER = """import os, pathlib, subprocess
text = b"".join(path.read_bytes() for path in [*sorted(pathlib.Path("bench/samples").iterdir())])
child = subprocess.Popen("build/src/cmark", stdin=subprocess.PIPE, stdout=subprocess.DEVNULL)
child.stdin.write(text * 200)
child.stdin.close()
_, status, usage = os.wait4(child.pid, 0)
assert not status
print(f"peak_mb: {usage.ru_maxrss / 1024:.1f}")
print(f"cpu_ms: {1000 * (usage.ru_utime + usage.ru_stime):.1f}")
"""
# One real gain, a comment in a header that most files include, and a comment in each of eight source files.
EDITS = [
    "sed -i '/cmark_node_free(document)/d' src/main.c",
    *(
        f"echo '/* tried */' >> src/{name}"
        for name in "buffer.h blocks.c inlines.c html.c node.c buffer.c utf8.c iterator.c scanners.c".split()  # noqa: SIM905
    ),
]


def measure(cmark, scratch, program, caching):
    repo = shutil.copytree(cmark, scratch / "cmark", ignore=shutil.ignore_patterns(".git"))
    turns = scratch / "n"
    arms = "".join(f"{n}) {edit};; " for n, edit in enumerate(EDITS, 1))
    metric = {
        "command": "python3 timer.py" if caching else f"{BUILD} && python3 timer.py",
        "direction": "lower",
    }
    config = {
        "goal": "Convert Markdown faster",
        "scope": ["src/*.c", "src/*.h"],
        "metric": metric | ({"build": BUILD} if caching else {}),
        "guard": GUARD,
        "agent": f"echo >> {turns}; case $(wc -l < {turns}) in {arms} esac",
        "workspace": {"sandbox": "off"} | ({"cache": ["build/"]} if caching else {}),
        "max_iterations": len(EDITS),
    }
    write(repo, {"timer.py": TIMER, "hillgraph.yaml": config})
    git(repo, "init", "-q")
    git(repo, "add", "-A")
    git(repo, "-c", "user.name=evals", "-c", "user.email=evals@localhost", "commit", "-qm", "cmark")
    before, env = os.times(), os.environ | {"HILLGRAPH_HOME": str(scratch / "home")}
    summary = json.loads(subprocess.check_output([*program, "run", "--json"], cwd=repo, env=env))
    after = os.times()
    return {
        "cpu_seconds": round(sum(after[2:4]) - sum(before[2:4]), 1),
        "measurements": len(journal(summary, "scored")),
        **{key: summary[key] for key in ("iterations", "accepted", "outcome", "baseline", "final")},
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cmark", type=Path)
    parser.add_argument("--without", type=shlex.split, default=HILLGRAPH, metavar="COMMAND")
    options, rows = parser.parse_args(), {}
    for name, program in (("with", HILLGRAPH), ("without", options.without)):
        with tempfile.TemporaryDirectory() as scratch:
            rows[name] = measure(options.cmark, Path(scratch), program, caching=name == "with")
        print(name, rows[name], flush=True)
    save("builds", rows | {"ratio": round(rows["with"]["cpu_seconds"] / rows["without"]["cpu_seconds"], 3)})


if __name__ == "__main__":
    main()
