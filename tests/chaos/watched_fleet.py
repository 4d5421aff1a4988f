"""A whole installation whose parts can each be made to fail halfway.

It has two workers, beat, web, PostgreSQL, Redis, two git hosts, four scripted providers, and
Prometheus and Alertmanager with the shipped rules and waits.
"""

import contextlib
import json
import os
import subprocess
import threading
from pathlib import Path

import httpx

from loopeng.cli.demo.scripted import scripted_model
from tests.monitoring.servers import Monitor, webhook
from tests.monitoring.shipped import RULE_FILE, load
from tests.support.commands import PROGRAM, Process
from tests.support.git_server import serving_git
from tests.support.listener import listening
from tests.support.metrics import Scrape
from tests.support.models import DONE, PRICE, failure
from tests.support.programs import need
from tests.support.repos import FIX, Repository, loop_text
from tests.support.servers import Postgres, Redis, free_port

HEALTHY = ("sound-1", "sound-2", "sound-3")  # repositories
HOSTS = {
    "main": [*HEALTHY, "pushed", "hanging", "refusing"],
    "far": [f"far-{number}" for number in range(8)],
}
PROVIDERS = {"sound": 1, "silent": 1, "throttled": 2, "revoked": 3}  # each with its loops


class PostgresWithAClock(Postgres):
    """Its clock is loopeng's clock. libfaketime moves it for this server alone."""

    def __init__(self):
        super().__init__()
        self._offset = self.folder / "offset"
        self.move_clock("+0")

    def move_clock(self, offset):
        (self.folder / "next").write_text(offset + "\n")
        (self.folder / "next").replace(self._offset)

    def argv(self):
        library = subprocess.check_output([need("faketime"), "-f", "+0", "printenv", "LD_PRELOAD"])
        settings = [f"FAKETIME_TIMESTAMP_FILE={self._offset}", "FAKETIME_CACHE_DURATION=1"]
        preload = [f"LD_PRELOAD={library.decode().strip()}", "FAKETIME_DONT_FAKE_MONOTONIC=1"]
        argv = super().argv()
        program = argv.index("-D") - 1  # after what drops root's rights
        return [*argv[:program], "env", *settings, *preload, *argv[program:]]


class Shipped(Monitor):
    def __init__(self, program, settings, *options):
        super().__init__(program, settings)
        self._options = options

    def argv(self):
        return [*super().argv(), *self._options]


class WatchedFleet(contextlib.ExitStack):
    def __init__(self, folder):
        super().__init__()
        self._folder = folder
        self.troubles = {host: {} for host in HOSTS}
        self.failing_providers = set()
        self.addresses = {}  # of the hosts and the providers
        self._has_ended = threading.Event()

    def start(self):
        self.postgres, redis = self.enter_context(PostgresWithAClock()), self.enter_context(Redis())
        self.url = f"http://127.0.0.1:{(port := free_port())}"
        self._env = os.environ | {
            "LOOPENG_DATABASE_URL": self.postgres.new_database(),
            "LOOPENG_BROKER_URL": redis.url,
            "LOOPENG_HOME": str(self._folder / "operator"),
            "LOOPENG_URL": self.url,
            "LOOPENG_TOKEN": "the token of this trial",
            "no_proxy": "127.0.0.1",
        }
        self.notices = self.enter_context(listening())
        self._apply_fleet()
        self.processes = [self._start("beat"), self._start("web", "--port", port)]
        self._start_workers()
        self._start_monitoring(port)
        self.client = httpx.Client(base_url=self.url, trust_env=False, timeout=60)
        self.client.headers["Authorization"] = f"Bearer {self._env['LOOPENG_TOKEN']}"
        self.callback(self._has_ended.set)

    def scrape(self):
        return Scrape(self.client.get("/metrics").text)

    def runs(self, repo):
        found, page = [], {"repo": repo, "limit": 500}
        while True:
            reply = self.client.get("/api/v1/runs", params=page).raise_for_status().json()
            found += reply["runs"]
            if not reply["next"]:
                return found
            page["before"] = reply["next"]

    def loopeng(self, *args):
        subprocess.run([PROGRAM, *args], env=self._env, check=True, stdout=subprocess.DEVNULL)

    def _start(self, *words, home="operator", **options):
        env = self._env | {"LOOPENG_HOME": str(self._folder / home)}
        process = Process(*words, "--json", env=env, **options)
        self.enter_context(contextlib.closing(process)).started()
        return process

    def _start_workers(self):
        (small := self._folder / "small").mkdir()
        mounted = f'mount -t tmpfs -o size=64m disk {small} && exec "$@"'
        user = [] if os.geteuid() == 0 else ["--map-root-user"]
        own_disk = ["unshare", *user, "--mount", "sh", "-c", mounted, "-", PROGRAM]
        self.processes.append(self._start("worker", "--slots", 8, home="large"))
        self.processes.append(
            last := self._start("worker", "--slots", 8, home="small/home", program=own_disk)
        )
        self.small_worker = last.started()["name"]
        self.small_disk = Path(f"/proc/{last.child.pid}/root{small}")
        self.homes = [self._folder / "large", self.small_disk / "home"]

    def _start_monitoring(self, port):
        url, self.alerts = self.enter_context(webhook())
        settings = load(RULE_FILE.with_name("alertmanager.yml"))
        settings["receivers"][0]["webhook_configs"][0]["url"] = url
        options = "--storage.path=data", "--cluster.listen-address="
        manager = self.enter_context(Shipped("prometheus-alertmanager", settings, *options))
        settings = load(RULE_FILE.with_name("prometheus.yml"))
        settings["global"]["external_labels"]["loopeng_url"] = self.url
        settings["rule_files"] = [str(RULE_FILE)]
        targets = [{"targets": [f"127.0.0.1:{port}"]}]
        settings["scrape_configs"] = [{"job_name": "loopeng", "static_configs": targets}]
        settings["alerting"] = {
            "alertmanagers": [{"static_configs": [{"targets": [manager.address]}]}]
        }
        self.prometheus = self.enter_context(
            Shipped("prometheus", settings, "--storage.tsdb.path=data")
        )

    def _apply_fleet(self):
        repos, models = {}, {}
        for host, names in HOSTS.items():
            served = serving_git(self._folder / host, None, self.troubles[host])
            self.addresses[host] = address = self.enter_context(served)
            for name in names:
                self._repository(name).git("clone", "-q", "--bare", ".", self._folder / host / name)
                repos[name] = {"url": f"http://{address}/{name}", "owner": f"team-of-{name}"}
        for name in PROVIDERS:
            url = self.enter_context(scripted_model(lambda _, name=name: self._answer(name)))
            self.addresses[name] = url.split("/")[2]
            models[name] = {"model": f"openai/{name}", "api_base": url, "price": PRICE}
            repos[f"{name}-model"] = {"url": str(self._repository_with_model(name).path)}
        fleet = {"repos": repos, "models": models, "notify": [self.notices.address]}
        (self._folder / "fleet.yml").write_text(json.dumps(fleet))
        self.loopeng("migrate")
        self.loopeng("apply", self._folder / "fleet.yml")

    def _repository(self, name):
        schedule = "every 15s" if name in HEALTHY else "every 30s"
        keys = {} if name == "pushed" else {"level": "L1", "schedule": schedule}
        repo = Repository(self._folder / "sources" / name)
        repo.add_loop(files={"answer": "wrong\n"}, maker=f"sleep 3; {FIX}", **keys)
        return repo

    def _repository_with_model(self, provider):
        repo = Repository(self._folder / "sources" / f"{provider}-model")
        text = loop_text(level="L1", gate=None, maker={"model": provider}, schedule="every 1m")
        repo.commit({f".loopeng/loops/ask-{n}.md": text for n in range(PROVIDERS[provider])})
        return repo

    def _answer(self, provider):
        while provider == "silent" and provider in self.failing_providers:
            if self._has_ended.wait(0.2):
                break
        if provider not in self.failing_providers:
            return DONE
        return failure(429, "slow down") if provider == "throttled" else failure(401, "revoked")
