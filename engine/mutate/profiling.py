"""A profile of the best version so far, for the mutator's brief."""

from hillgraph.engine.measure.checkouts import Checkouts
from hillgraph.jobs.protocol import Command, Tree, mask
from hillgraph.runtime.text.files import clip, write_atomic
from hillgraph.runtime.text.formatting import uncoloured

MAX_PROFILE_CHARS = 8000


def profile(checkouts: Checkouts, best: Tree, command: str) -> str:
    """Made once for each tree, and in the mutator's own copy, so it can show nothing that is hidden."""
    run, shell = checkouts.run, checkouts.services.shell
    if not (kept := run.dir / "profiles" / best.sha).exists():
        checkouts.lay_export(checkouts.edit, best, keeps_cache=True)
        output = shell.measure(Command("profile", command, kind="plain"), checkouts.edit)
        text = uncoloured(f"{output.text.strip()}\n{output.stderr.strip()}".strip())
        # Without a sandbox, a command can still reach a hidden file by its full path.
        if run.names_hidden(text) or (not shell.sandboxed and run.may_reveal(text)):
            run.warn("The mutator gets no profile, as it may quote a hidden file.")
            text = ""
        elif not output.ok:
            run.warn(
                f"The mutator gets no profile, as its command {output.ending}. {clip(text, 300)}".strip()
            )
            text = ""
        kept.parent.mkdir(exist_ok=True)
        write_atomic(kept, clip(mask(text), MAX_PROFILE_CHARS))
    return kept.read_text(encoding="utf-8")
