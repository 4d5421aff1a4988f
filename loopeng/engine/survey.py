"""A run that makes nothing: it only finds out whether there is work, and which."""

import shlex

from loopeng.domain.errors import ActionRequired
from loopeng.domain.item import Item, read_items
from loopeng.domain.text import storable
from loopeng.engine.job import Job
from loopeng.engine.journal import Journal
from loopeng.engine.plan import ask_for_work, at_base, checks_for, plan
from loopeng.workspace import gathering
from loopeng.workspace.worktree import Worktree


def look_for_work(job: Job, worktree: Worktree, journal: Journal) -> None:
    """Halts as idle if `only_if` finds none. The gate runs only if that asks for it."""
    checks, condition = checks_for(job, worktree, journal), job.loop.only_if
    if condition and condition.fails:
        plan(job, worktree, checks, journal)
        return
    checks.set_up(journal.checked)
    if condition and condition.run:
        ask_for_work(condition.run, worktree, checks, journal)


def list_items(command: str, job: Job, worktree: Worktree, journal: Journal) -> list[Item]:
    journal.doing("items")
    with (
        at_base(worktree, checks_for(job, worktree, journal)) as environment,
        gathering.listening(environment.session) as (pipe, heard),
    ):
        result = environment.run(f"exec > {shlex.quote(str(pipe))}\n{command}").as_check("items")
    journal.checked(result)
    # As with grep, 1 with nothing said means that nothing was found.
    if not result.passed and (result.status != 1 or heard or result.output):
        raise ActionRequired(result.complaint)
    if len(heard) >= gathering.LARGEST:
        raise ActionRequired(f"`items` gave over {gathering.LARGEST >> 20} MiB; narrow it")
    return read_items(storable(worktree.secrets.mask(heard.decode("utf-8-sig", errors="replace"))))
