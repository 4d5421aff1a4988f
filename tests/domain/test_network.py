import pytest

from loopeng.domain.fleet import Repo, UnlistedRepo
from loopeng.domain.loop_file import LoopFile
from loopeng.domain.network import Direct, for_setup, for_work
from tests.support.repos import loop_text

HOSTS = {"hosts": ["a.test", "b.test"]}
CREDENTIALS = {"credentials": {"a.test": "AUTH"}}
ONLY_A, NETWORK = {"allow": {"hosts": ["a.test"]}}, {"allow": {"network": True}}


def loop(**keys):
    return LoopFile("fix.md", loop_text(**keys)).parse()


def reach(network):
    """Returns a direct network, or which of a.test, b.test and c.test the proxy allows."""
    if isinstance(network, Direct):
        return network
    return "".join(name for name in "abc" if not network.refusal(f"{name}.test", 443))


@pytest.mark.parametrize(
    ("in_loop", "in_fleet", "setup", "work"),
    [
        ({}, {}, Direct.WORKERS, Direct.NONE),
        ({}, HOSTS, "ab", ""),
        ({}, {"hosts": []}, "", ""),
        ({}, CREDENTIALS, "abc", Direct.NONE),
        (ONLY_A, {}, Direct.WORKERS, "a"),
        (ONLY_A, HOSTS, "ab", "a"),
        (ONLY_A, CREDENTIALS, "abc", "a"),
        ({"allow": {"hosts": ["b.test", "c.test"]}}, HOSTS, "ab", "b"),
        (NETWORK, {}, Direct.WORKERS, Direct.WORKERS),
        (NETWORK, HOSTS, "ab", "ab"),
        (NETWORK, CREDENTIALS, "abc", "abc"),
        (NETWORK | {"services": {"db": "./db"}}, {}, Direct.WORKERS, "abc"),
        ({"allow": {"network": True, "hosts": ["a.test"]}}, {}, Direct.WORKERS, "abc"),
    ],
)
def test_each_command_gets_the_network_that_the_two_files_allow(in_loop, in_fleet, setup, work):
    both = loop(**in_loop), Repo(url="shop", **in_fleet)
    assert (reach(for_setup(*both)), reach(for_work(*both))) == (setup, work)


@pytest.mark.parametrize(
    ("repo", "is_allowed"),
    [
        (Repo(url="shop"), False),
        (Repo(url="shop", **HOSTS), True),
        (Repo(url="shop", **CREDENTIALS), True),
        (UnlistedRepo(url="shop", unlisted=True), True),
    ],
)
def test_only_the_operator_can_allow_a_private_address(repo, is_allowed):
    rules = for_work(loop(**ONLY_A), repo)
    assert (rules.address_refusal("a.test", 443, "127.0.0.1") is None) == is_allowed
