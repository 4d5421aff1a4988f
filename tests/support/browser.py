"""People at the pages, in Chromium."""

import json
from functools import cache

from playwright.sync_api import expect

from tests.support.programs import npm_file

expect.set_options(timeout=60_000)
MARKUP = "<img src=x onerror=document.title=1><script>document.title=1</script>"
_RUN_AXE = "async (options) => (await axe.run(options)).violations"


@cache
def _axe():
    return npm_file("axe-core@4.14.1", "package/axe.min.js").read_text()


class Person:
    """One tab. `faults` gets each error in a script, and each request to another server."""

    def __init__(self, browser, url, faults):
        self.url, self.page = url, browser.new_page()
        self.main = self.page.locator("main")
        self.page.on("pageerror", faults.append)
        self.page.on(
            "console", lambda said: "Content Security" in said.text and faults.append(said.text)
        )
        self.page.on(
            "request", lambda ask: ask.url.startswith("http://127.0.0.1:") or faults.append(ask.url)
        )

    def sign_in(self, token, path="/"):
        self.open(path)
        self.page.get_by_label("Token").fill(token)
        self.press("Sign in")
        expect(self.page).to_have_url(self.url + path)
        return self

    def open(self, path):
        self.page.goto(self.url + (path if isinstance(path, str) else f"/runs/{path['id']}"))
        return self

    def stop_updates(self):
        """Makes this an old tab, as one that the browser has put to sleep."""
        self.page.evaluate("Object.defineProperty(document, 'hidden', {value: true})")
        return self

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def press(self, name, **options):
        self.button(name).click(**options)

    def follow(self, name):
        self.page.get_by_role("link", name=name).first.click()

    def reject(self, why):
        self.press("Reject")
        self.page.get_by_label("Why it is rejected").fill(why)
        self.press("Reject the change")

    def sees(self, *texts, within="main"):
        """Waits until each text can be read without a click."""
        for text in texts:
            expect(self.page.locator(within)).to_contain_text(text, use_inner_text=True)

    def check_page(self):
        """Fails if axe-core finds something serious, or the page is wider than a phone."""
        self.page.evaluate(_axe())
        # Only colours and scrolling depend on the scheme and the width.
        rules = ["color-contrast", "link-in-text-block", "scrollable-region-focusable"]
        for scheme, width, options in (("dark", 390, {"runOnly": rules}), ("light", 1280, {})):
            self.page.emulate_media(color_scheme=scheme)
            self.page.set_viewport_size({"width": width, "height": 800})
            assert self.page.locator("html").evaluate("html => html.scrollWidth") == width
            found = self.page.evaluate(_RUN_AXE, {"resultTypes": ["violations"], **options})
            serious = {
                one["id"]: [[node["html"], node["failureSummary"]] for node in one["nodes"][:3]]
                for one in found
                if one["impact"] in ("serious", "critical")
            }
            assert not serious, f"{self.page.url}, {scheme}: {json.dumps(serious, indent=1)}"
