"""The worker's own reads and writes, when a process has swapped a checked path for a link."""

import os

import pytest

from loopeng.workspace import contained

USES = {
    "read": lambda path, top: contained.read(path, top, 100),
    "write": lambda path, top: contained.write(path, top, b"written"),
    "remove": contained.remove,
}


@pytest.fixture
def top(tmp_path):
    for folder in ("top", "outside"):
        (tmp_path / folder).mkdir()
    (tmp_path / "outside/file").write_text("private")
    yield tmp_path / "top"
    assert (tmp_path / "outside/file").read_text() == "private"


@pytest.mark.parametrize("use", USES)
def test_a_linked_folder_is_not_followed(top, use):
    (top / "folder").symlink_to("../outside")
    with pytest.raises(NotADirectoryError):
        USES[use](top / "folder/file", top)


@pytest.mark.parametrize("use", ["read", "write"])
@pytest.mark.parametrize("make", [os.mkfifo, lambda path: path.symlink_to("../outside/file")])
def test_only_a_plain_file_is_opened(top, use, make):
    make(top / "file")
    with pytest.raises(OSError, match="file"):
        USES[use](top / "file", top)


def test_a_file_is_written_read_and_removed_with_its_folder(top):
    for content in (b"a long text", b"short"):
        contained.write(top / "a/b/file", top, content)
    assert contained.read(top / "a/b/file", top, 100) == b"short"
    contained.remove(top / "a", top)
    assert list(top.iterdir()) == []
