"""Two people, old tabs and restarts. Each action answers with what happened."""

import signal
import sys

import pytest
from playwright.sync_api import expect

from loopeng.cli.demo.scripted import tool
from tests.support.models import DONE, bash
from tests.support.programs import ROOT
from tests.support.repos import ANSWER_IS_RIGHT, FIX, NEW_FIX
from tests.support.waiting import eventually
from tests.support.working import kinds

APPROVE = "Approve and merge"


@pytest.fixture
def mails(apply, repo, model, tmp_path):
    """The log of the MCP server that the loop uses."""
    log = tmp_path / "mails"
    log.touch()
    command = f"{sys.executable} -P {ROOT}/tests/support/tracker.py {log}"
    repo.add_loop(maker={"model": "scripted"}, mcp="tracker")
    tracker = {"command": command, "tools": ["search"], "confirm": ["send_mail"]}
    apply(models={"scripted": model.entry}, mcp={"tracker": tracker})
    return log


def test_an_old_approve_button_sends_no_mail(mails, people, driver, loopeng, model, repo):
    model.answers = [tool("tracker__send_mail", to="team"), bash(FIX), DONE]
    [run] = driver.trigger()
    dana, eli = people()
    eli.open(run).stop_updates()
    dana.open(run).reject("not this way")
    dana.sees("closed by dana: not this way", "Warning:")
    eli.press(APPROVE)
    eli.sees("already closed by dana")
    assert "already closed by dana" in loopeng("approve", run["id"]).refusal(1)
    assert (mails.read_text(), repo.read("main", "answer")) == ("", "wrong")

    eli.open("/inbox").stop_updates()
    dana.press("Approve and call")
    dana.sees("Called send_mail of tracker: sent")
    eli.press("Approve and call")
    eli.sees("already done, as dana decided")
    assert mails.read_text() == "send_mail team\n"


def test_a_cancelled_runs_call_has_a_warning_and_a_failed_call_shows_its_error(
    mails, people, driver, model
):
    def cancel(_):
        driver.cancel_running()
        return bash("sleep 60")

    model.answers = [tool("tracker__send_mail", to="team"), cancel]
    [run] = driver.trigger()
    mails.unlink()
    mails.mkdir()  # so that the tool fails
    dana, eli = people()
    dana.open("/inbox").sees("did not finish its work (cancelled)")
    dana.check_page()
    dana.press("Approve and call")
    dana.sees("The call of send_mail failed", "Error executing tool")
    eli.open(run).sees("failed", "decided by dana", "Error executing tool", within="[id^=call-]")


def test_of_two_who_approve_at_once_the_second_is_told_who_merged(
    apply, people, driver, loopeng, repo
):
    repo.add_loop()
    apply()
    [run] = driver.trigger()
    both = people()
    buttons = [one.open(run).stop_updates().button(APPROVE).element_handle() for one in both]
    for button in buttons:
        button.evaluate("button => setTimeout(() => button.click(), 200)")
    for one in both:
        expect(one.page.locator("#result:visible, [role=alert]")).to_be_visible()
    [done] = loopeng.show(run)["interventions"]
    first, second = both if done["who"] == "dana" else both[::-1]
    first.sees(f"Merged {run['commit'][:12]} of shop/fix into main")
    second.sees(f"already merged by {done['who']}")


def test_everyone_sees_that_an_approval_met_a_conflict(apply, people, driver, repo):
    repo.add_loop()
    apply()
    [run] = driver.trigger()
    dana, eli = people()
    dana.open(run).stop_updates()
    eli.open(run)
    repo.commit({"answer": "neither\n"})
    dana.press(APPROVE)
    dana.sees(": it conflicts in answer")
    eli.sees("dana", "it conflicts in answer", within="#approval")
    eli.open("/inbox").sees("it conflicts in answer")


@pytest.mark.timeout(300)
def test_a_slow_approval_runs_on_a_worker_and_outlives_each_process(
    apply, people, replicas, driver, loopeng, repo, redis, start, tmp_path, monkeypatch
):
    monkeypatch.setenv("LOOPENG_SANDBOX", "none")  # so that the gate can wait for a file of ours
    monkeypatch.setenv("LOOPENG_LEASE_SECONDS", "3")
    wait = f"until test -e {tmp_path}/go; do echo still checking; sleep 0.2; done"
    repo.add_loop(maker=NEW_FIX, gate={"tests": f"test ! -e moved || slow; {ANSWER_IS_RIGHT}"})
    apply()
    [run] = driver.trigger()
    dana, eli = people()
    (tmp_path / "tools").mkdir()  # which only the workers have
    (tmp_path / "tools/slow").write_text(f"#!/bin/sh\n{wait}\n")
    (tmp_path / "tools/slow").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "tools"), prepend=":")
    worker = start("worker", "--json")
    eventually(lambda: "1 worker" in dana.open("/").main.inner_text(), about=lambda: worker.log)
    repo.commit({"moved": ""})

    eli.open(run)
    dana.open(run).press(APPROVE)
    for one in (dana, eli):
        one.sees("dana", "gating again", within="#approval")
        one.sees("still checking")
        expect(one.button(APPROVE)).to_have_count(0)
        expect(one.button("Reject")).to_be_visible()
    eli.check_page()
    assert "dana is merging it" in loopeng("approve", run["id"]).refusal(1)

    replicas[0].stop(signal.SIGKILL)
    worker.stop(signal.SIGKILL)
    dana.sees("does not answer", within=".warnings")
    (tmp_path / "go").touch()
    second = start("worker", "--json")
    eli.sees("merged by dana")
    assert (repo.read("main", "answer"), kinds(loopeng.show(run))) == ("right", ["approve"])
    assert second.stop().status == 0
