"""`hillgraph answer`."""

from typing import Annotated

from typer import Argument

from hillgraph.cli import printing
from hillgraph.cli.options import Json, Verbose, carry, find_run
from hillgraph.runtime.errors import InputError
from hillgraph.runtime.journal import runs
from hillgraph.runtime.journal.answers import MAX_WORDING_CHARS, choices, fits

_CHOICES = ("accept", "edit", "keep")


def answer(
    words: Annotated[list[str], Argument(metavar="[RUN] accept | edit TEXT | keep")],
    as_json: Json = False,
    verbose: Verbose = False,
) -> None:
    """Answer a waiting run's question, and carry the run on."""
    named = len(words) > 1 and words[0].lower() not in _CHOICES
    folder = find_run(words[0] if named else None)
    choice, text = words[named].lower(), " ".join(words[named + 1 :]).strip()
    question = runs.read_summary(folder)["question"]
    if not question:
        raise InputError(f"Run {folder.name} is not waiting for an answer. See `hillgraph status`.")
    if not fits(question, choice, text) or (text and choice != "edit"):
        edit = (
            f", `edit TEXT` (up to {MAX_WORDING_CHARS:,} characters)" if "edit" in choices(question) else ""
        )
        advice = f"That is not an answer to it. Use `accept`{edit} or `keep`."
        raise InputError(f"{printing.question_text(question)}\n{advice}")
    carry(as_json, (choice, text), run=folder.name)
