"""A run as one self-contained HTML page, or as a pull request's description."""

from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from hillgraph.runtime.report import chart, diffs, heat_map, text, tree, view_model
from hillgraph.runtime.report.view_model import Report
from hillgraph.runtime.text.formatting import change, count, duration, number, pair, sides

MAX_MARKDOWN_BYTES = 60_000  # GitHub takes 65,536 characters


def _template(name: str) -> Template:
    environment = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=".html" in name,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    filters = [number, pair, sides, change, count, duration, text.short, text.inline]
    filters += [text.diff_html, text.notes_html, text.notes_markdown]
    filters += [view_model.group, view_model.score, view_model.interval, view_model.price]
    environment.filters |= {function.__name__: function for function in filters}
    return environment.get_template(name)


def html(folder: Path) -> str:
    run, template = Report.of(folder), _template("page.html.jinja")
    history, changes = run.history, diffs.read(folder, run.history)
    figures = {"chart": chart.draw(run), "heat": heat_map.draw(history), "tree": tree.draw(history)}
    return template.render(run=run, summary=run.summary, history=history, diffs=changes, **figures)


def markdown(folder: Path) -> str:
    run, template = Report.of(folder), _template("pull_request.md.jinja")
    for rows in (200, 100, 50, 20, 5, 1):
        page = template.render(run=run, summary=run.summary, history=run.history, rows=rows)
        if len(page.encode(errors="replace")) <= MAX_MARKDOWN_BYTES:
            break
    return page
