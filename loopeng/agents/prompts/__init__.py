"""Renders the prompt templates in this folder."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from loopeng.agents.output import readable, without_lock_files
from loopeng.domain.text import excerpt, fenced, one_line, storable

_TEMPLATES = Environment(
    loader=PackageLoader("loopeng.agents", "prompts"),
    undefined=StrictUndefined,
    trim_blocks=True,
    auto_reload=False,
)
_TEMPLATES.filters |= {
    "readable": readable,
    "without_lock_files": without_lock_files,
    "excerpt": excerpt,
    "fenced": fenced,
    "one_line": one_line,
}


def render(template: str, **values: object) -> str:
    return storable(_TEMPLATES.get_template(f"{template}.md.jinja").render(values).strip()) + "\n"
