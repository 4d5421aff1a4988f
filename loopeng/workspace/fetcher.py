"""Fetches from the servers of submodules and Git LFS, with only the repository's own rights."""

import contextlib
import os
import re
import socket
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from loopeng.domain import origins
from loopeng.domain.errors import ActionRequired, LoopengError, Unavailable
from loopeng.domain.fleet import Fleet, Repo, is_path
from loopeng.domain.forge import ForgeEntry
from loopeng.domain.hosts import HostRules
from loopeng.domain.origins import HOW_TO_TRUST, Origin, hide_login
from loopeng.workspace.deadline import Deadline
from loopeng.workspace.egress.proxy import EgressProxy
from loopeng.workspace.git import Login
from loopeng.workspace.sandbox.proxy_port import ProxyPort

_DENIED = re.compile(
    r"(?i)could not read (username|password)|authenticat|authoriz|permission denied|not found"
    r"|does not (appear to be a git|exist)|(error:|answered) 40[134]\b"
)


@dataclass(frozen=True)
class Fetcher:
    home: Path  # holds the caches
    repo: Repo
    fleet: Fleet = field(default_factory=Fleet)
    login_at: Callable[[str, ForgeEntry | None], Mapping[str, str]] = lambda _url, _forge: {}

    def origin_for(self, url: str) -> Origin:
        # Paths in the fleet file are stored with symlinks resolved.
        is_whole_path = url.startswith("/") and "\0" not in url
        address = os.path.realpath(url) if is_whole_path else url
        return origins.origin_for(address, self.repo, self.fleet)

    def login(self, origin: Origin) -> Login:
        return lambda: self.login_at(origin.url, origin.forge)


def git_directory_at(url: str) -> Path | None:
    """Returns the git directory of a repository on this machine. None for any other URL."""
    if not is_path(url):
        return None
    if (own := Path(url, ".git")).is_file():  # in a linked worktree, or a submodule's checkout
        return Path(url, os.fsdecode(own.read_bytes()).removeprefix("gitdir:").strip()).resolve()
    return own if own.is_dir() else Path(url)


@contextlib.contextmanager
def proxy_for(origin: Origin, deadline: Deadline) -> Iterator[str]:
    """Yields the URL of a proxy that blocks private addresses, except the origin's own hosts.

    If the block fails after the proxy refused a host, the error reports that refusal.
    """
    proxy = EgressProxy(HostRules(private=origin.hosts))
    with contextlib.closing(ProxyPort(socket.create_server(("127.0.0.1", 0)), deadline)) as port:
        port.open(proxy.answer)
        try:
            yield f"http://127.0.0.1:{port.port}"
        except (ActionRequired, Unavailable):
            for host, why in dict(proxy.refused).items():
                if "is not public" in why:
                    raise ActionRequired(f"{host} is refused: {why}, or {HOW_TO_TRUST}") from None
                raise Unavailable(f"cannot reach {host}: {why}") from None
            raise


def failure(origin: Origin, output: str) -> LoopengError:
    """Returns the error for a failed fetch: access was denied, or else the server is down."""
    url, output = hide_login(origin.url), hide_login(output)
    if not _DENIED.search(output):
        return Unavailable(f"cannot reach {url} ({output}); check its address")
    if origin.is_trusted:
        return ActionRequired(f"cannot read {url} ({output}); check its address and credentials")
    return ActionRequired(
        f"cannot read {url} anonymously ({output}); if it is private, {HOW_TO_TRUST}"
    )


@contextlib.contextmanager
def error_context(what: str, key: str) -> Iterator[None]:
    """Adds to an error what was being fetched, and the value of `without` that skips it."""
    try:
        yield
    except ActionRequired as error:
        skip = f"If the loop does not need it, add `without: {key}` to its file"
        raise ActionRequired(f"{what}: {error}. {skip}") from None
    except Unavailable as error:
        raise Unavailable(f"{what}: {error}") from None
