import time
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from loopeng.workspace import process
from loopeng.workspace.deadline import Deadline
from loopeng.workspace.git import Git
from tests.support.commands import processes_with


@given(st.lists(st.binary(max_size=30)), st.integers(2, 40))
def test_output_keeps_the_head_and_the_tail_however_it_arrives(chunks, keep):
    output, whole = process.Output(keep), b"".join(chunks)
    for chunk in chunks:
        output.add(chunk)
    assert output.left_out == max(0, len(whole) - keep)
    assert output.data == whole[: keep // 2] + whole[keep // 2 + output.left_out :]
    assert b"\0" not in output.text.encode()


def test_a_flood_of_output_takes_little_memory():
    tracemalloc.start()
    flood = "echo first; head -c 300000000 /dev/zero; echo last"
    text = process.run(["sh", "-c", flood], Deadline()).stdout.text
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert text.startswith("first\n")
    assert text.endswith("last\n")
    assert peak < 2_000_000


def test_a_child_that_never_reads_its_input_does_not_block(tmp_path):
    assert Git(tmp_path, Deadline()).attempt("version", stdin=b"x" * 5_000_000).status == 0


def test_a_deadline_ends_the_child_and_its_children(long_sleep):
    sleep, mark = long_sleep
    deadline = Deadline()
    deadline.limit(0.2, TimeoutError())
    with pytest.raises(TimeoutError):
        process.run(["sh", "-c", f"{sleep} & {sleep}"], deadline)
    assert not processes_with(mark)


def test_output_beyond_a_large_limit_costs_no_more_than_output_within_it():
    output, chunk = process.Output(50 * 2**20), bytes(2**16)

    def seconds_for_50_mib():
        began = time.thread_time()
        for _ in range(800):
            output.add(chunk)
        return time.thread_time() - began

    within, beyond = seconds_for_50_mib(), seconds_for_50_mib()
    assert output.left_out == 50 * 2**20
    assert beyond < 3 * within
