"""Read the corpus, the hold-out and the spare examples that the config names."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from hillgraph.cases.case import Case
from hillgraph.cases.cells import column_name
from hillgraph.cases.corpus import Corpus
from hillgraph.cases.splitting import split
from hillgraph.formats.cases.promptfoo_listing import Listing
from hillgraph.formats.cases.reading import read_cases
from hillgraph.formats.cases.tables import INPUTS
from hillgraph.jobs.config.prompt import PromptSettings
from hillgraph.runtime.errors import InputError
from hillgraph.runtime.text.files import is_unicode

SPLIT_FROM = 40  # fewer cases leave a hold-out too small to show anything


def load_corpus(
    settings: PromptSettings,
    seed: int,
    pinned: Callable[[str], Path],
    variables: Iterable[str] = (),
    flat: bool = False,
    listing: Listing | None = None,
) -> Corpus:
    """`variables` are the prompt's. `flat` is for a run of the first release, which read cells as text."""
    not_unicode = []
    files: dict[str, Path] = {}

    def find(name: str) -> Path:
        if name not in files:
            files[name] = pinned(name)
        return files[name]

    def read(name: str, prefix: str) -> list[Case]:
        if listing:
            return listing.cases(name)
        cases = read_cases(name, find, settings.columns, prefix, flat)
        if files[name].is_file() and not is_unicode(files[name].read_bytes()):
            not_unicode.append(name)
        if settings.app:  # it gets the input alone
            return cases
        if not settings.columns.inputs:
            cases = [_as_the_prompt_asks(case, variables) for case in cases]
        return [replace(case, context=_context(case, variables)) for case in cases]

    tuning = read(settings.corpus, "case")
    spare = read(settings.examples, "example") if settings.examples else []
    if isinstance(settings.holdout, str):
        holdout = read(settings.holdout, "holdout")
    else:
        usual = 0.3 if len(tuning) >= SPLIT_FROM else 0
        tuning, holdout = _split(tuning, usual if settings.holdout is None else settings.holdout, seed)
    if len({case.labels is None for case in (*tuning, *holdout, *spare)}) > 1:
        raise InputError("The corpora mix `T<N>-*.md` files with a table. Use one format for all of them.")
    seen = {case.key: case for case in (*spare, *tuning)}
    leaks = [f"{case.where} repeats {seen[case.key].where}" for case in holdout if case.key in seen]
    unseen = [case for case in holdout if case.key not in seen]
    # A folder that was only searched for test files may hold the prompt too.
    own = {settings.corpus, settings.holdout, settings.examples}
    names = [name for name, path in files.items() if name in own or path.is_file()]
    return Corpus(tuning, unseen, spare, leaks, not_unicode, names)


def _as_the_prompt_asks(case: Case, variables: Iterable[str]) -> Case:
    """In promptfoo a model sees the variables that the prompt uses, so they are what tells tests apart."""
    used = {column_name(name) for name in variables} & case.columns.keys()
    if case.assertions is None or not used:
        return case
    asked = {name: text for name, text in case.columns.items() if name in used or name in INPUTS}
    notes = {name: text for name, text in {**case.fields, **case.notes}.items() if name not in asked}
    return case if asked == case.fields else replace(case, notes=notes).with_inputs(asked)


def _context(case: Case, variables: Iterable[str]) -> list[str]:
    names = sorted(name for name in map(column_name, variables) if name not in case.fields)
    values = (case.columns.get(name, case.input) for name in names)
    return [value for value in values if value != case.input]


def _split(cases: Sequence[Case], share: float, seed: int) -> tuple[list[Case], list[Case]]:
    """Negative cases get their share of the hold-out, and so does each answer if there are few."""
    are_few = 2 * len({case.expected for case in cases}) <= len(cases)
    return split(cases, share, seed, lambda case: (case.negative, (case.expected or "") if are_few else ""))
