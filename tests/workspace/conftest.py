import sys

import pytest

from tests.support import images
from tests.support.commands import PROGRAM
from tests.support.programs import ROOT, need


@pytest.fixture(scope="session")
def engine():
    with images.engine_with_image() as env:
        yield env


@pytest.fixture(params=["bubblewrap", "landlock", "container"])
def sandbox_entry(request, monkeypatch):
    """The repository's entry in the fleet file, for that sandbox."""
    monkeypatch.setenv("LOOPENG_SANDBOX", request.param)
    if request.param != "container":
        need("bwrap")
        return {}
    for name, value in request.getfixturevalue("engine").items():
        monkeypatch.setenv(name, value)
    return {"image": images.IMAGE}


@pytest.fixture
def output_of(loopeng, repo, fleet):
    """Runs a command as a loop's maker, and returns what it printed."""

    def run(command, shop=None, **keys):
        repo.add_loop(level="L1", gate=None, maker=f"exec 2>&1; {command}; true", **keys)
        done = loopeng.run("fix", "--fleet", fleet(shop), expect="reported")
        return done["attempts"][0]["summary"].strip()

    return run


@pytest.fixture
def start_with_blocked_syscall(start, monkeypatch):
    """Starts the command under Landlock, where the kernel refuses it one system call."""
    monkeypatch.setenv("LOOPENG_SANDBOX", "landlock")

    def begin(call, *args):
        wrapper = (sys.executable, "-IS", f"{ROOT}/tests/support/refusing.py", call, PROGRAM)
        return start(*args, "--json", program=wrapper)

    return begin


@pytest.fixture
def python(monkeypatch):
    """Puts the tests' own Python, which has pytest, on the worker's PATH."""
    monkeypatch.setenv("PATH", f"{sys.prefix}/bin", prepend=":")
