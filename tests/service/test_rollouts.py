"""Rollouts, step by step. `end_to_end/test_rollout.py` has real workers and 200 repositories."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from loopeng.domain.roles import ALL_TEAMS
from loopeng.service.context import current_user
from loopeng.service.operator import rollouts
from loopeng.service.triggers.rollouts import advance_all
from loopeng.store import pruning
from tests.support.listener import listening
from tests.support.models import DONE, bash, billed
from tests.support.repos import FIX, NEW_FIX
from tests.support.teams import OPERATORS, app_of, client_of, forms_on
from tests.support.waiting import eventually
from tests.support.working import outcomes

FAILS = {"gate": {"tests": {"run": "false", "confirm": 1}}}


@pytest.fixture
def step(driver):
    """Returns the runs that were due."""

    def step():
        advance_all(driver.service)
        ran = driver.run_queued()
        advance_all(driver.service)
        return ran

    return step


def failing(*numbers):
    return {"overrides": {f"svc-{number:03}": FAILS for number in numbers}}


def test_each_wave_opens_when_those_before_it_are_final(
    each_database, services, step, driver, loopeng
):
    services.add(*range(5, -1, -1))
    services[1].commit({"answer": "right\n"})
    services.write_loop(only_if={"fails": "tests"}, schedule="every 1s")
    assert "ignores its `schedule`" in loopeng("apply", services.file()).err
    assert services.states() == "queued queued waiting waiting waiting waiting"
    assert {loop["next_due"] for loop in loopeng.json("loops")} == {None}
    assert (len(step()), step()) == (2, [])
    assert services.states() == "open idle waiting waiting waiting waiting"

    services.approve_open()
    with ThreadPoolExecutor(4) as workers:
        list(workers.map(advance_all, [driver.service] * 4))
    assert {run["trigger"] for run in step()} == {"rollout"}
    assert services.states() == "merged idle open open open waiting"
    assert [wave["state"] for wave in services.rollout()["waves"]] == ["done", "open", "waiting"]
    for _ in range(2):
        services.approve_open()
        step()
    services.apply()
    assert (services.rollout()["state"], len(loopeng.json("runs"))) == ("done", 6)

    with driver.service.db.transaction() as db:
        assert pruning.drop_runs(db, timedelta(0)) == 6
    services.add(9)
    services.apply()
    assert services.states() == "merged idle merged merged merged merged queued"
    assert (services.rollout()["state"], services.rollout()["repos"][-1]["wave"]) == ("running", 3)


def test_a_rejected_first_wave_costs_two_runs_and_not_200(services, step, driver, loopeng, scrape):
    services.add(0, 1)
    services.entries |= {f"svc-{number:03}": {"url": "template"} for number in range(2, 200)}
    with listening() as heard:
        services.apply((2, 10), notify=heard.address)
        for run in step():
            loopeng.json("reject", run["id"], "--why", "the wrong way")
        assert services.rollout()["state"] == "halted"  # even before a worker has looked
        assert (step(), step()) == ([], [])
        driver.notices()
    assert len(loopeng.json("runs")) == 2
    assert heard.titles.count("the rollout fix is halted") == 1
    assert "See svc-000 (closed in wave 1), svc-001" in heard.bodies[-1]
    assert [(one["kind"], one["loop"]) for one in loopeng.json("inbox")] == [("rollout", "fix")]
    assert scrape()("loopeng_rollout_halted", rollout="fix") == 1
    assert scrape()("loopeng_rollout_repos", state="waiting") == 198
    assert "a run of the first wave failed" in loopeng("rollout", "fix").out

    resumed = services.rollout("--resume")
    assert (resumed["state"], resumed["counts"]) == (
        "running",
        {"closed": 2, "queued": 10, "waiting": 188},
    )
    assert [one["kind"] for one in resumed["history"]] == ["started", "halted", "resumed"]
    assert loopeng.json("inbox") == []
    assert loopeng.json("audit")[0]["details"] == ["forgave svc-000", "forgave svc-001"]


def test_later_failures_halt_it_once_they_pass_their_share_and_queued_runs_wait(
    each_database, services, step, driver
):
    services.add(*range(6))
    services.apply((1,), failing(1, 2, 3))
    step()
    services.approve_open()
    advance_all(driver.service)
    for expected in ("running", "halted"):  # one of six is under 20%, and two are over it
        slot = driver.worker._take_slot()
        driver.worker._run_next(slot)
        driver.worker._slots.release(slot)
        advance_all(driver.service)
        assert services.rollout()["state"] == expected
    assert services.states() == "merged failed failed waiting waiting waiting"
    assert outcomes(step()).count("skipped") == 3

    services.rollout("--resume")
    assert sorted(outcomes(step())) == ["proposed", "proposed", "rejected"]
    assert services.rollout()["state"] == "running"  # the first two are forgiven


def test_a_revert_in_the_first_wave_halts_a_later_one(services, step, driver):
    services.add(*range(4))
    services.apply((1, 1))
    step()
    services.approve_open()
    step()
    services[0].git("revert", "--no-edit", "HEAD")
    driver.poll()
    services.approve_open()
    assert (step(), services.rollout()["state"]) == ([], "halted")
    assert services.states() == "reverted merged waiting waiting"


def test_an_edit_applies_to_what_is_not_done_and_a_retry_goes_on(services, step, loopeng):
    services.add(0, 1, 2)
    services.write_loop(maker=f"test -e ready && {FIX}")
    services[0].commit({"ready": ""})
    services.apply()
    step()
    services.approve_open()
    first = services.rollout()
    assert (first["state"], first["repos"][1]["cause"]) == ("halted", "gate_failed")
    assert "svc-000 is merged" in loopeng("rollout", "fix", "--retry", "svc-000").refusal(1)
    assert "no repository 'svc-9'" in loopeng("rollout", "fix", "--retry", "svc-9").refusal(2)
    assert "the nearest is fix" in loopeng("rollout", "fox").refusal(2)

    services.write_loop(maker=FIX)
    services.apply()
    assert (step(), services.rollout("--retry", "*")["state"]) == ([], "running")
    assert loopeng.json("audit")[0]["target"] == "svc-001/fix"
    for _ in range(2):
        assert outcomes(step()) == ["proposed"]
        services.approve_open()
    step()
    last = services.rollout()
    assert [one["version"] for one in last["repos"]] == [first["version"], *[last["version"]] * 2]
    assert last["version"] != first["version"]
    assert [one["kind"] for one in last["history"]] == [
        "started",
        "halted",
        "edited",
        "resumed",
        "done",
    ]


def test_a_pause_holds_a_repository_back_and_takes_a_glob(services, step, loopeng):
    services.add(0, 1, 2)
    services.apply((1,))
    assert len(loopeng.json("pause", "*/fix")) == 3
    assert step() == []
    assert [loop["repo"] for loop in loopeng.json("resume", "svc-00[01]/*")] == [
        "svc-000",
        "svc-001",
    ]
    step()
    services.approve_open()
    step()
    assert services.states() == "merged open waiting"
    assert services.rollout()["repos"][2]["reason"].startswith("paused by")
    assert outcomes(loopeng.json("trigger", "*2/fix")) == ["skipped"]
    assert "no loop matches" in loopeng("trigger", "*/fox").refusal(2)


def test_a_repository_that_does_not_answer_fails_and_holds_up_no_other(services, step):
    services.add(0, 2)
    services.entries["svc-001"] = {"url": "nowhere"}
    services.apply(entry={"rollout": {"waves": [1, 1], "max_failures": 0.5}})
    step()
    services.approve_open()
    step()
    step()
    assert services.states() == "merged failed open"


def test_what_reviewers_corrected_goes_to_later_waves_of_the_same_team(
    services, step, driver, loopeng, model
):
    services.add(0, 1, 2, 3, owner="payments")
    services.add(4, owner="search")
    services.write_loop(maker={"model": "m"})
    model.answers = [lambda ask: billed(DONE if ask["messages"][2:] else bash(NEW_FIX), 500, 100)]
    services.apply((3,), models={"m": model.entry})
    rejected, approved, merged_by_hand = sorted(step(), key=lambda run: run["repo"])
    loopeng.json("reject", rejected["id"], "--why", "keep the old name")
    services[1].commit_on("loopeng/fix", {"NEWS": "say what changed\n"})
    loopeng.json("approve", approved["id"])
    services[2].git("merge", "--squash", "--quiet", "loopeng/fix")
    services[2].commit(
        {"answer": "right\nwith a second line\n"}, f"Fix\n\nLoopeng-Run: {merged_by_hand['id']}"
    )
    driver.poll()
    services.rollout("--resume")
    own, other = (
        loopeng.show(run)["attempts"][0]["transcript"]
        for run in sorted(step(), key=lambda run: run["repo"])
    )
    for lesson in ("keep the old name", "+say what changed", "+with a second line"):
        assert (lesson in str(own), lesson in str(other)) == (True, False), lesson
    assert services.rollout()["cost_usd"] == 0.01


def test_the_cost_includes_the_answered_calls_of_a_run_that_is_under_way(
    each_database, services, step, driver, model
):
    def answer(request):
        if not request["messages"][2:]:
            return billed(bash(NEW_FIX), 500, 100)
        seen.append(eventually(lambda: rollouts.one(driver.service, "fix").cost_usd))
        return billed(DONE, 500, 100)

    seen, model.answers = [], [answer]
    services.add(0)
    services.write_loop(maker={"model": "m"})
    services.apply(models={"m": model.entry})
    step()
    assert (seen, services.rollout()["cost_usd"]) == ([0.001], 0.002)


def test_a_team_sees_and_acts_on_only_its_own_rows(teams, services, step, driver, loopeng):
    services.add(0, 3, owner="payments")
    services.add(1, 2, owner="search")
    services.apply((3,), failing(0, 1), operators=OPERATORS)
    step()
    app, head = app_of(driver), services.rollout()["repos"][2]["head"]
    reviewer, admin = (client_of(f"{role} of payments", app) for role in ("reviewer", "admin"))
    shown = reviewer.get("/api/v1/rollouts/fix").json()
    assert (shown["state"], shown["counts"]) == ("halted", {"failed": 1, "waiting": 1})
    for path in ("/", "/inbox", "/rollouts", "/rollouts/fix", "/api/v1/rollouts", "/api/v1/inbox"):
        text = reviewer.get(path).text
        assert ("rollout" in text.lower(), "svc-001" in text, "svc-002" in text) == (
            True,
            False,
            False,
        ), path
    assert forms_on(client_of("viewer", app).get("/rollouts/fix").text) == {"/logout"}
    assert "/rollouts/fix/resume" not in forms_on(admin.get("/rollouts/fix").text)
    assert admin.post("/api/v1/rollouts/fix/resume").status_code == 403
    assert (
        reviewer.post("/api/v1/rollouts/fix/retry", json={"repos": ["svc-001"]}).status_code == 404
    )
    reviewer.post("/rollouts/fix/approve", data={"chosen": f"svc-002@{head}"})
    assert loopeng.show(services.run_of(2))["approvals"] == []

    # With its cause gone, a halt still waits for someone who may resume.
    every = client_of("reviewer", app)
    assert (
        every.post("/api/v1/rollouts/fix/retry", json={"repos": ["*"]}).json()["state"] == "halted"
    )
    assert services.states() == "queued queued open waiting"
    services.apply(entry={"repos": "svc-001"}, operators=OPERATORS)
    assert reviewer.get("/api/v1/rollouts/fix").status_code == 404


def test_a_flag_that_a_team_has_merged_no_longer_keeps_a_change_out_of_a_selection(
    teams, services, step, driver, loopeng
):
    services.add(0, 1, 2, owner="payments")
    services.add(3, owner="search")
    services[2].commit({"another": ""})
    maker = f"{NEW_FIX}; echo '[pytest]' > $(test -e another && echo tox.ini || echo pytest.ini)"
    services.write_loop(maker=maker, allow={"gate_edits": ["settings"]})
    services.apply((4,))
    step()

    def to_read():
        return [one["needs_reading"] for one in services.rollout()["repos"]]

    assert to_read() == [True, True, True, True]
    loopeng.json("approve", services.run_of(0))
    assert to_read() == [False, False, True, True]
    rows = services.rollout()["repos"][1:]
    assert "pytest.ini" in rows[0]["flags"][0]
    heads = {one["repo"]: one["head"] for one in rows}
    refusals = rollouts.approve(driver.service, "fix", heads, current_user(), ALL_TEAMS)
    assert [bool(why) for why in refusals.values()] == [False, True, True]


def test_a_glob_triggers_nothing_that_the_waves_hold_back(services, loopeng):
    services.add(0, 1, 2)
    services.apply((1,))
    assert "left out svc-001/fix, svc-002/fix" in loopeng("trigger", "*[12]/fix").err
    loopeng.json("trigger", "svc-002/fix")
    assert services.states() == "queued waiting queued"
    assert "the rollout goes on" in loopeng("cancel", services.run_of(0)).err


def test_a_glob_triggers_nothing_that_is_merged_and_nothing_during_a_halt(services, step, loopeng):
    services.add(0, 1)
    services.apply()
    step()
    loopeng.json("approve", services.run_of(0))
    assert [run["repo"] for run in loopeng.json("trigger", "*/fix")] == ["svc-001"]
    step()
    loopeng.json("reject", services.run_of(1), "--why", "no")
    assert (loopeng.json("trigger", "*/fix"), services.states()) == ([], "merged closed")


def test_a_repository_that_joins_a_paused_rollout_is_paused(services, step, loopeng):
    services.add(0)
    services.apply((1,))
    step()
    services.approve_open()
    loopeng.json("pause", "*/fix")
    services.add(1)
    services.apply((1,))
    assert (step(), services.states()) == ([], "merged waiting")
    assert loopeng("resume", "*/fix").out.count("resumed") == 2
    assert outcomes(step()) == ["proposed"]
    assert "svc-001/fix was not paused" in loopeng("resume", "svc-001/fix").out


@pytest.mark.parametrize("is_listed_first", [True, False])
def test_a_glob_pauses_and_resumes_a_repository_that_has_never_answered(
    is_listed_first, services, step, loopeng
):
    missing = {"svc-001": {"url": "svc-001"}}
    services.add(0)
    services.entries |= missing if is_listed_first else {}
    services.apply((1,))
    step()
    loopeng.json("pause", "*/fix")
    services.entries |= missing
    services.apply((1,))
    services.approve_open()
    assert (step(), services.states()) == ([], "merged waiting")
    assert "paused by" in services.rollout()["repos"][1]["reason"]
    assert "resumed svc-001/fix" in loopeng("resume", "*/fix").out
    assert loopeng.json("trigger", "*/fix") == []
    services.add(1)
    assert outcomes(step()) == ["proposed"]


def test_an_override_outdates_only_its_own_repository(services, step):
    services.add(0, 1)
    services.apply()
    step()
    services.apply(entry={"overrides": {"svc-001": {"attempts": 2}}})
    shown = services.rollout()
    assert [one["version"] == shown["version"] for one in shown["repos"]] == [True, False]


def test_repositories_wait_while_the_loop_does_not_load(services, step, driver):
    services.add(0, 1)
    services.apply((1,))
    step()
    services.write_loop(atempts=2)
    services.apply((1,))
    services[0].git("merge", "--quiet", "loopeng/fix")
    driver.poll()
    assert (step(), services.states()) == ([], "merged waiting")
    assert "does not load" in services.rollout()["repos"][1]["reason"]
    services.write_loop()
    services.apply((1,))
    assert outcomes(step()) == ["proposed"]


def test_it_goes_on_when_it_is_added_again_and_records_new_overrides(
    services, step, loopeng, fleet
):
    services.add(0, 1)
    services.apply()
    loopeng.json("apply", fleet(repos=services.entries))
    services.apply(entry={"overrides": {"svc-001": {"attempts": 2}}})
    step()
    assert services.states() == "open open"
    assert [one["kind"] for one in services.rollout()["history"]] == ["started", "edited"]
