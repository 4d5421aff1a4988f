"""A network of the test's own, from which no other machine can be reached."""

import contextlib
import ctypes
import os
from pathlib import Path

from tests.deploy.podman import call
from tests.support.programs import need

_NEWNET = 0x40000000
# An address that is kept for examples, by which containers reach the test's servers on loopback.
TEST_HOST = "192.0.2.1"


@contextlib.contextmanager
def loopback_only():
    """Moves this thread to a new network namespace, and so the threads and processes it starts."""
    libc = ctypes.CDLL(None, use_errno=True)
    with Path("/proc/thread-self/ns/net").open() as outside:
        assert libc.unshare(_NEWNET) == 0, os.strerror(ctypes.get_errno())
        try:
            call(need("ip"), "link", "set", "lo", "up")
            yield
        finally:
            assert libc.setns(outside.fileno(), _NEWNET) == 0, os.strerror(ctypes.get_errno())


@contextlib.contextmanager
def loopback_for_containers():
    """As `loopback_only`, and what a container sends to TEST_HOST arrives on the loopback."""
    with loopback_only():
        call("sh", "-c", "echo 1 > /proc/sys/net/ipv4/conf/all/route_localnet")
        rule = ["--destination", TEST_HOST, "--jump", "DNAT", "--to-destination", "127.0.0.1"]
        call(need("iptables"), "--table=nat", "--append=PREROUTING", *rule)
        yield
