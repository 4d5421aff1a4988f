"""Chooses the network that each kind of command gets, from the loop file and the fleet file."""

from enum import Enum

from loopeng.domain.fleet import Repo, UnlistedRepo
from loopeng.domain.hosts import HostRules
from loopeng.domain.loop import Loop


class Direct(Enum):
    """A network that does not use the worker's proxy."""

    NONE = "none"  # only the sandbox's own loopback
    WORKERS = "the worker's"


Network = Direct | HostRules


def for_setup(loop: Loop, repo: Repo) -> Network:
    """The network for `setup` and `prepare`."""
    if repo.hosts is None and not repo.credentials:
        return Direct.WORKERS
    return _rules(None, loop, repo)


def for_work(loop: Loop, repo: Repo) -> Network:
    """The network for the maker, the gate, `only_if` and `items`."""
    allow = loop.allow
    has_list = bool(allow.hosts) or repo.hosts is not None
    if not allow.network:
        return _rules(allow.hosts, loop, repo) if has_list else Direct.NONE
    # On the worker's loopback, services would collide with those of other runs and of the worker.
    if has_list or repo.credentials or loop.services:
        return _rules(None, loop, repo)
    return Direct.WORKERS


def _rules(allowed: tuple[str, ...] | None, loop: Loop, repo: Repo) -> HostRules:
    credentials = repo.credentials or {}
    listed = loop.allow.hosts if isinstance(repo, UnlistedRepo) else repo.hosts or ()
    return HostRules(allowed, repo.hosts, (*listed, *credentials), credentials)
