"""Checks of what a test may need from its sandbox."""

# PORT is taken on the worker's loopback, so only another loopback has it free.
_CHECKS = {
    "loopback": 'python -c \'import socket as s; a = ("127.0.0.1", PORT); '
    "server = s.create_server(a); s.create_connection(a)'",
    "terminal": "python -c 'import os; assert os.isatty(os.openpty()[1])'",
    "runs-from-tmpdir": 'cp /bin/true "$TMPDIR" && "$TMPDIR/true"',
    "own-tmp": "touch /tmp/file && test ! -e /tmp/of-the-worker",
    "own-shared-memory": 'test "$(wc -l < /proc/sysvipc/shm)" = 1',  # only the heading
}


def add_loop(repo, taken_port):
    """Commits a loop that only runs the checks, at the base."""
    gate = {name: check.replace("PORT", taken_port) for name, check in _CHECKS.items()}
    repo.add_loop(gate=gate, only_if="exit 1")


def failed_in(run):
    """The output of each check that failed, by its name."""
    checks = [check for check in run["checks"] if check["name"] in _CHECKS]
    assert len(checks) == len(_CHECKS), run
    return {check["name"]: check["output"] for check in checks if not check["passed"]}
