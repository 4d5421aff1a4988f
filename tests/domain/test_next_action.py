"""What loopeng does next with an open change."""

from dataclasses import fields, replace
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from loopeng.domain.autonomy import NO_LONGER_L3, LoopLevel
from loopeng.domain.change import (
    MAX_REBASES,
    MAX_REVISIONS,
    Change,
    ChangeState,
    Merge,
    NeedsReview,
    Observed,
    Proposal,
    Rebase,
    Revise,
    Supersede,
    Wait,
    next_action,
)
from loopeng.domain.run import Level

NOW = datetime(2027, 1, 1, tzinfo=UTC)
EARLIER, LATER = NOW - timedelta(minutes=1), NOW + timedelta(minutes=1)
CHANGE = replace(
    Change(**dict.fromkeys(field.name for field in fields(Change))),
    state=ChangeState.OPEN,
    proposal=Proposal.model_construct(base="base"),
    head="head",
    target="main",
    pull=7,
    epoch=0,
    pushed_at=NOW,
    handled=[],
    revisions=0,
)
TRUSTED = LoopLevel(Level.L3, epoch=0)

L3 = {"lands": True}
GREEN = {"ci_passed": True, "ci_is_required": True}
RED = {"ci_failed": True}
REVIEW = {"requests": ("review 1",)}
MOVED = GREEN | {"base": "newer"}
NOT_FIXED = NeedsReview("the loop could not fix it")
NOT_REBASED = NeedsReview("it could not be brought up to date with main")

TABLE = {
    # At any level.
    "nothing has happened": ({}, GREEN, Wait()),
    "it conflicts": ({"conflicts": True}, {}, Revise(("conflict head",))),
    "CI failed": ({}, RED, Revise(("ci head",))),
    "a person asks for changes": ({}, REVIEW, Revise(("review 1",))),
    "several reasons share a revision": ({}, RED | REVIEW, Revise(("ci head", "review 1"))),
    "a reason is handled once": ({"handled": ["review 1"]}, REVIEW, Wait()),
    "a new head may fail CI again": ({"handled": ["ci older"]}, RED, Revise(("ci head",))),
    "its revisions are used up": ({"revisions": MAX_REVISIONS}, REVIEW, Wait()),
    "its issue is closed": (
        {},
        RED | {"issue_is_closed": True},
        Supersede("its issue has been closed"),
    ),
    "it is no longer open": ({"state": ChangeState.CLOSED}, RED, Wait()),
    "a person has pushed to it": ({"human_tip": "theirs"}, RED | {"issue_is_closed": True}, Wait()),
    "a revision is running": ({}, RED | {"has_active_run": True}, Wait()),
    "a revision could not start": ({"retry_at": LATER}, RED, Wait()),
    "that was a while ago": ({"retry_at": EARLIER}, RED, Revise(("ci head",))),
    "it is being merged": ({"merging_until": LATER}, RED, Wait()),
    # At L3.
    "CI passed": (L3, GREEN, Merge()),
    "CI is running": (L3, {"ci_is_required": True}, Wait()),
    "CI may not have started": (L3, {"ci_passed": True}, Wait()),
    "CI has had time to start": (L3 | {"pushed_at": EARLIER}, {"ci_passed": True}, Merge()),
    "CI never ends": (
        L3 | {"pushed_at": NOW - timedelta(hours=25)},
        {},
        NeedsReview("its CI has not passed in a day"),
    ),
    "CI failed at L3": (L3, RED, Revise(("ci head",))),
    "the revision did not help": (L3 | {"handled": ["ci head"]}, RED, NOT_FIXED),
    "no revision is left": (L3 | {"revisions": MAX_REVISIONS}, RED, NOT_FIXED),
    "a person asks at L3": (L3, GREEN | REVIEW, NeedsReview("a person has asked for changes")),
    "the target has moved": (L3, MOVED, Rebase("behind head")),
    "the rebase failed": (L3 | {"handled": ["behind head"]}, MOVED, NOT_REBASED),
    "the target keeps moving": (
        L3 | {"handled": [f"behind {n}" for n in range(MAX_REBASES)]},
        MOVED,
        NOT_REBASED,
    ),
    "there is no pull request": (L3 | {"pull": None}, GREEN, Wait()),
}


@pytest.mark.parametrize(("change", "seen", "action"), TABLE.values(), ids=TABLE)
def test_the_next_action(change, seen, action):
    observed = Observed(**{"base": "base"} | seen)
    assert next_action(replace(CHANGE, **change), observed, TRUSTED, NOW) == action


@pytest.mark.parametrize(
    ("epoch", "loop", "action"),
    [
        (0, LoopLevel(Level.L2, 0), NeedsReview(NO_LONGER_L3)),
        (0, LoopLevel(Level.L3, 1), NeedsReview(NO_LONGER_L3)),
        (0, LoopLevel(Level.L3, 0, is_paused=True), Wait()),
        (None, LoopLevel(Level.L2, 5), Merge()),  # made with `--level L3`
    ],
)
def test_a_merge_depends_on_the_loop_as_it_is_now(epoch, loop, action):
    change = replace(CHANGE, lands=True, epoch=epoch)
    assert next_action(change, Observed("base", **GREEN), loop, NOW) == action


def mostly(usual, *others):
    return st.sampled_from([usual] * 5 + list(others))


@given(
    st.fixed_dictionaries(
        {
            "lands": mostly(True, False),
            "conflicts": mostly(False, True),
            "human_tip": mostly(None, "theirs"),
            "handled": mostly([], ["ci head", "conflict head", "review 1", "behind head"]),
            "revisions": mostly(0, MAX_REVISIONS),
        }
    ),
    st.builds(
        Observed,
        base=mostly("base", "newer"),
        requests=mostly((), ("review 1",)),
        ci_failed=mostly(False, True),
        ci_passed=mostly(True, False),
        ci_is_required=st.just(True),
    ),
)
def test_it_merges_exactly_when_nothing_speaks_against_it(keys, observed):
    change = replace(CHANGE, **keys)
    against = change.conflicts or change.human_tip or observed.requests or observed.ci_failed
    is_ready = change.lands and observed.ci_passed and observed.base == "base" and not against
    assert (next_action(change, observed, TRUSTED, NOW) == Merge()) == is_ready
