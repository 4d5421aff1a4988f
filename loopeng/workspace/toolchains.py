"""What the programs on the worker's PATH need to see in order to run."""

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
# Beside `bin` or `shims`, one of these marks the folder above as an installation.
_INSTALL_MARKERS = ("pyvenv.cfg", "lib", "libexec", "installs")
# Version managers look in the user's home, and a command's home is not the user's.
_MANAGERS = {"RUSTUP_HOME": ".rustup", "PYENV_ROOT": ".pyenv"}
_CHOICES = ("PYENV_VERSION", "RUSTUP_TOOLCHAIN", "JAVA_HOME", "GOROOT")
# Many tools bring their own authorities, and heed the system's only if one of these says so.
_CERTIFICATES = (
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "PIP_CERT"),
    *("NODE_EXTRA_CA_CERTS", "GIT_SSL_CAINFO", "CARGO_HTTP_CAINFO"),
)


@dataclass(frozen=True)
class Toolchains:
    folders: tuple[Path, ...]  # outside the system's own
    variables: Mapping[str, str]

    @classmethod
    def on_path(cls, environ: Mapping[str, str]) -> "Toolchains":
        home = Path(environ.get("HOME") or Path.home()).resolve()
        path = [entry for entry in os.get_exec_path(environ) if Path(entry).is_absolute()]
        variables = {name: environ[name] for name in _CHOICES if name in environ}
        variables |= {
            name: environ[name] for name in _CERTIFICATES if _is_system_path(environ.get(name))
        }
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
        # A venv's python, and what pipx and uv install, are links into other installations.
        if not any(folder.is_relative_to(system) for system in SYSTEM if system.name != "opt"):
            links = (program for program in folder.glob("*") if program.is_symlink())
            pending += {Path(os.path.normpath(folder / link.readlink())).parent for link in links}
    return frozenset(needed)


def _outermost_node_modules(folder: Path) -> Path | None:
    """A program of npm's loads the rest of its package, and the packages beside it."""
    return next((up for up in reversed(folder.parents) if up.name == "node_modules"), None)


def _is_system_path(path: str | None) -> bool:
    return any(Path(path or "").is_relative_to(system) for system in SYSTEM)


def _can_enter(folder: Path) -> bool:
    return os.access(folder, os.R_OK | os.X_OK) and folder.is_dir()


def _is_installation(folder: Path, home: Path) -> bool:
    def has(name: str) -> bool:
        return os.path.lexists(folder / name)

    # A checkout with bin and lib is someone's project, unless it is a version manager.
    is_project = has(".git") and not has("shims")
    return any(map(has, _INSTALL_MARKERS)) and not is_project and not _is_personal(folder, home)


def _is_personal(folder: Path, home: Path) -> bool:
    real = folder.resolve()
    return home.is_relative_to(real) or real in (home / ".local", Path("/tmp"))
