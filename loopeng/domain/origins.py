"""Decides where a submodule or an LFS file is fetched from, and with which credentials.

Anyone who can commit can edit `.gitmodules` and `.lfsconfig`. That must not let them read what only
the worker's credentials or its network can reach.
"""

import posixpath
import re
from dataclasses import dataclass

from loopeng.domain.errors import ActionRequired
from loopeng.domain.fleet import Fleet, Repo, UnlistedRepo, is_path
from loopeng.domain.forge import ForgeEntry

HOW_TO_TRUST = (
    "list it under `submodules` in the fleet file, or add it there as a repository with the "
    "same `owner`"
)
_URL = re.compile(
    r"(?P<scheme>https?|ssh|git\+ssh|ssh\+git|git)://(?:\w[^/]*@)?"
    r"(?P<host>\w[\w.-]*|\[[0-9a-fA-F:.]+\])(?::(?P<port>\d*))?(?P<path>/.*)?"
)
_SCP_LIKE = re.compile(r"(?:\w[^/:]*@)?(?P<host>\w[\w.-]*):(?![:-]|//)(?P<path>.+)")
_CONTROL = re.compile(r"(?i)[\x00-\x1f\x7f]|%0[0ad]")


@dataclass(frozen=True)
class Origin:
    url: str
    is_trusted: bool  # the worker's credentials and local paths may be used
    forge: ForgeEntry | None = None  # whose token to use
    hosts: tuple[str, ...] = ()  # if it is not trusted: those that may be at a private address

    @property
    def cache_key(self) -> tuple[object, ...]:
        """A cache is shared only by repositories that could each have fetched it themselves."""
        return self.url, self.is_trusted, sorted(self.hosts), self.forge and self.forge.variables


def is_http(url: str) -> bool:
    return url.startswith(("http://", "https://"))


def hide_login(text: str) -> str:
    return re.sub(r"(https?://)[^/\s]*@", r"\1", text)


def resolve(url: str, parent: str) -> str:
    """Returns a submodule's URL. One that starts with `./` or `../` is relative to `parent`."""
    if not url.startswith(("./", "../")):
        return url
    base, separator = parent.removesuffix("/"), "/"
    while url.startswith(("./", "../")):
        step, _, url = url.partition("/")
        if step == "..":
            if "/" in base:
                base = base.rpartition("/")[0]
            elif ":" in base:
                base, separator = base.rpartition(":")[0], ":"
            else:
                raise ActionRequired(f"its URL has too many `../` for {hide_login(parent)}; fix it")
    return base + separator + url.removesuffix("/")


def own_origin(repo: Repo) -> Origin:
    return Origin(repo.url, is_trusted=True, forge=repo.forge)


def origin_for(url: str, repo: Repo, fleet: Fleet) -> Origin:
    """Returns how `repo` may fetch a URL that its own files name, or refuses."""
    if not (wanted := _identity(url)):
        raise ActionRequired(
            f"{hide_login(url)!r} is not a valid URL; use an http(s), SSH or git URL, an absolute "
            "path, or one that starts with `../`"
        )
    # The operator's own URL is fetched. The repository's text only selects it from a list.
    team = (one for one in fleet.repos.values() if repo.owner and one.owner == repo.owner)
    listed = (_with_own_token(one, repo) for one in repo.submodules or ())
    for origin in (own_origin(repo), *map(own_origin, team), *listed):
        if _identity(origin.url) == wanted:
            return origin
    if isinstance(repo, UnlistedRepo):
        return Origin(url, is_trusted=True)
    if not is_http(url):
        raise ActionRequired(
            f"{url} is not an http(s) URL, so it cannot be fetched anonymously; {HOW_TO_TRUST}"
        )
    return Origin(url, is_trusted=False, hosts=repo.hosts or ())


def host_of(url: str) -> str:
    """Returns the host of a repository, with a port that is not the usual one of HTTP(S)."""
    host = identity[0] if (identity := _identity(url)) else ""
    return host.removesuffix(":") or "local"


def _with_own_token(url: str, repo: Repo) -> Origin:
    """A repository's token is sent only to the server that the repository is on."""
    if repo.forge and is_http(url) and url.split("/")[:3] == repo.url.split("/")[:3]:
        return Origin(url, is_trusted=True, forge=repo.forge.model_copy(update={"repo": None}))
    return Origin(url, is_trusted=True)


def _identity(url: str) -> tuple[str, str] | None:
    """The host and path, which are the same over SSH and HTTPS. None if the URL is not safe."""
    url = url.removeprefix("file://")
    if _CONTROL.search(url):
        return None
    if is_path(url):
        return ("", posixpath.normpath(url).removesuffix(".git")) if url.startswith("/") else None
    if not (found := _URL.fullmatch(url) or _SCP_LIKE.fullmatch(url)):
        return None
    port = found["port"] if is_http(url) and found["port"] not in (None, "80", "443") else ""
    return f"{found['host'].lower()}:{port}", (found["path"] or "").strip("/").removesuffix(".git")
