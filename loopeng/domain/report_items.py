"""The items that a report hands to the loops that run `after` it."""

import contextlib
import json
from collections.abc import Iterator

import re2

from loopeng.domain.errors import ActionRequired
from loopeng.domain.item import LARGEST, Item
from loopeng.domain.text import digest, excerpt

MAX_FINDINGS = 50

_BLOCK = re2.compile(r"(?ims)^```+ *findings\s*?\n(.*?)(?:^```|\z)")


def items_of(report: str) -> list[Item]:
    """Returns an item for each finding in its `findings` blocks, or with no block the report."""
    if not (blocks := _BLOCK.findall(report)):
        text = excerpt(report, LARGEST // 4)
        return [Item(text=text, version=digest(text))] if text.strip() else []
    found: dict[str | None, Item] = {}
    for item in (_item(line) for block in blocks for line in _lines(block)):
        found.setdefault(item.id, item)
    return list(found.values())


def _lines(block: str) -> Iterator[str]:
    """A model often writes one JSON list, where it was asked for a line for each."""
    with contextlib.suppress(ValueError, RecursionError):
        if isinstance(whole := json.loads(block), list | dict):
            listed = whole if isinstance(whole, list) else [whole]
            block = "\n".join(json.dumps(one, ensure_ascii=False) for one in listed)
    return filter(None, (excerpt(line.strip(), LARGEST // 5) for line in block.split("\n")))


def _item(line: str) -> Item:
    try:
        item = Item.of_line(line)
    except ActionRequired:  # it has no id, and is not worth losing for that
        item = Item(id=digest(line)[:12], text=line, version="")
    # Its version is its id, so that other words for a rejected finding do not bring it back.
    return item.model_copy(update={"is_listed": False, "version": digest(item.id)})
