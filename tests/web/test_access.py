import re
from datetime import UTC, datetime

import pytest
import structlog
from fastapi.testclient import TestClient

from loopeng.store import tables
from loopeng.web import access, api, forms, pages
from loopeng.web.app import create_app


def test_every_route_but_the_public_ones_needs_the_token(stranger):
    routes = [*api.router.routes, *pages.router.routes, *forms.router.routes]
    asked = {(method, route.path) for route in routes for method in route.methods}
    for method, path in asked | {("GET", "/openapi.json"), ("GET", "/nowhere")}:
        for wrong in ({}, {"Authorization": "Bearer the-toke"}, {"Authorization": b"Bearer \xff"}):
            status = stranger.request(method, re.sub("{.*}", "x", path), headers=wrong).status_code
            assert status == 401, path
    assert [stranger.get(path).status_code for path in ("/metrics", "/healthz")] == [200, 200]


def test_a_browser_signs_in_once_and_a_form_from_elsewhere_does_nothing(
    stranger, scrape, loopeng, repo, fleet
):
    repo.add_loop()
    loopeng.json("apply", fleet())
    signed_in = stranger.post("/login", data={"token": "the-token", "back": "/inbox"})
    assert signed_in.headers["location"] == "/inbox"
    assert "HttpOnly" in signed_in.headers["set-cookie"]
    assert "the-token" not in signed_in.headers["set-cookie"]
    for forged in ({}, {"key": "é"}):
        assert stranger.post("/pause", data=forged).status_code == 403
    assert stranger.post("/api/v1/pause").status_code == 401
    assert scrape()("loopeng_loop_paused") == 0
    key = re.search(r'name="key" value="(\w+)"', stranger.get("/").text)[1]
    assert stranger.post("/pause", data={"key": key}).status_code == 303
    assert scrape()("loopeng_loop_paused") == 1


def test_a_session_ends_with_its_time_or_its_token(stranger, driver):
    stranger.get("/login?token=the-token")
    cookie = {"Cookie": f"{access.COOKIE}={stranger.cookies[access.COOKIE]}"}
    for token, status in (("the-token", 200), ("a-new-token", 401)):
        replica = TestClient(create_app(driver.service, token))
        assert replica.get("/", headers=cookie).status_code == status
    driver.sql(tables.sessions.update().values(ends_at=datetime.now(UTC)))
    assert stranger.get("/").status_code == 401


@pytest.mark.parametrize(
    "back", ["//example.com", "/\\example.com", "https://example.com", "/a\r\nb: c"]
)
def test_signing_in_leads_only_to_our_own_pages(stranger, back):
    assert (
        stranger.post("/login", data={"token": "the-token", "back": back}).headers["location"]
        == "/"
    )


def test_the_token_is_made_once_for_its_owner_alone(tmp_path):
    made = access.stored_token(tmp_path / "token")
    assert access.stored_token(tmp_path / "token") == made
    assert len(made) > 40
    assert (tmp_path / "token").stat().st_mode & 0o777 == 0o600


def test_each_operator_has_a_token_and_is_named_for_what_they_do(
    loopeng, repo, fleet, driver, monkeypatch
):
    monkeypatch.setenv("DANA_TOKEN", "danas-own")
    repo.add_loop()
    loopeng.json("apply", fleet(operators={"dana": "DANA_TOKEN", "unset": "NO_TOKEN"}))
    [run] = driver.trigger()
    web = TestClient(create_app(driver.service, "the-main-one"))
    assert web.get("/api/v1/runs", headers={"Authorization": "Bearer "}).status_code == 401
    as_dana = {"Authorization": "Bearer danas-own"}
    merged = web.post(f"/api/v1/runs/{run['id']}/approve", headers=as_dana).json()
    trial = {"level": "L3", "force": True, "why": "a <b>trial"}
    promoted = web.post("/api/v1/loops/shop/fix/promote", json=trial, headers=as_dana).json()
    assert merged["interventions"][0]["who"] == promoted["history"][0]["who"] == "dana"
    web.post("/login", data={"token": "danas-own"})
    assert "by dana" in web.get("/digest").text
    assert "a &lt;b&gt;trial" in web.get("/loops/shop/fix").text
    loopeng.json("apply", fleet())
    assert web.get("/digest").status_code == 401


def test_guessing_tokens_is_logged_and_slowed_down(stranger):
    inside = TestClient(stranger.app)
    inside.post("/login", data={"token": "the-token"})
    with structlog.testing.capture_logs() as logged:
        tried = [stranger.post("/login", data={"token": "guess"}).status_code for _ in range(11)]
    assert tried == [401] * 10 + [429]
    assert [one["event"] for one in logged] == ["sign-in failed"] * 10
    assert "guess" not in str(logged)
    right = {"token": "the-token"}
    refused = stranger.post("/login", data=right)
    assert (refused.status_code, refused.headers["retry-after"]) == (429, "60")
    assert inside.get("/inbox").status_code == 200
    elsewhere = TestClient(stranger.app, client=("192.0.2.7", 1))
    assert elsewhere.post("/login", data=right).status_code == 200
    assert stranger.get("/", headers={"Authorization": "Bearer the-token"}).status_code == 200


def test_a_token_that_two_roles_share_gives_neither(loopeng, fleet, repo, stranger, monkeypatch):
    for variable in ("DANA", "ELI"):
        monkeypatch.setenv(variable, "the same")
    loopeng.json(
        "apply", fleet(operators={"dana": "DANA", "eli": {"token": "ELI", "role": "viewer"}})
    )
    assert stranger.get("/", headers={"Authorization": "Bearer the same"}).status_code == 401


def test_a_program_with_one_old_token_locks_nobody_out(stranger):
    def status(token):
        return stranger.get(
            "/api/v1/runs", headers={"Authorization": f"Bearer {token}"}
        ).status_code

    assert [status(token) for token in ["old"] * 20 + ["the-token"]] == [401] * 20 + [200]
    assert [status(number) for number in range(10)] == [401] * 9 + [429]
