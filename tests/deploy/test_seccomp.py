"""The profile, as a real container engine applies it."""

import json
import os

from tests.deploy.compose import FILES, PROFILE
from tests.deploy.podman import call
from tests.support.images import IMAGE, engine_with_image
from tests.support.programs import ROOT, need

USER, NETWORK, MOUNT, PID, UTS = 0x10000000, 0x40000000, 0x20000, 0x20000000, 0x4000000
IPC = 0x8000000
# Prints what each call gives. Each is made in a process of its own.
TRY = """
import ctypes, errno, json, os, sys
libc = ctypes.CDLL(None, use_errno=True)
arm = os.uname().machine == "aarch64"
numbers = {"clone": 220 if arm else 56, "clone3": 435}
def result(name, *given):
    if not (child := os.fork()):
        if name == "unshare" and not given[0] & 0x10000000:  # the others need a user namespace
            libc.unshare(0x10000000)
        given = [numbers[name], *given, 0, 0, 0, 0] if name in numbers else given
        failed = getattr(libc, "syscall" if name in numbers else name)(*given) < 0
        os._exit(ctypes.get_errno() if failed else 0)
    return errno.errorcode.get(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), "works")
print(json.dumps([result(*each) for each in json.loads(sys.argv[1])]))
"""
# With the profile, and with none. An error but EPERM and ENOSYS shows that the kernel was reached.
CALLS = {
    **{
        ("unshare", USER | more): ("works", "works")
        for more in (0, NETWORK, MOUNT, NETWORK | MOUNT)
    },
    ("unshare", IPC): ("works", "works"),
    ("unshare", NETWORK): ("EPERM", "works"),
    ("setns", -1, 0): ("EBADF", "EBADF"),
    ("mount", 0, 0, 0, 0, 0): ("EFAULT", "EFAULT"),
    ("clone", 17): ("works", "works"),
    ("unshare", USER | PID): ("EPERM", "works"),
    ("unshare", USER | NETWORK | MOUNT | UTS): ("EPERM", "works"),
    ("clone", USER | 17): ("EPERM", "works"),
    ("clone3", 0, 0): ("ENOSYS", "EINVAL"),
    ("chroot", 0): ("EPERM", "EFAULT"),
    ("umount2", 0, 0): ("EPERM", "EFAULT"),
    ("socket", 1000, 1, 0): ("EPERM", "EAFNOSUPPORT"),
}


def test_the_profile_allows_the_sandboxs_namespaces_and_no_others():
    with engine_with_image() as variables:

        def results(profile):
            options = ["--rm", "--network=none", "--user=10001", "--cap-drop=ALL"]
            options += [f"--security-opt=seccomp={profile}", "--volume=/usr:/usr:ro"]
            command = ["/usr/bin/python3", "-c", TRY, json.dumps(list(CALLS))]
            env = os.environ | variables
            return json.loads(call(need("podman"), "run", *options, IMAGE, *command, env=env))

        found = zip(results(ROOT / PROFILE), results("unconfined"), strict=True)
        assert dict(zip(CALLS, found, strict=True)) == CALLS


def test_the_profile_has_none_of_dockers_own_keys_which_containerd_would_ignore():
    profile = json.loads((ROOT / PROFILE).read_text())
    assert profile.keys() == {"defaultAction", "defaultErrnoRet", "architectures", "syscalls"}
    keys = {key for rule in profile["syscalls"] for key in rule}
    assert keys == {"comment", "names", "action", "args", "errnoRet"}


def test_compose_gives_the_profile_only_to_services_that_run_a_loops_commands(compose):
    having = {
        name
        for name, service in compose.services(FILES).items()
        if service["security_opt"] == ["no-new-privileges:true", f"seccomp=./{PROFILE}"]
    }
    assert having == {"web", "worker", "worker-agents", "worker-c", "worker-databases"}
