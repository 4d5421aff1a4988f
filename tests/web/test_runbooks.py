import re
from urllib.parse import urljoin

from loopeng.domain.incident_text import SIGNAL_ALERTS
from loopeng.store.database import Database, DatabaseUnavailable
from loopeng.web import access, rendering
from loopeng.web.runbook_pages import as_html
from tests.monitoring.shipped import RULES


def test_every_alert_has_a_page_that_needs_no_token_and_whose_links_open(stranger):
    links = set()
    for name in {*RULES, *SIGNAL_ALERTS.values()}:
        page = stranger.get(f"/runbooks/{name}")
        assert f"<h1>{name}</h1>" in page.text
        assert rendering.HEADERS.items() <= {(key, page.headers[key]) for key in rendering.HEADERS}
        text = page.text.partition("<article")[2]
        links |= {urljoin(page.url.path, link) for link in re.findall(r'href="(.*?)"', text)}
    assert {stranger.get(link).status_code for link in links} == {200}


def test_a_runbook_opens_without_the_database_also_for_a_browser_that_is_signed_in(
    stranger, monkeypatch
):
    def refuse(*_, **__):
        raise DatabaseUnavailable("it is down")

    monkeypatch.setattr(Database, "transaction", refuse)
    stranger.cookies[access.COOKIE] = "a-session"
    assert stranger.get("/").status_code == 503
    assert stranger.get("/runbooks/LoopengExporterGone").status_code == 200


def test_an_unknown_runbook_is_not_found(stranger):
    for name in ("Nothing", "", "LoopengLoopStuck.md", "..%2Fapp.py", "%00", "<b>x"):
        page = stranger.get(f"/runbooks/{name}")
        assert (page.status_code, "<b>x" in page.text) == (404, False), name


def test_html_in_a_runbook_stays_text():
    assert as_html("<script>x</script>") == "<p>&lt;script&gt;x&lt;/script&gt;</p>\n"
