"""Checks a webhook's signature, and reads its events."""

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qs

from loopeng.domain.errors import Invalid
from loopeng.domain.event import Event, EventKind
from loopeng.domain.text import digest, one_line, storable
from loopeng.forges import payloads, registry


def is_signed(headers: Mapping[str, str], body: bytes, secret: str) -> bool:
    lowered = {name.lower(): value for name, value in headers.items()}
    webhook = registry.webhook_for(lowered) or payloads.Webhook
    return bool(secret) and webhook.is_signed(lowered, body, secret)  # anyone can sign with ""


def read(headers: Mapping[str, str], body: bytes) -> list[Event]:
    """Returns the events. Their keys depend only on the body: a redelivery may have a new id."""
    try:
        text = body.decode("utf-8-sig")
        text = parse_qs(text)["payload"][0] if text.startswith("payload=") else text
        data = payloads.loads(text)
    except (ValueError, KeyError, RecursionError):
        raise Invalid("the body is not JSON; send one JSON object, in UTF-8") from None
    if not isinstance(data, dict):
        raise Invalid("the body is not a JSON object; send one")
    lowered = {name.lower(): value for name, value in headers.items()}
    if not (webhook := registry.webhook_for(lowered)):
        return [_plain_event(data, text)]
    name = lowered[webhook.EVENT_HEADER]
    try:
        return webhook.read(name, data)
    except (ValueError, OverflowError, RecursionError):
        raise Invalid(f"the body is not a valid {one_line(name, 40)!r} event") from None


def _plain_event(data: dict[str, Any], text: str) -> Event:
    name = data.get("event")
    if not isinstance(name, str) or not re.fullmatch(r"[\w.:/-]{1,100}", name):
        raise Invalid('the body names no event; add one word, as in {"event": "alert"}')
    key = digest(EventKind.PLAIN, name, text if data.get("id") in (None, "") else data["id"])
    return Event(kind=EventKind.PLAIN, key=key, name=name, text=storable(text))
