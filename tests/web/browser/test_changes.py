"""What the change page shows is what is merged."""

import pytest
from playwright.sync_api import expect

from tests.support.repos import FIX

BRANCH = "loopeng/fix"


def shown_files(person):
    return person.page.locator(".files a").all_inner_texts()


@pytest.mark.timeout(300)
def test_an_old_page_of_a_pull_request_is_refused_and_the_new_one_says_who_added_what(
    gitea, apply, people, driver, loopeng, repo, monkeypatch
):
    repo.add_loop(maker=f"grep -A2 wrote: >> heard; {FIX}")
    there = gitea.host(repo)
    for name, value in there.env.items():
        monkeypatch.setenv(name, value)
    apply({"url": there.url, "forge": there.entry})
    [first] = driver.trigger()
    dana, eli = people()
    dana.open(first).stop_updates()
    eli.open(first)

    there.review(1, "changes", "Say why.")
    [revision] = driver.step()
    eli.sees(f"Its head is now {revision['commit'][:12]}", "Read it as it is now")
    expect(eli.button("Approve and merge")).to_have_count(0)
    dana.press("Approve and merge")
    # The words before these depend on whether the refusal came while the page still waited.
    dana.sees(f": its head is now {revision['commit'][:12]}")

    dana.open(first).stop_updates()
    dana.sees("Say why.", within="#history")
    dana.sees("Say why.", within="#diff")
    repo.git("fetch", "--quiet", "origin", f"{BRANCH}:{BRANCH}")
    pushed = repo.commit_on(BRANCH, {"extra.py": "import os\n"})
    repo.git("push", "--quiet", "origin", BRANCH)
    dana.press("Approve and merge")  # before any poll has seen the push
    dana.sees(f"its head is now {pushed[:12]}")
    assert not there.pull(1)["merged"]

    eli.open(first).sees(f"{pushed[:12]} by A Person", "edited by A Person", "+import os")
    assert shown_files(eli) == ["answer", "extra.py", "heard"]
    eli.check_page()
    eli.press("Approve and merge")
    eli.sees("merged by eli")
    assert (there.pull(1)["merged"], there.pull(1)["head"]["sha"]) == (True, pushed)
    done = {one["kind"]: one["who"] for one in loopeng.show(first)["interventions"]}
    assert done == {"amend": "A Person", "approve": "eli"}


def test_every_file_of_a_large_change_can_be_read(apply, people, driver, loopeng, repo):
    many = "for n in $(seq 10 39); do seq -f \"v$n = 'line %g of the file'\" 300 > m$n.py; done"
    large = "seq -f 'row %g' 5000 > rows.txt; echo pinned > uv.lock; printf 'a\\0b' > data.bin"
    repo.add_loop(maker=f"{many}; {large}; {FIX}", allow={"max_lines": 20_000})
    apply()
    [run] = driver.trigger()
    dana, _ = people()
    dana.open(run).sees("34 files +14003 −1")  # noqa: RUF001
    assert shown_files(dana) == repo.changed(BRANCH)

    def file(name):
        return dana.page.locator(".file", has=dana.page.locator("summary", has_text=name))

    last_line = file("m39.py").locator(".added").last
    assert last_line.count() == 0
    dana.follow("m39.py")
    expect(last_line).to_have_text("300+v39 = 'line 300 of the file'")
    expect(last_line.locator(".string")).to_have_text("'line 300 of the file'")
    for name, why in {"uv.lock": "generated", "data.bin": "binary", "rows.txt": "large"}.items():
        expect(file(name).locator("summary")).to_contain_text(why)
        assert file(name).locator(".added").count() == 0
    dana.follow("rows.txt")
    for loaded in (1999, 3999):
        expect(file("rows.txt").locator(".added")).to_have_count(loaded)
        file("rows.txt").locator(".added").last.scroll_into_view_if_needed()
    expect(file("rows.txt").locator(".added").last).to_have_text("5000+row 5000")

    patch = repo.path.with_name("patch")
    patch.write_text(loopeng("show", run["id"], "--diff").out)
    repo.git("apply", "--index", patch)
    assert repo.git("write-tree") == repo.tip(f"{BRANCH}^{{tree}}")
