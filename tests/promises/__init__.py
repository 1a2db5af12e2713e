"""What a release promised: its public surface keeps working, and the runs that it stored still resume.

`releases/<commit>/` is written by that commit's own code, and never edited. A failure here is fixed in the
source. To freeze a release, give it a `.venv` with the `server` extra, and run:

    python -m tests.promises.freeze CHECKOUT

Nothing in this package imports a private module, so that those are free to move.
"""

from pathlib import Path

RELEASES = Path(__file__).parent / "releases"
