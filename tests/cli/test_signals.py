import signal

from tests.support.commands import PROGRAM
from tests.support.waiting import eventually


def test_under_nohup_a_hangup_is_ignored_by_loopeng_and_not_by_a_loops_commands(
    each_sandbox, repo, start, home
):
    maker = "touch began; until test -e go; do sleep 0.05; done; rm began go; "
    repo.add_loop(level="L1", gate=None, maker=maker + "grep SigIgn /proc/self/status")
    in_background = "sh", "-c", 'trap "" HUP INT QUIT; exec "$0" "$@"', PROGRAM
    process = start("run", "fix", "--json", program=in_background)
    [began] = eventually(lambda: list(home.glob("work/*/box/tree/began")))
    process.child.send_signal(signal.SIGHUP)
    began.with_name("go").touch()
    [run] = process.wait().objects
    ignored = int(run["report"].split()[1], 16) & (1 << 31) - 1  # the C library keeps later ones
    assert (run["outcome"], ignored) == ("reported", 0)
