"""The items that a report hands to the loops that run `after` it."""

import contextlib
import json
import re
from collections.abc import Iterator

import re2

from loopeng.domain.errors import ActionRequired
from loopeng.domain.item import LARGEST, Item
from loopeng.domain.text import digest, excerpt, one_line, storable

MAX_FINDINGS = 50

_BLOCK = re2.compile(r"(?ims)^```+ *findings\s*?\n(.*?)(?:^```|\z)")
_NEXT_VALUE = re.compile(r"[^\s,]")
_NOTHING = re.compile(r"(?i)\W*+((none|nothing|n/a|no (findings|bugs|issues))( found)?\W*)?")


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
    """A model that was asked for a line each may write a list, or indent its objects."""
    with contextlib.suppress(ValueError, RecursionError):
        block = "\n".join(json.dumps(one, ensure_ascii=False) for one in _objects(block))
    lines = (line.strip() for line in storable(block).split("\n"))
    return (excerpt(line, LARGEST // 5) for line in lines if not _NOTHING.fullmatch(line))


def _objects(block: str) -> Iterator[object]:
    """Raises `ValueError` unless the block holds only JSON objects and lists."""
    position = 0
    while found := _NEXT_VALUE.search(block, position):
        value, position = json.JSONDecoder().raw_decode(block, found.start())
        if not isinstance(value, list | dict):
            raise ValueError
        yield from value if isinstance(value, list) else [value]


def _item(line: str) -> Item:
    try:
        item = Item.of_line(line)
    except ActionRequired:  # it is JSON with no id, and is not worth losing for that
        title = one_line(storable(str(json.loads(line).get("title") or line)))
        item = Item(id=digest(line)[:12], text=line, version="", title=title)
    # Its version is its id, so that other words for a rejected finding do not bring it back.
    return item.model_copy(update={"is_listed": False, "version": digest(item.id)})
