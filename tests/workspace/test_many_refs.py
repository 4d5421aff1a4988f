"""What a server sends when it has a ref for each of 20,000 pull requests."""

from collections import Counter

import pytest

from loopeng.forges.remote import Remote
from loopeng.workspace import mirror as mirrors
from loopeng.workspace.deadline import Deadline
from loopeng.workspace.mirror import Mirror
from loopeng.workspace.staging import staging_for
from tests.support.git_server import serving_git

PULLS = 20_000


@pytest.fixture
def replies():
    return []


@pytest.fixture
def bare(repo, tmp_path):
    repo.git("tag", "v1")
    repo.git("clone", "--quiet", "--bare", ".", bare := tmp_path / "served/shop.git")
    known = (bare / "packed-refs").read_text().partition("\n")[2]  # without the claim to be sorted
    tip = repo.tip()
    pulls = "".join(f"{tip} refs/pull/{number}/head\n" for number in range(PULLS))
    (bare / "packed-refs").write_text(known + pulls)
    return bare


@pytest.fixture
def mirror(bare, tmp_path, replies):
    with serving_git(bare.parent, None, replies=replies) as address:
        yield Mirror(tmp_path / "home", f"http://{address}/shop.git", Deadline())


def pulls_sent(replies):
    """Returns the count for each path that had any, and forgets the replies."""
    assert replies
    counts = Counter()
    for path, content in replies:
        counts[path] += content.count(b"refs/pull/")
    replies.clear()
    return dict(+counts)


def test_only_a_push_is_sent_the_refs_of_pull_requests(mirror, replies, repo):
    listing = mirror.list_refs("main")
    assert set(listing.refs) == {"refs/heads/main", "refs/tags/v1"}
    base = mirror.fetch(listing).commit
    assert (mirror.tip("main"), b"refs/tags/v1" in mirror.tags()) == (base, True)
    assert pulls_sent(replies) == {}
    with staging_for(mirror, "") as staging:
        commit = staging.with_files(base, {"new": ""})
        assert Remote(staging).propose("loopeng/fix", commit, None)
    # Git's protocol has no way to ask for fewer refs before a push.
    assert pulls_sent(replies) == {"/shop.git/info/refs?service=git-receive-pack": PULLS}
    with staging_for(mirror, "") as staging:
        assert staging.fetch("loopeng/fix") == commit
    assert pulls_sent(replies) == {}


def test_all_refs_are_listed_only_now_and_then_to_learn_the_default_branch(
    mirror, replies, repo, bare, monkeypatch
):
    first = mirror.list_refs(None)
    assert list(pulls_sent(replies).values()) == [PULLS]
    assert mirror.list_refs(None) == first
    assert mirror.fetch(first).branch == "main"
    assert pulls_sent(replies) == {}
    repo.git("-C", bare, "branch", "--move", "main", "trunk")
    assert mirror.list_refs(None).base.branch == "trunk"
    repo.git("-C", bare, "branch", "next", "trunk")
    repo.git("-C", bare, "symbolic-ref", "HEAD", "refs/heads/next")
    assert mirror.list_refs(None).base.branch == "trunk"
    monkeypatch.setattr(mirrors, "_DEFAULT_BRANCH_SECONDS", 0)
    assert mirror.list_refs(None).base.branch == "next"
