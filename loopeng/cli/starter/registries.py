"""Finds the hosts that a project's package managers need in order to update their lock files."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from loopeng.cli.starter import services
from loopeng.cli.starter.folder import Folder, Table
from loopeng.domain.hosts import Host
from loopeng.workspace import process
from loopeng.workspace.deadline import Deadline

_URL = r"""["']?(?:\w+\+)?(https?://[^\s"',]+)"""
_NPM_SETTING = r"""^[ \t]*"?(?:@[\w.-]+:)?registry"?[ \t=]+"""
_PIP_OPTION = r"(?:^|[ \t])(?:-i|-f|--(?:extra-)?index-url|--find-links)[ \t=]*"
# The text before a download URL. Lock files also have other URLs, such as home pages.
_BEFORE_URL = {
    ("/uv.lock", "/poetry.lock", "/pdm.lock"): r"(?:^|[{,] ?)(?:registry|url|git) = ",
    ("/*requirements*.txt", "/requirements/*.txt"): _PIP_OPTION,
    ("/pip.conf", "/pip.ini"): r"^(?:(?:extra-)?index[-_]url *[=:] *|find[-_]links *[=:] *|[ \t]+)",
    ("/package-lock.json", "/npm-shrinkwrap.json"): r'"resolved": *',
    ("/pnpm-lock.yaml",): r"\b(?:tarball|repo): ",
    ("/yarn.lock",): r'^ +(?:resolved |resolution: "@?[^@\s]+@)',
    ("/.npmrc", "/.yarnrc", "/pnpm-workspace.yaml"): rf"(?:{_NPM_SETTING}|^registry: *)",
    ("/.yarnrc.yml",): r"^ *npmRegistryServer: *",
    # Not `registry+`: cargo names its default registry by a git URL that it no longer fetches.
    ("/Cargo.lock",): r'^source = (?="(?:sparse|git)\+)',
    ("/.cargo/config.toml", "/.cargo/config"): r"^[^#\n]*?\b(?:index|registry) *= *",
}
_LOGINS = {  # settings that give a host a token, or say that it needs one
    ".npmrc": r"^[ \t]*//([^/\s]+)/\S*:_(?:auth|password)",
    ".yarnrc.yml": r"""^ *["']?(?:https?:)?//([^/\s"']+?)(?:/\S*)?["']?:\n +npmA(?:uth|lways)""",
}
_CONFIG_COMMANDS = {  # each prints the configured registry, and uses no network
    "npm": [("config", "get", "registry")],
    "pnpm": [("config", "get", "registry")],
    "yarn": [("config", "get", "registry"), ("config", "get", "npmRegistryServer")],
    "go": [("env", "GOPROXY", "GOSUMDB")],
}
_OFFLINE = {
    "COREPACK_ENABLE_NETWORK": "0",
    "GOTOOLCHAIN": "local",
    "npm_config_update_notifier": "false",
}
_TIMEOUT_SECONDS = 20
_HOST: TypeAdapter[str] = TypeAdapter(Host)


@dataclass(frozen=True)
class Registries:
    hosts: tuple[str, ...]
    sources: tuple[str, ...]  # the files and the tools that named them
    with_login: tuple[str, ...]  # the hosts that seem to need a password
    unknown: tuple[str, ...]  # the tools whose main registry was not found
    why_disabled: str | None  # why the hosts are commented out, if they are

    @property
    def advice(self) -> Iterator[str]:
        if self.why_disabled:
            yield f"`allow.hosts` is commented out, because {self.why_disabled}."
        for tool in self.unknown:
            yield (
                f"No file names {tool}'s registry: add the hosts of its index and its downloads "
                "to `allow.hosts`."
            )
        for host in self.with_login:
            yield f"{host} seems to need a password: add it to `credentials` in the fleet file."


def find(folder: Folder, tools: Sequence[str]) -> Registries:
    urls = {
        name: re.findall(before + _URL, folder.text(name), re.M)
        for patterns, before in _BEFORE_URL.items()
        for name in folder.find(*patterns)
    }
    indexes = {name: list(_indexes(folder, name)) for name in ("pyproject.toml", "uv.toml")}
    urls |= {name: [one["url"].text or one.text for one in indexes[name]] for name in indexes}
    unknown = []
    for tool in (tool for tool in tools if not _names_main_registry(folder, tool, urls)):
        urls[f"{tool}'s settings on this machine"] = answer = _configured_registry(tool)
        unknown += [] if answer else [tool]
    found = {source: set(filter(None, map(host_of, listed))) for source, listed in urls.items()}
    hosts = {host for some in found.values() for host in some}
    logins = [
        *(url for listed in urls.values() for url in listed if re.match(r"\S+?//[^/]*@", url)),
        *(one["url"].text for some in indexes.values() for one in some if _wants_login(one)),
        *(
            f"https://{host}"
            for name, pattern in _LOGINS.items()
            for host in re.findall(pattern, folder.text(name), re.M)
        ),
    ]
    return Registries(
        tuple(sorted(hosts)),
        tuple(source for source in found if found[source]),
        tuple(sorted(hosts.intersection(map(host_of, logins)))),
        tuple(unknown),
        services.why_no_loopback() if hosts else None,
    )


def host_of(url: str) -> str | None:
    """Returns the entry of `allow.hosts` for an HTTP URL. It holds no part of the URL's login."""
    if not (parts := re.match(r"(https?)://([^/]*)(.*)", url)):
        return None
    host = re.split("[?#]", parts[2].rpartition("@")[2])[0]
    # If a password has a `/` that is not escaped, what looks like the host is its first part.
    if "*" in host or (re.search("[^/]@", parts[3]) and not re.match(r"[^:]*\.|localhost", host)):
        return None
    try:
        return _HOST.validate_python(host.removesuffix(":443" if parts[1] == "https" else ":80"))
    except ValidationError:
        return None


def _indexes(folder: Folder, name: str) -> Iterator[Table]:
    """Yields each index of a Python project: a URL, or a table that has one."""
    settings = folder.manifest(name)
    tools = settings["tool"]
    for uv in (settings, tools["uv"]):
        yield uv["index-url"]
        for key in ("index", "extra-index-url", "find-links"):
            yield from uv[key].members
    yield from (*tools["poetry"]["source"].members, *tools["pdm"]["source"].members)


def _wants_login(index: Table) -> bool:
    return index["authenticate"].text == "always" or bool(index["username"])


def _names_main_registry(folder: Folder, tool: str, urls: dict[str, list[str]]) -> bool:
    """Whether the files name the tool's main registry, and not only extra ones."""
    if tool == "uv":
        return any(any(urls.get(name, ())) for name in ("uv.lock", "uv.toml", "pyproject.toml"))
    if tool == "poetry":  # a package from its default index has no source in the lock file
        lock = folder.text("poetry.lock")
        has_sources = lock.count("[[package]]") <= lock.count("[package.source]")
        return has_sources and any((*urls.get("poetry.lock", ()), *urls["pyproject.toml"]))
    if tool == "cargo":
        return folder.mentions(r"^ *replace-with *=", ".cargo/config.toml", ".cargo/config")
    if tool == "go":
        return False
    settings = (".npmrc", ".yarnrc", ".yarnrc.yml", "pnpm-workspace.yaml")
    main = rf"""^(?:[ \t]*"?registry"?|npmRegistryServer)[ \t=:]+{_URL}"""
    locked = (url for name in urls if "lock" in name or "shrinkwrap" in name for url in urls[name])
    # A registry's tarballs are at NAME/-/FILE, and a scope may have a registry of its own.
    unscoped = (url for url in locked if "/-/" in url and not re.search("/(@|%40)", url))
    return any(map(host_of, (*re.findall(main, folder.text(*settings), re.M), *unscoped)))


def _configured_registry(tool: str) -> list[str]:
    """Returns the URLs of the registry that a tool is configured to use on this machine."""
    program = shutil.which(tool)
    # Run outside the project, whose settings can make Yarn or pnpm run another program.
    with tempfile.TemporaryDirectory() as empty:
        for arguments in _CONFIG_COMMANDS.get(tool, ()) if program else ():
            done = process.run(
                [str(program), *arguments],
                Deadline(),
                cwd=Path(empty),
                env=os.environ | _OFFLINE,
                timeout=_TIMEOUT_SECONDS,
                keep_stderr_apart=True,
            )
            answer = done.stdout.text if done.status == 0 else ""
            urls = re.findall(r"https?://[^\s,|]+", answer)
            # GOSUMDB is a host's name, which a key may follow.
            names = re.findall(r"(?m)^([\w-]+\.[\w.-]+)(?:\+\S+)?$", answer)
            urls += [f"https://{name}" for name in names]
            if any(map(host_of, urls)):
                return urls
    return []
