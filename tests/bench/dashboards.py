"""The dashboards' queries, on a real Prometheus that holds a week of 1,000 loops."""

import random
import re
import time

import httpx
import psutil

from loopeng.cli.demo.scripted import scripted_model
from ops.monitoring import recorded
from tests.bench.rig import medians
from tests.monitoring.promtool import promtool
from tests.monitoring.servers import Monitor, Prometheus
from tests.monitoring.shipped import DASHBOARDS, RECORDINGS, RULES, filled, queries
from tests.support.models import DONE, Model, bash
from tests.support.repos import FIX, loop_text

LOOPS, OWNERS, WORKERS, REPLICAS = 1000, 20, 50, "ab"
MINUTE, HOUR, DAY = 60, 3600, 24 * 3600
SCRAPE, BLOCK, RUN_EVERY = 30, 18 * HOUR, 15 * MINUTE
RANGES = {"fleet": 7 * DAY, "loop": 7 * DAY, "workers": DAY}


class FilledPrometheus(Prometheus):
    """Scrapes nothing, and has no rules."""

    def __init__(self):
        Monitor.__init__(self, "prometheus", {})

    def add(self, history):
        """`history` gives each series its times and values, within one block."""
        file = self.folder / "history"
        with file.open("w") as text:
            for series, samples in history:
                text.writelines(f"{series} {value} {at}\n" for at, value in samples)
            text.write("# EOF\n")
        create = ["tsdb", "create-blocks-from", "openmetrics", f"--max-block-duration={BLOCK}s"]
        promtool(*create, file, self.folder / "data")


def slowest_query(rig):
    """seconds for the slowest query of a dashboard, with 1,000 loops"""
    series = list(copies_of(scrape_of_one_loop(rig)))
    now = int(time.time()) // BLOCK * BLOCK - MINUTE
    prometheus = FilledPrometheus()
    for end in range(now, now - 8 * DAY, -BLOCK):
        prometheus.add(history_of(series, end, now))
    with prometheus:
        server, cpu = psutil.Process(prometheus.process.pid), []

        def timed(path, **parameters):
            before = sum(server.cpu_times()[:2])
            [took] = medians(lambda: prometheus.api(path, **parameters), times=3)
            cpu.append((sum(server.cpu_times()[:2]) - before) / 3)
            return took

        panels = {name: timed(path, **ask) for name, path, ask in requests(now)}
        rules = [
            timed("query", query=rule["expr"], time=now) for rule in (*RULES.values(), *RECORDINGS)
        ]
        runs = prometheus.query(
            _filled(queries()["fleet/Loops/Runs"]["expr"], "fleet", 0), time=now
        )
    assert (len(runs), min(runs.values()) > 600) == (LOOPS, True)
    name = max(panels, key=panels.get)
    about = f"{name}, of {len(panels)} queries that take {sum(panels.values()):.1f} s together"
    about += f"; none takes over {max(cpu):.2f} s of CPU"
    return panels[name], f"{about}; the rules take {sum(rules):.1f} s; {len(series)} series"


def scrape_of_one_loop(rig):
    maker = [{"command": "touch x"}, {"model": "scripted"}]
    rig.remote(39, {"fix": loop_text(maker=maker)})
    model = Model()
    model.answers = [bash(FIX), DONE]
    rig.apply(rig.enter_context(scripted_model(model)))
    rig.start("worker")
    rig.finished(rig.trigger("fix"), "proposed")
    text = httpx.get(f"{rig.start('web', '--port', 0).facts['url']}/metrics", timeout=30).text
    return re.findall(r"(?m)^(\w+)(?:\{(.*)\})? (\S+)$", text)


def copies_of(scrape):
    """Yields the name, the labels and the value of each series. Each loop has a repository."""
    for name, labels, value in scrape:
        number = LOOPS if 'repo="shop"' in labels else WORKERS if "worker=" in labels else 1
        for n in range(number):
            own = labels.replace('repo="shop"', f'repo="repo{n}"').replace(
                'worker="', f'worker="{n}'
            )
            own = own.replace('owner=""', f'owner="team{n % OWNERS}"')
            for replica in REPLICAS:
                yield name, ",".join(filter(None, (own, f'instance="{replica}"'))), float(value)


def history_of(series, end, now):
    """Yields one block. A series has every scrape where a panel reads it, and one elsewhere."""
    start = end + MINUTE - BLOCK
    for name, labels, value in series:
        is_read = (
            'repo="repo0"' in labels
            or "beat" in name
            or ("repo=" not in labels and now - end < 2 * DAY)
        )
        times = range(start, end + 1, SCRAPE) if is_read else [end]
        grows = value and re.search("_(total|sum|count|bucket)$", name)
        yield (
            f"{name}{{{labels}}}",
            ((at, value * (at - now + 9 * DAY) // RUN_EVERY if grows else value) for at in times),
        )
    yield recorded.SCRAPED, ((at, 1) for at in range(start, end + 1, MINUTE))
    counters = {counter.name: recorded.growth_name(counter) for counter in recorded.COUNTERS}
    for name, labels, value in series:
        if name in counters and (own := labels.removesuffix(',instance="a"')) != labels:
            n = int(re.search(r'repo="repo(\d+)"', own)[1])
            # What the one real run counted happens at each run, and everything else once a block.
            times = (
                range(start + n % 15 * MINUTE, end + 1, RUN_EVERY)
                if value
                else [random.randrange(start, end, MINUTE)]
            )
            yield (
                f'{counters[name]}{{{own},owner="team{n % OWNERS}"}}',
                ((at, value or 1) for at in times),
            )
            if end == now and value:
                totals = range(end - 6 * HOUR, end + 1, MINUTE)
                yield f"loop:{name}:max{{{own}}}", ((at, at) for at in totals)


def requests(now):
    """Yields the name, the path and the parameters of all that the dashboards ask when opened."""
    for name, target in queries().items():
        dashboard = name.partition("/")[0]
        query, since = target["expr"], now - RANGES[dashboard]
        # Grafana draws a point for each pixel, unless the panel has a limit.
        step = RANGES[dashboard] // (100 if "$__interval" in query else 1000)
        query = _filled(query, dashboard, step)
        if target["instant"]:
            yield name, "query", {"query": query, "time": now}
        else:
            yield name, "query_range", {"query": query, "start": since, "end": now, "step": step}
    for name, dashboard in DASHBOARDS.items():
        for variable in dashboard["templating"]["list"]:
            if found := re.fullmatch(r"label_values\((.*), (\w+)\)", variable.get("query", "")):
                ask = {
                    "match[]": _filled(found[1], name, 0),
                    "start": now - RANGES[name],
                    "end": now,
                }
                yield f"{name}/${found[2]}", f"label/{found[2]}/values", ask


def _filled(query, dashboard, step):
    chosen = {"repo": "repo0" if dashboard == "loop" else ".*", "loop": "fix"}
    spans = {"range": RANGES[dashboard], "interval": step, "rate_interval": step + 4 * SCRAPE}
    spans = {name: f"{seconds}s" for name, seconds in spans.items()}
    return filled(query, owner=".*", pool=".*", **chosen, **spans)
