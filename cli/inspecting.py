"""The commands that only read a run."""

import json
from typing import Annotated

from typer import Argument

from hillgraph.cli import printing
from hillgraph.cli.options import Json, RunId, find_run
from hillgraph.runtime.journal import runs
from hillgraph.runtime.errors import InputError

RECENT = 10


def status(run: RunId = None, as_json: Json = False) -> None:
    """Say where a run stands."""
    folder = find_run(run)
    summary, live = runs.read_summary(folder), runs.is_live(folder)
    if not (live or summary["outcome"] or summary["termination_reason"] == "dry_run"):
        summary["termination_reason"], summary["termination_detail"] = runs.why_idle(summary)
    if as_json:
        print(json.dumps(summary | {"running": live}, indent=2))
    else:
        print(
            *map(printing.attempt_line, summary["attempts"][-RECENT:]),
            printing.summary_text(summary),
            sep="\n",
        )


def show(
    number: Annotated[int, Argument(metavar="N", help="The attempt's iteration.")], run: RunId = None
) -> None:
    """Show one attempt: its target, evidence, verdict and diff."""
    from hillgraph.runtime.git.store import Store
    from hillgraph.runtime.journal.log import history_of
    from hillgraph.runtime.text.masking import mask
    from hillgraph.runtime.report import diffs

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


def version() -> None:
    """Print hillgraph's version."""
    from importlib import metadata

    print(f"hillgraph {metadata.version('hillgraph')}")
