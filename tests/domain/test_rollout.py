from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from loopeng.domain.document import InvalidFile
from loopeng.domain.fleet import Fleet
from loopeng.domain.fleet_file import parse_fleet
from loopeng.domain.loop_file import LoopFile
from loopeng.domain.rollout import (
    HaltReason,
    Member,
    RepoState,
    RolloutRules,
    RolloutState,
    halt_reason,
    next_state,
    open_wave,
)
from tests.support.repos import loop_text

NOW = datetime(2027, 1, 1, tzinfo=UTC)
REPOS = "repos: {svc-b: {url: b}, svc-a: {url: a}, web: {url: w, tags: python}, docs: {url: d}}\n"
LOOP = loop_text(maker={"model": "m"}, gate={"tests": "pytest", "lint": "ruff"}, confirm=None)


def members(states, rules):
    pairs = zip(states, rules.numbers(), strict=False)
    return [
        Member(str(n), wave, NOW, RepoState(state), None if state == "waiting" else "a run")
        for n, (state, wave) in enumerate(pairs)
    ]


def read(entry, text=LOOP):
    return parse_fleet(f"{REPOS}loops: {entry}", "fleet.yml", lambda path: LoopFile(path, text))


@pytest.mark.parametrize(
    ("states", "reason"),
    [
        (["merged", "closed", "waiting"], HaltReason.FIRST_WAVE),
        (["cancelled", "superseded", "waiting"], None),
        (["merged"] * 2 + ["failed"] * 2 + ["queued"] * 8 + ["waiting"] * 188, None),
        (["merged"] * 2 + ["failed"] * 3 + ["queued"] * 7 + ["waiting"] * 188, HaltReason.TOO_MANY),
        (["merged"] * 2 + ["closed"] * 10 + ["waiting"] * 187 + ["open"], HaltReason.TOO_MANY),
        (["merged"] * 9 + ["reverted"] * 3 + ["open"] * 188, HaltReason.TOO_MANY),
        (["merged"] * 12 + ["failed"] * 40 + ["open"] * 148, None),
        (["merged"] * 12 + ["reverted"] * 41 + ["open"] * 147, HaltReason.TOO_MANY),
    ],
)
def test_the_share_of_failures_is_of_the_waves_up_to_a_failure(states, reason):
    assert halt_reason(members(states, RolloutRules()), RolloutRules()) is reason


@given(st.lists(st.sampled_from(RepoState), min_size=1), st.lists(st.integers(1, 3), min_size=1))
def test_it_runs_only_with_a_clean_first_wave_and_work_left(states, waves):
    rules = RolloutRules(waves=waves)
    found = members(states, rules)
    state, wave = next_state(RolloutState.RUNNING, found, rules), open_wave(found)
    if any(one.is_failure for one in states[: waves[0]]):
        assert state is RolloutState.HALTED
    if state is not RolloutState.HALTED:
        assert (state is RolloutState.DONE) == all(one.is_final for one in states)
    assert all(one.state.is_final for one in found if wave is None or one.wave < wave)
    assert next_state(RolloutState.HALTED, found, rules) is RolloutState.HALTED


def test_names_globs_and_tags_select_each_repository_once_and_overrides_keep_other_checks():
    fleet = read(
        "{file: fix.md, repos: ['svc-*', 'tag:python', svc-a], rollout: {},"
        " overrides: {web: {gate: {tests: tox}, maker: {command: sed}}}}"
    )
    fleet = Fleet.from_json(fleet.to_json())
    assert fleet.rollouts["fix"].repos == ("svc-a", "svc-b", "web")
    loops = {repo: fleet.loops_over(repo)["fix"].parse() for repo in ("svc-a", "web")}
    checks = {repo: [check.run for check in loop.gate.values()] for repo, loop in loops.items()}
    assert checks == {"svc-a": ["pytest", "ruff"], "web": ["tox", "ruff"]}
    assert (loops["web"].maker[0].model, fleet.loops_over("docs")) == (None, {})


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("{file: fix.md, repos: 'tag:rust'}", "'tag:rust' matches nothing under `repos`"),
        ("{file: fix.md, repos: 'srv-*'}", "'srv-*' matches nothing"),
        ("{file: fix.md, repos: web, overrides: {docs: {attempts: 1}}}", "not one of the entry's"),
        ("{file: fix.md, repos: web, overrides: {web: {atempts: 1}}}", "key is `attempts`"),
        ("{file: fix.md, repos: web, rollout: {waves: [0]}}", "at least 1"),
        ("{file: fix.md, repos: web, rollout: {max_failures: 20}}", "at most 1"),
        ("[{file: fix.md, repos: web}, {file: a/fix.md, repos: '*'}]", "web/fix is listed twice"),
        (
            "[{file: fix.md, repos: web, rollout: {}}, {file: fix.md, repos: docs, rollout: {}}]",
            "two rollouts have this name",
        ),
    ],
)
def test_a_mistake_in_an_entry_of_loops_is_named(entry, message):
    with pytest.raises(InvalidFile) as refused:
        read(entry)
    [error] = refused.value.errors
    assert (error.startswith("fleet.yml:2: "), message in error) == (True, True), error


def test_a_loop_with_items_cannot_be_rolled_out():
    with pytest.raises(InvalidFile, match="one change in each repository"):
        read("{file: fix.md, repos: web, rollout: {}}", loop_text(items="ls"))
