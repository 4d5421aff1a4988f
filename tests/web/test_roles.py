"""Promise 12: every route and page, with every role."""

import re
import sys

import pytest
from fastapi.routing import iter_route_contexts
from fastapi.testclient import TestClient

from loopeng.cli.demo.scripted import tool
from loopeng.domain.faults import Trouble
from loopeng.service.triggers.rollouts import advance_all
from loopeng.store import claims, outages
from loopeng.web import rules
from tests.support.models import DONE, bash
from tests.support.programs import ROOT
from tests.support.repos import FIX, loop_text
from tests.support.teams import OPERATORS, app_of, client_of, forms_on
from tests.support.working import signed

# The table in docs/reference/teams.md, by the last word of a route. Any other is for viewers.
REVIEWERS = {"approve", "reject", "cancel", "trigger", "pause", "resume", "demote", "retry"}
ADMINS = {"promote", "audit"}
OF_THE_FLEET = {"/pause", "/resume", "/workers/{name}/cordon", "/workers/{name}/uncordon"}
BODY = {"why": "because", "level": "L2", "repos": ["shop"], "chosen": "shop@"}


def routes_of(app):
    found = {(m, one.path) for one in iter_route_contexts(app.routes) for m in one.methods}
    return sorted(route for route in found if not rules.is_public(route[1]))


def may(operator, route):
    role, _, team = operator.partition(" of ")
    if route.removeprefix(rules.API) in OF_THE_FLEET:
        return role == "admin" and not team
    word = "promote" if route.endswith("/rollouts/{name}/resume") else route.rpartition("/")[2]
    return role == "admin" or (word not in ADMINS and (word not in REVIEWERS or role == "reviewer"))


def address_of(route, run):
    names = {"run": run["id"], "name:path": f"{run['repo']}/{run['loop']}", "number": "0"}
    names["name"] = f"tidy-{run['repo']}"
    return re.sub("{(.*?)}", lambda part: names.get(part[1], run["commit"]), route)


def rollout_in(repo, folder):
    (folder / f"tidy-{repo}.md").write_text(loop_text(level="L1", gate=None, maker="echo tidy"))
    return {"file": f"tidy-{repo}.md", "repos": repo, "rollout": {}}


def send(client, method, address):
    body = {"json" if address.startswith(rules.API) else "data": BODY} if method == "POST" else {}
    return client.request(method, address, **body)


@pytest.fixture
def app(driver):
    return app_of(driver)


@pytest.fixture
def runs(teams, driver, tmp_path):
    """An open change of each team. Each also has a rollout."""
    teams.apply(loops=[rollout_in(repo, tmp_path) for repo in ("shop", "crawler")])
    driver.run_queued()
    return [driver.trigger(name)[0] for name in ("shop/fix", "crawler/fix")]


def test_every_route_has_a_rule_and_every_rule_a_route(app):
    named = {f"{method} {path.removeprefix(rules.API)}" for method, path in routes_of(app)}
    assert named == rules.RULES.keys()


def test_a_route_with_no_rule_is_closed_to_everyone(app):
    app.get("/api/v1/new")(lambda: "secret")
    admin = TestClient(app, headers={"Authorization": "Bearer the-token"})
    assert admin.get("/api/v1/new").status_code == 403


def test_each_role_may_do_what_the_docs_say_and_a_refusal_changes_nothing(app, runs, loopeng):
    asked = [(name, *route) for name in OPERATORS for route in routes_of(app)]
    before = loopeng.json("audit"), loopeng.json("runs"), loopeng.json("loops")
    for name, method, route in (one for one in asked if not may(one[0], one[2])):
        assert send(client_of(name, app), method, address_of(route, runs[0])).status_code == 403
    assert (loopeng.json("audit"), loopeng.json("runs"), loopeng.json("loops")) == before
    for name, method, route in (one for one in asked if may(one[0], one[2])):
        answer = send(client_of(name, app), method, address_of(route, runs[0]))
        is_of_no_worker = "cordon" in route and answer.status_code == 404
        assert answer.status_code in (200, 202, 303, 400, 409) or is_of_no_worker, (name, route)


@pytest.mark.parametrize("name", ["viewer of payments", "admin of payments"])
def test_another_teams_run_or_loop_answers_as_one_that_never_existed(app, runs, loopeng, name):
    client, theirs, before = client_of(name, app), runs[1], loopeng.json("audit")
    unknown = theirs | {"id": "0123456789abcdef", "repo": "crawlex"}
    routes = [
        route for route in routes_of(app) if re.search("{run}|{name:path}|rollouts/", route[1])
    ]
    routes += [("GET", "/api/v1/runs?before={run}"), ("GET", "/loops/shop/fix?before={run}")]
    for method, route in routes:
        real, made_up = (send(client, method, address_of(route, one)) for one in (theirs, unknown))
        assert real.status_code == made_up.status_code == 404, route
        assert real.text.replace(theirs["id"], unknown["id"]).replace("crawler", "crawlex") == (
            made_up.text
        )
    assert loopeng.json("audit") == before


def test_a_short_id_or_a_bare_name_means_the_persons_own(app, runs, driver, loopeng):
    twin = runs[0]["id"][:4] + "f" * 12
    [queued] = loopeng.json("trigger", "crawler/fix")
    driver.sql(f"UPDATE runs SET id = '{twin}' WHERE id = '{queued['id']}'")
    own, every = client_of("reviewer of payments", app), client_of("reviewer", app)
    assert own.get(f"/api/v1/runs/{twin[:4]}").json()["id"] == runs[0]["id"]
    assert own.post("/api/v1/loops/fix/pause").json()["repo"] == "shop"
    assert every.get(f"/api/v1/runs/{twin[:4]}").status_code == 400
    assert every.post("/api/v1/loops/fix/pause").status_code == 400


def test_a_page_offers_a_button_only_to_those_who_may_use_it(app, runs, driver, loopeng):
    driver.worker.sweep()
    loopeng.json("demote", "shop/fix", "L1")
    [queued] = loopeng.json("trigger", "shop/fix")
    pages = ["/", "/inbox", "/workers", "/loops/shop/fix", f"/runs/{runs[0]['id']}"]

    def offered(name):
        texts = [client_of(name, app).get(page).text for page in [*pages, f"/runs/{queued['id']}"]]
        own = {one for text in texts for one in forms_on(text) if runs[1]["id"] not in one}
        return own | set(re.findall('href="(/audit)"', texts[0]))

    every = offered("admin")
    assert {one.rpartition("/")[2] for one in every} == {
        *("logout", "approve", "reject", "cancel", "trigger", "pause", "promote", "cordon", "audit")
    }
    for name in OPERATORS:
        routes = {one: re.sub("^/workers/[^/]*", "/workers/{name}", one) for one in every}
        assert offered(name) == {one for one in every if may(name, routes[one])}, name


def all_that_it_shows(client, app, run):
    """The answer of every page and route, without what depends on the time or the disk."""
    asked = [address_of(route, run) for method, route in routes_of(app) if method == "GET"]
    asked += [f"/api/v1/costs?by={by}" for by in ("team", "repo", "loop", "model")]
    asked += ["/?find=crawler", "/?find=search", "/api/v1/runs?repo=crawler", "/loops/crawler/fi"]
    answers = {address: client.get(address).text for address in asked}
    answers["hook"] = client.post("/hooks/crawler", **signed({}, "wrong")).text
    varying = r'<time.*?</time>|"since":"[^"]*"|disk.free[^,<]*'
    return {address: re.sub(varying, "", text) for address, text in answers.items()}


def test_nothing_that_another_team_does_changes_any_answer(
    each_database, teams, driver, app, model, loopeng, monkeypatch, tmp_path
):
    monkeypatch.setenv("HOOK", "secret")
    server = f"{sys.executable} -P {ROOT / 'tests/support/tracker.py'} {tmp_path / 'calls'}"
    shop = {"url": "shop", "owner": "payments"}
    keys = {
        "models": {"scripted": model.entry, "costly": model.entry},
        "mcp": {"tracker": {"command": server, "confirm": ["send_mail"]}},
        "teams": {team: {"budget": {"day": 5}} for team in ("payments", "search")},
    }
    model.answers = [bash(FIX), DONE]
    teams.shop.add_loop(maker={"model": "scripted"})
    rollouts = [rollout_in(repo, tmp_path) for repo in ("shop", "crawler")]
    teams.apply(repos={"shop": shop}, loops=rollouts[:1], **keys)
    driver.run_queued()
    advance_all(driver.service)
    [own] = driver.trigger()
    driver.worker.sweep()
    client = client_of("admin of payments", app)
    alone = all_that_it_shows(client, app, own)

    teams.crawler.add_loop("paid", maker={"model": "costly"}, mcp="tracker")
    teams.crawler.add_loop("bad", maker="true", attempts=1)
    teams.crawler.add_loop("blocked", setup="false")
    teams.crawler.add_loop("gpu", pool="gpu")
    teams.crawler.add_loop("invalid", level="L9")
    forge = {"kind": "git", "webhook_secret": "HOOK"}
    crawler = {"url": "crawler", "owner": "search", "forge": forge}
    teams.apply(
        repos={"shop": shop, "crawler": crawler, "gone": {"url": "gone"}}, loops=rollouts, **keys
    )
    driver.run_queued()
    model.answers += [tool("tracker__send_mail", to="x"), bash(FIX), DONE]
    fixed, paid, *_ = (
        driver.trigger(f"crawler/{name}")[0] for name in ("fix", "paid", "blocked", *["bad"] * 3)
    )
    loopeng.json("approve", fixed["id"])
    loopeng.json("pause", "crawler/bad")
    loopeng.json("trigger", "crawler/fix", "crawler/paid", "crawler/gpu")
    with driver.service.db.transaction() as db:
        assert claims.take_next(db, "default", driver.service.settings.lease, driver.worker.name)
        outages.record(db, "crawler", Trouble.DOWN, "crawler is down", is_certain=True)
    driver.notices()
    driver.worker.sweep()

    assert all_that_it_shows(client, app, own) == alone
    [call] = loopeng.show(paid)["confirmations"]
    assert client.post(f"/api/v1/runs/{call['id']}/approve").status_code == 404
    # The same comparison does notice each of these, for someone who may see them.
    whole = all_that_it_shows(client_of("admin", app), app, own)
    lists = (
        "/",
        "/inbox",
        "/rollouts",
        "/digest",
        "/costs",
        "/audit",
        "/api/v1/runs",
        "/api/v1/loops",
    )
    assert all(re.search("crawler|search", whole[address]) for address in lists)


def test_metrics_are_open_until_they_have_a_token(teams, scrape, loopeng, monkeypatch, request):
    teams.apply()
    assert scrape()("loopeng_loop_info") == 2

    def verdict():
        return {one["what"]: one["verdict"] for one in loopeng("doctor", "--json").objects}[
            "metrics"
        ]

    assert verdict() == "warning"
    monkeypatch.setenv("LOOPENG_METRICS_TOKEN", "token of prometheus")
    assert verdict() == "ok"
    app = request.getfixturevalue("app")
    names = "prometheus", "viewer", "admin of payments", "nobody"
    assert [client_of(one, app).get("/metrics").status_code for one in names] == [
        200,
        200,
        401,
        401,
    ]
    assert TestClient(app).get("/metrics").status_code == 401
    assert client_of("prometheus", app).get("/api/v1/runs").status_code == 401


def test_a_repositorys_history_goes_with_it_to_a_new_team(app, runs, teams):
    client = client_of("viewer of payments", app)
    teams.apply(repos={"crawler": {"url": "crawler", "owner": "payments"}, "shop": {"url": "shop"}})
    assert {run["repo"] for run in client.get("/api/v1/runs").json()["runs"]} == {"crawler"}


@pytest.mark.parametrize("was_free", [True, False])
def test_a_name_that_another_team_has_taken_over_is_theirs_without_its_history(
    app, runs, teams, was_free
):
    if was_free:
        teams.apply(repos={}, teams={"payments": {}})
    teams.apply(repos={"shop": {"url": "crawler", "owner": "search"}}, teams={"payments": {}})
    client = client_of("reviewer of payments", app)
    assert client.get("/api/v1/memory/shop/fix").status_code == 404
    assert client.post("/api/v1/loops/shop/fix/pause").status_code == 404
    assert client.get(f"/api/v1/runs/{runs[0]['id']}").json()["owner"] == "payments"
