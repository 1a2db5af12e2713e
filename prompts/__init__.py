"""Every model prompt, and the jobs' own reports, as Markdown. A missing variable is an error."""

import re
from collections.abc import Mapping
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined, TemplateError, TemplateSyntaxError, meta
from jinja2.sandbox import ImmutableSandboxedEnvironment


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


def render_own(source: str, name: str, values: Mapping[str, object]) -> str:
    """A user's template. Raises `ValueError`, which says what is wrong with it."""
    templates = ImmutableSandboxedEnvironment(undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    templates.filters["fenced"] = fenced
    try:
        if unknown := meta.find_undeclared_variables(templates.parse(source)) - {*values}:
            raise TemplateError(f"`{min(unknown)}` is not one of: {', '.join(values)}")
        return templates.from_string(source).render(values).strip()
    except TemplateSyntaxError as error:
        raise ValueError(f"{name}:{error.lineno}: {error.message}. Fix the Jinja template.") from None
    except (TemplateError, ArithmeticError, LookupError, TypeError, ValueError, RecursionError) as error:
        raise ValueError(f"{name}: {error}. Fix the Jinja template.") from None
