"""Two web processes on PostgreSQL. Dana uses the first, and Eli the second."""

import pytest
from playwright.sync_api import sync_playwright

from tests.support.browser import Person
from tests.support.programs import need

OPERATORS = {"dana": "DANA_TOKEN", "eli": "ELI_TOKEN"}


@pytest.fixture
def person(monkeypatch):
    """Opens a tab in a browser of its own."""
    monkeypatch.setenv("LOOPENG_TOKEN", "the-token")
    faults = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=need("chromium-headless-shell"), args=["--disable-gpu"]
        )
        yield lambda url: Person(browser, url, faults)
    assert faults == []


@pytest.fixture
def apply(postgres, driver, loopeng, repo, fleet, monkeypatch):
    for name, variable in OPERATORS.items():
        monkeypatch.setenv(variable, f"{name}-token")
    return lambda *shop, **keys: loopeng.json("apply", fleet(*shop, operators=OPERATORS, **keys))


@pytest.fixture
def replicas():
    """The web processes that `people` has started."""
    return []


@pytest.fixture
def people(apply, person, start, replicas):
    """Starts the web processes, and returns Dana and Eli, signed in."""

    def people():
        replicas.extend(start("web", "--port", 0, "--json") for _ in OPERATORS)
        pairs = zip(OPERATORS, replicas, strict=True)
        return [person(web.started()["url"]).open(f"/login?token={n}-token") for n, web in pairs]

    return people
