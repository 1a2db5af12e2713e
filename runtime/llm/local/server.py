"""A local model's server, as a child process that cannot outlive this one."""

import os
import secrets
import subprocess
import sys
import tempfile

from hillgraph.runtime.errors import InputError
from hillgraph.runtime.llm.local.weights import prepare


class LocalServer:
    def __init__(self, name: str) -> None:
        model = prepare(name)
        self.key = secrets.token_hex(16)
        with tempfile.TemporaryFile() as log:
            self._process = subprocess.Popen(
                # -P keeps the modules of the user's repository from shadowing ours.
                [sys.executable, "-P", "-m", "hillgraph.runtime.llm.local.serve", str(model)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                env=os.environ | {"HILLGRAPH_LOCAL_KEY": self.key},
                start_new_session=True,  # Ctrl+C is for the run to handle
            )
            assert self._process.stdout
            try:
                self.url: str = self._process.stdout.readline().decode().strip()
            except BaseException:
                self.close()
                raise
            if not self.url:
                self.close()
                log.seek(0)
                tail = "\n".join(log.read().decode(errors="replace").splitlines()[-8:])
                advice = f"Check that {model} is whole and fits in memory."
                raise InputError(f"local:{name} did not start. {advice}\n{tail}")

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def close(self) -> None:
        with self._process:  # closes the pipes, and waits
            self._process.kill()
