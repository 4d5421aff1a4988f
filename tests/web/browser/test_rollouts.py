"""A rollout's page, with a real `up`."""

import pytest
from playwright.sync_api import expect

from tests.support.browser import MARKUP
from tests.support.repos import NEW_FIX


@pytest.mark.timeout(200)
def test_a_person_retries_resumes_and_approves_what_the_page_showed(services, person, start):
    services.add(*range(5))
    services.write_loop(maker=NEW_FIX, gate={"tests": "cat broken && exit 1; grep -x right answer"})
    for number in (0, 1):
        services[number].commit({"broken": MARKUP})
    up = start("up", "--fleet", services.file((2,)), "--port", 0, "--slots", 2, "--json")
    dana = person(up.started()["url"]).sign_in("the-token")
    dana.sees("The rollout fix is halted")
    dana.open("/inbox").follow("The rollout fix")
    dana.sees("It starts no more runs", "No attempt passed the gate ×2", "3 left")  # noqa: RUF001
    assert dana.main.locator("img, script").count() == 0
    dana.check_page()

    dana.press("Retry the selected")
    dana.sees("Nothing is selected")
    services[0].commit({"broken": None})
    dana.page.get_by_label("Select svc-000").check()
    dana.press("Retry the selected")
    dana.sees("Retrying svc-000.", "Read the diff", "halted")
    dana.press("Resume")
    dana.press("Resume the rollout")
    dana.sees("Resumed fix", "forgiven")
    dana.press("Select the open")
    dana.press("Approve and merge the selected")
    dana.sees("Asked a worker to merge svc-000.")
    expect(dana.page.get_by_role("link", name="Read the diff")).to_have_count(3)

    dana.stop_updates().press("Select the open")
    services[4].commit_on("loopeng/fix", {"unseen": "by a person\n"})
    dana.press("Approve and merge the selected")
    dana.sees("4 of 5 finished", "decide on its own page")
    assert services.states() == "merged failed merged merged open"
    assert dana.page.locator("#burn-down path").last.get_attribute("d").count("V") == 4
    dana.open("/rollouts").check_page()
