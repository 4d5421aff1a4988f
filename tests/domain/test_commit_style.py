"""Titles, branches, and the text that they are made from."""

import json
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from loopeng.domain import lock_files
from loopeng.domain.commit_style import CommitStyle
from loopeng.domain.item import Item
from loopeng.domain.report_items import items_of
from loopeng.domain.text import storable

ITEM = Item.of_line('{"id": 7, "title": "A crash"}')


@pytest.mark.parametrize(
    ("template", "item", "summary", "title"),
    [
        (None, None, "Done.", "fix: Make it right."),
        (None, ITEM, "Done.", "fix: A crash"),
        ("fix(deps): {summary}", None, "\n## use {loop}\n\nMore.", "fix(deps): use {loop}"),
        ("fix: {summary}", None, "feat(a)!: use b", "fix: use b"),
        ("{summary} ({item})", ITEM, " ", "A crash (A crash)"),
        ("{summary}", None, "ask @dana", "ask @\N{ZERO WIDTH SPACE}dana"),
        ("{summary} (#12)  GH-4", None, "fix #3", "fix #\N{ZERO WIDTH SPACE}3 (#12) GH-4"),
        ("#12 {summary}", None, "closes #123", "#12 closes #\N{ZERO WIDTH SPACE}123"),
        ("{summary}", None, "from 2**8 to 2**16", "from 2**8 to 2**16"),
        ("{summary}", None, "**/build and src/**/gen", "**/build and src/**/gen"),
        ("[{summary}] @ops", None, "skip ci", "[\N{ZERO WIDTH SPACE}skip ci] @ops"),
        ("{summary}", None, "## **Fix** the **args and **kwargs", "Fix the **args and **kwargs"),
        ("{summary}", None, "x" * 100, "x" * 71 + "…"),
        ("fix: {summary} [AB-1]", None, "x" * 100, "fix: " + "x" * 59 + "… [AB-1]"),
        ("{item}: {summary}!", ITEM, "x" * 100, "A crash: " + "x" * 61 + "…!"),
        ("fix: {summary}", None, "**Summary:**\n\n**use b**", "fix: use b"),
        ("fix: {summary}", None, "Summary pages load", "fix: Summary pages load"),
    ],
)
def test_a_title(template, item, summary, title):
    assert CommitStyle(title=template).title_of("fix", "# Make it right.", item, summary) == title


@pytest.mark.parametrize(
    ("template", "alone", "for_item"),
    [
        (None, "loopeng/a-b", "loopeng/a-b--7"),
        ("bot/{loop}", "bot/a-b", "bot/a-b--7"),
        ("bot/{loop}-{item}", "bot/a-b", "bot/a-b-7"),
        ("{item}/{loop}", "a-b", "7/a-b"),
        ("bot/{item}", "bot/a-b", "bot/7"),
        ("bot/{item}-{loop}", "bot/a-b", "bot/7-a-b"),
        ("{loop}/{item}", "a-b", "a-b/7"),
    ],
)
def test_a_branch(template, alone, for_item):
    style = CommitStyle(branch=template)
    assert (style.branch_of("a b", None), style.branch_of("a b", "7")) == (alone, for_item)


@settings(max_examples=150)
@given(
    st.lists(
        st.sampled_from(["{loop}", "{item}", "a", ".lock", *"/.-@ {:"]), min_size=1, max_size=5
    )
)
def test_git_takes_every_branch_that_is_accepted(parts):
    try:
        style = CommitStyle(branch="".join(parts))
    except ValidationError:
        return
    for name in (style.branch_of("fix", item) for item in (None, "an item")):
        assert subprocess.run(["git", "check-ref-format", f"refs/heads/{name}"]).returncode == 0, (
            name
        )


@pytest.mark.parametrize("keys", [{"title": "{sumary}"}, {"branch": "{summary}"}])
def test_an_unknown_placeholder_is_named(keys):
    with pytest.raises(ValidationError, match="stands for nothing here"):
        CommitStyle(**keys)


LOCKS = {
    "a/uv.lock": '[[package]]\nname = "@a/b"\nversion = "V"\n[[package]]\nname = "own"\n',
    "package-lock.json": json.dumps(
        {"packages": {"": {"version": "V"}, "node_modules/c/node_modules/@a/b": {"version": "V"}}}
    ),
    "pnpm-lock.yaml": "packages:\n  '@a/b@V':\n    x: y\nsnapshots:\n  '@a/b@V(c@3.0)': {}\n",
    "yarn.lock": '"@a/b@^1", "@a/b@~1":\r\n  version "V"\r\n',
    "b/yarn.lock": '"@a/b@npm:^1":\n  version: V\n',
}


@pytest.mark.parametrize("path", LOCKS)
def test_the_versions_of_each_kind_of_lock_file(path):
    old, new = (LOCKS[path].replace("V", version).encode() for version in ("1.0", "1.1"))
    moved = lock_files.moves([(path, old, new), ("Cargo.lock", b"\xff", b"["), ("a.py", b"", b"x")])
    assert lock_files.headline(moved) == "update @a/b from 1.0 to 1.1"


@pytest.mark.parametrize(
    "path", ["requirements/dev.txt", "a/constraints.txt", "ci-requirements.txt"]
)
def test_pinned_requirements_under_each_usual_name(path):
    assert lock_files.moves([(path, b"six==1.0", b"six==1.1")]) == [("six", "1.0", "1.1")]


def test_added_and_removed_packages_are_listed():
    go = (
        "go.mod",
        b"require a.example/x v1.0.0\n",
        b"require (\n\tb.example/y v2.0.0 // indirect\n)\n",
    )
    pip = "requirements-dev.txt", None, b"six[all]==1.17 ; python_version > '3' \\\n"
    assert lock_files.listed(lock_files.moves([go, pip])).splitlines() == [
        "- a.example/x v1.0.0 (removed)",
        "- b.example/y v2.0.0 (added)",
        "- six 1.17 (added)",
    ]


@pytest.mark.parametrize(
    ("report", "ids"),
    [
        ("Just prose.", [None]),
        (" \n", []),
        ("```findings\n```", []),
        ("```findings\n[]\n```", []),
        ('```findings\r\n{"id": 1}\r\n\r\nplain\r\n{"id": 1}\r\n```\r\nmore', ["1", "plain"]),
        ('```Findings\n[\n  {"id": "a"},\n  {"id": "b"}\n]\n```', ["a", "b"]),
        ('```findings\n{\n  "id": "a"\n},\n{\n  "id": "b"\n}\n```', ["a", "b"]),
        ("```findings\nNone.\n(no bugs found)\n---\n```", []),
        (
            "```findings\nNone is returned for an empty cart\n```",
            ["None is returned for an empty cart"],
        ),
        ("```findings\na\n```\ntext\n```findings\nb", ["a", "b"]),
    ],
)
def test_the_items_of_a_report(report, ids):
    assert [item.id for item in items_of(report)] == ids


@pytest.mark.parametrize("start", ['{"id": "\\ud800", ', 'prose\n{"id": "\\u0000", ', "prose\n{"])
def test_a_finding_can_be_stored_whatever_its_json_spells(start):
    item = items_of(f'```findings\n{start}"title": "\\ud800\\u0000"}}')[-1]
    assert all(text == storable(text) for text in (item.id, item.title, item.text))


def test_a_finding_with_no_id_keeps_its_title():
    assert [one.title for one in items_of('```findings\n{"title": "A crash"}')] == ["A crash"]


@given(st.lists(st.text(st.characters(codec="utf-8")) | st.just('{"title": "no id"}')))
def test_no_report_is_refused_and_each_finding_has_an_id(lines):
    assert all(item.id for item in items_of("\n".join(["```findings", *lines, "```"])))
