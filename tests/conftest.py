import contextlib
import functools
import gc
import itertools
import json
import logging
import os
import random
import sys

import hypothesis
import pytest
import sqlalchemy as sa
import structlog
from fastapi.testclient import TestClient

from loopeng.agents import backoff
from loopeng.cli.demo.scripted import scripted_model
from loopeng.service.context import Service
from loopeng.service.runs.worker import Worker
from loopeng.service.settings import Settings
from loopeng.store import migrations
from loopeng.web.app import create_app
from tests.support import programs
from tests.support.commands import Command, Process
from tests.support.gitea import Gitea
from tests.support.github import GitHub
from tests.support.metrics import Scrape
from tests.support.models import PRICE, Model
from tests.support.repos import Repository
from tests.support.rollouts import Services
from tests.support.servers import Postgres, Redis
from tests.support.teams import TwoTeams
from tests.support.waiting import eventually
from tests.support.working import Driver

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")

# Left to itself, the collector walks through every imported module many times in each test.
gc.set_threshold(100_000)
_tests_begun = itertools.count()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI") == "true":
        report.outcome, report.longrepr = "failed", f"CI allows no skip: {report.longrepr}"
    return report


def pytest_collection_modifyitems(items):
    """The long ones first, which are those with a timeout of their own, so none is left to last."""
    items.sort(key=lambda item: -getattr(item.get_closest_marker("timeout"), "args", [0])[0])


def pytest_terminal_summary(terminalreporter):
    if skipped := terminalreporter.stats.get("skipped"):
        reasons = "; ".join(sorted({r.longrepr[2].removeprefix("Skipped: ") for r in skipped}))
        terminalreporter.write_line(f"!!! {len(skipped)} TESTS DID NOT RUN: {reasons}", red=True)


@pytest.fixture(autouse=True)
def _collected():
    """Ends what the last test left, such as connections, and sets aside what is there to stay."""
    if next(_tests_begun) % 20:
        gc.collect(generation=1)
    else:
        gc.collect()
        gc.freeze()


class _CompiledStatements(dict):
    """SQLAlchemy's keys start with the dialect, of which each engine has its own."""

    def get(self, key):
        return super().get((key[0].name, *key[1:]))

    def __setitem__(self, key, compiled):
        super().__setitem__((key[0].name, *key[1:]), compiled)


@pytest.fixture(scope="session", autouse=True)
def _compiled_once():
    """Each command opens an engine, which would compile every statement anew."""
    shared = {"compiled_cache": _CompiledStatements()}
    with pytest.MonkeyPatch.context() as patch:
        create = functools.partial(sa.create_engine, execution_options=shared)
        patch.setattr(sa, "create_engine", create)
        yield


@pytest.fixture(scope="session")
def _schemas():
    return {}


@pytest.fixture(autouse=True)
def _replayed_migrations(request, monkeypatch, _schemas):
    """In this process Alembic sets up one database of each kind, and the next get its statements.

    The store's own tests, and every process that a test starts, go through Alembic each time.
    """
    upgrade = migrations.upgrade

    def replay(db):
        if migrations.revision(db):
            upgrade(db)
        elif db.dialect.name in _schemas:
            for statement, parameters in _schemas[db.dialect.name]:
                db.exec_driver_sql(statement, parameters)
        else:
            sent = []
            sa.event.listen(db, "before_cursor_execute", lambda *call: sent.append(call[2:4]))
            upgrade(db)
            _schemas[db.dialect.name] = sent.copy()

    if not request.path.is_relative_to(programs.ROOT / "tests/store"):
        monkeypatch.setattr(migrations, "upgrade", replay)


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """A home of the test's own, none of the developer's settings, and no worktree left after."""
    for name in list(os.environ):
        if name.startswith("LOOPENG_") or name.endswith(("_API_KEY", "_API_BASE", "_BASE_URL")):
            monkeypatch.delenv(name)
    home = tmp_path / "home"
    monkeypatch.setenv("LOOPENG_HOME", str(home))
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("no_proxy", "127.0.0.1,localhost")
    if bwrap := programs.find("bwrap"):
        monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{bwrap.parent}")
    else:
        monkeypatch.setenv("LOOPENG_SANDBOX", "none")
    monkeypatch.chdir(tmp_path)
    structlog.configure(logger_factory=structlog.PrintLoggerFactory(sys.stderr))
    yield home
    structlog.reset_defaults()
    logging.root.handlers.clear()
    backoff._outages.clear()  # the next test's model may get the same port
    assert list(home.glob("work/*")) == []


def _use_sandbox(request, monkeypatch):
    if request.param == "bubblewrap":
        programs.need("bwrap")
    monkeypatch.setenv("LOOPENG_SANDBOX", request.param)
    return request.param


each_real_sandbox = pytest.fixture(
    _use_sandbox, params=["bubblewrap", "landlock"], name="each_real_sandbox"
)
each_sandbox = pytest.fixture(
    _use_sandbox, params=["bubblewrap", "landlock", "none"], name="each_sandbox"
)


@pytest.fixture(scope="session")
def postgres_server():
    with Postgres() as server:
        yield server


@pytest.fixture
def postgres(postgres_server, monkeypatch):
    url = postgres_server.new_database()
    monkeypatch.setenv("LOOPENG_DATABASE_URL", url)
    return url


@pytest.fixture(params=["sqlite", "postgres"])
def each_database(request):
    if request.param == "postgres":
        request.getfixturevalue("postgres")
    Service.open(may_create=True).db.close()
    return request.param


@pytest.fixture(scope="session")
def gitea():
    with Gitea() as server:
        yield server


@pytest.fixture
def github():
    with GitHub(page=Gitea.PAGE) as server:
        yield server


@pytest.fixture
def redis(monkeypatch):
    with Redis() as server:
        monkeypatch.setenv("LOOPENG_BROKER_URL", server.url)
        yield server


@pytest.fixture
def service(each_database):
    opened = Service.open()
    yield opened
    opened.db.close()


@pytest.fixture
def loopeng():
    return Command()


@pytest.fixture
def driver(loopeng):
    """On SQLite, or on the database of a fixture that comes before it."""
    playing = Driver(loopeng)
    yield playing
    playing.service.db.close()


@pytest.fixture
def start(home):
    with contextlib.ExitStack() as running:
        yield lambda *args, **options: running.enter_context(
            contextlib.closing(Process(*args, **options))
        )
        # A merge is recorded before its checkout is removed. `home` fails the test if one stays.
        with contextlib.suppress(AssertionError):
            eventually(lambda: not list(home.glob("work/*")), 20)


@pytest.fixture
def repo(tmp_path, monkeypatch):
    """The current folder: a repository named shop, whose file `answer` is wrong."""
    shop = Repository(tmp_path / "shop")
    shop.commit({"answer": "wrong\n"})
    monkeypatch.chdir(shop.path)
    return shop


@pytest.fixture
def fleet(tmp_path):
    """Writes a fleet file. `shop` adds to that repository's entry."""

    def write(shop=None, **keys):
        content = {"repos": {"shop": {"url": "shop", **(shop or {})}}, **keys}
        (tmp_path / "fleet.yml").write_text(json.dumps(content))
        return tmp_path / "fleet.yml"

    return write


@pytest.fixture
def teams(tmp_path, loopeng, fleet, monkeypatch):
    return TwoTeams(tmp_path, loopeng, fleet, monkeypatch)


@pytest.fixture
def services(tmp_path, loopeng, fleet):
    return Services(tmp_path, loopeng, fleet)


@pytest.fixture
def model(fleet):
    """Named `scripted` in the fleet file `model.fleet`."""
    model = Model()
    with scripted_model(model) as model.url:
        model.entry = {"model": "openai/scripted", "api_base": model.url, "price": PRICE}
        model.fleet = fleet(models={"scripted": model.entry})
        yield model


@pytest.fixture
def recover(loopeng):
    """Plays a worker until a run has finished, and returns that run."""

    def recover(run):
        worker = Worker(Service.open(), 1, "default")

        def is_finished():
            worker.sweep()
            worker.run_waiting()
            return loopeng.show(run)["state"] == "finished"

        eventually(is_finished, every=0.2)
        return loopeng.show(run)

    return recover


@pytest.fixture
def scrape():
    @functools.cache
    def client(settings):
        return TestClient(create_app(Service.open(settings), "unused"))

    return lambda: Scrape(client(Settings.read()).get("/metrics").text)


@pytest.fixture
def long_sleep():
    """A command whose process can be told from every other test's."""
    seconds = f"600.{random.SystemRandom().randrange(10**9)}"
    return f"sleep {seconds}", seconds
