import pytest

from tests.support.commands import processes_with
from tests.support.repos import ANSWER_IS_RIGHT, FIX


def test_an_accepted_fix_is_one_commit_on_the_loops_branch(loopeng, repo, each_database):
    base = repo.add_loop(maker=f"{FIX}; echo mended")
    run = loopeng.run(expect="proposed")
    assert (run["repo"], run["loop"], run["level"], run["base"]) == ("shop", "fix", "L2", base)
    assert (run["branch"], run["change"], run["report"]) == ("loopeng/fix", "open", "mended")
    assert repo.tip("loopeng/fix") == run["commit"]
    assert repo.tip("loopeng/fix^") == repo.tip("main") == base
    assert repo.git("status", "--short") == ""


def test_each_attempt_starts_clean_and_sees_every_earlier_rejection(loopeng, repo):
    maker = "ls . ~ | grep litter; touch litter ~/litter; cat; echo try$LOOPENG_ATTEMPT > answer"
    repo.add_loop(maker=maker, gate={"tests": "cat answer; grep -q try3 answer"})
    attempts = loopeng.run(expect="proposed")["attempts"]
    assert [attempt["passed"] for attempt in attempts] == [False, False, True]
    heard = attempts[2]["summary"]
    assert heard.startswith("Make the answer right.")  # so `ls` found no litter
    assert "try1" in heard
    assert "try2" in heard


def test_when_the_attempts_run_out_nothing_is_delivered(loopeng, repo):
    repo.add_loop(maker="echo worse > answer", attempts=2)
    run = loopeng.run(expect="rejected")
    assert (len(run["attempts"]), run["commit"], repo.branches()) == (2, None, ["main"])


def test_every_check_must_pass_and_the_makers_status_decides_nothing(loopeng, repo):
    repo.add_loop(gate={"a": "false", "b": ANSWER_IS_RIGHT, "c": "kill -9 $$"}, attempts=1)
    checks = loopeng.run(expect="rejected")["attempts"][0]["checks"]
    assert [check["passed"] for check in checks] == [False, True, False]
    repo.add_loop(maker=f"{FIX}; exit 3")
    loopeng.run(expect="proposed")


def test_a_list_of_makers_moves_to_its_next_maker(loopeng, repo):
    repo.add_loop(maker=[{"command": "touch x"}, {"command": FIX}])
    assert [a["maker"] for a in loopeng.run(expect="proposed")["attempts"]] == ["touch x", FIX]


@pytest.mark.parametrize(
    ("keys", "outcome"),
    [
        ({"gate": {"t": "true"}}, "idle"),
        ({"gate": {"t": "false"}}, "rejected"),
        ({"gate": {"t": "true"}, "only_if": "true"}, "rejected"),
    ],
)
def test_no_diff_is_idle_only_if_nothing_says_there_is_work(loopeng, repo, keys, outcome):
    repo.add_loop(maker="true", **keys)
    loopeng.run(expect=outcome)


@pytest.mark.parametrize(("status", "outcome"), [(0, "proposed"), (1, "idle"), (2, "blocked")])
def test_the_status_of_only_if_says_whether_there_is_work(loopeng, repo, status, outcome):
    repo.add_loop(only_if=f"exit {status}")
    assert len(loopeng.run(expect=outcome)["attempts"]) == (status == 0)


def test_the_gate_at_the_base_is_cached_but_only_if_never_is(loopeng, repo):
    gate = {"tests": "true", "lint": "true"}
    repo.add_loop(gate=gate, only_if={"fails": "tests"})
    ran = [[check["name"] for check in loopeng.run(expect="idle")["checks"]] for _ in range(2)]
    assert ran == [["tests", "lint"], ["tests"]]
    repo.commit()
    assert len(loopeng.run(expect="idle")["checks"]) == 2


@pytest.mark.parametrize("keys", [{"maker": "no-such-tool"}, {"gate": {"t": "no-such-tool"}}])
def test_a_command_that_is_not_found_blocks_each_time(loopeng, repo, keys):
    repo.add_loop(**keys)
    for _ in range(2):
        assert "no-such-tool" in loopeng.run(expect="blocked")["reason"]


def test_the_runs_timeout_ends_whatever_is_running(loopeng, repo, long_sleep):
    sleep, mark = long_sleep
    repo.add_loop(maker=sleep, timeout="2s")
    assert "2s" in loopeng.run(expect="timed_out")["reason"]
    assert not processes_with(mark)


def test_a_check_that_times_out_fails_the_gate(loopeng, repo, long_sleep):
    repo.add_loop(gate={"slow": {"run": long_sleep[0], "timeout": "0.2s"}}, attempts=1)
    assert "`slow` timed out" in loopeng.run(expect="rejected")["reason"]


def test_a_gate_that_passed_at_the_base_says_so(loopeng, repo):
    repo.add_loop(gate={"t": "true"})
    assert "only that nothing broke" in loopeng.run(expect="proposed")["reason"]


def test_at_l1_a_checklist_checks_the_report_and_nothing_is_written(loopeng, repo):
    maker = f'{FIX}; test $LOOPENG_ATTEMPT = 1 && echo vague || echo "## Findings"'
    repo.add_loop(level="L1", maker=maker, gate={"headed": 'grep Findings "$LOOPENG_REPORT"'})
    run = loopeng.run(expect="reported")
    assert len(run["attempts"]) == 2
    assert run["report"].startswith("## Findings")
    assert "+right" in run["report"]
    assert repo.branches() == ["main"]


def test_since_is_the_last_base_that_was_handled(loopeng, repo):
    first = repo.add_loop(
        level="L1", gate=None, maker="test ! -e break && echo since=$LOOPENG_SINCE || exit 127"
    )
    assert loopeng.run(expect="reported")["report"] == "since="
    repo.commit({"break": ""})
    loopeng.run(expect="blocked")
    repo.commit({"break": None})
    loopeng.run("fix", "--dry-run", expect="reported")
    assert loopeng.run(expect="reported")["report"] == f"since={first}"


def test_output_of_any_size_and_encoding_is_kept_as_head_and_tail(loopeng, repo, each_database):
    noise = r"printf 'head\0\377\376'; head -c 3000000 /dev/urandom; printf '\0tail'"
    repo.add_loop(
        maker=f"{noise}; ({noise}) >&2; {FIX}", gate={"t": f"{noise}; grep -q right answer"}
    )
    [attempt] = loopeng.show(loopeng.run(expect="proposed"))["attempts"]
    for text in (attempt["summary"], attempt["checks"][0]["output"]):
        assert (text[:4], text[-4:]) == ("head", "tail")
        assert len(text) < 70_000


def test_a_maker_that_failed_and_changed_nothing_is_quoted(loopeng, repo):
    repo.add_loop(maker="echo no such option >&2; exit 2", attempts=1)
    assert "exit status was 2 (no such option)" in loopeng.run(expect="rejected")["reason"]


@pytest.mark.parametrize("work", [{"only_if": {"fails": "tests"}}, {"prepare": "touch lock"}])
def test_a_check_that_failed_at_the_base_and_is_not_the_loops_work_has_a_note(loopeng, repo, work):
    repo.add_loop(**work, gate={"tests": "grep right answer", "lint": "false"}, attempts=1)
    assert "failed at the base too" in loopeng.run(expect="rejected")["reason"]
    assert "rejected" in loopeng.json("memory", "fix")[0]["state"]
