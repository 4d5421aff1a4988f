import pytest

from loopeng.service import queries
from tests.bench import github_limit, many_repos, scale
from tests.bench.rig import Rig
from tests.support.repos import loop_text


def test_the_benchmarks_rows_fit_the_schema(postgres_server, redis):
    with Rig(postgres_server, redis) as rig:
        rig.remote(1, {"fix": loop_text()})
        rig.apply()
        scale.add_loops(rig, 100)
        scale.add_runs(rig, 5)
        found = queries.all_loops(rig.service), queries.latest_runs(rig.service, 20)
    assert list(map(len, found)) == [100, 5]


@pytest.mark.slow
def test_the_large_fleet_can_be_seeded(postgres_server, redis):
    with Rig(postgres_server, redis) as rig:
        assert len(many_repos.seed(rig, 3)) == 3


@pytest.mark.slow
def test_a_tenth_of_the_fleet_uses_under_a_twentieth_of_githubs_limit(postgres_server, redis):
    with Rig(postgres_server, redis) as rig:
        counted, _, _ = github_limit.count_an_hour(rig, 20, step=150)
    assert 0 < len(counted) < 250
