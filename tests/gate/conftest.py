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
