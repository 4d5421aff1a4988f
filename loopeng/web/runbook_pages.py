"""Serves the runbook of each alert. It needs no token and no database, so it works in an outage."""

from functools import cache
from importlib.resources import files

from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse
from markdown_it import MarkdownIt
from markupsafe import Markup

from loopeng.domain.errors import NotFound
from loopeng.web import rendering

router = APIRouter(include_in_schema=False)


# Async, because requests that wait for a frozen database can hold every thread.
@router.get("/runbooks/{name}")
async def runbook(request: Request, name: str) -> HTMLResponse:
    if name not in _runbooks():
        raise NotFound(f"no alert is named {name}")
    return rendering.page(request, "runbook", name=name, text=_runbooks()[name])


def as_html(text: str) -> Markup:
    """Renders Markdown. HTML in it stays text, and a link to another runbook leads to its page."""
    markdown = MarkdownIt("commonmark", {"html": False}).enable("table")
    blocks = markdown.parse(text)
    for token in (token for block in blocks for token in block.children or ()):
        if token.type == "link_open":
            token.attrs["href"] = str(token.attrs["href"]).removesuffix(".md")
    return Markup(markdown.renderer.render(blocks, markdown.options, {}))


@cache
def _runbooks() -> dict[str, Markup]:
    return {
        file.name.removesuffix(".md"): as_html(file.read_text("utf-8"))
        for file in (files("loopeng.web") / "runbooks").iterdir()
    }
