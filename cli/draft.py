"""`hillgraph draft`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from hillgraph.cli import printing
from hillgraph.cli.options import Model, Verbose
from hillgraph.runtime.errors import CallFailed, Halt, InputError
from hillgraph.runtime.journal import runs


def draft(
    file: Annotated[str, Argument(metavar="FILE", help="A plan; or a goal, in a file or in quotes.")],
    model: Model = None,
    agent: Annotated[str | None, Option(metavar="COMMAND", help="An agent command, such as claude.")] = None,
    verbose: Verbose = False,
) -> None:
    """Write what a file is to be judged by, beside it, for you to read and commit. Nothing is overwritten."""
    from hillgraph.cli import aside
    from hillgraph.jobs import drafting, loading, subfolders
    from hillgraph.runtime.git.user_repo import Repository

    repository = Repository(runs.repository_root("."))
    if not (usable := repository.check_usable()).passed:
        raise InputError(usable.detail)
    subject = drafting.subject(repository.root, file)
    config = loading.with_actors(drafting.settings(repository.root, subject), model, agent)
    subfolders.anchor_actors(config, repository.root)
    try:
        with aside.bench_at_head(repository, config) as (context, bench):
            result = drafting.drafter(subject)(subject, context, bench)
    except (CallFailed, Halt) as error:
        typer.echo(printing.plain(f"Nothing was drafted: {error}"), err=True)
        raise typer.Exit(3) from None
    for name, text in result.files.items():
        try:
            with Path(repository.root, name).open("x", encoding="utf-8", errors="replace") as new:
                new.write(text)
        except FileExistsError:
            raise drafting.in_the_way(name) from None
        print(printing.plain(f"Wrote {name}"))
    print(printing.check_lines(check.model_dump() for check in result.checks))
    print(printing.plain(result.then))
