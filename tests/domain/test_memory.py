from datetime import UTC, datetime, timedelta

from hypothesis import given
from hypothesis import strategies as st

from loopeng.domain.memory import LONGEST_LOG, LONGEST_NOTES, PLAN, STATE, Edit, Memory, merge

START = datetime(2027, 1, 4, tzinfo=UTC)
BASE = [f"line {n}" for n in range(8)]


def text(lines):
    return "".join(f"{line}\n" for line in lines)


@st.composite
def edits(draw, name):
    lines = [line for line in BASE if draw(st.booleans())]
    for number in range(draw(st.integers(0, 3))):
        lines.insert(draw(st.integers(0, len(lines))), f"{name} {number}")
    return lines


@given(edits("ours"), edits("theirs"))
def test_a_merge_keeps_what_either_added_and_drops_what_either_removed(ours, theirs):
    merged = merge(text(BASE), text(ours), text(theirs)).splitlines()
    kept = [line for line in BASE if line in ours and line in theirs]
    assert sorted(merged) == sorted(kept + [line for line in ours + theirs if line not in BASE])
    for side in (ours, theirs):
        assert [line for line in merged if line in side] == [
            line for line in side if line in merged
        ]


def test_a_merge_of_thousands_of_lines_keeps_what_each_side_added():
    base = [f"{n % 101}" for n in range(16_000)]
    near = [*base[:9], "near", *base[10:]]
    assert merge(text(base), text([*base, "last"]), text(near)) == text([*near, "last"])
    everywhere = ["far" if n % 50 == 0 else line for n, line in enumerate(base)]
    assert merge(text(base), text([*base, "last"]), text(everywhere)) == text([*everywhere, "last"])


def test_the_same_box_ticked_twice_is_one_line_and_the_same_note_twice_is_two():
    assert merge("[ ] a\n[ ] b\n", "[x] a\n[ ] b\n", "[x] a\n[x] b\n") == "[x] a\n[x] b\n"
    assert merge("a\n", "a\nseen\n", "a\nseen\n") == "a\nseen\nseen\n"


@given(st.text(), st.text(), st.text())
def test_the_files_are_read_back_as_they_were_written(state, plan, line):
    memory = Memory.from_files(state, plan).with_line(START, line)
    assert Memory.from_files(memory.files[STATE], memory.files[PLAN]) == memory


def test_it_is_bounded_after_ten_thousand_runs_and_keeps_the_latest():
    memory = Memory()
    for number in range(10_000):
        noted = Memory(notes=f"{memory.notes}note {number}\n")
        memory = memory.with_edit(Edit(before=Memory(notes=memory.notes), after=noted))
        memory = memory.with_line(START + timedelta(minutes=number), f"run {number} " + "x" * 99)
    assert len(memory.notes) <= LONGEST_NOTES
    assert len(memory.log) <= LONGEST_LOG
    assert (memory.notes[:5], memory.notes[-10:], memory.log[:2]) == ("note ", "note 9999\n", "- ")
    assert "run 9999 " in memory.log
