"""Finds the folders and variables that the programs on the worker's PATH need in a sandbox."""

import os
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from loopeng.domain.errors import ActionRequired

SYSTEM = tuple(
    map(Path, ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/opt", "/nix/store"))
)
# A folder with `bin` or `shims` and one of these is an installation.
_MARKERS = ("pyvenv.cfg", "lib", "libexec", "installs")
# Version managers look in the user's home, but a command has a different home.
_MANAGERS = {"RUSTUP_HOME": ".rustup", "PYENV_ROOT": ".pyenv"}
_CHOICES = ("PYENV_VERSION", "RUSTUP_TOOLCHAIN", "JAVA_HOME", "GOROOT")
# Many tools have their own CA certificates, and use others only if one of these is set.
_CERTIFICATES = (
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "PIP_CERT"),
    *("NODE_EXTRA_CA_CERTS", "GIT_SSL_CAINFO", "CARGO_HTTP_CAINFO"),
)


@dataclass(frozen=True)
class Toolchains:
    folders: tuple[Path, ...]  # those outside `SYSTEM`
    variables: Mapping[str, str]

    @classmethod
    def on_path(cls, environ: Mapping[str, str]) -> "Toolchains":
        home = Path(environ.get("HOME") or Path.home()).resolve()
        path = [entry for entry in os.get_exec_path(environ) if Path(entry).is_absolute()]
        variables = {name: environ[name] for name in _CHOICES if name in environ}
        variables |= {key: environ[key] for key in _CERTIFICATES if _in_system(environ.get(key))}
        variables["PATH"] = os.pathsep.join(path)
        found = {folder for entry in path for folder in _needed_by(Path(entry), home)}
        for name, default in _MANAGERS.items():
            if _can_enter(root := Path(environ.get(name, home / default))):
                variables[name] = str(root)
                found.add(root)
        folders: list[Path] = []
        for folder in sorted(found):
            if not any(folder.is_relative_to(outer) for outer in (*SYSTEM, *folders)):
                folders.append(folder)
        return cls(tuple(folders), variables)

    def find(self, program: str) -> str:
        if found := shutil.which(program, path=self.variables["PATH"]):
            return found
        raise ActionRequired(f"{program} is not on PATH")


@cache
def _needed_by(entry: Path, home: Path) -> frozenset[Path]:
    pending, seen, needed = [entry], set(), set()
    while pending:
        folder = pending.pop()
        if folder in seen or not _can_enter(folder) or _is_personal(folder, home):
            continue
        seen.add(folder)
        is_part = folder.name in ("bin", "sbin", "shims") and _is_installation(folder.parent, home)
        needed.add(_outermost_node_modules(folder) or (folder.parent if is_part else folder))
        pending.append(folder.resolve())
        # A venv's python, and programs from pipx and uv, are symlinks into other installations.
        if not any(folder.is_relative_to(system) for system in SYSTEM if system.name != "opt"):
            links = (program for program in folder.glob("*") if program.is_symlink())
            pending += {Path(os.path.normpath(folder / link.readlink())).parent for link in links}
    return frozenset(needed)


def _outermost_node_modules(folder: Path) -> Path | None:
    """Returns the enclosing node_modules, if any. An npm program loads other packages there."""
    return next((up for up in reversed(folder.parents) if up.name == "node_modules"), None)


def _in_system(path: str | None) -> bool:
    return any(Path(path or "").is_relative_to(system) for system in SYSTEM)


def _can_enter(folder: Path) -> bool:
    return os.access(folder, os.R_OK | os.X_OK) and folder.is_dir()


def _is_installation(folder: Path, home: Path) -> bool:
    names = {name for name in (*_MARKERS, ".git", "shims") if os.path.lexists(folder / name)}
    # A git checkout with bin and lib is someone's project, unless it is a version manager.
    is_project = ".git" in names and "shims" not in names
    return not (names.isdisjoint(_MARKERS) or is_project or _is_personal(folder, home))


def _is_personal(folder: Path, home: Path) -> bool:
    real = folder.resolve()
    return home.is_relative_to(real) or real in (home / ".local", Path("/tmp"))
