"""The commands of all runs together stay under the memory limit of the worker's cgroup."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from loopeng.workspace.sandbox import cgroup, memory_guard
from tests.support import images
from tests.support.commands import PROGRAM
from tests.support.programs import ROOT, need
from tests.support.repos import FIX

V1 = {"memory.limit_in_bytes": "1000\n", "memory.stat": "rss 1\ntotal_rss 500\ntotal_shmem 100\n"}
V2 = {"memory.max": "1000\n", "memory.stat": "anon 500\nfile 400\nshmem 90\npagetables 10\n"}
NO_LIMIT_V1 = V1 | {"memory.limit_in_bytes": "9223372036854771712\n"}
NO_LIMIT_V2 = V2 | {"memory.max": "max\n"}


@pytest.mark.parametrize(
    ("own", "root", "kind", "folders"),
    [
        ("0::/", "/", "cgroup2 cgroup2 rw", {".": V2}),
        ("0::/a.slice/b", "/", "cgroup2 cgroup2 rw", {"a.slice": V2, "a.slice/b": NO_LIMIT_V2}),
        ("4:memory:/pods/a\n0::/", "/pods/a", "cgroup cgroup rw,memory", {".": V1}),
        ("4:cpu,memory:/a", "/", "cgroup none rw,cpu,memory", {".": NO_LIMIT_V1, "a": V1}),
    ],
    ids=["v2 in a container", "v2 with a limit on the slice", "v1 in a container", "v1 on a host"],
)
def test_the_limit_is_found_and_cached_files_count_as_free(tmp_path, own, root, kind, folders):
    for folder, files in folders.items():
        (tmp_path / "fs" / folder).mkdir(parents=True, exist_ok=True)
        for name, text in files.items():
            (tmp_path / "fs" / folder / name).write_text(text)
    (tmp_path / "cgroup").write_text(f"{own}\n")
    mount = f"30 20 0:26 {root} {tmp_path}/fs rw shared:9 - {kind}"
    (tmp_path / "mountinfo").write_text(f"20 1 8:1 / / rw - ext4 /dev/sda1 rw\n{mount}\n")
    found = [group.memory() for group in cgroup.limiting_memory(tmp_path)]
    assert found == [cgroup.Memory(limit=1000, free=400)]


def holding(megabytes, then):
    """A command that takes memory 10 MB at a time, and then runs a line of Python."""
    code = f"import os, time; held = [b'x' * 10**7 for _ in range({megabytes // 10})]; {then}"
    return f'{sys.executable} -c "{code}"'


def test_a_worker_that_is_nearly_full_kills_a_large_command_and_spares_a_small_one(
    loopeng, repo, monkeypatch, tmp_path
):
    (tmp_path / "memory.max").write_text("1000000000\n")
    (tmp_path / "memory.stat").write_text("anon 950000000\n")
    guard = memory_guard.MemoryGuard([cgroup.Cgroup(tmp_path, cgroup.V2)])
    monkeypatch.setattr(memory_guard, "GUARD", guard)
    large = "bash -c 'printf -v held %80000000s; sleep 20; echo $held'"
    repo.add_loop(maker=[{"command": large}, {"command": f"sleep 0.3; {FIX}"}], attempts=2)
    run = loopeng.run(expect="proposed")
    assert "about to reach its memory limit of 1GB, and this took the most" in str(
        run["attempts"][0]
    )


@pytest.mark.slow
def test_the_largest_command_is_killed_before_the_kernel_kills_anything(
    loopeng, repo, fleet, start, engine, home, tmp_path
):
    """Each command is far below `limits.memory`, and fits in the container alone."""
    wait_for = "[time.sleep(0.05) for _ in iter(lambda: os.path.exists('{}'), True)]".format
    ready, done = tmp_path / "ready", tmp_path / "done"
    small = holding(200, f"open('{ready}', 'w'); {wait_for(done)}")
    large = f"until test -e {ready}; do sleep 0.05; done; {holding(500, 'time.sleep(10)')}"
    repo.add_loop("small", maker=f"{small} && {FIX}", attempts=1)
    repo.add_loop("large", maker=large, attempts=1)
    shared = {"/usr", "/bin", "/lib", "/lib64", sys.prefix, sys.base_prefix, ROOT}
    podman = [need("podman"), "run", "--rm", "--network=none", f"--name={tmp_path.name}"]
    podman += [
        "--memory=800m",
        "--memory-swap=800m",
        "--timeout=120",
        "--security-opt=label=disable",
    ]
    podman += [f"--volume={path}:{path}:ro" for path in shared if Path(path).exists()]
    podman += [f"--volume={tmp_path}:{tmp_path}", f"--env=LOOPENG_HOME={home}"]
    podman += ["--env=LOOPENG_SANDBOX=none", images.IMAGE, PROGRAM]
    env = os.environ | engine
    worker = start("up", "--json", "--port=0", "--fleet", fleet(), program=podman, env=env)
    try:
        worker.started()
        runs = {name: loopeng.json("trigger", name)[0] for name in ("small", "large")}
        reason = loopeng.finished(runs["large"])["reason"]
        done.touch()
        assert loopeng.finished(runs["small"])["outcome"] == "proposed"
        assert "the worker was about to reach its memory limit of 839MB" in reason
        assert worker.stop().status == 0
    finally:
        subprocess.run([podman[0], "rm", "--force", "--time=0", "--ignore", tmp_path.name], env=env)
