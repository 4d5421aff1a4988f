"""What the guides to TLS and PgBouncer say, with the real servers."""

import contextlib

import kombu.pools
import psycopg
import pytest

from loopeng.domain.errors import Invalid, Unavailable
from loopeng.queue.broker import Broker
from loopeng.store.database import Database
from tests.deploy.servers import PgBouncer, TlsPostgres, TlsRedis
from tests.support.waiting import eventually


@pytest.fixture(scope="module")
def tls_redis():
    with TlsRedis() as server:
        yield server


@pytest.fixture
def pooled(postgres_server, postgres, monkeypatch):
    with PgBouncer(postgres_server) as pooler:
        monkeypatch.setenv("LOOPENG_DATABASE_URL", url := pooler.url(postgres.rpartition("/")[2]))
        yield url


@pytest.mark.parametrize(
    ("host", "options", "refusal"),
    [
        ("localhost", "", "self-signed certificate"),
        ("localhost", "ssl_check_hostname=false", "self-signed certificate"),
        ("localhost", "ssl_ca_certs={}", None),
        ("127.0.0.1", "ssl_ca_certs={}", "mismatch"),
        ("127.0.0.1", "ssl_ca_certs={}&ssl_check_hostname=false", None),
        ("127.0.0.1", "ssl_cert_reqs=none", None),
        ("localhost", "ssl_ca_certs={}.missing", "No such file"),
    ],
)
def test_redis_must_prove_its_name_unless_the_url_says_otherwise(tls_redis, host, options, refusal):
    kombu.pools.reset()  # a process shares its connections to one address, whatever the options
    broker = Broker(f"rediss://{host}:{tls_redis.port}/0?{options.format(tls_redis.certificate)}")
    for use in (broker.check, lambda: broker.notify({"unused": 1})):
        with pytest.raises(Unavailable, match=refusal) if refusal else contextlib.nullcontext():
            use()


def test_the_systems_authorities_are_trusted_but_only_for_the_right_name(tls_redis, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(tls_redis.certificate))
    Broker(f"rediss://localhost:{tls_redis.port}/0").check()
    with pytest.raises(Unavailable, match="mismatch"):
        Broker(f"rediss://127.0.0.1:{tls_redis.port}/0").check()


@pytest.mark.parametrize("option", ["ssl_cert_reqs=no", "ssl_ca_cert=/ca.crt"])
def test_a_misspelt_tls_option_is_refused(tls_redis, option):
    with pytest.raises(Invalid, match=r"use-tls\.md"):
        Broker(f"rediss://localhost:{tls_redis.port}/0?{option}").check()


def test_behind_a_pooler_every_transaction_has_the_timeout_and_no_session_keeps_it(pooled):
    show = "SHOW idle_in_transaction_session_timeout"
    with psycopg.connect(pooled) as one, psycopg.connect(pooled) as other:
        one.execute(show), other.execute(show)  # so that the pooler has two sessions
    with contextlib.closing(Database(pooled, lease_seconds=30)) as database:
        for _ in range(6):
            with database.transaction() as db:
                assert db.exec_driver_sql(show).scalar() == "15s"
    with psycopg.connect(pooled, autocommit=True, prepare_threshold=None) as stranger:
        assert {stranger.execute(show).fetchone() for _ in range(4)} == {("0",)}


def get_runs_through(start, loopeng, repo, fleet):
    """Sets up a cluster with the installed command, and waits for each of its loops' changes."""
    names = [f"fix-{number}" for number in range(8)]
    for name in names:
        repo.add_loop(name, schedule="every 1s")
    for command in (["migrate"], ["apply", fleet()], ["doctor"]):
        assert (done := start(*command).wait()).status == 0, done
    parts = [start(*part, "--json") for part in (["beat"], ["worker"], ["worker"])]
    eventually(lambda: {f"loopeng/{name}" for name in names} <= set(repo.branches()))
    for part in parts:
        assert (done := part.stop()).status == 0
        assert "cannot" not in done.err
    assert "error" not in {run["outcome"] for run in loopeng.json("runs")}


@pytest.mark.slow
def test_a_cluster_works_through_pgbouncer(pooled, redis, start, loopeng, repo, fleet):
    get_runs_through(start, loopeng, repo, fleet)


@pytest.mark.slow
def test_a_cluster_works_over_tls(tls_redis, start, loopeng, repo, fleet, monkeypatch):
    with TlsPostgres() as server:
        url = f"{server.new_database()}?sslmode=verify-full&sslrootcert={server.certificate}"
        monkeypatch.setenv("LOOPENG_DATABASE_URL", url)
        assert "does not match host name" in start("migrate").wait().err
        monkeypatch.setenv("LOOPENG_DATABASE_URL", url.replace("127.0.0.1", "localhost"))
        monkeypatch.setenv("LOOPENG_BROKER_URL", tls_redis.url)
        get_runs_through(start, loopeng, repo, fleet)
    assert "cmdstat_brpop" in tls_redis.command("INFO", "commandstats")  # the workers listened
