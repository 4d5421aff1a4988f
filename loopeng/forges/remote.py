"""Pushes. Each is a compare-and-swap, so a commit that a person pushed is never overwritten."""

import contextlib
import fcntl
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from loopeng.domain.errors import ActionRequired, LoopengError, Unavailable
from loopeng.domain.fleet import is_path
from loopeng.domain.loop import BRANCHES
from loopeng.domain.text import one_line
from loopeng.workspace.deadline import Deadline
from loopeng.workspace.git import error_text
from loopeng.workspace.staging import Staging


def if_unsigned(refusal: str) -> str:
    """The remedy to add to a refusal that is about signatures."""
    remedy = "; loopeng does not sign commits, so exempt its account or its branches from that rule"
    return remedy if re.search(r"(?i)\b(un)?sign(ed|ature|:)|unverified", refusal) else ""


class DirtyCheckout(ActionRequired):
    """A person's checkout has work that a merge would disturb."""


class Remote:
    def __init__(self, staging: Staging) -> None:
        # A push is never interrupted: a killed one can leave a person's checkout half updated.
        self._git = replace(staging.git, deadline=Deadline())
        self._mirror = staging.mirror.without_deadline()

    def propose(self, branch: str, commit: str, replacing: str | None) -> bool:
        """Puts `commit` on `branch`. False unless it was at `replacing`, or absent for None."""
        return self._push(branch, commit, replacing, if_checked_out="refuse")

    def land(self, branch: str, commit: str, base: str) -> bool:
        """Moves the main branch forward from `base`. False if it is no longer there."""
        # With this setting git itself fast-forwards a clean checkout, and refuses any other.
        with _alone_in(self._mirror.url):
            return self._push(branch, commit, base, if_checked_out="updateInstead")

    def delete_branch(self, branch: str, commit: str) -> None:
        """Deletes `branch` if it can, and if it is still at `commit`."""
        with contextlib.suppress(LoopengError):
            self._push(branch, None, commit, if_checked_out="refuse")

    def check_push_access(self, commit: str) -> None:
        """Signs in as for a push, and sends nothing."""
        url, ref = self._mirror.url, f"{commit}:refs/heads/{BRANCHES}trial--push"
        tried = self._git.with_operator_settings("push", "--dry-run", "--no-verify", "--", url, ref)
        if tried.status != 0:
            raise ActionRequired(
                f"cannot push to {url} ({error_text(tried)}); give its credentials that right"
            )

    def _push(
        self, branch: str, commit: str | None, expected: str | None, if_checked_out: str
    ) -> bool:
        """False if the branch was not where it was expected."""
        url, ref = self._mirror.url, f"refs/heads/{branch}"
        options = ["--porcelain", "--no-verify", "--no-follow-tags", "--no-signed"]
        options.append(f"--force-with-lease={ref}:{expected or ''}")
        if is_path(url):
            settings = f"-c receive.denyCurrentBranch={if_checked_out} -c receive.autoGc=false"
            receiver = f"git {settings} receive-pack"
            options.append(f"--receive-pack={receiver}")
        pushed = self._git.with_operator_settings(
            "push", *options, "--", url, f"{commit or ''}:{ref}"
        )
        if pushed.status == 0:
            return True
        tip = self._mirror.tip(branch)
        if tip == commit or tip != expected:
            return tip == commit  # it may have arrived, and only the reply been lost
        verdicts = [line for line in pushed.stdout.text.splitlines() if line.startswith("!")]
        why = verdicts[0].partition("] (")[2].removesuffix(")") if verdicts else error_text(pushed)
        if not verdicts and not re.search(r"(?i)denied|permission|authenticat|\b40[13]\b", why):
            raise Unavailable(f"the push to {url} broke off ({why})")
        if why.startswith(("Working directory", "Could not update working tree")):
            raise DirtyCheckout(
                f"{url} has uncommitted changes; commit or stash them, and try again"
            )
        if verdicts and "remote: " in pushed.stderr.text:
            why = one_line(f"{why}: {error_text(pushed)}")
        raise ActionRequired(f"{url} refused the push to {branch} ({why}){if_unsigned(why)}")


@contextlib.contextmanager
def _alone_in(url: str) -> Iterator[None]:
    """Git updates a checkout before its branch, so a push that lost a race would stay in it."""
    with contextlib.ExitStack() as stack:
        if is_path(url) and Path(url, ".git").exists():
            stack.callback(os.close, folder := os.open(url, os.O_RDONLY))
            fcntl.flock(folder, fcntl.LOCK_EX)
        yield
