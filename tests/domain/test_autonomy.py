import random
from functools import reduce
from itertools import accumulate

import pytest

from loopeng.domain.autonomy import NEEDED, definition, demotes, scored
from loopeng.domain.loop_file import LoopFile
from tests.support.repos import loop_text


def test_a_bad_change_costs_nine_clean_ones_down_to_a_floor():
    assert reduce(scored, [True] * 10 + [False], 0) == 1
    assert reduce(scored, [False] * 10 + [True], 0) == -29


@pytest.mark.parametrize(("right", "low", "high"), [(0.8, 0.002, 0.007), (0.95, 0.88, 0.92)])
def test_within_a_hundred_reviews_only_a_good_loop_gets_there(right, low, high):
    chance = random.Random(1)

    def gets_there():
        return (
            max(accumulate((chance.random() < right for _ in range(100)), scored, initial=0))
            >= NEEDED
        )

    assert low < sum(gets_there() for _ in range(5000)) / 5000 < high


@pytest.mark.parametrize(("between", "does"), [(0, True), (19, True), (20, False)])
def test_two_bad_changes_demote_unless_twenty_clean_ones_lie_between(between, does):
    assert demotes([False, True, *[False] * between, True, False]) is does


def test_only_the_maker_the_gate_and_the_allow_list_define_what_was_earned():
    def of(**keys):
        return definition(LoopFile("fix.md", loop_text(**keys)).parse())

    assert of() == of(task="Other words.", schedule="@daily", attempts=5, allow={"network": False})
    assert len({of(), of(maker="true"), of(gate={"tests": "true"}), of(allow={"paths": "a"})}) == 4


def test_a_loop_that_a_release_has_scored_keeps_its_definition():
    text = "---\nmaker: {command: x}\ngate: {t: x}\nallow: {gate_edits: true}\n---\nx"
    assert definition(LoopFile("a.md", text).parse()) == "469b4f5f875d000717dff466"
