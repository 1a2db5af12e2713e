"""Run as a script, in the project's own Python: call a user's function on each list of arguments."""

import contextlib
import importlib
import inspect
import json
import os
import runpy
import sys


def main() -> None:
    source, _, name = sys.argv[1].rpartition(":")
    is_file = source.endswith(".py")
    sys.path[:1] = [os.getcwd(), *([os.path.dirname(os.path.abspath(source))] if is_file else [])]
    with contextlib.redirect_stdout(sys.stderr):
        names = runpy.run_path(source) if is_file else vars(importlib.import_module(source))
        if name not in names:
            sys.exit(f"{source} has no function `{name}`")
        # A scorer's fourth argument, the case's other columns, is only for one that asks for it.
        function = names[name]
        asks = "columns" in inspect.signature(function).parameters
        results = [
            function(*row[:3], **({"columns": row[3]} if asks and row[3:] else {}))
            for row in json.load(sys.stdin)
        ]
    print(json.dumps(results, default=float))


if __name__ == "__main__":
    main()
