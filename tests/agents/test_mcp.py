"""MCP tools, against a real server."""

import socket
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from fastapi.testclient import TestClient

from loopeng.cli.demo.scripted import tool
from loopeng.service.context import Service
from loopeng.web.app import create_app
from tests.support.commands import processes_with
from tests.support.models import DONE, bash
from tests.support.programs import ROOT
from tests.support.repos import FIX
from tests.support.servers import free_port
from tests.support.waiting import eventually

SERVER = (sys.executable, "-P", str(ROOT / "tests/support/tracker.py"))
MAIL = tool("tracker__send_mail", to="team@example.com")


def search(query):
    return tool("tracker__search", query=query)


@pytest.fixture
def log(tmp_path, monkeypatch):
    monkeypatch.setenv("TRACKER_PASS", "open-sesame")
    (tmp_path / "calls").touch()
    return tmp_path / "calls"


@pytest.fixture
def define(fleet, model):
    def define(**server):
        listed = {"tools": ["search"], "confirm": ["send_mail"], **server}
        fleet(models={"scripted": model.entry}, mcp={"tracker": listed})

    return define


@pytest.fixture
def stdio(log):
    return {"command": f"{' '.join(SERVER)} {log}", "secrets": ["TRACKER_PASS"]}


@pytest.fixture
def http(log, start):
    port = free_port()
    server = start(log, port, program=SERVER)

    def is_listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    eventually(is_listening, about=lambda: server.log)
    return {"url": f"http://127.0.0.1:{port}/mcp", "token": "TRACKER_PASS"}


def test_a_maker_gets_the_listed_tools_and_never_the_key(
    run, model, define, stdio, log, each_real_sandbox, monkeypatch
):
    monkeypatch.setenv("OPENAI_API_KEY", "not-for-the-server")
    define(**stdio)
    spying = bash("cat /proc/*/environ /proc/*/cmdline 2>&- | grep -ac 'open-sesam[e]'")
    finished = run(
        search("tax"), tool("tracker__delete_everything"), spying, bash(FIX), DONE, mcp="tracker"
    )
    offered = {one["function"]["name"]: one["function"] for one in model.requests[0]["tools"]}
    assert [name for name in offered if "__" in name] == ["tracker__search", "tracker__send_mail"]
    assert offered["tracker__search"]["parameters"]["required"] == ["query"]
    assert "one ticket about tax, found with [TRACKER_PASS]" in model.prompt()
    assert model.requests[3]["messages"][-1]["content"] == "0\n\n[exit 1]"
    assert "open-sesame" not in str([model.requests, finished])
    assert (log.read_text(), processes_with(str(log))) == ("search tax open-sesame None\n", [])


def test_a_server_that_dies_costs_one_tool_error(run, model, define, stdio, log):
    define(**stdio)
    run(search("die"), search("tax"), bash(FIX), DONE, mcp="tracker", attempts=1)
    assert model.prompt().count("Error: the MCP server 'tracker' failed") == 1
    assert "one ticket about tax" in model.prompt()


def test_a_server_that_refuses_an_argument_is_kept(run, model, define, stdio, log):
    define(**stdio)
    run(search("who"), search("invalid"), search("who"), bash(FIX), DONE, mcp="tracker")
    before, refused, after = (request["messages"][-1]["content"] for request in model.requests[1:4])
    assert (refused, after) == ("Error: no such query", before)


def test_a_server_that_hangs_costs_one_tool_error(run, model, define, http, log):
    define(**http, timeout="5s")
    run(search("hang"), search("tax"), search("die"), bash(FIX), DONE, mcp="tracker", attempts=1)
    hung, found, died = (request["messages"][-1]["content"] for request in model.requests[1:4])
    assert hung == "Error: the MCP server 'tracker' failed (no answer in 5s)."
    assert found == "one ticket about tax, found with Bearer [TRACKER_PASS]"
    assert died.startswith("Error: the MCP server 'tracker' failed")


def test_a_server_that_never_starts_does_not_stop_the_run(run, model, define):
    define(command="echo no licence >&2; exit 1")
    run(search("tax"), bash(FIX), DONE, mcp="tracker", attempts=1)
    assert "no licence" in model.prompt(1)


def test_a_call_to_confirm_waits_and_is_made_once(loopeng, repo, run, model, define, http, log):
    define(**http)
    other = tool("tracker__send_mail", to="<b>everyone</b>")
    finished = run(MAIL, MAIL, other, bash(FIX), DONE, mcp="tracker")
    assert ("waits for a person" in model.prompt(1), log.read_text()) == (True, "")
    change, first, second = loopeng.json("inbox")
    assert (change["kind"], first["kind"], first["run"]) == ("change", "call", finished["id"])
    assert first["arguments"] == {"to": "team@example.com"}

    web = TestClient(create_app(Service.open(), "t"), headers={"Authorization": "Bearer t"})
    assert "&lt;b&gt;everyone" in web.get("/inbox").text
    with ThreadPoolExecutor(3) as people:
        answers = people.map(web.post, [f"/api/v1/runs/{first['id']}/approve"] * 3)
    assert sorted(answer.status_code for answer in answers) == [200, 409, 409]
    loopeng.json("approve", finished["id"])
    loopeng.json("reject", finished["id"], "--why", "too many people")
    assert "already rejected" in loopeng("approve", second["id"]).refusal(1)
    assert (log.read_text(), loopeng.json("inbox")) == ("send_mail team@example.com\n", [])
    assert [call["result"] for call in loopeng.show(finished)["confirmations"]] == ["sent", None]
    assert "too many people" in loopeng.json("memory", "shop/fix")[0]["state"]


def test_a_call_stays_pending_while_its_server_is_down(loopeng, run, define, model):
    define(url=f"http://127.0.0.1:{free_port()}/mcp")
    finished = run(MAIL, DONE, mcp="tracker", level="L1", gate=None, expect="reported")
    assert "failed" in loopeng("approve", finished["id"]).refusal(1)
    model.requests.clear()
    loopeng.run("fix", "--fleet", model.fleet, "--dry-run", expect="reported")
    assert [item["run"] for item in loopeng.json("inbox")] == [finished["id"]]


def test_a_key_of_spaces_names_no_call(loopeng, run, define):
    define(url=f"http://127.0.0.1:{free_port()}/mcp")
    finished = run(MAIL, DONE, mcp="tracker", level="L1", gate=None, expect="reported")
    assert "there is no run" in loopeng("reject", " " * 6, "--why", "a slip").refusal(2)
    assert [item["run"] for item in loopeng.json("inbox")] == [finished["id"]]


@pytest.mark.parametrize(
    ("name", "message"), [("mail", "has no MCP server 'mail'"), ("tracker", "needs ABSENT")]
)
def test_a_server_that_the_fleet_does_not_provide_blocks(run, model, define, name, message):
    define(command="true", secrets="ABSENT")
    assert message in run(mcp=name, expect="blocked")["reason"]
    assert model.requests == []
