"""Every model prompt, and the jobs' own reports, as Markdown. A missing variable is an error."""

import re
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined


def fenced(text: str, language: str = "") -> str:
    """Quote text as data, in a fence that nothing inside it can close."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"


_templates = Environment(
    loader=FileSystemLoader(Path(__file__).parent),
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.filters["fenced"] = fenced


def render(template: str, /, **values: object) -> str:
    return _templates.get_template(f"{template}.md").render(values).strip()
