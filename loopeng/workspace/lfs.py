"""Finds a commit's Git LFS files, and fetches their content into a cache."""

import hashlib
import os
import re
import shutil
import tempfile
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

from pydantic import BaseModel, ValidationError

from loopeng.domain.errors import ActionRequired
from loopeng.domain.origins import Origin, hide_login, is_http
from loopeng.domain.text import digest, some
from loopeng.workspace import files
from loopeng.workspace.deadline import Deadline
from loopeng.workspace.egress.upstream import client_context, trusted_authorities
from loopeng.workspace.fetcher import Fetcher, failure, git_directory_at, proxy_for
from loopeng.workspace.git import Git, error_text, split_records
from loopeng.workspace.mirror import fetch_lock, use_lock
from loopeng.workspace.staging import Staging
from loopeng.workspace.tree import Tree, read_blobs

SETTINGS = ".lfsconfig"
_ENDPOINT = "/info/lfs"
_MAX_POINTER_BYTES = 1024
_POINTER = re.compile(
    rb"version https://(?:git-lfs|hawser)\.github\.com/spec/v1\r?\n(?P<extension>ext-.*\n)*"
    rb"oid sha256:(?P<oid>[0-9a-f]{64})\r?\nsize (?P<size>[0-9]+)\s*"
)
_MEDIA_TYPE = "application/vnd.git-lfs+json"
_BATCH = 100
_MAX_REPLY_BYTES = 4 * 1024 * 1024
_READ_TIMEOUT_SECONDS = 30


@dataclass(frozen=True)
class Pointer:
    """What git stores in place of an LFS file."""

    oid: str  # the SHA-256 of the content
    size: int
    blob: str
    mode: str

    def matches(self, path: Path) -> bool:
        if path.is_symlink() or not path.is_file() or path.stat().st_size != self.size:
            return False
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest() == self.oid


@dataclass(frozen=True)
class LfsFile:
    pointer: Pointer
    cached: Path


def is_attributes(path: str) -> bool:
    return path.rpartition("/")[2] == ".gitattributes"


@lru_cache(maxsize=256)
def has_patterns(tree: Tree) -> bool:
    rules = (tree.text(path) for path in tree if is_attributes(path))
    return any(re.search(r"(?m)^[ \t]*[^#\s].*\sfilter=lfs\b", text) for text in rules)


def under_patterns(git: Git, index: Path, paths: Collection[str]) -> set[str]:
    """Returns the paths to which the `.gitattributes` files of that index give `filter=lfs`."""
    asked = os.fsencode("".join(f"{path}\0" for path in paths))
    options = ("--cached", "-z", "--stdin", "filter")
    answer = git("check-attr", *options, stdin=asked, GIT_INDEX_FILE=str(index))
    fields = split_records(answer)
    return {path for path, value in zip(fields[::3], fields[2::3], strict=True) if value == "lfs"}


@lru_cache(maxsize=32)
def pointers_in(tree: Tree) -> Mapping[str, Pointer]:
    """Returns the LFS pointers by path. Files committed with their real content are skipped."""
    if not has_patterns(tree):
        return {}
    small = tree.files_up_to(_MAX_POINTER_BYTES)
    with tempfile.TemporaryDirectory() as folder:
        tree.git("read-tree", tree.commit, GIT_INDEX_FILE=f"{folder}/index")
        paths = under_patterns(tree.git, Path(folder, "index"), small)
    blobs, pointers = read_blobs(tree.git, {small[path] for path in paths}), {}
    for path in sorted(paths):
        if found := _POINTER.fullmatch(blobs[small[path]]):
            if found["extension"]:
                raise ActionRequired(f"{path} needs an LFS extension, and loopeng runs none")
            mode, blob = tree.entry(path)
            pointers[path] = Pointer(found["oid"].decode(), int(found["size"]), blob, mode)
    return pointers


def fetch(tree: Tree, origin: Origin, fetcher: Fetcher, staging: Staging) -> dict[str, LfsFile]:
    """Returns the commit's LFS files by path. They stay cached while `staging` is open."""
    if not (pointers := pointers_in(tree)):
        return {}
    server = _server_of(tree, origin, fetcher)
    # Try a local repository's own LFS store first, to avoid a download.
    is_local = git_directory_at(origin.url) is not None
    servers = dict.fromkeys([_Server(origin), server] if is_local else [server])
    cache = fetcher.home / "lfs" / digest(*(one.origin.cache_key for one in servers))
    staging.hold(use_lock(cache))

    def missing() -> dict[str, Pointer]:
        return {path: one for path, one in pointers.items() if not _is_cached(one, cache)}

    if missing():
        with files.lock(fetch_lock(cache), staging.git.deadline):
            for one in servers:
                try:
                    _add_to(cache, missing(), one, tree, fetcher)
                except ActionRequired:
                    if one == server:
                        raise
    cache.touch()  # the least recently used cache is removed first
    return {path: LfsFile(pointer, cache / pointer.oid) for path, pointer in pointers.items()}


def _is_cached(pointer: Pointer, cache: Path) -> bool:
    """A damaged file counts as missing. Each is hashed only once, unless it changes."""
    path = cache / pointer.oid
    return path.exists() and _matches(pointer, path, path.stat().st_ctime_ns)


@lru_cache(maxsize=100_000)
def _matches(pointer: Pointer, path: Path, _changed_at: int) -> bool:
    return pointer.matches(path)


@dataclass(frozen=True)
class _Server:
    origin: Origin
    is_endpoint: bool = False  # the URL is that of the LFS API, and not of a repository

    @property
    def endpoint(self) -> str:
        url = self.origin.url.rstrip("/")
        return url if self.is_endpoint else f"{url.removesuffix('.git')}.git{_ENDPOINT}"


def _server_of(tree: Tree, origin: Origin, fetcher: Fetcher) -> _Server:
    settings = tree.settings(SETTINGS)
    if not (url := settings.get("lfs.url") or settings.get("remote.origin.lfsurl")):
        return _Server(origin)
    if (url := url.rstrip("/")).endswith(f".git{_ENDPOINT}"):
        return _Server(fetcher.origin_for(url.removesuffix(_ENDPOINT)))
    return _Server(named := fetcher.origin_for(url), is_endpoint=is_http(named.url))


def _add_to(
    cache: Path, wanted: Mapping[str, Pointer], server: _Server, tree: Tree, fetcher: Fetcher
) -> None:
    """Downloads the files, and moves each into the cache if it has the right hash."""
    if not wanted:
        return
    origin, deadline, draft = server.origin, tree.git.deadline, cache / "draft"
    files.remove(draft)  # left by a killed process
    draft.mkdir(parents=True)
    objects = {one.oid: one for one in wanted.values()}
    try:
        if origin.is_trusted:
            _run_git_lfs(objects.values(), server, tree, draft, fetcher)
        else:
            with proxy_for(origin, deadline) as proxy:
                _download_anonymously(objects, server, proxy, draft, deadline)
    finally:  # keep what did arrive, so that it is not downloaded again
        for path in list(draft.rglob("*")):
            if path.name in objects and objects[path.name].matches(path):
                path.rename(cache / path.name)
        files.remove(draft)
    if absent := [path for path, one in wanted.items() if not _is_cached(one, cache)]:
        is_local = git_directory_at(origin.url)
        remedy = "run `git lfs fetch` there" if is_local else "run `git lfs push --all`"
        problem = f"{hide_login(origin.url)} has no content with the right hash for {some(absent)}"
        raise ActionRequired(f"{problem}; {remedy}")


def _run_git_lfs(
    pointers: Collection[Pointer], server: _Server, tree: Tree, draft: Path, fetcher: Fetcher
) -> None:
    """Runs git-lfs on a commit of only these pointers, so it reads no repository settings."""
    if not shutil.which("git-lfs"):
        raise ActionRequired("git-lfs was not found on PATH; install it on the worker")
    origin, local = server.origin, git_directory_at(server.origin.url)
    login = fetcher.login(replace(origin, url=server.endpoint.removesuffix(_ENDPOINT)))
    git = Git(draft, tree.git.deadline, login)
    git.init_bare()
    (draft / "objects/info/alternates").write_bytes(os.fsencode(tree.git.directory / "objects"))
    listing = "".join(f"100644 blob {one.blob}\t{one.oid}\n" for one in pointers)
    commit = git.line("commit-tree", "-mPointers", git.line("mktree", stdin=listing.encode()))
    settings = {
        "remote.origin.url": local.absolute().as_uri() if local else origin.url,
        "lfs.storage": "lfs",  # inside `draft`, whatever the operator's config says
        "lfs.fetchrecentalways": "false",
        "lfs.transfer.maxretries": 2,
        **({"lfs.url": origin.url} if server.is_endpoint else {}),
        # A forge's token is for one repository's path, which git-lfs leaves out by default.
        **({"credential.useHttpPath": "true"} if login() else {}),
    }
    options = [word for key, value in settings.items() for word in ("-c", f"{key}={value}")]
    fetched = git.with_operator_settings(
        "-C", draft, *options, "lfs", "fetch", "--include=", "--exclude=", "origin", commit
    )
    # An error about one object starts with its id. The caller names the files that are missing.
    is_about_objects = re.search(
        r"(?m)^\[[0-9a-f]{64}\].*\[4(04|10)\]|(?i:expected OID)", fetched.stderr.text
    )
    if fetched.status != 0 and not local and not is_about_objects:
        raise failure(origin, error_text(fetched))


class _Action(BaseModel):
    href: str
    header: dict[str, str] | None = None


class _Object(BaseModel):
    oid: str
    actions: dict[str, _Action] | None = None


class _Reply(BaseModel):
    objects: list[_Object]


def _download_anonymously(
    pointers: Mapping[str, Pointer], server: _Server, proxy: str, draft: Path, deadline: Deadline
) -> None:
    """Writes each object that an untrusted server has to `draft`, named by its id.

    It uses the batch API of Git LFS. The git-lfs program bypasses its proxy for loopback addresses,
    so such a server could redirect it to the worker's own ports.
    """
    import httpx  # slow to import

    origin, url = server.origin, f"{server.endpoint}/objects/batch"
    client = httpx.Client(
        proxy=proxy,
        verify=client_context(trusted_authorities(os.environ)),
        trust_env=False,
        follow_redirects=True,
        timeout=_READ_TIMEOUT_SECONDS,
    )

    def save(request: httpx.Request, name: str, largest: int) -> Path:
        response = deadline.wait_for(lambda: client.send(request, stream=True))
        with (draft / name).open("wb") as file:
            if not response.is_success:
                raise failure(origin, f"it answered {response.status_code}")
            for chunk in response.iter_bytes():
                deadline.check()
                if file.tell() + len(chunk) > largest:
                    break
                file.write(chunk)
        response.close()
        return draft / name

    wanted = [{"oid": oid, "size": one.size} for oid, one in pointers.items()]
    headers = {"Accept": _MEDIA_TYPE, "Content-Type": _MEDIA_TYPE}
    try:
        for start in range(0, len(wanted), _BATCH):
            body = {"operation": "download", "objects": wanted[start : start + _BATCH]}
            request = client.build_request("POST", url, json=body, headers=headers)
            reply = save(request, "reply", _MAX_REPLY_BYTES).read_bytes()
            for one in _Reply.model_validate_json(reply).objects:
                if one.oid in pointers and (action := (one.actions or {}).get("download")):
                    request = client.build_request("GET", action.href, headers=action.header)
                    save(request, one.oid, pointers[one.oid].size)
    except (ValidationError, httpx.InvalidURL, UnicodeError):
        raise failure(origin, "its reply is not valid for Git LFS") from None
    except httpx.HTTPError as error:
        raise failure(origin, str(error) or type(error).__name__) from None
    finally:
        client.close()
