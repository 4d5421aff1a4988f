import pytest

from tests.support import projects
from tests.support.candidates import Candidate
from tests.support.checking import Checking


@pytest.fixture
def attempt(loopeng, repo, fleet, monkeypatch):
    """One attempt by a maker, on the small Python project unless `files` says otherwise."""
    monkeypatch.setenv("PATH", projects.BIN, prepend=":")

    def attempt(maker, check=projects.PYTEST, expect="rejected", files=None, **keys):
        keys = {"gate": {"tests": check}, "attempts": 1, **keys}
        repo.add_loop(maker=maker, files=projects.PYTHON | (files or {}), **keys)
        return loopeng.run("fix", "--fleet", fleet({"vars": projects.VARS}), expect=expect)

    return attempt


@pytest.fixture
def checking(repo, monkeypatch):
    monkeypatch.setenv("PATH", projects.BIN, prepend=":")
    return Checking(repo, monkeypatch)


@pytest.fixture
def candidate(tmp_path_factory):
    return lambda *files, **guard: Candidate(tmp_path_factory.mktemp("git"), *files, **guard)


class Script:
    """A file outside the repository that tells a check what to do on each of its runs."""

    def __init__(self, folder):
        self._plan, self._count = folder / "plan", folder / "count"
        self.play("")

    def play(self, answers):
        """Sets the next answers: P passes and F fails. After the last, the last is repeated."""
        self._plan.write_text(answers or "P")
        self._count.write_text("")

    @property
    def runs(self):
        return len(self._count.read_text())

    @property
    def command(self):
        upcoming = f"head -c $(wc -c < {self._count}) {self._plan} | tail -c 1"
        return f"printf . >> {self._count}; {upcoming} | grep -q P"

    @property
    def test(self):
        """A Python test that follows the script."""
        return f"import os\ndef test_luck():\n    assert os.system({self.command!r}) == 0\n"


@pytest.fixture
def script(tmp_path, monkeypatch):
    monkeypatch.setenv("LOOPENG_SANDBOX", "none")  # so that a check can keep count
    return Script(tmp_path)
