import json
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loopeng.domain.errors import ActionRequired
from loopeng.domain.item import LARGEST, Item, as_branch, read_items
from loopeng.domain.work_sources import mentions_loop


def test_a_line_is_text_or_json_with_an_id():
    items = read_items('a.py\r\n\n  {"id": 7, "title": "Seven"} \n{not json\na.py\n[1]')
    assert [(item.id, item.title) for item in items] == [
        *[("a.py", "a.py"), ("7", "Seven"), ("{not json", "{not json"), ("[1]", "[1]")]
    ]


@pytest.mark.parametrize(
    ("line", "said"),
    [('{"name": 1}', 'no "id"'), ('{"id": null}', 'no "id"'), ("x" * (LARGEST + 1), "over 1 MiB")],
    ids=["no id", "null", "too long"],
)
def test_an_invalid_line_is_named(line, said):
    with pytest.raises(ActionRequired, match=said):
        read_items(line)


@settings(max_examples=40)
@given(st.text(min_size=1), st.text(min_size=1))
def test_every_id_has_a_branch_of_its_own_that_git_accepts(one, other):
    assert (as_branch(one).lower() == as_branch(other).lower()) == (one == other)
    check = ["git", "check-ref-format", f"refs/heads/loopeng/fix--{as_branch(one)}"]
    assert subprocess.run(check).returncode == 0


def test_combined_events_keep_the_last_ten():
    folded = Item.of_fields({"n": 0})
    for number in range(1, 15):
        folded = Item.of_fields({"n": number}).after(folded)
    assert json.loads(folded.text) == {"n": 14, "earlier": [{"n": n} for n in range(4, 14)]}


@pytest.mark.parametrize(
    ("comment", "does"),
    [
        *[
            ("/loopeng fix", True),
            ("Hello\r\n@loopeng Fix: try again.", True),
            ("/loopeng fix.", True),
        ],
        *[("> /loopeng fix", False), ("/loopeng fix-docs", False), ("ask /loopeng fix", False)],
    ],
)
def test_a_comment_addresses_a_loop_at_the_start_of_a_line(comment, does):
    assert mentions_loop(comment, "fix") is does
