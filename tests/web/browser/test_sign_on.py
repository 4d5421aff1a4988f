"""Single sign-on, in Chromium, against a provider on loopback."""

import json
import time
from datetime import UTC, datetime, timedelta

import pytest
import sqlalchemy as sa
from playwright.sync_api import expect

from loopeng.store import tables
from tests.support import sign_on
from tests.support.browser import MARKUP
from tests.support.sign_on import GROUPS


@pytest.fixture
def provider(monkeypatch):
    monkeypatch.setenv("SSO_SECRET", "the-secret")
    with sign_on.provider() as running:
        yield running


def sign_on_as(tab, name, path="/"):
    tab.open(path).follow("Use single sign-on")
    tab.page.get_by_placeholder("sub").fill(name)
    tab.press("Authorize")
    return tab


@pytest.mark.timeout(200)
def test_groups_decide_what_a_person_sees_and_may_do(
    postgres, driver, teams, provider, person, start, loopeng
):
    teams.apply(sso=provider.entry, teams={"payments": {"budget": {"day": 20}}, "search": {}})
    [own], [theirs] = driver.trigger("shop/fix"), driver.trigger("crawler/fix")
    url = start("web", "--port", 0, "--json").started()["url"]

    provider.set_user("eli", groups=["pay-devs", "unknown"])
    eli = person(url).open("/")
    eli.check_page()
    sign_on_as(eli, "eli", f"/runs/{own['id']}")
    expect(eli.page).to_have_url(f"{url}/runs/{own['id']}")
    eli.sees("eli@acme.example (reviewer of payments)", within="nav")
    eli.press("Approve and merge")
    eli.sees("Merged")
    eli.open(theirs).sees("Not found")
    eli.open("/audit").sees("Not allowed", "this takes the role admin")
    eli.open("/costs").sees("payments", "$0.00 of $20.00")
    eli.check_page()

    # A reviewer of one team and a viewer of all is not a reviewer of all.
    provider.set_user("sam", groups=["staff", "pay-devs"])
    sam = sign_on_as(person(url), "sam", f"/runs/{theirs['id']}")
    sam.sees("crawler/fix")
    expect(sam.button("Approve and merge")).to_have_count(0)

    provider.set_user("dana", groups="platform", email=MARKUP, email_verified=False)
    dana = sign_on_as(person(url), "dana", "/audit")
    dana.sees("eli@acme.example", "approve", f"{MARKUP} (dana)")
    dana.check_page()
    [approval] = [one for one in loopeng.json("audit") if one["action"] == "approve"]
    assert (approval["who"], approval["via"]) == ("eli@acme.example", "page")

    # A group that leaves the fleet file loses its role at once.
    teams.apply(sso=provider.entry | {"groups": {"platform": GROUPS["platform"]}})
    eli.open("/inbox").sees("Sign in")

    # One that the provider takes from a person does so when the session's 12 hours are over.
    provider.set_user("dana", groups=[])
    with driver.service.db.transaction() as db:
        ends = db.scalar(sa.select(sa.func.max(tables.sessions.c.ends_at)))
    assert timedelta(hours=11.9) < ends - datetime.now(UTC) < timedelta(hours=12)
    driver.sql(tables.sessions.update().values(ends_at=datetime.now(UTC)))
    sign_on_as(dana, "dana").sees("dana@acme.example is in no group that has a role here")


@pytest.mark.timeout(200)
def test_a_wrong_answer_signs_nobody_in_and_is_logged(teams, provider, person, start, loopeng):
    teams.apply(sso=provider.entry)
    web = start("web", "--port", 0, "--json")
    tab = person(web.started()["url"])
    wrong = {
        "iss": {"iss": "https://other.example"},
        "aud": {"aud": "another-client", "azp": "loopeng"},
        "nonce": {"nonce": "of-another-sign-on"},
        "expired": {"exp": int(time.time()) - 600},
        "the provider names Platform": {"groups": ["Platform"]},
    }
    for cause, claims in wrong.items():
        provider.set_user("dana", **{"groups": ["platform"], **claims})
        sign_on_as(tab, "dana").sees("The sign-on failed", cause)

    provider.set_user("dana", groups=["platform"])
    tab.open("/login/sso")
    tab.page.goto(tab.page.url.replace("state=", "state=x"))
    tab.page.get_by_placeholder("sub").fill("dana")
    tab.press("Authorize")
    tab.sees("it was not started in this browser")
    tab.open("/login/sso").press("Deny")
    tab.sees("The sign-on failed: access_denied")

    tab.open("/inbox").sees("Sign in")
    assert web.log.count("sign-in failed") == 7
    assert [one["action"] for one in loopeng.json("audit")] == ["apply"]

    teams.apply(sso=provider.entry | {"issuer": provider.url + "/other"})
    tab.open("/login/sso").sees("does not answer as a sign-on provider")
    assert "single sign-on does not work" in web.log
    for _ in range(11):
        tab.open("/login/callback?state=x&code=y")
    tab.sees("too many sign-ins from this address have failed")


def test_doctor_finds_a_wrong_issuer_and_misspelt_variables(provider, fleet, loopeng, monkeypatch):
    def verdicts(sso, chat):
        file = fleet(repos={}, sso=sso, teams={"payments": {"notify": chat}})
        found = map(json.loads, loopeng("doctor", "--fleet", file, "--json").out.splitlines())
        by_name = {one["what"]: one["verdict"] for one in found}
        return [by_name[name] for name in ("single sign-on", "sign-in", "notices")]

    monkeypatch.setenv("CHAT", "json://127.0.0.1")
    assert verdicts(provider.entry, "CHAT") == ["ok", "ok", "ok"]
    wrong = provider.entry | {"issuer": f"{provider.url}/other", "client_secret": "SSO_SECRT"}
    assert verdicts(wrong, "CHT") == ["failed", "warning", "warning"]
