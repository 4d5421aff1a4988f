import re
from urllib.parse import quote

import psycopg
import pytest
from fastapi.testclient import TestClient
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from loopeng.service.context import Service
from loopeng.service.runs.worker import Worker
from loopeng.web import api, forms, pages
from loopeng.web.app import create_app
from tests.support.repos import NEW_FIX


@pytest.fixture
def applied(service, loopeng, repo, fleet):
    repo.add_loop(maker=NEW_FIX)
    repo.add_loop("caffè bar", level="L1")
    loopeng.json("apply", fleet())
    return Worker(service, 1, "default")


def test_a_change_is_made_and_decided_through_the_api(applied, client, loopeng, repo):
    for verb, body, state in (
        ("reject", {"why": "too blunt"}, "closed"),
        ("approve", None, "merged"),
    ):
        queued = client.post("/api/v1/loops/shop/fix/trigger")
        assert (queued.status_code, queued.json()["state"]) == (202, "queued")
        applied.run_waiting()
        [waiting] = client.get("/api/v1/inbox").json()["inbox"]
        assert waiting == loopeng.json("inbox")[0]
        address = f"/api/v1/runs/{waiting['id']}"
        assert client.get(address).json() == loopeng.show(waiting)
        assert client.post(f"{address}/{verb}", json=body).json()["change"] == state
        again = client.post(f"{address}/{verb}", json=body)
        assert (again.status_code, f"already {state}" in again.json()["detail"]) == (409, True)
    assert repo.read("main", "answer") == "right"


def test_pause_resume_and_cancel(applied, client):
    loop = "/api/v1/loops/shop/caffè bar"
    run = client.post(f"{loop}/trigger").json()["id"]
    assert [client.post(f"{loop}/{verb}").json()["paused"] for verb in ("pause", "resume")] == [
        True,
        False,
    ]
    assert client.post(f"/api/v1/runs/{run}/cancel").json()["outcome"] == "cancelled"


def test_paging_shows_each_run_once_and_filters_narrow(applied, client, loopeng):
    made = loopeng.json("trigger", *["shop/fix"] * 5, "shop/caffè bar")
    loopeng.json("cancel", made[0]["id"])
    seen, query = [], {"loop": "fix", "limit": 2}
    while query.get("before", "") is not None:
        page = client.get("/api/v1/runs", params=query).json()
        seen += [run["id"] for run in page["runs"]]
        query["before"] = page["next"]
    assert sorted(seen) == sorted(run["id"] for run in made[:5])
    assert [run["id"] for run in client.get("/api/v1/runs?outcome=cancelled").json()["runs"]] == [
        made[0]["id"]
    ]
    first = client.get("/api/v1/loops?limit=1").json()
    rest = client.get("/api/v1/loops", params={"after": first["next"]}).json()
    assert [loop["loop"] for loop in first["loops"] + rest["loops"]] == ["caffè bar", "fix"]


@pytest.mark.parametrize(
    ("asked", "status", "reason"),
    [
        ("GET /api/v1/runs/nope", 404, "no run"),
        ("GET /runs/%00", 404, "no run"),
        ("GET /loops/shop/fox", 404, "nearest is shop/fix"),
        ("POST /api/v1/loops/shop/fox/trigger", 404, "nearest is shop/fix"),
        ("GET /api/v1/runs?limit=0", 422, "query.limit"),
        ("GET /api/v1/runs?outcome=fine", 422, "query.outcome"),
        ("POST /api/v1/runs/nope/reject", 422, "body"),
        ("DELETE /api/v1/runs", 405, "Not Allowed"),
    ],
)
def test_a_wrong_request_gets_its_reason(applied, client, asked, status, reason):
    answer = client.request(*asked.split())
    assert (answer.status_code, reason in answer.text) == (status, True)


def test_a_huge_body_is_refused(client):
    assert client.post("/login", content=b"x" * 100_000).status_code == 413


@settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.sampled_from(
        [(m, r.path) for part in (api, pages, forms) for r in part.router.routes for m in r.methods]
    ),
    st.sampled_from(["limit", "skip", "before", "after", "repo", "find", "token", "why", "back"]),
    st.sampled_from([b"\0", b"\xff", b"\xed\xa0\x80", b"9" * 30, b"%", b"shop/fix", b"'", b"-1"]),
    st.sampled_from([b"", b"{", b'{"why": "\\ud800"}', b"[]", b"why=%ff%00", b"\xff"]),
    st.sampled_from(
        ["application/json", "application/x-www-form-urlencoded", "multipart/form-data"]
    ),
)
def test_no_request_is_a_500(applied, client, route, name, odd, body, kind):
    method, path = route
    address = f"{re.sub('{.*}', quote(odd), path)}?{name}={quote(odd)}"
    assert (
        client.request(method, address, content=body, headers={"Content-Type": kind}).status_code
        < 500
    )


def test_the_description_covers_the_api_and_its_token(client):
    described = client.get("/openapi.json").json()
    assert {"/api/v1/runs", "/api/v1/runs/{run}", "/api/v1/loops"} <= set(described["paths"])
    assert described["paths"]["/api/v1/runs"]["get"]["security"] == [{"HTTPBearer": []}]
    assert "cost_usd" in described["components"]["schemas"]["Run"]["properties"]


def test_workers_are_listed_and_cordoned(applied, client, loopeng):
    applied.sweep()
    [listed] = client.get("/api/v1/workers").json()["workers"]
    assert listed == loopeng.json("workers")[0]
    address = f"/api/v1/workers/{listed['name']}"
    assert client.post(f"{address}/cordon").json()["cordoned_by"] == "the token's holder"
    assert client.post(f"{address}/uncordon").json()["state"] == "ready"
    assert client.post("/api/v1/workers/nobody/cordon").status_code == 404


def test_a_database_that_is_read_only_is_healthy_and_not_ready(postgres, loopeng):
    def statuses():
        client = TestClient(create_app(service := Service.open(), "the-token"))
        found = [client.get(path).status_code for path in ("/healthz", "/readyz")]
        service.db.close()
        return found

    loopeng.json("migrate")
    assert statuses() == [200, 200]
    with psycopg.connect(postgres, autocommit=True) as db:
        db.execute(f"ALTER DATABASE {db.info.dbname} SET default_transaction_read_only = on")
    assert statuses() == [200, 503]
