"""A poll does little for a change about which nothing is new, and still misses nothing."""

import random
from datetime import UTC, datetime, timedelta

import pytest
import sqlalchemy as sa

from loopeng.domain.diff import FileDiff
from loopeng.service import webhook_receiver
from loopeng.service.changes import observe, screening
from loopeng.service.triggers import events
from loopeng.store import changes, kv, tables
from loopeng.workspace import git_history
from loopeng.workspace.deadline import Deadline
from loopeng.workspace.git import Git
from tests.support.repos import FIX, Repository
from tests.support.working import signed

LINES = "".join(f"line {number}\n" for number in range(20))


@pytest.fixture
def examined(monkeypatch):
    """The ids of the changes for which git was asked about a merge."""
    seen, examine = [], observe._examine
    monkeypatch.setattr(observe, "_examine", lambda *a: seen.append(a[0].id) or examine(*a))
    return seen


@pytest.fixture
def propose(repo, loopeng, fleet, driver, examined):
    def propose(maker):
        repo.add_loop(maker=f"{FIX}; {maker}", files={"src/a": LINES, "src/b": "b\n" * 9})
        loopeng.json("apply", fleet())
        [run] = driver.trigger()
        driver.poll_and_record()
        examined.clear()
        return run

    return propose


def change_of(driver, run):
    with driver.service.db.transaction() as db:
        return changes.get(db, run["id"])


class TestACommitOnMain:
    def test_elsewhere_is_not_examined_and_a_later_squash_is_found(
        self, service, propose, driver, repo, examined
    ):
        run = propose("echo new > src/new")
        tip = repo.commit({"src/b": None, "src/c": "c", b"caf\xe9".decode("latin-1"): ""})
        driver.poll_and_record()
        assert (examined, change_of(driver, run).base_seen) == ([], tip)
        repo.git("merge", "--squash", "loopeng/fix")
        squash = repo.commit(message="No trailer")
        repo.commit({"answer": "wrong\n", "src/new": None})  # so the range as a whole shows nothing
        driver.poll_and_record()
        assert change_of(driver, run).merged_as == squash

    @pytest.mark.parametrize("how", ["names it", "merges no content", "rewrites"])
    def test_that_touches_none_of_its_files_can_still_end_it(self, propose, driver, repo, how):
        run = propose("true")
        {
            "names it": lambda: repo.commit({"x": ""}, f"Redo it\n\nLoopeng-Run: {run['id']}"),
            "merges no content": lambda: repo.git("merge", "--no-ff", "-sours", "loopeng/fix"),
            "rewrites": lambda: repo.git("commit", "--amend", "-m", "Other words"),
        }[how]()
        driver.poll_and_record()
        assert change_of(driver, run).state == ("superseded" if how == "rewrites" else "merged")

    @pytest.mark.parametrize(
        ("maker", "commits"),
        [
            ("sed -i 1d src/a", [{"src/a": None, "c": LINES}, {"c": f"x{LINES}"}]),
            ("touch src/new", [{"src/a": None, "src/b": None, "lib/a": LINES}]),
            ("mv src lib", [{"src/new": ""}]),
            ("mkdir d; touch d/new", [{"d": ""}]),
        ],
        ids=["a renamed file", "a renamed folder", "its renamed folder", "a file for a folder"],
    )
    def test_conflicts_under_another_path(self, propose, driver, repo, maker, commits):
        run = propose(maker)
        for files in commits:
            assert not change_of(driver, run).conflicts
            repo.commit(files)
            driver.poll_and_record()
        assert change_of(driver, run).conflicts


@pytest.mark.slow
def test_a_commit_that_is_passed_over_never_makes_a_conflict_in_random_histories(tmp_path):
    """Git's own merge is the judge."""
    pick, passed, conflicts = random.Random(1), 0, 0

    def edit(repo):
        every = [one for one in sorted(repo.path.rglob("*")) if ".git" not in one.parts]
        old = pick.choice(every)
        new = pick.choice([repo.path, *filter(lambda one: one.is_dir(), every)]) / pick.choice(
            "xyz"
        )
        if pick.random() < 0.4 and not new.exists() and old not in new.parents:
            old.rename(new)
        elif not (file := pick.choice([old, new])).is_dir():
            file.write_text(f"{pick.random()}\n{file.read_text() if file.exists() else ''}")
        return repo.commit()

    for number in range(200):
        repo = Repository(tmp_path / str(number))
        git, paths = Git(repo.path / ".git", Deadline()), ("a", "d/b", "d/e/c", "f/g/h", "i/j")
        start = seen = repo.commit({path: f"{path} {number}\n" * 30 for path in paths})
        head = edit(repo)
        records = git.records("diff-tree", "-r", "-z", "--no-renames", "--name-status", start, head)
        files = [
            FileDiff(path=path, mode=None if status == "D" else "100644")
            for status, path in zip(records[::2], records[1::2], strict=True)
        ]
        repo.git("reset", "--quiet", "--hard", start)
        for _ in range(5):
            new = git_history.summary_of(git, seen, seen := edit(repo))
            gone = git_history.deleted_since(git, [start], seen)[start]
            is_passed = not screening.may_affect(files, screening.Paths(new.paths), gone)
            passed += is_passed
            if git.attempt("merge-tree", "--write-tree", seen, head).status:
                assert not is_passed, repo.path
                conflicts += 1
                break
    assert (passed > 200, conflicts > 30) == (True, True)


def test_an_idle_poll_takes_as_many_statements_for_three_changes_as_for_one(
    repo, loopeng, fleet, driver
):
    repo.add_loop(items="seq 3", max_open=3, maker=f"{FIX}; echo $LOOPENG_RUN > which")
    loopeng.json("apply", fleet())
    proposed = [run for run in driver.trigger() if run["outcome"] == "proposed"]
    statements = []

    def idle_poll():
        driver.poll_and_record()
        statements.clear()
        driver.poll_and_record()
        return len(statements)

    sa.event.listen(driver.service.db._engine, "after_execute", lambda *_: statements.append(1))
    with_three = idle_poll()
    assert len(proposed) == 3
    loopeng.json("reject", proposed[0]["id"], "--why", "no")
    loopeng.json("reject", proposed[1]["id"], "--why", "no")
    assert with_three == idle_poll() < 15


def test_whoever_had_the_last_turn_has_a_head_start(service):
    def take(who, after_seconds):
        with service.db.transaction() as db:
            at = datetime.now(UTC) - timedelta(seconds=after_seconds)
            db.execute(tables.marks.update().filter_by(name="turn").values(at=at))
            return kv.take_turn(db, "turn", timedelta(seconds=100), who, timedelta(seconds=100))

    tries = [("a", 0), ("a", 50), ("b", 150), ("a", 150), ("b", 250), ("a", 150)]
    assert [take(*one) for one in tries] == [True, False, False, True, True, False]


class TestAQuietPullRequest:
    @pytest.fixture
    def there(self, repo, loopeng, fleet, driver, github, monkeypatch):
        """It is for issue 1, was pushed a day ago, and has just been read."""
        repo.add_loop(items={"issues": "agent"}, events="comment")
        there = github.host(repo)
        monkeypatch.setenv(*next(iter(there.env.items())))
        monkeypatch.setenv("HOOK", "secret")
        monkeypatch.setattr(events, "_INTERVAL_WITH_WEBHOOKS", timedelta(0))
        monkeypatch.setattr("loopeng.domain.forge_reads._LONGEST_PAUSE", timedelta(days=99_999))
        entry = there.entry | {"webhook_secret": "HOOK"}
        loopeng.json("apply", fleet({"url": there.url, "forge": entry}))
        there.open_issue("It is wrong", labels=["agent"])
        there.head = driver.trigger()[-1]["commit"]
        self.set_back(driver, pushed_at=timedelta(days=1))
        for issue in there.issues.values():
            issue["updated_at"] = issue["created_at"] = "2020-01-01T00:00:00Z"
        driver.poll()
        return there

    def set_back(self, driver, **ages):
        times = {column: datetime.now(UTC) - age for column, age in ages.items()}
        driver.sql(tables.changes.update().values(times))

    def triggers(self, driver):
        return [run["trigger"] for run in driver.step()]

    def test_costs_nothing_even_after_a_commit_and_its_review_is_seen(
        self, there, driver, github, repo
    ):
        driver.poll()
        github.counted.clear()
        driver.poll()
        assert github.counted == []
        github.requests.clear()
        repo.commit({"other": ""})
        repo.git("push", "--quiet", "origin", "main")
        driver.poll()
        assert {one.path.rpartition("/")[2] for one in github.requests} == {"pulls", "issues"}
        there.review(2, "changes", "Say why.")
        assert self.triggers(driver) == ["revision"]

    def test_ends_with_its_issue_even_when_newer_updates_fill_the_list(self, there, driver, github):
        there.close(1)
        for _ in range(github.page):
            there.open_issue("Newer")
        driver.poll()
        assert there.pull(2)["state"] == "closed"

    def test_has_a_late_failure_of_ci_seen_after_a_pause(self, there, driver):
        there.set_status(there.head, "nightly", "failure")
        assert self.triggers(driver) == []
        self.set_back(driver, forge_read_at=timedelta(hours=5))
        assert self.triggers(driver) == ["revision"]

    def test_has_it_seen_at_once_with_a_webhook(self, there, driver):
        there.set_status(there.head, "nightly", "failure")
        hook = {"repository": there.identity, "sha": there.head, "state": "failure"}
        hook |= {"context": "nightly"}
        hook["branches"] = [{"name": "loopeng/fix--1", "commit": {"sha": there.head}}]
        request = signed(hook, "secret", "status")
        headers = {name.lower(): value for name, value in request["headers"].items()}
        webhook_receiver.receive(driver.service, "shop", headers, request["content"])
        assert self.triggers(driver) == ["revision"]

    def test_is_read_at_every_poll_while_new_ci_is_pending(self, there, driver):
        there.set_status(there.head, "ci", "pending")
        self.set_back(driver, pushed_at=timedelta(hours=1), forge_read_at=timedelta(minutes=30))
        assert self.triggers(driver) == []
        there.set_status(there.head, "ci", "failure")
        assert self.triggers(driver) == ["revision"]
