"""What is left to do on a forge once something has been decided. It is tried until it is done."""

from typing import Literal

import sqlalchemy as sa
import structlog

from loopeng.domain.errors import LoopengError
from loopeng.domain.fleet import Repo
from loopeng.domain.schema import Stored
from loopeng.forges.registry import forge_for
from loopeng.forges.remote import Remote
from loopeng.service.context import Service
from loopeng.service.source import mirror_of
from loopeng.store import outbox, posts, runs
from loopeng.workspace.deadline import Deadline
from loopeng.workspace.staging import staging_for

log = structlog.get_logger()


class Post(Stored):
    kind: Literal["comment", "report", "withdrawal"]
    repo: Repo
    text: str
    key: str = ""  # what makes a second try harmless
    title: str = ""
    number: int = 0  # of the issue or the pull request
    branch: str = ""
    heads: tuple[str, ...] = ()  # the change's own commit, and a person's on top of it


def add(db: sa.Connection, run_id: str, post: Post) -> None:
    posts.add(db, run_id, post.to_json())


def send_waiting(service: Service, run_id: str | None = None) -> list[str]:
    """Those of one run, or all. Gives why any failed."""
    faults: list[str] = []
    while True:
        with service.db.transaction() as db:
            row = posts.take_next(db, run_id)
        if row is None:
            return faults
        try:
            url, is_done = _send(service, Post.from_json(row.content)), True
        except LoopengError as problem:
            url, is_done = None, row.tries + 1 >= outbox.MOST_TRIES
            log.warning(
                "the forge was not told", run=row.run_id, why=str(problem), for_good=is_done
            )
            faults.append(str(problem))
        with service.db.transaction() as db:
            if url:
                runs.update(db, row.run_id, url=url)
            if is_done:
                posts.remove(db, row.id)


def withdrawals(db: sa.Connection, loop_id: int, branch: str) -> list[Post]:
    waiting = map(Post.from_json, posts.about_branch(db, loop_id, branch))
    return [post for post in waiting if post.kind == "withdrawal"]


def close_pull(post: Post) -> None:
    """Unless a person has since taken it up."""
    forge = forge_for(post.repo.url, post.repo.forge, Deadline())
    if post.number and forge.pull(post.number).head in post.heads:
        forge.close(post.number, post.text)


def _send(service: Service, post: Post) -> str | None:
    forge = forge_for(post.repo.url, post.repo.forge, Deadline())
    if post.kind == "report":
        return forge.upsert_issue(post.key, post.title, post.text)
    if post.kind == "comment":
        forge.comment(post.number, post.text, post.key)
        return None
    close_pull(post)
    with staging_for(mirror_of(service, post.repo, Deadline()), "") as staging:
        Remote(staging).delete_branch(post.branch, post.heads[0])
    return None
