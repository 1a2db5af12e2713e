"""`hillgraph show`."""

from typing import Annotated

from typer import Argument

from hillgraph.cli import printing
from hillgraph.cli.options import RunId, find_run
from hillgraph.runtime.errors import InputError
from hillgraph.runtime.text.formatting import listed


def show(
    number: Annotated[int, Argument(metavar="N", help="The attempt's iteration.")], run: RunId = None
) -> None:
    """Show one attempt: its target, evidence, verdict and diff."""
    from hillgraph.runtime.git.store import Store
    from hillgraph.runtime.journal.log import history_of
    from hillgraph.runtime.report import diffs
    from hillgraph.runtime.text.masking import mask

    folder = find_run(run)
    history = history_of(folder)
    count = len(history.begun)
    if not 1 <= number <= count:
        raise InputError(
            f"Run {folder.name} has no attempt {number}. "
            + (f"Choose from 1 to {count}." if count else "It has none.")
        )
    attempt = history.attempt(number)
    lines = [f"Attempt {number}: {attempt.status or 'undecided'}", f"Target: {attempt.target.title}"]
    lines += [f"Builds on: {listed([*map(str, attempt.parents)])}"] if attempt.move != "new" else []
    lines += [f"Hypothesis: {attempt.target.hypothesis}"] if attempt.target.hypothesis else []
    for card in attempt.evidence or []:
        lines.append(
            f"Evidence {card.id}: {card.source_ref}"
            + (f" (rejected; {card.rejected})" if card.rejected else "")
        )
    lines += [f"Verdict: {attempt.note}"] if attempt.note else []
    if change := attempt.change:
        lines += [f"Change: {change.description}", f"Commit: {change.commit}", ""]
        if not (folder / "cleaned").exists():
            store = Store(folder / "clone.git", {})
            lines.append(mask(store.tree(change.parent).diff(store.tree(change.commit))))
            store.close()
        else:
            kept = diffs.read(folder, history).get(str(number))
            lines.append(kept.text + kept.omission if kept else "The diff is gone.")
    print(printing.plain("\n".join(lines)))
