import pytest

from tests.support.programs import need
from tests.support.servers import free_port


@pytest.fixture
def doctor(loopeng):
    def doctor(*options, status):
        result = loopeng("doctor", *options, "--json")
        assert result.status == status, result
        return {found["what"]: f"{found['verdict']}: {found['detail']}" for found in result.objects}

    return doctor


def test_a_sound_machine_and_repository_pass_and_are_left_as_they_were(doctor, loopeng, repo):
    need("bwrap")
    repo.add_loop(only_if={"fails": "tests"})
    found = doctor(status=0)
    assert list(found) == [
        "git",
        "sandbox",
        "database",
        "broker",
        "shop",
        "shop/fix: makers",
        "shop/fix: gate",
    ]
    assert all(said.startswith("ok") for said in found.values())
    assert (repo.branches(), loopeng.json("runs")) == (["main"], [])


@pytest.mark.parametrize(
    ("said", "verdict"), [("1 is not 2", "ok"), ("port 11211: Connection refused", "warning")]
)
def test_it_says_why_the_check_that_a_loop_is_to_fix_fails(doctor, repo, said, verdict):
    repo.add_loop(gate={"tests": f"echo {said}; false"}, only_if={"fails": "tests"})
    found = doctor(status=0)["shop/fix: gate"]
    assert found.startswith(f"{verdict}: it fails at the base in `tests`")
    assert found.endswith(said)


def test_each_fault_is_named_with_its_remedy_and_stops_no_other_check(
    doctor, repo, fleet, monkeypatch
):
    monkeypatch.setenv("LOOPENG_DATABASE_URL", f"postgresql://me@127.0.0.1:{free_port()}/x")
    monkeypatch.setenv("LOOPENG_BROKER_URL", f"redis://127.0.0.1:{free_port()}/0")
    repo.add_loop("red", events="issues.opened")
    repo.add_loop(
        "lost", gate={"tests": "no-such-program"}, maker={"model": "anthropic/claude-haiku-4-5"}
    )
    repo.add_loop("unpriced", maker={"model": "openai/never-heard-of"}, setup="exit 3")
    repo.add_loop("typo", atempts=1)
    repos = {"shop": {"url": "shop", "secrets": "ABSENT"}, "gone": {"url": "gone"}}
    found = doctor(
        "--fleet", fleet(repos=repos, mcp={"m": {"command": "false", "tools": "a"}}), status=1
    )
    for what, verdict, remedy in [
        ("database", "failed", "check LOOPENG_DATABASE_URL"),
        ("broker", "failed", "check LOOPENG_BROKER_URL"),
        ("MCP server m", "failed", "failed"),
        ("gone", "failed", "fix the path"),
        ("shop", "failed", "ABSENT is not set"),
        ("shop/typo", "failed", "nearest valid key"),
        ("shop/red", "warning", "needs a `forge`"),
        ("shop/red: gate", "warning", "fails at the base"),
        ("shop/lost: gate", "failed", "install it"),
        ("shop/lost: makers", "failed", "set ANTHROPIC_API_KEY"),
        ("shop/unpriced: makers", "failed", "no known price"),
        ("shop/unpriced: gate", "failed", "ABSENT is not set"),
    ]:
        assert found[what].startswith(verdict), what
        assert remedy in found[what], what


def test_a_database_that_needs_migrating_is_left_to_migrate(doctor, postgres):
    assert "run `loopeng migrate`" in doctor(status=1)["database"]


def test_a_forges_permissions_and_protection_are_checked(doctor, repo, fleet, github, monkeypatch):
    repo.add_loop(level="L1", gate=None)
    there = github.host(repo)
    monkeypatch.setenv(*next(iter(there.env.items())))
    file = fleet({"url": there.url, "forge": there.entry, "max_level": "L3"})
    assert "protect it" in doctor("--fleet", file, status=0)["shop: branch protection"]
    there.protect(checks=["ci"])
    there.grant("loopeng", "admin")
    warning = "warning: loopeng is an administrator, so its token can bypass branch protection"
    assert doctor("--fleet", file, status=0)["shop: forge"].startswith(warning)
    there.grant("loopeng", "read")
    found = doctor("--fleet", file, status=1)
    assert (found["shop: branch protection"], "may not push" in found["shop: forge"]) == (
        "ok: main requires ci",
        True,
    )
