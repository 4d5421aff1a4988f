from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest
import sqlalchemy as sa

from loopeng.service.triggers.schedule import fire_due
from loopeng.store import tables


@pytest.fixture
def yearly(service, loopeng, repo, fleet):
    """Makes the loop due, as if beat had been down since 2001."""
    repo.add_loop(schedule="@yearly")
    loopeng.json("apply", fleet())

    def make_due():
        with service.db.transaction() as db:
            db.execute(sa.update(tables.loops).values(next_due=datetime(2001, 1, 1, tzinfo=UTC)))

    return make_due


def test_nothing_fires_before_it_is_due(service, loopeng, yearly):
    assert fire_due(service).seconds_to_next > 0
    assert loopeng.json("runs") == []


def test_missed_firings_make_one_run_however_many_beats_look(service, loopeng, yearly):
    for _ in range(2):
        yearly()
        with ThreadPoolExecutor(8) as beats:
            list(beats.map(fire_due, [service] * 8))
    [run] = loopeng.json("runs")
    assert (run["state"], run["trigger"]) == ("queued", "schedule")
    assert run["scheduled_for"] == f"{datetime.now(UTC).year}-01-01T00:00:00Z"


def test_a_firing_that_overlaps_a_run_is_skipped(service, loopeng, yearly):
    [earlier] = loopeng.json("trigger", "shop/fix")
    yearly()
    fire_due(service)
    skipped = loopeng.json("runs")[0]
    assert skipped["outcome"] == "skipped"
    assert earlier["id"] in skipped["reason"]


def test_trigger_queues_all_or_none(loopeng, yearly):
    assert "nearest is shop/fix" in loopeng("trigger", "shop/fix", "shop/fax").refusal(2)
    assert loopeng.json("runs") == []
