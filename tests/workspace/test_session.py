"""One sandbox lasts for an attempt or a gate run, and gives tests what a laptop does."""

import os
import random
import shlex
from pathlib import Path

import pytest

from tests.support.commands import processes_with
from tests.support.models import DONE, bash
from tests.support.programs import need
from tests.support.repos import ANSWER_IS_RIGHT, FIX
from tests.support.waiting import eventually

AGENT = {"model": "scripted"}
LIKE_A_LAPTOP = """\
import multiprocessing, os, pty, signal, socket, subprocess

def test_loopback():
    for family, host in ((socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::1")):
        server = socket.create_server((host, 0), family=family)
        socket.create_connection(server.getsockname()[:2])

def test_a_unix_socket_in_a_folder_with_a_long_name(tmp_path):
    socket.socket(socket.AF_UNIX).bind(str(tmp_path / "daemon.sock"))

def test_a_terminal():
    pid, terminal = pty.fork()
    if not pid:
        os.execvp("sh", ["sh", "-c", "stty size > /dev/tty"])
    assert os.read(terminal, 10).split() == [b"0", b"0"]

def test_ctrl_c():
    assert subprocess.run("kill -INT $$", shell=True).returncode == -signal.SIGINT

def test_a_semaphore():
    multiprocessing.Lock()

def test_a_user_with_a_name():
    assert os.getuid() != 0 and subprocess.check_output("whoami")
"""
PYTEST = {"tests": "python -m pytest -q -p no:cacheprovider"}


def passed(run):
    return {check["name"]: check["passed"] for check in run["checks"]}


def test_tests_get_sockets_terminals_and_signals(loopeng, repo, each_real_sandbox, python):
    repo.add_loop(gate=PYTEST, only_if={"fails": "tests"}, files={"test_it.py": LIKE_A_LAPTOP})
    assert loopeng.run(expect="idle")["checks"][0]["tests"] == 6


def test_tests_get_sockets_and_terminals_where_the_worker_may_not_mount(
    start_with_blocked_syscall, repo, python
):
    gate = PYTEST | {"where": "echo $TMPDIR", "by name": "touch /tmp/loopeng-test-by-name"}
    repo.add_loop(gate=gate, only_if={"fails": "tests"}, files={"test_it.py": LIKE_A_LAPTOP})
    [run] = start_with_blocked_syscall("mount", "run", "fix").wait().objects
    assert (run["outcome"], run["checks"][0]["tests"]) == ("idle", 6), run
    temporary = Path(run["checks"][1]["output"].strip())
    assert temporary.name.startswith("loopeng-")
    assert not temporary.exists()
    assert "the sandbox lacks a private /tmp" in run["checks"][2]["finding"]


def test_with_no_namespaces_the_missing_features_are_reported(
    start_with_blocked_syscall, repo, python
):
    repo.add_loop(gate=PYTEST, attempts=1, files={"test_it.py": LIKE_A_LAPTOP})
    repo.add_loop("served", services={"cache": "true"})
    repo.add_loop("fetching", allow={"hosts": ["index.example"]})
    worker = start_with_blocked_syscall("unshare", "up", "--port", 0)
    doctor, *runs = (
        start_with_blocked_syscall("unshare", *words)
        for words in (["doctor"], ["run", "fix"], ["run", "served"], ["run", "fetching"])
    )
    assert worker.started()["sandbox_lacks"][:2] == ["a private loopback", "terminals"]
    [sandbox] = [one for one in doctor.wait().objects if one["what"] == "sandbox"]
    assert sandbox["verdict"] == "warning"
    assert "landlock, which here lacks a private loopback" in sandbox["detail"]
    failed, *blocked = (run.wait().objects[0] for run in runs)
    assert "the sandbox lacks a private loopback" in failed["reason"]
    for run in blocked:
        assert (run["outcome"], run["attempts"]) == ("blocked", [])
        assert "seccomp profile" in run["reason"]


def test_commands_are_not_root_and_have_a_tmp_of_their_own(sandbox_entry, output_of, tmp_path):
    outside = Path(f"/tmp/loopeng-test-{os.getpid()}-{tmp_path.name}")
    uid, temporary = output_of(f"id -u; touch {outside} && echo $TMPDIR", sandbox_entry).split()
    assert (uid != "0", temporary, outside.exists()) == (True, "/tmp", False)


def test_system_v_memory_ends_with_its_sandbox(each_real_sandbox, output_of):
    size = str(random.SystemRandom().randrange(10**6, 10**7))
    assert size in output_of(f"ipcmk -M {size} && ipcs -m")
    assert size not in Path("/proc/sysvipc/shm").read_text().split()


def test_what_only_root_may_read_in_etc_is_hidden(each_real_sandbox, output_of):
    tries = "for f in shadow passwd; do head -c 1 /etc/$f > /dev/null 2>&1 && echo $f; done"
    assert output_of(tries) == "passwd"


def test_a_server_that_an_agent_starts_lasts_for_its_attempt_and_no_longer(
    loopeng, repo, model, each_real_sandbox, monkeypatch
):
    monkeypatch.setenv("PATH", str(need("redis-server").parent), prepend=":")
    start = "redis-server --daemonize yes --dir /tmp; until redis-cli ping; do sleep .05; done"
    model.answers = [bash(start), bash(f"{FIX}; redis-cli ping"), DONE]
    repo.add_loop(maker=AGENT, gate={"tests": ANSWER_IS_RIGHT, "alone": "! redis-cli ping"})
    loopeng.run("fix", "--fleet", model.fleet, expect="proposed")
    assert model.requests[-1]["messages"][-1]["content"] == "PONG\n\n[exit 0]"


def test_checks_share_their_sandbox_and_get_nothing_of_the_attempts(
    sandbox_entry, loopeng, repo, fleet, long_sleep
):
    sleep, mark = long_sleep
    gate = {
        "first": f"! test -e /tmp/made && {{ {sleep} & echo $! > /tmp/pid; }}",
        "second": f"kill -0 $(cat /tmp/pid) && {ANSWER_IS_RIGHT}",
    }
    repo.add_loop(maker=f"touch /tmp/made; {FIX}", gate=gate)
    loopeng.run("fix", "--fleet", fleet(sandbox_entry), expect="proposed")
    assert not processes_with(mark)


def test_a_timeout_or_a_signal_to_its_group_ends_one_command_and_not_the_earlier_ones(
    sandbox_entry, loopeng, repo, fleet, long_sleep
):
    sleep, _ = long_sleep
    gate = {
        "starts": f"{sleep} & echo $! > /tmp/old",
        "hangs": {"run": f"setsid {sleep} & echo $! > /tmp/new; {sleep}", "timeout": "1s"},
        "signals": "kill 0",
        "looks": "kill -0 $(cat /tmp/old) && ! kill -0 $(cat /tmp/new)",
    }
    repo.add_loop(gate=gate, only_if={"fails": "looks"})
    run = loopeng.run("fix", "--fleet", fleet(sandbox_entry), expect="idle")
    assert list(passed(run).values()) == [True, False, False, True]


def test_a_process_in_the_background_can_print_more_than_a_pipe_holds(loopeng, repo):
    gate = {
        "starts": "(sleep .1; head -c 1000000 /dev/zero; touch /tmp/done) &",
        "waits": {"run": "until test -e /tmp/done; do sleep .02; done; echo own", "timeout": "1m"},
    }
    repo.add_loop(gate=gate, only_if={"fails": "waits"})
    assert loopeng.run(expect="idle")["checks"][1]["output"] == "own\n"


def test_a_command_cannot_fake_the_status_of_a_later_one(loopeng, repo, each_real_sandbox, python):
    trace = "import ctypes, sys; sys.exit(ctypes.CDLL(None).ptrace(0x4206, int(sys.argv[1]), 0, 0))"
    tries = ("echo 0 > /proc/$PPID/fd/1", ": < /proc/$PPID/mem", f"python -c '{trace}' $PPID")
    gate = {f"try {n}": one for n, one in enumerate(tries)} | {"later": "false", "own": "true"}
    repo.add_loop(gate=gate, only_if={"fails": "own"})
    assert [name for name, ok in passed(loopeng.run(expect="idle")).items() if ok] == ["own"]


def test_a_maker_that_kills_its_sandbox_fails_and_leaves_nothing_running(
    loopeng, repo, monkeypatch, long_sleep
):
    monkeypatch.setenv("LOOPENG_SANDBOX", "landlock")
    sleep, mark = long_sleep
    repo.add_loop(maker=f"{FIX}; setsid -f {sleep}; kill -9 $PPID; {sleep}", attempts=1)
    assert "first process was killed" in loopeng.run(expect="rejected")["reason"]
    assert not processes_with(mark)


@pytest.mark.parametrize(
    ("excess", "limit"),
    [
        ("bash -c 'printf -v held %150000000s; sleep 60; echo $held'", "memory"),
        ("n=0; while test $((n += 1)) -lt 80; do sleep 60 & done; wait", "processes"),
        ("head -c 3000000 /dev/zero > big", "file"),
        ("head -c 3000000 /dev/zero > big; true", "file"),
    ],
    ids=["memory", "processes", "file", "file, and it goes on"],
)
def test_a_maker_that_exceeds_a_limit_has_failed(
    sandbox_entry, loopeng, repo, fleet, excess, limit
):
    repo.add_loop(maker=f"{FIX}; {excess}", attempts=1)
    limits = {"memory": "100MB", "processes": 40, "file": "2MB"}
    run = loopeng.run(
        "fix", "--fleet", fleet(sandbox_entry | {"limits": limits}), expect="rejected"
    )
    assert f"`limits.{limit}`" in run["reason"]


def test_memory_that_processes_share_counts_once(loopeng, repo, fleet, each_real_sandbox, python):
    code = "import multiprocessing as m, time; data = b'x' * 20_000_000; "
    code += "m.get_context('fork').Pool(8).map(time.sleep, [1] * 8)"
    repo.add_loop(gate={"tests": f"python -c {shlex.quote(code)}"}, only_if={"fails": "tests"})
    loopeng.run("fix", "--fleet", fleet({"limits": {"memory": "150MB"}}), expect="idle")


def test_limits_hold_for_what_runs_in_the_background_while_the_model_thinks(
    loopeng, repo, fleet, model, long_sleep
):
    sleep, mark = long_sleep

    def once_it_is_killed(_):
        eventually(lambda: processes_with(f"sleep\0{mark}"))
        eventually(lambda: not processes_with(mark))
        return bash(FIX)

    hog = f"({sleep} & sleep 1; printf -v held %150000000s; wait) &"
    model.answers = [bash(hog), once_it_is_killed, DONE]
    repo.add_loop(maker=AGENT)
    file = fleet({"limits": {"memory": "100MB"}}, models={"scripted": model.entry})
    loopeng.run("fix", "--fleet", file, expect="proposed")
    assert "`limits.memory`" in model.requests[-1]["messages"][-1]["content"]
