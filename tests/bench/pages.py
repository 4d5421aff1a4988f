"""The pages, in Chromium."""

from playwright.sync_api import sync_playwright

from tests.bench.rig import medians, seconds
from tests.support.browser import Person
from tests.support.programs import need
from tests.support.repos import FIX, loop_text


def large_change(rig):
    """seconds until the page of a change of 500 files is drawn"""
    edit = "find src -name '*.py' | xargs sed -i '10~20s/.*/def f(a): return a + \"b\"  # c/'"
    rig.remote(500, {"fix": loop_text(maker=f"{edit}; {FIX}", allow={"max_lines": 10_000})})
    rig.apply()
    rig.start("worker")
    [run] = queued = rig.trigger("fix")
    rig.finished(queued, "proposed")
    rig.env["LOOPENG_TOKEN"] = "the-token"
    url = rig.start("web", "--port", 0).facts["url"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=need("chromium-headless-shell"))
        person = Person(browser, url, []).sign_in("the-token")

        def draw():
            person.open(f"/runs/{run}")
            person.page.evaluate("new Promise(go => requestAnimationFrame(() => setTimeout(go)))")

        first, [took] = seconds(draw), medians(draw, times=7)
        assert person.page.locator(".file").count() == 500
    return took, f"the first time after the server's start, {first:.2f} s"
