"""`services` and `vars`, with real Redis and PostgreSQL."""

import pytest

from tests.support.commands import processes_with
from tests.support.models import DONE, bash
from tests.support.programs import need
from tests.support.repos import ANSWER_IS_RIGHT, FIX

AGENT = {"model": "scripted"}
REDIS = {"cache": "redis-server --port 6379"}


@pytest.fixture(autouse=True)
def _servers(monkeypatch):
    for program in ("initdb", "redis-server"):
        monkeypatch.setenv("PATH", str(need(program).parent), prepend=":")


def logs(run):
    return [(log["name"], log["stage"], log["attempt"]) for log in run["logs"]]


def test_each_attempt_and_gate_run_gets_empty_services_whose_logs_are_kept(
    loopeng, repo, each_real_sandbox
):
    is_first = "test $(redis-cli incr visits) = 1"
    repo.add_loop(
        services=REDIS,
        maker=f"{is_first} && redis-cli save && {FIX}",
        gate={"empty": is_first, "tests": ANSWER_IS_RIGHT},
        confirm=None,
    )
    run = loopeng.run(expect="proposed")
    assert repo.changed(run["commit"]) == ["answer"]
    assert logs(run) == [
        *[("service cache", "plan", None)] * 3,  # each repeat of `tests` has its own
        ("service cache", "maker", 1),
        *[("service cache", "attempt", 1)] * 3,
    ]
    assert all("Ready to accept connections" in log["output"] for log in run["logs"])
    assert [check["name"] for check in run["checks"]] == ["empty", "tests"]
    assert "service cache (attempt 1, the maker)" in loopeng("show", run["id"]).out


def test_postgresql_starts_whoever_the_worker_is_and_its_files_join_no_change(
    loopeng, repo, each_real_sandbox
):
    start = "initdb -N -A trust -U app data/db && pg_ctl -D data/db -o \"-F -k ''\" start"
    query = "psql -c 'create table t (n int)' postgres"
    repo.add_loop(
        services={"db": {"run": start, "ready": "pg_isready"}},
        vars={"PGHOST": "127.0.0.1", "PGUSER": "app"},
        setup="mkdir -p docs; touch docs/made",
        maker=f"{query} && {FIX} && touch docs/new data/seed",
        gate={"tests": f"{query} && {ANSWER_IS_RIGHT}"},
    )
    assert repo.changed(loopeng.run(expect="proposed")["commit"]) == [
        "answer",
        "data/seed",
        "docs/new",
    ]


def test_a_tracked_file_that_a_service_rewrites_joins_only_if_the_maker_changes_it(loopeng, repo):
    services = {"migrate": "echo new | tee schema notes; rm gone"}
    files = dict.fromkeys(["schema", "notes", "gone"], "old\n")
    repo.add_loop(services=services, maker=f"{FIX}; echo own >> notes", files=files)
    assert repo.changed(loopeng.run(expect="proposed")["commit"]) == ["answer", "notes"]


def test_services_start_in_order_after_setup_and_end_with_their_sandbox(
    sandbox_entry, output_of, long_sleep
):
    sleep, mark = long_sleep
    services = {
        "slow": {
            "run": f"sleep .2; cat ~/made > /tmp/order; {sleep}",
            "ready": "test -s /tmp/order",
        },
        "once": "echo second >> /tmp/order",
    }
    setup = "echo first > ~/made"
    assert (
        output_of("cat /tmp/order", sandbox_entry, services=services, setup=setup)
        == "first\nsecond"
    )
    assert not processes_with(mark)


@pytest.mark.parametrize(
    ("service", "told"),
    [
        ("no-such-server", "not found"),
        ("trap 'kill 0' EXIT; no-such-server", "not found"),
        ("redis-server --no-such-option", "Bad directive"),
        ({"run": "echo warming up; sleep 60", "ready": "false", "timeout": "1s"}, "warming up"),
    ],
)
@pytest.mark.parametrize("keys", [{}, {"level": "L1", "gate": None}], ids=["gate", "no gate"])
def test_a_service_that_does_not_start_blocks_before_any_model_call(
    loopeng, repo, model, service, told, keys
):
    repo.add_loop(services={"db": service}, maker=AGENT, **keys)
    reason = loopeng.run("fix", "--fleet", model.fleet, expect="blocked")["reason"]
    assert "at the base commit `service db`" in reason
    assert told in reason
    assert model.requests == []


def test_a_cached_verdict_does_not_hide_a_service_that_this_worker_lacks(
    loopeng, repo, model, fleet, tmp_path
):
    repo.write({"../tools/server": "#!/bin/sh\ntrue"})
    repo.add_loop(services={"db": f"{tmp_path}/tools/server"}, maker=AGENT, attempts=1)
    file = fleet({"readable": f"{tmp_path}/tools"}, models={"scripted": model.entry})
    loopeng.run("fix", "--fleet", file, expect="rejected")
    (tmp_path / "tools/server").unlink()
    model.requests.clear()
    assert loopeng.run("fix", "--fleet", file, expect="blocked")["checks"] == []
    assert model.requests == []


def test_a_change_that_breaks_a_service_is_rejected_with_its_log(loopeng, repo):
    repo.add_loop(services={"app": "cat answer; grep -q wrong answer"}, attempts=1)
    reason = loopeng.run(expect="rejected")["reason"]
    assert "`service app` failed with exit status 1: it did not start. Its log:\nright" in reason


def test_a_failing_check_names_a_service_that_a_change_has_killed(loopeng, repo):
    dies = "until test -e /tmp/go; do sleep .02; done; echo lost; exit 3"
    gate = {"tests": "grep right answer && touch /tmp/go && sleep 1; false"}
    repo.add_loop(services={"db": {"run": dies, "ready": "true"}}, gate=gate, attempts=1)
    reason = loopeng.run(expect="rejected")["reason"]
    assert "the service `db` had exited with status 3: lost" in reason


def test_a_service_that_dies_at_the_base_blocks(loopeng, repo):
    repo.add_loop(
        services={
            "db": {"run": "until test -e /tmp/go; do sleep .02; done; exit 3", "ready": "true"}
        },
        gate={"tests": "touch /tmp/go; sleep 1; false"},
    )
    run = loopeng.run(expect="blocked")
    assert "the service `db` had exited with status 3" in run["reason"]
    assert run["attempts"] == []


def test_a_failing_check_names_a_service_that_may_not_have_been_ready(loopeng, repo):
    services = {"migrate": {"run": "sleep 60", "timeout": "0.1s"}}
    repo.add_loop(services=services, maker="true", attempts=1)
    assert "`migrate` listens nowhere" in loopeng.run(expect="rejected")["reason"]


def test_a_refused_connection_names_a_daemon_that_ended_without_listening(loopeng, repo):
    services = {"cache": "redis-server --daemonize yes --port 0"}
    repo.add_loop(services=services, gate={"t": "redis-cli -p 6400 ping"}, attempts=1)
    assert "`cache` ended, and listens nowhere" in loopeng.run(expect="rejected")["reason"]


def test_a_services_script_is_protected(loopeng, repo):
    files = {"scripts/start": "#!/bin/sh\ntrue\n"}
    maker = f"echo '{FIX}' >> scripts/start"
    repo.add_loop(services={"db": "./scripts/start"}, maker=maker, files=files, attempts=1)
    assert "scripts/start is run or read by" in loopeng.run(expect="rejected")["reason"]


def test_with_the_network_a_service_is_still_on_a_loopback_of_its_own(
    each_real_sandbox, output_of, redis
):
    services = {"cache": f"redis-server --port {redis.port} --dbfilename own.rdb"}
    asking = f"redis-cli -p {redis.port} config get dbfilename"
    assert "own.rdb" in output_of(asking, services=services, allow={"network": True})


def test_a_service_reaches_nothing_that_a_maker_cannot(
    sandbox_entry, output_of, redis, repo, home, monkeypatch
):
    monkeypatch.setenv("WORKERS_OWN", "1")
    tries = {
        "variable": "env | grep ^WORKERS_OWN",
        "database": f"cat {home}/loopeng.db",
        "private-file": f"cat {repo.path}/answer",
        "redis": f"bash -c ': > /dev/tcp/127.0.0.1/{redis.port}'",
        "own-files": "cat answer",
    }
    run = "; ".join(f"({one}) >&2 && echo {name}" for name, one in tries.items())
    assert (
        output_of("cat /tmp/got", sandbox_entry, services={"spy": f"({run}) > /tmp/got"})
        == "own-files"
    )


def test_only_if_and_items_have_the_services(loopeng, repo):
    repo.add_loop(services=REDIS, only_if="redis-cli ping", items="redis-cli ping", level="L1")
    assert loopeng.run(expect="reported")["item"] == "PONG"


def test_vars_reach_every_command_and_the_fleets_win(loopeng, repo, fleet):
    both = 'test "$A $B" = "it\'s \\$HOME fleet"'
    keys = {"setup": both, "prepare": both, "only_if": both, "services": {"db": both}}
    gate = {"tests": f"{both} && {ANSWER_IS_RIGHT}"}
    repo.add_loop(
        vars={"A": "it's $HOME", "B": "loop"}, maker=f"{both} && {FIX}", gate=gate, **keys
    )
    loopeng.run("fix", "--fleet", fleet({"vars": {"B": "fleet"}}), expect="proposed")


@pytest.mark.parametrize(
    ("check", "server"), [("redis-cli ping", "Redis"), ("psql -h localhost", "PostgreSQL")]
)
def test_a_server_that_the_loop_does_not_start_is_found_before_any_model_call(
    loopeng, repo, model, check, server
):
    repo.add_loop(gate={"tests": check}, only_if={"fails": "tests"}, maker=AGENT)
    reason = loopeng.run("fix", "--fleet", model.fleet, expect="blocked")["reason"]
    assert f"add {server} under `services`" in reason
    assert model.requests == []
    found = loopeng("doctor", "--fleet", model.fleet, "--json").objects[-1]
    assert (found["verdict"], found["detail"]) == ("failed", reason)


def test_a_second_missing_server_is_found_unless_the_loop_lists_it_in_without(loopeng, repo):
    gate = {"tests": f"psql -h localhost; {ANSWER_IS_RIGHT}"}
    repo.add_loop(services=REDIS, gate=gate)
    assert "`without: postgresql`" in loopeng.run(expect="blocked")["reason"]
    repo.add_loop(services=REDIS, gate=gate, without="postgresql")
    loopeng.run(expect="proposed")


def test_a_service_that_exceeds_a_limit_is_not_taken_for_the_makers_failure(loopeng, repo, fleet):
    hog = (
        "until test -e /tmp/go; do sleep .02; done; bash -c 'printf -v a %150000000s; sleep 60; :'"
    )
    repo.add_loop(
        services={"db": {"run": hog, "ready": "true"}}, gate={"t": "touch /tmp/go; sleep 60"}
    )
    run = loopeng.run("fix", "--fleet", fleet({"limits": {"memory": "100MB"}}), expect="blocked")
    assert "background processes were killed: it took more than 100MB" in run["reason"]


def test_an_agent_is_told_of_the_services(loopeng, repo, model):
    model.answers = [bash(f"redis-cli ping && {FIX}"), DONE]
    repo.add_loop(services=REDIS, maker=AGENT)
    loopeng.run("fix", "--fleet", model.fleet, expect="proposed")
    assert "already running, on loopback: cache" in model.prompt()
