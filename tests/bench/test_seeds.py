from loopeng.service import queries
from tests.bench import scale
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
