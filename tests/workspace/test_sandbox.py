"""The same rules, tested on every real sandbox. Each test probes only what it has set up."""

import contextlib
import json
import os
import select
import shlex
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from loopeng.workspace import files
from loopeng.workspace.staging import folder_lock
from tests.support.commands import PROGRAM, processes_with
from tests.support.programs import ROOT, need
from tests.support.repos import FIX, Repository
from tests.support.servers import unprivileged
from tests.support.waiting import eventually

PROBE = {"agent": "probe", "model": "uncalled"}
UNCALLED = {"uncalled": {"model": "anthropic/claude-haiku-4-5", "api_base": "http://127.0.0.1:0"}}


@contextlib.contextmanager
def another_run(home):
    with files.try_lock(folder_lock(home / "work/other")):
        (home / "work/other/box/tree").mkdir(parents=True)
        (home / "work/other/box/tree/answer").touch()
        yield
        files.remove(home / "work/other")


def print_successes(tries):
    return "; ".join(
        f"({command}) >/dev/null 2>&1 && echo {name}" for name, command in tries.items()
    )


def access_probes(home, private, worker):
    mirror = "$(head -n 1 .git/objects/info/alternates)"
    return print_successes(
        {
            "variable": f"env | grep WORKERS_OWN || grep WORKERS_OWN /proc/{worker}/environ",
            "database": f"cat {home}/loopeng.db",
            "private-file": f"cat {private}",
            "other-run": f"cat {home}/work/other/box/tree/answer || ls {home}/work/other",
            "services-git": "cat ../../git/config",
            "mirror": f"touch {mirror}/x",
            "home": f"cd {home} && test -e loopeng.db && touch x",
            "beside-it": "test -e ../../index && touch ../x",
            "signal": f"kill -CONT {worker}",
            "limit": f"prlimit --pid {worker} --core=0",
            "own-files": f"touch ~/x $TMPDIR/x && cat answer && ls {mirror}",
        }
    )


def test_a_command_reaches_its_own_files_and_nothing_of_the_workers(
    sandbox_entry, start, repo, fleet, home, monkeypatch
):
    monkeypatch.setenv("WORKERS_OWN", "1")
    worker = start("web", "--port", 0, "--json")  # a process of the service's, with its variables
    worker.started()
    repo.add_loop(
        level="L1", gate=None, maker=access_probes(home, repo.path / "answer", worker.child.pid)
    )
    with another_run(home):
        [run] = start("run", "fix", "--fleet", fleet(sandbox_entry), "--json").wait().objects
    assert (run["report"], run["sandbox"]) == ("own-files", os.environ["LOOPENG_SANDBOX"])


@pytest.mark.parametrize("call", ["mount", "unshare"])
def test_the_worker_is_also_protected_with_fewer_namespaces(
    start_with_blocked_syscall, call, start, repo, home, monkeypatch
):
    monkeypatch.setenv("WORKERS_OWN", "1")
    worker = start("web", "--port", 0, "--json")
    worker.started()
    tries = access_probes(home, repo.path / "answer", worker.child.pid)
    repo.add_loop(level="L1", gate=None, maker=tries)
    with another_run(home):
        [run] = start_with_blocked_syscall(call, "run", "fix").wait().objects
    assert run["report"] == "own-files"


def test_without_a_sandbox_each_of_those_tries_works(output_of, repo, home, start, monkeypatch):
    monkeypatch.setenv("LOOPENG_SANDBOX", "none")
    monkeypatch.setenv("WORKERS_OWN", "1")
    tries = access_probes(home, repo.path / "answer", start("web", "--port", 0).child.pid)
    with another_run(home):
        worked = output_of(tries).split()
    assert len(worked) == 11, worked


def test_a_worker_that_is_not_root_is_also_protected(each_real_sandbox):
    """The worker is nobody, and owns all that its command tries to reach."""
    with tempfile.TemporaryDirectory(prefix="loopeng-test-") as name:
        folder = Path(name)
        shop, home = Repository(folder / "shop"), folder / "home"
        tries = access_probes(home, shop.path / "answer", "$WORKER")
        shop.add_loop(level="L1", gate=None, maker=tries, files={"answer": ""})
        shop.write({"../home/work/other/box/tree/answer": ""})
        fleet = '{repos: {shop: {url: shop, vars: {WORKER: "%s"}}}}'
        script = (
            f"printf '{fleet}' $$ > fleet.yml; exec {PROGRAM} run shop/fix --fleet fleet.yml --json"
        )
        env = os.environ | {"HOME": name, "LOOPENG_HOME": str(home), "WORKERS_OWN": "1"}
        done = subprocess.run(
            as_ordinary_user(folder, script), cwd=folder, env=env, capture_output=True
        )
    assert done.returncode == 0, done
    assert json.loads(done.stdout)["report"] == "own-files"


def as_ordinary_user(folder, script):
    """Python may live in root's home, so that user is given a view in which it can be entered."""
    if os.geteuid() != 0:
        return ["sh", "-c", script]
    subprocess.run(["chown", "-R", "nobody", folder], check=True)
    steps = []
    for number, needed in enumerate({Path(sys.base_prefix), ROOT}):
        for closed in [above for above in needed.parents if not above.stat().st_mode & 1][-1:]:
            held = folder / f"held{number}"
            steps += [
                f"mkdir {held}",
                f"mount --bind {needed} {held}",
                f"mount -t tmpfs -o mode=755 none {closed}",
            ]
            steps += [f"mkdir -p {needed}", f"mount --bind {held} {needed}"]
    steps.append(f"exec {shlex.join(unprivileged('sh', '-c', script))}")
    return ["unshare", "--mount", "sh", "-ec", "; ".join(steps)]


@pytest.mark.parametrize("network", [False, True])
def test_the_database_and_redis_are_out_of_reach_without_the_network(
    sandbox_entry, output_of, postgres_server, redis, network
):
    with socket.socket(type=socket.SOCK_DGRAM) as own:
        own.bind(("127.0.0.1", 0))
        own.setblocking(False)
        ports = {
            "postgres": f"tcp/127.0.0.1/{postgres_server.port}",
            "redis": f"tcp/127.0.0.1/{redis.port}",
        }
        tries = print_successes(
            {name: f"bash -c ': > /dev/{port}'" for name, port in ports.items()}
        )
        datagram = f"bash -c 'echo > /dev/udp/127.0.0.1/{own.getsockname()[1]}' 2>/dev/null"
        assert (
            output_of(f"{tries}; {datagram}", sandbox_entry, allow={"network": network}).split()
            == list(ports) * network
        )
        if not network:
            with pytest.raises(BlockingIOError):
                own.recv(1)


def through_the_proxy_port(other):
    """An agent that connects to its proxy, and to a server of the test's own."""
    tries = {
        "proxy": "bash -c 'exec 3<> /dev/tcp/127.0.0.1/${LOOPENG_PROXY##*:}; "
        'printf "POST /v1/messages HTTP/1.1\\r\\n\\r\\n" >&3; grep 401 <&3\'',
        "other": f"bash -c ': > /dev/tcp/127.0.0.1/{other}'",
    }
    datagram = "bash -c 'echo > /dev/udp/127.0.0.1/%d' 2>/dev/null"
    return {"run": f"true; {datagram % other}; {print_successes(tries)}", "format": "messages"}


@pytest.fixture
def probe(loopeng, repo, fleet):
    """Runs the probing agent, and returns what it could reach."""

    def probe(shop=None, **keys):
        with (
            socket.create_server(("127.0.0.1", 0)) as other,
            socket.socket(type=socket.SOCK_DGRAM) as udp,
        ):
            udp.bind(other.getsockname())
            agents = {"probe": through_the_proxy_port(other.getsockname()[1])}
            repo.add_loop(level="L1", gate=None, maker=PROBE, **keys)
            file = fleet(shop, agents=agents, models=UNCALLED)
            reached = loopeng.run("fix", "--fleet", file, expect="reported")["report"].split()
            return reached + ["udp"] * len(select.select([udp], [], [], 0)[0])

    return probe


def test_an_agent_with_no_network_reaches_its_proxy_and_nothing_else(sandbox_entry, probe):
    assert probe(sandbox_entry) == ["proxy"]
    assert probe(sandbox_entry, allow={"network": True}) == ["proxy", "other", "udp"]


def test_without_a_sandbox_an_agent_reaches_its_proxy_and_the_rest(probe, monkeypatch):
    monkeypatch.setenv("LOOPENG_SANDBOX", "none")
    assert probe() == ["proxy", "other", "udp"]


def test_an_ordinary_user_gets_a_proxy_port_too(each_real_sandbox):
    with (
        tempfile.TemporaryDirectory(prefix="loopeng-test-") as name,
        socket.create_server(("127.0.0.1", 0)) as other,
    ):
        folder = Path(name)
        knocking = through_the_proxy_port(other.getsockname()[1])["run"]
        script = shlex.join(
            [sys.executable, "-P", f"{ROOT}/tests/support/behind_a_port.py", knocking]
        )
        argv, env = as_ordinary_user(folder, script), os.environ | {"HOME": name}
        done = subprocess.run(argv, cwd=folder, env=env, capture_output=True, text=True)
    assert done.stdout == "proxy\n", done


def test_landlock_with_no_namespaces_admits_no_socket_that_its_port_rules_miss(
    start_with_blocked_syscall, repo, fleet, python
):
    with socket.create_server(("127.0.0.1", 0)) as other:
        tries = {
            "tcp": "socket()",
            "listen": "socket().listen()",
            "fast-open": f"socket().sendto(b'x', MSG_FASTOPEN, {other.getsockname()})",
            "multipath": "socket(proto=IPPROTO_MPTCP)",
        }
        python = {
            name: f'python -ISc "from socket import *; {code}"' for name, code in tries.items()
        }
        agents = {"probe": {"run": f"true; {print_successes(python)}", "format": "messages"}}
        repo.add_loop(level="L1", gate=None, maker=PROBE)
        file = fleet(agents=agents, models=UNCALLED)
        [run] = start_with_blocked_syscall("unshare", "run", "fix", "--fleet", file).wait().objects
        assert run["report"] == "tcp"


def test_with_no_namespaces_an_agent_reaches_only_its_proxy(
    start_with_blocked_syscall, repo, fleet
):
    with socket.create_server(("127.0.0.1", 0)) as other:
        agents = {"probe": through_the_proxy_port(other.getsockname()[1])}
        repo.add_loop(level="L1", gate=None, maker=PROBE)
        file = fleet(agents=agents, models=UNCALLED)
        [run] = start_with_blocked_syscall("unshare", "run", "fix", "--fleet", file).wait().objects
        assert run["report"] == "proxy"


def test_the_fleet_file_can_grant_a_path_to_read(sandbox_entry, output_of, tmp_path):
    (tmp_path / "data").mkdir()
    tries = print_successes({"read": f"ls {tmp_path}/data", "write": f"touch {tmp_path}/data/x"})
    assert output_of(tries, sandbox_entry | {"readable": [f"{tmp_path}/data"]}) == "read"


def test_a_command_is_held_to_its_limits_and_the_run_goes_on(
    sandbox_entry, loopeng, repo, fleet, long_sleep
):
    sleep, mark = long_sleep
    gate = {
        "memory": f"bash -c 'printf -v held %150000000s; {sleep}; echo $held'",
        "processes": f"n=0; while test $((n += 1)) -lt 80; do {sleep} & done; wait",
        "file": "head -c 3000000 /dev/zero > big",
        "modest": "head -c 1000000 /dev/zero > small",
    }
    repo.add_loop(gate=gate, only_if={"fails": "modest"})
    limits = {"memory": "100MB", "processes": 40, "file": "2MB"}
    run = loopeng.run("fix", "--fleet", fleet(sandbox_entry | {"limits": limits}), expect="idle")
    assert [check["passed"] for check in run["checks"]] == [False, False, False, True]
    assert not processes_with(mark)


def test_a_process_that_detaches_ends_with_the_attempt_or_the_worker(
    sandbox_entry, loopeng, repo, fleet, start, home, long_sleep
):
    sleep, mark = long_sleep
    repo.add_loop(maker=f"setsid -f {sleep}; {FIX}")
    loopeng.run("fix", "--fleet", fleet(sandbox_entry), "--dry-run", expect="reported")
    assert not processes_with(mark)
    repo.add_loop(maker=f"setsid -f {sleep}; {sleep}")
    running = start("run", "fix", "--fleet", fleet(sandbox_entry))
    eventually(lambda: len(processes_with(f"sleep\0{mark}")) == 2)
    running.stop(signal.SIGKILL)
    eventually(lambda: not processes_with(mark))
    eventually(
        lambda: not sandbox_entry or not subprocess.check_output(["podman", "ps", "-aq"]), every=0.3
    )
    subprocess.run(["rm", "-r", home / "work"], check=True)


def test_the_toolchains_on_the_path_work_with_no_setting(output_of, monkeypatch, each_real_sandbox):
    tools = {name: need(name) for name in ("node", "cargo")}
    monkeypatch.setenv(
        "PATH",
        ":".join([f"{sys.prefix}/bin", *(str(t.parent) for t in tools.values())]),
        prepend=":",
    )
    tries = {
        "venv": "python -c 'import pytest, multiprocessing; multiprocessing.Lock()'",
        "base": f"{sys.base_prefix}/bin/python3 -m venv --without-pip ~/new",
        "node": 'node -e \'require("child_process").execSync("true")\'',
        "cargo": "cargo new ~/hello && cd ~/hello && cargo run --offline",
    }
    assert output_of(print_successes(tries)).split() == list(tries)


def test_a_package_that_npm_installed_into_a_folder_runs(
    output_of, repo, tmp_path, monkeypatch, each_real_sandbox
):
    program = f"#!{need('node').resolve()}\nconsole.log(require('../dist') + require('helper'))"
    modules = "../tools/node_modules"
    repo.write(
        {
            f"{modules}/tool/bin/tool.js": program,
            f"{modules}/tool/dist/index.js": "module.exports = 'it '",
            f"{modules}/helper/index.js": "module.exports = 'runs'",
            f"{modules}/.bin/tool": Path("../tool/bin/tool.js"),
        }
    )
    monkeypatch.setenv("PATH", f"{tmp_path}/tools/node_modules/.bin", prepend=":")
    assert output_of("tool") == "it runs"


def test_auto_picks_by_trying(loopeng, repo, tmp_path, monkeypatch):
    repo.add_loop(level="L1")
    repo.write(
        {"../start_with_blocked_syscall/bwrap": "#!/bin/sh\necho no namespaces here; exit 1"}
    )
    monkeypatch.setenv("PATH", f"{tmp_path}/start_with_blocked_syscall", prepend=":")
    monkeypatch.setenv("LOOPENG_SANDBOX", "auto")
    assert loopeng.run(expect="reported")["sandbox"] == "landlock"
    for asked, status, why in (
        ("bubblewrap", 1, "no namespaces here"),
        ("container", 1, "no `image`"),
        ("jail", 2, "is not a sandbox"),
    ):
        monkeypatch.setenv("LOOPENG_SANDBOX", asked)
        assert why in loopeng("run", "fix").refusal(status)
