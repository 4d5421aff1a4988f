"""Reads the limits that cgroups set on this process's memory, and how much of each is free."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

_UNLIMITED = 2**62  # version 1 writes "no limit" as a number above this


@dataclass(frozen=True)
class _Version:
    limit_file: str
    # Keys of memory.stat for what the kernel cannot take back. Cached files are not among them.
    held: tuple[str, ...]


V1 = _Version("memory.limit_in_bytes", ("total_rss", "total_shmem"))
V2 = _Version("memory.max", ("anon", "shmem", "kernel_stack", "pagetables", "slab_unreclaimable"))


@dataclass(frozen=True)
class Memory:
    limit: int
    free: int


@dataclass(frozen=True)
class Cgroup:
    folder: Path
    version: _Version

    def memory(self) -> Memory | None:
        """Returns None if there is no limit. It is read each time, since a pod can be resized."""
        with contextlib.suppress(OSError, ValueError):  # version 2 writes "max"
            limit = int((self.folder / self.version.limit_file).read_text())
            if limit < _UNLIMITED:
                stat = dict(map(str.split, (self.folder / "memory.stat").read_text().splitlines()))
                return Memory(limit, limit - sum(int(stat.get(k, 0)) for k in self.version.held))
        return None


def limiting_memory(process: Path = Path("/proc/self")) -> list[Cgroup]:
    """Returns those of the process's cgroup and its visible parents that limit memory."""
    with contextlib.suppress(OSError):
        return [group for group in _with_parents(process) if group.memory()]
    return []


def _with_parents(process: Path) -> Iterator[Cgroup]:
    own: dict[_Version, Path] = {}
    for line in (process / "cgroup").read_text(errors="replace").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or "memory" in controllers.split(","):
            own[V1 if controllers else V2] = Path(path)
    for line in (process / "mountinfo").read_text(errors="replace").splitlines():
        _, _, _, root, mount_point, *_, kind, _, options = line.split(" ")
        if kind == "cgroup2" or (kind == "cgroup" and "memory" in options.split(",")):
            version = V2 if kind == "cgroup2" else V1
            # A container's mount may start at its own cgroup, and not at the top.
            if version in own and own[version].is_relative_to(root):
                below = own[version].relative_to(root)
                yield from (Cgroup(mount_point / one, version) for one in (below, *below.parents))
