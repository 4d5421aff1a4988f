from dataclasses import replace

import pytest

from loopeng.forges import http
from tests.support.listener import listening


@pytest.fixture
def heard():
    """The notices to the address `heard.address`."""
    with listening() as listener:
        yield listener


@pytest.fixture
def on_github(loopeng, repo, fleet, driver, github, monkeypatch):
    """Puts the repository, with a loop of these keys, on the stand-in for GitHub."""
    monkeypatch.setattr(http, "PAUSES", (0, 0))
    driver.service.settings = replace(driver.service.settings, url="https://loops.example")

    def host(**keys):
        repo.add_loop(**keys)
        there = github.host(repo)
        for name, value in there.env.items():
            monkeypatch.setenv(name, value)
        loopeng.json("apply", fleet({"url": there.url, "forge": there.entry, "max_level": "L3"}))
        if keys.get("level") == "L3":
            there.protect(checks=["ci"])
            loopeng.json("promote", "shop/fix", "L3", "--force", "--why", "a trial")
        return there

    return host
