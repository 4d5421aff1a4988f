import os

import pytest

from loopeng.workspace import linux
from tests.support.repos import loop_text


def test_a_run_works_on_a_python_that_cannot_open_a_pidfd(repo, loopeng, monkeypatch):
    monkeypatch.delattr(os, "pidfd_open", raising=False)
    repo.commit({".loopeng/loops/fix.md": loop_text()})
    assert [run["outcome"] for run in loopeng.json("run", "fix")] == ["proposed"]


def test_a_failed_call_raises_the_kernels_error():
    with pytest.raises(ProcessLookupError):
        linux.pidfd_open(2**22 + 1)  # above the largest id


def test_a_file_in_memory_is_not_passed_to_other_programs():
    with os.fdopen(linux.memfd_create("key")) as file:
        assert not os.get_inheritable(file.fileno())
