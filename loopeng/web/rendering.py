"""Renders the pages. Everything is escaped, and a page loads no other resources."""

import base64
import hashlib
import json
from datetime import UTC, datetime
from functools import partial
from importlib.resources import files
from urllib.parse import quote

from fastapi import Request
from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from loopeng.domain import incident_text
from loopeng.domain.change import ChangeState
from loopeng.domain.run import FAILURES, SUCCESSES
from loopeng.domain.text import count, gist, one_line, printable
from loopeng.domain.units import show_cost, show_dollars, show_free_space, show_instant, show_span
from loopeng.web import results, rules

FROM_SCRIPT = "loopeng-script"  # a header: the request is for a page that is already open
_FOLDER = files("loopeng.web") / "templates"
_STYLE, _SCRIPT = ((_FOLDER / name).read_text("utf-8") for name in ("style.css", "live.js"))


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


HEADERS = {
    "Content-Security-Policy": (
        f"default-src 'none'; style-src {_hash(_STYLE)}; script-src {_hash(_SCRIPT)}; "
        "img-src data:; connect-src 'self'; form-action 'self'; base-uri 'none'; "
        "frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}


def page(request: Request, template: str, status: int = 200, **values: object) -> HTMLResponse:
    person = request.state.person
    key = request.app.state.access.form_key(request) if person else None
    context: dict[str, object] = {"here": address_of(request), "key": key, "status": status}
    context |= {"person": person, "may": partial(rules.allows, person)}
    context["result"] = result = None if FROM_SCRIPT in request.headers else results.read(request)
    text = _TEMPLATES.get_template(f"{template}.html").render(context | values)
    response = HTMLResponse(printable(text), status)
    if result:
        results.forget(response)
    return response


def address_of(request: Request) -> str:
    query = request.scope["query_string"].decode("latin-1")
    return quote(request.scope["path"], errors="replace") + (f"?{query}" if query else "")


def _when(when: datetime) -> Markup:
    seconds = (datetime.now(UTC) - when).total_seconds()
    span = show_span(max(1, round(abs(seconds)))).replace(".0", "")
    words = f"{span} ago" if seconds >= 0 else f"in {span}"
    exact = show_instant(when)
    return Markup('<time datetime="{0}" title="{0}">{1}</time>').format(exact, words)


def _instant(when: datetime) -> Markup:
    words = f"{when.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"
    return Markup('<time datetime="{}">{}</time>').format(show_instant(when), words)


def _tone(word: str | None) -> str:
    if word in {*SUCCESSES, ChangeState.MERGED}:
        return "good"
    return "bad" if word in {*FAILURES, ChangeState.REVERTED} else "plain"


_TEMPLATES = Environment(
    loader=PackageLoader("loopeng.web"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals |= {
    "style": Markup(_STYLE),
    "script": Markup(_SCRIPT),
    "alerts": incident_text.SIGNAL_ALERTS,
    "explain": incident_text.of_signal,
}
_TEMPLATES.filters |= {
    "cost": show_cost,
    "dollars": show_dollars,
    "counted": count,
    "json": partial(json.dumps, indent=2, ensure_ascii=False),
    "line": one_line,
    "gist": gist,
    "sentence": lambda text: text[:1].upper() + text[1:],
    "instant": _instant,
    "span": show_span,
    "size": show_free_space,
    "told": incident_text.of_incident,
    "page": incident_text.page_of,
    "runbook": incident_text.alert_of,
    "when": _when,
    "tone": _tone,
}
