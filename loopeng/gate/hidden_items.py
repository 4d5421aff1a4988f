"""Finds the items of a source file that may exist only for tests."""

from collections.abc import Iterator

import re2

from loopeng.domain import syntax

_MARKER = re2.compile(rb"doc\(hidden\)|macro_rules!|dead_code|(?m)^\s*(const|static) ")
_HIDING = re2.compile(rb"^#\[(doc\(hidden\)|.*dead_code)")
_TOP_FUNCTION = re2.compile(
    rb"(?:export )?(?:async )?(?:(?:def|function) (\w+)|const (\w+) = (?:async )?(?:\(|function))"
)


def top_functions(path: str, content: bytes) -> dict[str, bytes]:
    """Returns the text of each undecorated function at the top of a Python or JavaScript file."""
    if (language := syntax.language_of(path)) not in ("python", "javascript", "typescript", "tsx"):
        return {}
    nodes = syntax.parse(str(language), content).named_children
    texts = (content[node.start_byte : node.end_byte] for node in nodes)
    found = ((_TOP_FUNCTION.match(text[:300]), text) for text in texts)
    return {(start[1] or start[2]).decode(): text for start, text in found if start}


def hidden_items(path: str, content: bytes) -> Iterator[tuple[str, range]]:
    """Yields the name and span of each private macro or constant, and each hidden or dead item."""
    if not (path.endswith(".rs") and _MARKER.search(content)):
        return
    pending = [syntax.parse("rust", content)]
    while pending:
        attributes: list[bytes] = []
        for node in pending.pop().named_children:
            if node.type.endswith(("attribute_item", "comment")):
                attributes.append(content[node.start_byte : node.end_byte])
                continue
            is_private_macro = node.type == "macro_definition" and not any(
                b"macro_export" in one for one in attributes
            )
            name, body = map(node.child_by_field_name, ("name", "body"))
            is_private_constant = node.type in (
                "const_item",
                "static_item",
            ) and not content.startswith(b"pub", node.start_byte)
            is_marked = any(map(_HIDING.match, attributes))
            if name and (is_private_macro or is_private_constant or is_marked):
                text = content[name.start_byte : name.end_byte].decode(errors="replace")
                yield text, range(node.start_byte, node.end_byte)
            elif body and node.type in ("mod_item", "impl_item"):
                pending.append(body)
            attributes = []
