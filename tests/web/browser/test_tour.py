"""The pages of a real `up`, from the first run to a merge."""

from playwright.sync_api import expect

from tests.support.browser import MARKUP
from tests.support.repos import NEW_FIX


def test_a_person_runs_watches_and_decides(person, repo, fleet, start, tmp_path, monkeypatch):
    monkeypatch.setenv("LOOPENG_SANDBOX", "none")  # so that the maker can wait for a file of ours
    wait = f"until test -e {tmp_path}/go; do sleep 0.1; done"
    repo.add_loop(
        maker=f"{wait}; echo '{MARKUP}' | tee note; test $LOOPENG_ATTEMPT = 1 || {{ {NEW_FIX}; }}"
    )
    dana = person(start("up", "--fleet", fleet(), "--port", 0, "--json").started()["url"])
    dana.open("/").check_page()
    dana.sign_in("the-token", "/loops/shop/fix")

    dana.press("Run now")
    dana.sees("the maker is at work")
    (tmp_path / "go").touch()
    dana.sees("accepted", f"+{MARKUP}", "✗ tests")  # with no reload
    assert dana.main.locator("img, script").count() == 0

    dana.check_page()
    dana.open("/workers").press("Cordon")
    dana.sees("Cordoned", "cordoned by the token's holder", "No worker of this pool takes runs")
    dana.check_page()
    dana.press("Uncordon")
    dana.sees("It is ready")
    runbook = "/runbooks/LoopengRepoUnreachable"
    for path in ("/", "/loops/shop/fix", "/digest", "/runs/nope", runbook, "/inbox"):
        dana.open(path).check_page()
    dana.reject("too blunt")
    dana.sees("Closed the change of shop/fix", "Nothing waits for you")

    dana.open("/loops/shop/fix").press("Run now")
    dana.press("Approve and merge")
    dana.sees("merged by the token's holder")
    assert repo.read("main", "answer") == "right"
    dana.press("Sign out")
    expect(dana.page.get_by_label("Token")).to_be_visible()


def test_in_the_demo_fleet_a_loop_degrades_and_its_cause_is_two_clicks_away(person, start):
    demo = start("demo", "--fleet", "--port", 0, "--json")
    dana = person(demo.started()["url"]).sign_in("the-token")
    worst = dana.page.locator("tbody tr").first
    expect(worst).to_contain_text("broken", timeout=150_000)
    worst.get_by_role("link", name="shop/link-check").click()
    dana.follow("See its latest failure")
    dana.sees("3 of 14 links are dead")
    dana.open("/").follow("The rollout drop-py39")
    dana.press("Select the open")
    dana.press("Approve and merge the selected")
    expect(dana.page.get_by_role("link", name="Read the diff")).to_have_count(2)
    assert demo.stop().status == 0
