import pytest

from loopeng.domain.forge import ForgeEntry
from loopeng.forges.registry import forge_for
from loopeng.workspace.deadline import Deadline
from tests.support.forge_server import Listener, Relay


class NoPauses(Deadline):
    """Records each pause, and does not sleep."""

    def __init__(self):
        super().__init__()
        self.pauses = []

    def sleep(self, seconds, looking_every=None):
        self.check()
        self.pauses += [seconds] if seconds else []


@pytest.fixture
def fix(repo):
    """The commit on the branch `loopeng/fix`."""
    repo.git("switch", "--quiet", "-c", "loopeng/fix")
    commit = repo.commit({"answer": "right\n"}, "Fix the answer\n\nLoopeng-Run: 12")
    repo.git("switch", "--quiet", "main")
    return commit


@pytest.fixture(params=["github", "gitea"])
def hosted(request, repo, fix, monkeypatch):
    """`repo` on each forge."""
    there = request.getfixturevalue(request.param).host(repo)
    for name, value in there.env.items():
        monkeypatch.setenv(name, value)
    return there


@pytest.fixture
def wire(hosted):
    """What loopeng's requests pass through."""
    if isinstance(hosted.server, Listener):
        yield hosted.server
        return
    with Relay(hosted.server.url) as relay:
        hosted.entry["api"] = f"{relay.url}/api/v1"
        yield relay


@pytest.fixture
def deadline():
    return NoPauses()


@pytest.fixture
def forge(request, hosted, deadline):
    if "wire" in request.fixturenames:
        request.getfixturevalue("wire")
    return forge_for(hosted.url, ForgeEntry(**hosted.entry), deadline)


@pytest.fixture
def pull(forge):
    return forge.open_pull("loopeng/fix", "main", "Fix the answer", "It was wrong.")


@pytest.fixture
def receiver():
    with Listener() as listener:
        yield listener
