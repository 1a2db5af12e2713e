"""Run a command, and write its wall time, CPU time and peak memory to a file.

Arguments: the file, $LC_CTYPE (which Python may replace), and then the command. hillgraph cannot take these
figures itself: bubblewrap does not pass them up, and a process's peak starts at the size of its launcher.
"""

import _signal  # type: ignore[import-not-found]  # `signal` would double the time that this takes to start
import os
import sys
import time

if __name__ == "__main__":
    env = {
        name: text
        for name, text in (os.environ | {"LC_CTYPE": sys.argv[2]}).items()
        if text or name != "LC_CTYPE"
    }
    began, ignored = time.monotonic(), (_signal.SIGPIPE, _signal.SIGXFSZ)
    _, status, used = os.wait4(os.posix_spawn(sys.argv[3], sys.argv[3:], env, setsigdef=ignored), 0)
    wall, peak = time.monotonic() - began, used.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    with open(sys.argv[1], "w") as file:
        file.write(f"wall_s={wall:.4f} cpu_s={used.ru_utime + used.ru_stime:.4f} peak_mb={peak / 1e6:.1f}")
    code = os.waitstatus_to_exitcode(status)
    sys.exit(code if code >= 0 else 128 - code)
