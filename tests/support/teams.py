"""A fleet of two teams: `payments` owns the repository shop, and `search` owns crawler."""

import re
from html import unescape

from fastapi.testclient import TestClient

from loopeng.web.app import create_app
from tests.support.repos import Repository

OWNERS = {"shop": "payments", "crawler": "search"}
OPERATORS = {
    f"{role}{suffix}": {"token": f"TOKEN_{role}{len(suffix)}", "role": role, **scope}
    for role in ("viewer", "reviewer", "admin")
    for suffix, scope in (("", {}), (" of payments", {"teams": ["payments"]}))
}


class TwoTeams:
    def __init__(self, tmp_path, loopeng, fleet, monkeypatch):
        self._loopeng, self._fleet = loopeng, fleet
        self.shop, self.crawler = (Repository(tmp_path / name) for name in OWNERS)
        for repo in (self.shop, self.crawler):
            repo.add_loop(files={"answer": "wrong\n"})
        for name, entry in OPERATORS.items():
            monkeypatch.setenv(entry["token"], f"token of {name}")

    def file(self, **keys):
        repos = {name: {"url": name, "owner": owner} for name, owner in OWNERS.items()}
        return self._fleet(**{"repos": repos, "operators": OPERATORS, **keys})

    def apply(self, **keys):
        return self._loopeng.json("apply", self.file(**keys), "--tolerant")


def client_of(name, app):
    headers = {"Authorization": f"Bearer token of {name}"}
    return TestClient(app, headers=headers, follow_redirects=False)


def app_of(driver):
    return create_app(driver.service, "the-token")


def forms_on(page):
    return set(map(unescape, re.findall(r'<form [^>]*method="post" action="([^"]*)"', page)))
