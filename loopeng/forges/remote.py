"""Pushes to a repository. Each is a compare-and-swap, so no person's commit is overwritten."""

import contextlib
import fcntl
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from loopeng.domain.commit_style import BRANCHES
from loopeng.domain.errors import ActionRequired, LoopengError, Unavailable
from loopeng.domain.fleet import is_path
from loopeng.domain.text import one_line
from loopeng.workspace.deadline import Deadline
from loopeng.workspace.git import error_text
from loopeng.workspace.mirror import fault_of
from loopeng.workspace.staging import Staging

_HOOK_REMEDY = (
    "; the loop's `commit` and the fleet file's `author` set the title, branch and author"
)


def signing_remedy(refusal: str) -> str:
    """The remedy to add to a refusal that is about signatures."""
    if "wont sign" in refusal:  # Gitea, about the commit that it makes for a merge
        return "; give the forge a signing key of its own, or exempt the branch from that rule"
    remedy = "; set `signing_key` and `author` in the fleet file, to a key that the forge knows"
    return remedy if re.search(r"(?i)\b(un)?sign(ed|ature|:)|unverified", refusal) else ""


class PushRefused(ActionRequired):
    """The remote answered, and did not take the push."""


class DirtyCheckout(ActionRequired):
    """A person's checkout has uncommitted changes that prevent a merge."""


class Remote:
    def __init__(self, staging: Staging) -> None:
        # A push is never interrupted: a killed one can leave a person's checkout half updated.
        self._git = replace(staging.git, deadline=Deadline())
        self._mirror = staging.mirror.without_deadline()

    def propose(self, branch: str, commit: str, replacing: str | None) -> bool:
        """Moves `branch` from `replacing` (None: absent) to `commit`. False if it was not there."""
        return self._push(branch, commit, replacing, if_checked_out="refuse")

    def land(self, branch: str, commit: str, base: str) -> bool:
        """Fast-forwards `branch` from `base` to `commit`. False if it is no longer at `base`."""
        # With this setting git itself fast-forwards a clean checkout, and refuses any other.
        with _checkout_lock(self._mirror.url):
            return self._push(branch, commit, base, if_checked_out="updateInstead")

    def delete_branch(self, branch: str, commit: str) -> None:
        """Deletes `branch` if it can, and if it is still at `commit`."""
        with contextlib.suppress(LoopengError):
            self._push(branch, None, commit, if_checked_out="refuse")

    def check_push_access(self, commit: str) -> None:
        """Checks that the credentials may push, with a dry run."""
        url, ref = self._mirror.url, f"{commit}:refs/heads/{BRANCHES}trial--push"
        tried = self._git.with_operator_settings("push", "--dry-run", "--no-verify", "--", url, ref)
        if tried.status != 0:
            remedy = "give its credentials write access"
            raise ActionRequired(f"cannot push to {url} ({error_text(tried)}); {remedy}")

    def _push(
        self, branch: str, commit: str | None, expected: str | None, if_checked_out: str
    ) -> bool:
        """Returns False if the branch was not at `expected`."""
        url, ref = self._mirror.url, f"refs/heads/{branch}"
        options = ["--porcelain", "--no-verify", "--no-follow-tags", "--no-signed"]
        options.append(f"--force-with-lease={ref}:{expected or ''}")
        if is_path(url):
            settings = f"-c receive.denyCurrentBranch={if_checked_out} -c receive.autoGc=false"
            options.append(f"--receive-pack=git {settings} receive-pack")
        refspec = f"{commit or ''}:{ref}"
        pushed = self._git.with_operator_settings("push", *options, "--", url, refspec)
        if pushed.status == 0:
            return True
        tip = self._mirror.tip(branch)
        if tip == commit or tip != expected:
            return tip == commit  # the push may have worked, with only its reply lost
        rejected = [line for line in pushed.stdout.text.splitlines() if line.startswith("!")]
        why = rejected[0].partition("] (")[2].removesuffix(")") if rejected else error_text(pushed)
        if not rejected and not re.search(r"(?i)denied|permission|authenticat|\b40[13]\b", why):
            raise Unavailable(f"the push to {url} was interrupted ({why})", fault_of(pushed))
        if why.startswith(("Working directory", "Could not update working tree")):
            remedy = "commit or stash them, and try again"
            raise DirtyCheckout(f"{url} has uncommitted changes; {remedy}")
        if rejected and "remote: " in pushed.stderr.text:
            why = one_line(f"{why}: {error_text(pushed)}")
        remedy = signing_remedy(why) or (_HOOK_REMEDY if "hook" in why else "")
        raise PushRefused(f"{url} refused the push to {branch} ({why}){remedy}")


@contextlib.contextmanager
def _checkout_lock(url: str) -> Iterator[None]:
    """Allows one push at a time: git updates the files first, even for a push that then fails."""
    with contextlib.ExitStack() as stack:
        if is_path(url) and Path(url, ".git").exists():
            stack.callback(os.close, folder := os.open(url, os.O_RDONLY))
            fcntl.flock(folder, fcntl.LOCK_EX)
        yield
