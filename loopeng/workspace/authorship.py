"""Gives a commit the author and the signature that its repository asks for.

This happens after the gate. So nothing that failed is ever signed, and no sandbox is open while the
key is in use.
"""

import contextlib
import os
import shutil
from collections.abc import Iterator, Sequence

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.serialization import load_ssh_private_key

from loopeng.domain.errors import ActionRequired
from loopeng.domain.fleet import Repo
from loopeng.workspace import git_history
from loopeng.workspace.git import Git
from loopeng.workspace.linux import memfd_create


def check(repo: Repo) -> None:
    """Raises if a commit could not be signed here."""
    if repo.signing_key:
        _key_in(repo.signing_key)


def final_commit(
    git: Git, repo: Repo, commit: str, message: str | None = None, parents: Sequence[str] = ()
) -> str:
    """Returns the commit to push. It has the same files, and by default the same parents."""
    if not (repo.author or repo.signing_key or message or parents):
        return commit
    name, _, email = (repo.author or "").removesuffix(">").partition("<")
    identity = {"NAME": name.strip(), "EMAIL": email} if repo.author else {}
    env = {
        f"GIT_{role}_{key}": identity[key] for role in ("AUTHOR", "COMMITTER") for key in identity
    }
    text = message or git_history.message_of(git, commit) + "\n"
    links = [f"-p{parent}" for parent in parents or git.line("rev-parse", f"{commit}^@").split()]
    with _signing(repo.signing_key) as signing:
        command = ("-c", "gpg.format=ssh", "commit-tree", *signing, *links, f"{commit}^{{tree}}")
        return git.line(*command, stdin=text.encode(errors="replace"), **env)


@contextlib.contextmanager
def _signing(variable: str | None) -> Iterator[list[str]]:
    """Yields git's option. ssh-keygen needs a file, and this one is only in memory."""
    if not variable:
        yield []
        return
    with os.fdopen(memfd_create("signing-key"), "wb") as file:
        os.fchmod(file.fileno(), 0o600)
        file.write(_key_in(variable))
        file.flush()
        yield [f"--gpg-sign=/proc/{os.getpid()}/fd/{file.fileno()}"]


def _key_in(variable: str) -> bytes:
    if not (text := os.environ.get(variable, "").strip()):
        raise ActionRequired(f"{variable}, the `signing_key`, is not set here; set it")
    key = os.fsencode("\n".join([*text.replace("\\n", "\n").splitlines(), ""]))  # as in an env file
    try:
        load_ssh_private_key(key, password=None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        raise ActionRequired(
            f"{variable} does not hold an OpenSSH private key without a passphrase; "
            "set it to the text of a key that `ssh-keygen -t ed25519 -N ''` made"
        ) from None
    if not shutil.which("ssh-keygen"):
        raise ActionRequired("ssh-keygen was not found on PATH; install it to sign commits")
    return key
