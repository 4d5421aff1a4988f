import json
import re
from pathlib import Path

import httpx
import psycopg
import pytest
from psycopg import sql

from tests.deploy.compose import FILES, PASSWORDS, health_check
from tests.support.metrics import Scrape
from tests.support.programs import ROOT
from tests.support.servers import Postgres
from tests.support.waiting import eventually


@pytest.mark.parametrize("forgotten", PASSWORDS)
def test_nothing_starts_while_a_password_is_as_the_example_leaves_it(compose, forgotten):
    done = compose.config(**{name: PASSWORDS[name] for name in PASSWORDS if name != forgotten})
    assert done.returncode != 0
    assert forgotten in done.stderr


def test_the_example_lists_every_variable_with_the_default_that_it_has(compose):
    example = (ROOT / ".env.example").read_text()
    defaults = dict(re.findall(r"(?m)^#(\w+)=(.*)", example))
    used = re.findall(r"\$\{(\w+)", (ROOT / "docker-compose.yml").read_text())
    assert set(used) == {*defaults, *PASSWORDS}
    assert compose.services(**defaults) == compose.services()


def test_a_misspelt_field_is_refused(compose):
    file = compose.folder / "docker-compose.yml"
    file.write_text(file.read_text().replace("stop_grace_period", "stop_grace_peroid"))
    assert "stop_grace_peroid" in compose.config(**PASSWORDS).stderr


def test_every_service_is_pinned_checked_and_closed_to_other_machines(compose):
    for name, service in compose.services(FILES).items():
        assert "build" in service or re.search(r":v?\d+\.\d+", service["image"]), name
        assert "healthcheck" in service or name == "migrate", name
        for port in service.get("ports", []):
            assert name in ("web", "grafana")
            assert port["host_ip"] == "127.0.0.1"
        for volume in service.get("volumes", []):
            assert volume["type"] == "volume" or Path(volume["source"]).exists(), volume


@pytest.mark.parametrize("name", ["worker", "worker-databases"])
def test_workers_scale_with_a_home_each_and_time_to_drain(compose, name):
    services = compose.services(FILES)
    worker = services[name]
    assert not worker.keys() & {"container_name", "hostname", "ports"}
    [home] = [v for v in worker["volumes"] if v["target"] == worker["environment"]["LOOPENG_HOME"]]
    assert (home["type"], home.get("source")) == ("volume", None)
    minutes, seconds = re.fullmatch(r"(\d+)m(\d+)s", worker["stop_grace_period"]).groups()
    grace = worker["command"][worker["command"].index("--grace") + 1]
    assert int(minutes) * 60 + int(seconds) >= int(grace) + 10
    assert not worker["networks"].keys() & services["prometheus"]["networks"].keys()


def test_grafana_is_given_every_variable_that_its_provisioning_reads(compose):
    files = [*ROOT.glob("grafana/provisioning/*/*.yml")]
    read = {name for file in files for name in re.findall(r"\$\{?([A-Z_]{4,})", file.read_text())}
    variables = compose.services()["grafana"]["environment"]
    assert read == {name for name in variables if not name.startswith("GF_")}
    assert all(variables.values())


class ComposedPostgres(Postgres):
    """With the service's command, and what the image would make of its variables."""

    def __init__(self, service):
        super().__init__()
        self._service = service

    def argv(self):
        return [*super().argv(), *self._service["command"][1:]]

    def start(self):
        super().start()
        given = {
            name.removeprefix("POSTGRES_"): v for name, v in self._service["environment"].items()
        }
        password = sql.SQL("ALTER ROLE {} PASSWORD {}")
        with psycopg.connect(self.url("postgres"), autocommit=True) as admin:
            admin.execute(password.format(sql.Identifier(given["USER"]), given["PASSWORD"]))
            admin.execute(sql.SQL("CREATE DATABASE {}").format(sql.Identifier(given["DB"])))
            (self.folder / "data/pg_hba.conf").write_text("host all all samehost scram-sha-256\n")
            admin.execute("SELECT pg_reload_conf()")


def test_the_files_own_commands_and_variables_get_a_run_through(compose, host, repo, fleet):
    repo.add_loop("broken", schedule="whenever")
    repo.add_loop(
        schedule="every 1s",
        setup='test "$NPM_TOKEN" = granted || grep -x right answer',  # a candidate's has no secret
        gate={"tests": "grep -x right answer", "no-key": "! env | grep -E 'granted|the-'"},
    )
    (compose.folder / "secrets/env").write_text("NPM_TOKEN=granted\n")
    services = compose.services(FLEET_FOLDER=str(fleet({"secrets": ["NPM_TOKEN"]}).parent))
    postgres = host.enter_context(ComposedPostgres(services["postgres"]))
    host.listen("postgres", 5432, postgres.port)
    host.listen("redis", 6379)
    port = host.listen("web", 8787)

    def create(name, number=1):
        service = services[name]
        volumes = {
            volume["target"]: volume["source"] if volume["type"] == "bind" else None
            for volume in service.get("volumes", [])
        }
        return host.container(f"{name}-{number}", service["environment"], volumes)

    def start(name, number=1, more=()):
        container, check = create(name, number), health_check(services[name])
        assert not container.passes(check)
        container.start([*services[name]["command"], *more])
        container.wait_until(lambda: container.passes(check))
        return container

    assert create("postgres").passes(health_check(services["postgres"]))
    start("redis", more=["--bind", "127.0.0.1", "--port", "6379"])
    migrate = create("migrate").start(services["migrate"]["command"])
    assert migrate.wait() == 0, migrate.log
    assert "broken.md" in migrate.log
    web, beat, *workers = start("web"), start("beat"), start("worker", 1), start("worker", 2)

    def metric(name, **labels):
        return Scrape(httpx.get(f"http://127.0.0.1:{port}/metrics", timeout=60).text)(
            name, **labels
        )

    eventually(
        lambda: metric("loopeng_runs_total", outcome="proposed"),
        about=lambda: web.exec(["loopeng", "runs"]).stdout,
    )
    assert repo.read("loopeng/fix", "answer") == "right"
    eventually(lambda: metric("loopeng_workers", pool="default") == 2)
    for container in (beat, *workers, web):
        assert container.stop() == 0, container.log
        assert all(map(json.loads, container.log.splitlines()))
        assert not [password for password in PASSWORDS.values() if password in container.log]
