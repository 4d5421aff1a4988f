"""Finds the items of a Rust file that only tests compile, and its documentation tests."""

import posixpath
import textwrap
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import re2

from loopeng.domain import syntax
from loopeng.gate.inline import examples
from loopeng.gate.inline.outline import Key, Outline, Slot, span_of

if TYPE_CHECKING:
    from tree_sitter import Node

# A match that fails must stop at the next attribute, or finding all takes quadratic time.
MARKER = re2.compile(
    rb"#!?\[[^\[\]\n]*(test|bench|quickcheck|include_str)|\bmod \w*test\w*;|(test|quickcheck)\w*!"
    rb"|```|~~~|//[/!]( {5}| ?\t)"
)
DECLARES_TEST_MODULE = re2.compile(rb"test[^;{}]*\bmod\s+\w+\s*;|\bmod \w*test\w*;")
_TEST_ATTRIBUTE = re2.compile(
    rb"#!?\[(\w+::)*(\w*_test|test|test_\w+|rstest|proptest|quickcheck|bench|fixture)[\](]"
    rb"|#!?\[cfg\((all\(((\w+|\w+=\"[^\"]*\"|\w+\([^()]*\)),)*)*(doc)?test[,)]"
    rb"|#\[cfg_attr\(.+,test\)\]|#!?\[cfg\(any\(test,feature=\"[^\"]*(test|mock|fixture)"
)
_OR_FOR_TESTS = re2.compile(rb"#\[cfg\(any\(test,")
_HOLDS_A_TEST = re2.compile(rb"#\[(\w+::)*test[\](]")
_TEST_ITEM = re2.compile(
    rb"(pub\S* )?mod ((\w+_)?tests?|test_?(support|utils?|helpers?));"
    rb"|(\w+::)*(proptest|quickcheck)!"
)
_NAMED_FOR_TESTS = re2.compile(rb"(\w+::)*(\w+_)?tests?(_\w+)?")
_DOC = re2.compile(rb"///($|[^/])|//!|/\*\*[^*/]|/\*!|#!?\[\s*(cfg_attr\(.*)?doc\s*=")
_DOC_SYNTAX = re2.compile(rb"(?m)^[ \t]*(//[/!]|/\*[*!]|\*/|\*|#!?\[doc = r?#*\"?)")
_PATH = re2.compile(rb"#\[path\s*=\s*\"([^\"]+)\"")
_MODULE = re2.compile(rb"\bmod\s+(?:r#)?(\w+)\s*;$")
_PREFIXES = ("attribute_item", "line_comment", "block_comment")
_LISTS = ("source_file", "declaration_list", "field_declaration_list", "enum_variant_list")
_MAX_MODULE_DEPTH = 10
_TOP_FILES = ("mod.rs", "lib.rs", "main.rs")


def read(outline: Outline, root: "Node") -> None:
    if _is_only_for_tests(outline, root):
        outline.add_test((), b"file", range(len(outline.content)))
        return
    markers = [found.start() for found in MARKER.finditer(outline.content)]
    pending: list[tuple[Node, Key]] = [(root, ())]
    while pending:
        parent, scope = pending.pop()
        if parent.type in ("source_file", "declaration_list"):
            inner = [node for node in parent.named_children if _is_inner(outline, node)]
            _add_docs(outline, scope, b"//!", inner, parent.start_byte + 1 if scope else 0)
        if parent.type == "declaration_list":
            outline.ends[scope] = parent.end_byte - 1
        pending += list(_add_children(outline, parent, scope, markers))[::-1]


def _add_children(
    outline: Outline, parent: "Node", scope: Key, markers: Sequence[int]
) -> Iterator[tuple["Node", Key]]:
    """Adds the slots of a node's children, and yields those that may have tests inside."""
    is_list = parent.type in _LISTS
    macros: set[bytes] = set()  # those defined here that write tests
    for prefixes, node, span in _items(outline, parent):
        name = _name(outline, node, prefixes)
        if (is_list and _writes_tests(outline, node, macros)) or _is_test(outline, node, prefixes):
            outline.add_test(scope, name, span)
            continue
        if is_list and node.type != "impl_item":  # it may be a test that lost its attribute
            outline.add(scope, name, Slot(span))
        if is_list:
            _add_docs(outline, (*scope, name), b"///", prefixes, span.start)
        body = node.child_by_field_name("body")
        if body and body.type in _LISTS:
            yield body, (*scope, name)
        elif node.type != "token_tree" and syntax.covers(node, markers):
            yield node, (*scope, name) if is_list else scope


def leave_moved_tests(versions: Sequence[tuple[Outline, Outline]]) -> None:
    """Removes the slots of test items that have moved with the same text, so that they stay there.

    An item may move with the code that it uses, and would not compile in its old place. One that
    only loses its `#[cfg(test)]` has moved into the product.
    """
    left = [slot for was, now in versions for slot in _only_in(was, now)]
    came = [slot for was, now in versions for slot in _only_in(now, was)]
    moved = {text for _, _, text in left} & {text for _, _, text in came}
    for outline, key, text in (*left, *came):
        if text in moved:
            del outline.slots[key]
    for was, now in versions:
        for key, text in was.tests.items():
            plain = text.removeprefix(b"#[cfg(test)]").lstrip()
            slot = now.slots.get(key)
            if slot and not slot.tests and now.text(slot.span) == plain:
                del was.slots[key]


def _only_in(one: Outline, other: Outline) -> Iterator[tuple[Outline, Key, bytes]]:
    for key, text in one.tests.items():
        if key not in other.slots:
            yield one, key, b"\n".join(line.strip() for line in text.splitlines())


def test_modules(path: str, outline: Outline) -> Iterator[str]:
    """Yields the paths, without `.rs`, of the modules that this file declares only for tests."""
    folder, file = posixpath.split(path)
    own = folder if file in _TOP_FILES else path.removesuffix(".rs")
    for key, tests in outline.tests.items():
        if module := _MODULE.search(tests):
            inside = [name.decode(errors="replace").rpartition(" ")[2] for name in key[:-1]]
            if given := _PATH.search(tests):
                place = posixpath.join(folder, *inside, given[1].decode(errors="replace"))
                yield posixpath.normpath(place).removesuffix(".rs").removesuffix("/mod")
            else:
                yield posixpath.join(own, *inside, module[1].decode())


def parent_files(path: str) -> Iterator[str]:
    """Yields the files that could declare this module, or a module that it is inside."""
    for _ in range(min(path.count("/") + 1, _MAX_MODULE_DEPTH)):
        path = posixpath.dirname(path)
        yield f"{path}.rs"
        yield from (posixpath.join(path, name) for name in _TOP_FILES)


def _items(outline: Outline, parent: "Node") -> Iterator[tuple[list["Node"], "Node", range]]:
    """Yields each child with the attributes and comments before it, and the span of them all."""
    prefixes: list[Node] = []
    children = parent.children
    for node, following in zip(children, [*children[1:], None], strict=False):
        if not node.is_named or _is_inner(outline, node):
            prefixes = []
        elif node.type not in _PREFIXES:
            last = following if following and following.type in (",", ";") else node
            yield prefixes, node, span_of(prefixes[0] if prefixes else node, last)
            prefixes = []
        elif prefixes or node.type == "attribute_item" or _DOC.match(outline.name(node)):
            prefixes.append(node)


def _name(outline: Outline, node: "Node", prefixes: Sequence["Node"]) -> bytes:
    fields = ("trait", "type") if node.type == "impl_item" else ("name", "field", "argument")
    names = [outline.name(node.child_by_field_name(field)) for field in fields]
    # An item may have one form for tests and one for the product, under the same name.
    is_other_form = any(b"not(test)" in outline.name(prefix) for prefix in prefixes)
    return b" ".join(filter(None, [b"not(test)" * is_other_form, node.type.encode(), *names]))


def _is_test(outline: Outline, node: "Node", prefixes: Sequence["Node"]) -> bool:
    # The grammar puts the attributes of a match arm or of a field's value inside it.
    own = node.named_children[:1] if node.type.endswith(("match_arm", "field_initializer")) else []
    body = node.child_by_field_name("body") if node.type == "mod_item" else None
    return (
        any(_marks_a_test(outline, one) for one in (*prefixes, *own))
        or (
            node.type == "const_item" and any(map(_OR_FOR_TESTS.match, map(outline.name, prefixes)))
        )
        or bool(body and _is_only_for_tests(outline, body))
        or (node.type in ("mod_item", "macro_invocation") and _TEST_ITEM.match(outline.name(node)))
    )


def _writes_tests(outline: Outline, node: "Node", macros: set[bytes]) -> bool:
    """Whether it defines or calls a macro that writes tests. Adds a definition to `macros`."""
    if node.type == "macro_definition" and _HOLDS_A_TEST.search(outline.text(span_of(node))):
        macros.add(outline.name(node.child_by_field_name("name")))
        return True
    called, is_call, _ = outline.name(node).partition(b"!")
    return bool(is_call and (called in macros or _NAMED_FOR_TESTS.fullmatch(called)))


def _is_only_for_tests(outline: Outline, module: "Node") -> bool:
    inner = (node for node in module.named_children if node.type == "inner_attribute_item")
    return any(_marks_a_test(outline, node) for node in inner)


def _marks_a_test(outline: Outline, node: "Node") -> bool:
    is_attribute = node.type.endswith("attribute_item")
    return is_attribute and bool(_TEST_ATTRIBUTE.match(b"".join(outline.name(node).split())))


def _is_inner(outline: Outline, node: "Node") -> bool:
    return outline.content.startswith((b"//!", b"/*!", b"#!["), node.start_byte)


def _add_docs(
    outline: Outline, scope: Key, style: bytes, prefixes: Sequence["Node"], start: int
) -> None:
    docs = [node for node in prefixes if _DOC.match(outline.name(node))]
    if not docs:
        outline.add(scope, style, Slot(range(start, start)))
        return
    span = span_of(docs[0], docs[-1])
    written = [outline.text(span_of(node)).rstrip() for node in docs]
    text = _DOC_SYNTAX.sub(b"", b"\n".join(written))
    text = textwrap.dedent(text.decode(errors="replace")).encode()
    tests = examples.joined(text, examples.rust_blocks, examples.indented_blocks)
    tests += b"".join(one for one in written if one.startswith(b"#") and b"include_str!" in one)
    attributes = (node for node in prefixes if node.type.endswith("attribute_item"))
    between = [n for n in attributes if n.start_byte in span and not _DOC.match(outline.name(n))]
    # Some documentation must be left, or `deny(missing_docs)` stops the build.
    bare = b"\n".join([style + b" Not shown.", *(outline.text(span_of(n)) for n in between), b""])
    as_comment = b"".join(b"///%b\n" % line for line in text.splitlines())
    standalone = as_comment + b"const _: () = ();"
    outline.add(scope, style, Slot(span, tests, bare, standalone=standalone))
