"""Pull requests, alike on both forges."""

import pytest

from loopeng.domain.errors import ActionRequired
from loopeng.forges.base import CiState, Permissions, Pull, PullState
from tests.support.forge_server import BOT, DROP, MAINTAINER, VISITOR
from tests.support.waiting import eventually


def merged(forge, pull):
    """Gitea merges nothing while it looks for conflicts."""
    return eventually(lambda: forge.merge(pull.number, pull.head), every=0.2)


def main_after_fetch(repo):
    repo.git("fetch", "--quiet", "origin")
    return repo.tip("origin/main")


def test_a_branch_has_one_pull_request_which_is_kept_up_to_date(forge, hosted, repo, fix):
    hosted.define_label("bot")
    assert forge.latest_pull("loopeng/fix") is None
    wishes = {"labels": ["bot"], "reviewers": ["nobody", "acme/none", MAINTAINER], "draft": True}
    first = forge.open_pull("loopeng/fix", "main", "Fix it", "First", **wishes)
    assert first == Pull(1, hosted.pull(1)["html_url"], PullState.OPEN, fix, "main")

    second = forge.open_pull("loopeng/fix", "main", "Fix it\nwell " + "x" * 300, "é" * 70_000)
    [shown] = hosted.pulls()
    assert second == first == forge.latest_pull("loopeng/fix")
    assert "Fix it well xx" in shown["title"]
    assert shown["body"].startswith("éé")
    assert shown["draft"]
    assert [label["name"] for label in shown["labels"]] == ["bot"]
    assert [each["login"] for each in shown["requested_reviewers"]] == [MAINTAINER]
    assert forge.latest_pull("loopeng/fi") is None
    with pytest.raises(ActionRequired, match=r"draft|(?i:work in progress)"):
        merged(forge, first)
    with pytest.raises(ActionRequired, match=r"POST /repos/acme/\w+/pulls \(4"):
        forge.open_pull("loopeng/never-pushed", "main", "Title", "Body")


def test_a_closed_pull_request_says_by_whom_and_why_and_the_next_is_new(forge, hosted, pull, repo):
    hosted.comment(pull.number, "Not this way.")
    hosted.close(pull.number)
    closed = forge.pull(pull.number)
    assert (closed.state, closed.ended_by, closed.merged_as) == (PullState.CLOSED, MAINTAINER, None)
    assert [(c.author, c.text) for c in forge.comments(pull.number)] == [
        (MAINTAINER, "Not this way.")
    ]
    assert forge.merge(pull.number, pull.head) is None

    again = forge.open_pull("loopeng/fix", "main", "Another way", "Body")
    for _ in range(2):
        forge.close(again.number, "The work has gone.")
    repo.git("push", "--quiet", "origin", ":loopeng/fix")
    latest = forge.latest_pull("loopeng/fix")
    assert (latest.number, latest.state, latest.ended_by) == (2, PullState.CLOSED, BOT)
    [said] = hosted.comments(again.number)
    assert said.endswith("The work has gone.")
    assert forge.comments(again.number) == []


@pytest.mark.parametrize("way", ["squash", "rebase"])
def test_a_persons_merge_is_seen_with_its_commit(forge, hosted, pull, repo, way):
    hosted.merge(pull.number, way)
    forge.close(pull.number, "Too late.")
    seen = forge.pull(pull.number)
    assert (seen.state, seen.ended_by, seen.head) == (PullState.MERGED, MAINTAINER, pull.head)
    assert seen.merged_as == main_after_fetch(repo)
    assert repo.read("origin/main", "answer") == "right"
    assert hosted.comments(pull.number) == []


def test_a_merge_waits_for_required_checks_and_needs_a_required_review(forge, hosted, pull, repo):
    assert forge.permissions("main") == Permissions(True, False, ())
    hosted.protect("main", checks=["tests"], approvals=1)
    assert forge.permissions("main") == Permissions(True, True, ("tests",))
    hosted.grant(BOT, "admin")  # which GitHub would let through, and Gitea only if asked to
    hosted.set_status(pull.head, "tests", "success")
    with pytest.raises(ActionRequired, match=r"needs a person .*approv"):
        merged(forge, pull)

    hosted.review(pull.number, "approve", "Good.")
    hosted.set_status(pull.head, "tests", "pending")
    assert forge.merge(pull.number, pull.head) is None
    hosted.set_status(pull.head, "tests", "success")
    assert merged(forge, pull) == main_after_fetch(repo) == forge.merge(pull.number, pull.head)
    assert repo.tip("origin/main^2") == pull.head


def test_a_commit_pushed_at_the_last_moment_is_not_merged(forge, hosted, wire, pull, repo):
    answer, before = wire.answer, repo.tip("main")

    def push_first(request):
        if request.path.endswith("/merge") and repo.tip("loopeng/fix") == pull.head:
            repo.commit_on("loopeng/fix", {"answer": "ungated\n"})
            repo.git("push", "--quiet", "origin", "loopeng/fix")
            eventually(lambda: hosted.pull(pull.number)["head"]["sha"] != pull.head)
        while "try again later" in str((reply := answer(request)).content):
            eventually(lambda: hosted.pull(pull.number)["mergeable"], every=0.2)
        return reply

    wire.answer = push_first
    assert forge.merge(pull.number, pull.head) is None
    assert len(wire.sent("/merge$")) == 1
    assert main_after_fetch(repo) == before


def test_a_conflict_is_not_merged(forge, pull, repo):
    moved = repo.commit({"answer": "other\n"})
    repo.git("push", "--quiet", "origin", "main")
    assert forge.merge(pull.number, pull.head) is None
    assert main_after_fetch(repo) == moved


def test_a_squash_keeps_the_trailers_even_if_its_reply_is_lost(forge, hosted, wire, pull, repo):
    hosted.allow_merges("squash")
    answer = wire.answer
    wire.answer = lambda r: (
        DROP if (reply := answer(r)).status == 200 and "/merge" in r.path else reply
    )
    assert merged(forge, pull) == main_after_fetch(repo)
    message = repo.git("log", "-1", "--format=%B", "origin/main")
    assert message.startswith("Fix the answer (#1)\n\nLoopeng-Run: 12")
    assert repo.tip("origin/main^") == repo.tip("main")


def test_ci_counts_all_that_reported_until_some_checks_are_required(forge, hosted, fix):
    def state():
        return forge.ci(fix, "main").state

    assert (state(), forge.ci(fix, "main").has_required_checks) == (CiState.GREEN, False)
    hosted.set_status(fix, "lint", "pending")
    assert (state(), forge.ci(fix, "main").has_required_checks) == (CiState.PENDING, False)
    hosted.set_status(fix, "lint", "failure", "2 faults", "https://ci.example.com/7")
    for number in range(6):
        hosted.set_status(fix, f"other {number}", "success")
    [failure] = forge.ci(fix, "main").failures
    assert state() is CiState.RED
    assert forge.ci_log(failure) == "lint failed.\n2 faults\nhttps://ci.example.com/7"

    hosted.protect("main", checks=["tests", "other 1"])
    assert state() is CiState.PENDING
    hosted.set_status(fix, "tests", "error")
    assert [each.name for each in forge.ci(fix, "main").failures] == ["tests"]
    hosted.set_status(fix, "tests", "success")
    assert state() is CiState.GREEN


def test_a_url_that_a_status_names_is_never_fetched(forge, hosted, fix, receiver):
    hosted.set_status(fix, "tests", "failure", url=f"{receiver.url}/actions/runs/1/jobs/0")
    [failure] = forge.ci(fix, "main").failures
    assert receiver.url in forge.ci_log(failure)
    assert receiver.requests == []


def test_a_review_asks_for_changes_until_it_is_dismissed_or_its_author_approves(
    forge, hosted, pull
):
    def asking():
        return [review.id for review in forge.reviews(pull.number) if review.asks_for_changes]

    first = hosted.review(pull.number, "changes", "Nearly.", [("answer", 1, "Say why.")])
    [review] = forge.reviews(pull.number)
    assert (review.author, review.text) == (MAINTAINER, "Nearly.\n\nanswer:1: Say why.")
    for _ in range(4):
        hosted.review(pull.number, "comment", "Still waiting.")
    second = hosted.review(pull.number, "changes", "Me too.", by=VISITOR)
    forge.open_pull("loopeng/fix", "main", "Revised", "Body", reviewers=[MAINTAINER])
    assert asking() == [first, second]
    approval = hosted.review(pull.number, "approve", "Good.")
    assert asking() == [second]
    hosted.dismiss(pull.number, approval)  # as a push may do
    hosted.dismiss(pull.number, second)
    assert asking() == []
