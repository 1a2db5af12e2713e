"""Run the real agent CLIs through hillgraph, offline, against the stand-in model.

python -m tests.runtime.agents test [--user root] [pytest's arguments]
python -m tests.runtime.agents run codex REPOSITORY RUNS --edit FOLDER -- hillgraph run --agent codex
"""

import argparse
import os
import shutil
import subprocess
import sys
from pathlib import Path

from tests.runtime.agents.offline import is_offline, offline
from tests.runtime.agents.programs import PROGRAMS
from tests.runtime.agents.recordings import RECORDED
from tests.stand_in import ModelServer

USERS = ("root", "unprivileged")


def install(program):
    folder = program.folder
    if (folder / "installed").exists():
        return
    print(f"Installing {program.package} {program.version} in {folder}", flush=True)
    if program.command == "aider":
        subprocess.check_call([sys.executable, "-m", "venv", folder])
        subprocess.check_call([folder / "bin/pip", "install", "-q", f"{program.package}=={program.version}"])
    else:
        npm, package = Path(shutil.which("npm")).resolve(), f"{program.package}@{program.version}"
        options = ["--silent", "--ignore-scripts", "--no-audit", "--no-package-lock", "--prefix", folder]
        subprocess.check_call([npm, "install", *options, package])
        # An install script may start the program, so it too runs offline.
        rebuild = [npm, "rebuild", "--silent", "--offline", program.package]
        subprocess.check_call(offline(rebuild, readable=[npm.parents[1]], writable=[folder], cwd=folder))
    (folder / "installed").touch()


def test(options, rest):
    for program in PROGRAMS.values():
        install(program)
    pytest = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", "--basetemp=/home/tests"]
    codes = []
    for user in [options.user] if options.user else USERS:
        print(f"As {user}", flush=True)
        own = [word for word in rest if word != "--record" or user == "root"]
        argv = offline([*pytest, "tests/runtime/agents/live.py", *own], user=user, writable=[RECORDED])
        codes.append(subprocess.call(argv))
    return max(codes)


def _files(folder):
    return {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*") if path.is_file()}


def run(options, command):
    program, repo, runs = PROGRAMS[options.agent], options.repository.resolve(), options.runs.resolve()
    if is_offline():
        server = ModelServer(program.script(*map(_files, options.edit)))
        env = {**os.environ, **program.environment(Path.home(), server.origin), "HILLGRAPH_HOME": str(runs)}
        return subprocess.call(command, cwd=repo, env=env)
    install(program)
    runs.mkdir(parents=True, exist_ok=True)
    edits = [folder.resolve() for folder in options.edit]
    again = [sys.executable, "-m", "tests.runtime.agents", "run", options.agent, repo, runs]
    again += [*(f"--edit={folder}" for folder in edits), "--", *command]
    return subprocess.call(offline(again, user=options.user, readable=edits, writable=[repo, runs]))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    commands = parser.add_subparsers(required=True)
    testing = commands.add_parser("test", help="Every scenario in live.py.", allow_abbrev=False)
    testing.add_argument("--user", choices=USERS, help="Left out, both.")
    testing.set_defaults(act=test)
    running = commands.add_parser(
        "run", help="The command after `--`, in a repository, with one agent on PATH."
    )
    running.add_argument("agent", choices=PROGRAMS)
    running.add_argument("repository", type=Path)
    running.add_argument("runs", type=Path, help="Becomes $HILLGRAPH_HOME.")
    running.add_argument(
        "--edit", type=Path, action="append", default=[], help="Files that one attempt writes."
    )
    running.add_argument("--user", choices=USERS, default="unprivileged" if os.geteuid() else "root")
    running.set_defaults(act=run)
    words = sys.argv[1:]
    end = words.index("--") if "--" in words else len(words)
    options, unknown = parser.parse_known_args(words[:end])
    return options.act(options, [*unknown, *words[end + 1 :]])


if __name__ == "__main__":
    sys.exit(main())
