"""Posts to a forge: comments, reports, and the withdrawal of a pull request and its branch.

A post is saved in the transaction that causes it, and is sent from the retry queue.
"""

from functools import partial
from typing import Literal

import sqlalchemy as sa

from loopeng.domain.change import Change
from loopeng.domain.fleet import Repo
from loopeng.domain.schema import Stored
from loopeng.forges.registry import forge_for
from loopeng.forges.remote import Remote
from loopeng.service.context import Service
from loopeng.service.failures import drain_queue
from loopeng.service.source import mirror_of
from loopeng.store import retry_queues, runs
from loopeng.store.retry_queues import PostTask, post_queue
from loopeng.workspace.deadline import Deadline
from loopeng.workspace.staging import staging_for


class Post(Stored):
    kind: Literal["comment", "report", "withdrawal"]
    repo: Repo
    text: str
    key: str = ""  # the forge gets one post for each key, however often it is sent
    title: str = ""
    number: int = 0  # of the issue or the pull request
    branch: str = ""
    heads: tuple[str, ...] = ()  # the change's own commit, and a person's on top of it


def add(db: sa.Connection, run_id: str, post: Post) -> None:
    retry_queues.add_post(db, run_id, post.to_json())


def withdraw(service: Service, db: sa.Connection, change: Change, text: str) -> None:
    """Has the pull request closed, and the branch deleted unless a person has pushed to it."""
    repo = service.fleet(db).repo_at(change.loop.repo, change.loop.url) or change.proposal.repo
    heads, number = tuple(filter(None, (change.head, change.human_tip))), change.pull or 0
    post = Post(
        kind="withdrawal", repo=repo, text=text, number=number, branch=change.branch, heads=heads
    )
    add(db, change.id, post)


def send_waiting(service: Service, run_id: str | None = None) -> list[str]:
    """Sends the posts of one run, or all posts. Returns the errors."""
    send, failure = partial(_send, service), "a post to the forge failed"
    return drain_queue(service, post_queue(run_id), send, failure, lambda one: {"run": one.run_id})


def unsent_withdrawals(db: sa.Connection, loop_id: int, branch: str) -> list[Post]:
    waiting = map(Post.from_json, retry_queues.posts_about_branch(db, loop_id, branch))
    return [post for post in waiting if post.kind == "withdrawal"]


def close_pull(post: Post) -> None:
    """Closes the pull request, unless someone has pushed to it since the post was saved."""
    forge = forge_for(post.repo.url, post.repo.forge, Deadline())
    if post.number and forge.pull(post.number).head in post.heads:
        forge.close(post.number, post.text)


def _send(service: Service, task: PostTask) -> None:
    post, url = Post.from_json(task.content), None
    forge = forge_for(post.repo.url, post.repo.forge, Deadline())
    match post.kind:
        case "report":
            url = forge.upsert_issue(post.key, post.title, post.text)
        case "comment":
            forge.comment(post.number, post.text, post.key)
        case "withdrawal":
            close_pull(post)
            with staging_for(mirror_of(service, post.repo, Deadline()), "") as staging:
                Remote(staging).delete_branch(post.branch, post.heads[0])
    with service.db.transaction() as db:
        if url:
            runs.set_url(db, task.run_id, url)
        post_queue().finish(db, task)
