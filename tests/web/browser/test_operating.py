"""Following a run, finding the cause of a failure, and controlling loops."""

import re
from concurrent.futures import ThreadPoolExecutor

import httpx
from playwright.sync_api import expect

from loopeng.service.monitoring import health
from loopeng.web.access import COOKIE
from tests.support import projects
from tests.support.repos import loop_text

LONG_NAME = "check-every-link-of-the-customer-handbook-and-of-the-supplier-portal"[:60]


def test_output_is_shown_live_and_kept_after_a_cancel(
    apply, people, driver, loopeng, repo, monkeypatch
):
    ticks = 'import time\nfor n in range(600): print("tick", n); time.sleep(1)'
    monkeypatch.setenv("PATH", projects.BIN, prepend=":")
    repo.add_loop(maker=f"python -c '{ticks}'")
    apply()
    dana, eli = people()
    dana.open("/loops/shop/fix").press("Run now")
    dana.sees("It waits for a worker")
    [run] = loopeng.json("runs")
    with ThreadPoolExecutor() as worker:
        worker.submit(driver.worker.run_waiting)
        try:
            dana.sees("Live output", "tick 1", "tick 3")
            dana.sees("in progress", within="#timeline")
            eli.open(run).stop_updates().press("Cancel")
            dana.press("Cancel")
            dana.check_page()
            dana.press("Cancel the run")
            dana.sees("has ended: cancelled by dana")
        finally:
            loopeng("cancel", run["id"])
    eli.press("Cancel the run")
    eli.sees("cancelled by dana")
    eli.open(run).sees("Output until it was cut off", "tick 3")
    assert "tick 3" in loopeng("show", run["id"]).out


def test_an_alarm_says_which_check_since_when_and_what_changed(apply, people, driver, repo):
    links = "test ! -e dead || { printf 'F\\n\\n2 checked\\nerror: /terms is dead\\n'; exit 1; }"
    keys = {
        "maker": "echo $LOOPENG_RUN > note",
        "gate": {"lint": "test ! -e untidy", "links": {"run": links, "confirm": 1}},
        "attempts": 1,
        "level": "L1",
    }
    repo.add_loop("link-check", {"untidy": ""}, **keys)
    for number in range(10):
        repo.add_loop(f"other-{number}")
    apply({"owner": "web-team"})
    driver.trigger("shop/link-check")
    repo.commit({"untidy": None})
    for _ in range(2):
        driver.trigger("shop/link-check")
    changed = {".loopeng/loops/link-check.md": loop_text(**keys, timeout="9m"), "dead": ""}
    commit = repo.commit(changed, "Move the terms")
    first, *_ = [driver.trigger("shop/link-check")[0] for _ in range(7)]
    health.update_signals(driver.service)

    dana, _ = people()
    for words in ("link-check ", "WEB-TEAM link", "broken"):
        dana.page.get_by_label("Find a loop").fill(words)
        with dana.page.expect_navigation():
            dana.page.keyboard.press("Enter")
        expect(dana.page.locator("td:first-child > a")).to_have_text(["shop/link-check"])
    dana.follow("shop/link-check")
    since = first["finished_at"][:19].replace("T", " ")
    streak = f"links has failed since {since} UTC (7 runs)"
    dana.sees(streak, f"{commit[:12]} Move the terms", "the loop's `timeout`", within="#alarm")
    assert "lint" not in dana.page.locator("#alarm").inner_text()
    dana.sees("/terms is dead", within="#alarm")
    dana.sees(re.compile(r"lint \(1 time, last .* ago\)"))
    dana.check_page()
    dana.follow("See its latest failure")
    dana.sees("error: /terms is dead", within="#cause")


def test_pausing_all_is_one_action_and_every_page_says_what_is_so(apply, people, repo, scrape):
    repo.commit({f".loopeng/loops/loop-{number}.md": loop_text() for number in range(150)})
    apply()
    dana, eli = people()
    eli.page.get_by_label("Find a loop").fill("half a wor")
    dana.press("Pause all")
    assert scrape()("loopeng_loop_paused") == 0
    dana.press("Pause the fleet")
    dana.sees("Paused the fleet")
    eli.sees("The fleet is paused by dana")
    expect(eli.page.get_by_label("Find a loop")).to_have_value("half a wor")
    expect(eli.page.get_by_label("Find a loop")).to_be_focused()
    eli.sees("Interventions 1", within=".tiles")
    value = scrape()
    assert (
        value("loopeng_interventions_total") == value("loopeng_interventions_total", loop="") == 1
    )

    eli.open("/loops/shop/loop-7").sees("The whole fleet is paused by dana", "Interventions 0")
    expect(eli.button("Pause")).to_have_count(0)
    dana.stop_updates()
    eli.press("Resume all")
    eli.press("Pause")
    eli.sees("Paused shop/loop-7")
    dana.press("Resume all")
    dana.sees("the fleet is not paused")


def test_a_promotion_says_what_holds_it_and_a_demotion_asks_why(
    apply, people, driver, loopeng, repo
):
    repo.add_loop(level="L3", allow={"paths": ["answer"]})
    repo.add_loop("modest")
    apply()
    driver.sql("UPDATE loops SET score = 30")
    dana, eli = people()
    for name, why in {"modest": "`level: L2`", "fix": "`max_level: L2`"}.items():
        dana.open(f"/loops/shop/{name}").press("Promote to L3")
        dana.sees("it still runs at L2, because", why, within="#result")

    eli.open("/loops/shop/fix").press("Demote to L2")
    eli.sees("its score of 30 starts again from 0")
    eli.press("Demote it")  # with no reason, so nothing is sent
    assert [loop["score"] for loop in loopeng.json("loops")] == [30, 30]
    eli.page.get_by_label("Why it is demoted").fill("it broke the build")
    eli.press("Demote it")
    eli.sees("Demoted shop/fix to L2", re.compile("by eli, .*: it broke the build"))


def test_signing_out_ends_the_session_on_every_replica(apply, people):
    apply()
    dana, eli = people()
    [cookie] = (one["value"] for one in dana.page.context.cookies() if one["name"] == COOKIE)

    def status(replica):
        return httpx.get(replica.url, cookies={COOKIE: cookie}).status_code

    assert (status(dana), status(eli)) == (200, 200)
    eli.page.context.add_cookies([{"name": COOKIE, "value": cookie, "url": eli.url}])
    eli.open("/")  # now Dana's second tab
    dana.press("Sign out")
    eli.sees("You are signed out", within=".warnings")
    assert (status(dana), status(eli)) == (401, 401)
    eli.press("Pause all")
    eli.press("Pause the fleet")
    eli.sees("You were signed out, so nothing was done")


def test_a_long_name_fits_a_phone_and_one_run_reads_well(apply, people, driver, repo):
    repo.add_loop(LONG_NAME)
    apply()
    [run] = driver.trigger(f"shop/{LONG_NAME}")
    dana, _ = people()
    dana.open(run).press("Approve and merge")
    for path in ("/digest", "/", f"/loops/shop/{LONG_NAME}"):
        dana.open(path).sees("1 of 1 run")
        assert not re.search(r"\b1 (runs|successes|approvals)", dana.main.inner_text())
        dana.check_page()
