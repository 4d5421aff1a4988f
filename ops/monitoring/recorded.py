"""The growth of counters, which Prometheus records for the panels that cover every loop.

A week of one counter of 1,000 loops is hundreds of millions of samples. Its recorded growth has a
sample only when something happened, and has the label `owner`.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from ops.monitoring import promql as m
from ops.monitoring.promql import LONGEST_GAP, STEP_AHEAD, Metric, total

COUNTERS = (
    m.RUNS,
    m.COST,
    m.COSTED_RUNS,
    m.INTERVENTIONS,
    m.GATE_FAILURES,
    m.CHANGES,
    m.UNREAD_LINES,
    m.LOST_LEASES,
)
SCRAPED = "fleet:loopeng_scraped:group"
RANGE_WAS_RECORDED = f"count(last_over_time({SCRAPED}[{LONGEST_GAP}] offset $__range)) or vector(0)"
_EARLIER = f"[{LONGEST_GAP}] offset 1ms"  # without the sample that has just been recorded


def rules() -> Iterator[tuple[str, str]]:
    """Yields each rule's name and query, in the order in which they must run.

    Growth is computed from recorded totals and not from scraped ones, so that nothing is lost when
    a scrape ends between two rules, or when Prometheus or web was down.
    """
    yield SCRAPED, f"group({m.BEAT})"
    for counter in COUNTERS:
        now = f"loop:{counter.name}:max"
        yield now, f"{counter.now()} > 0"
        # A new series starts from zero. If the recording itself is new, its first value is history.
        first = f"{now} and on () last_over_time({SCRAPED}{_EARLIER})"
        grown = f"({now} - max_over_time({now}{_EARLIER}) or {first}) > 0"
        owner = f"{m.OWNERS.now()} or on (repo, loop) group by (repo, loop) ({now})"
        yield (
            growth_name(counter),
            f"({grown})\n* on (repo, loop) group_left (owner) topk by (repo, loop) (1, {owner})",
        )


def growth_name(counter: Metric) -> str:
    return f"loop:{counter.name}:growth"


@dataclass(frozen=True)
class Growth:
    """Has the methods of a counter's `Metric`, and answers them from the recording."""

    counter: Metric
    matchers: tuple[str, ...] = ()  # of labels that only the recording has

    def __str__(self) -> str:
        return str(Metric(growth_name(self.counter), (), self.counter.matchers + self.matchers))

    def in_range(self, by: str = "") -> str:
        grown = total(f"sum_over_time({self}[$__range])", by)
        # Where nothing has grown, the zero comes from the fewest series that have these labels.
        known = {"": SCRAPED, "repo, loop": m.OWNERS}.get(by, self.counter)
        return f"({grown} or 0 * {total(str(known), by)})"

    def in_step(self, by: str = "") -> str:
        return total(f"sum_over_time({self}{STEP_AHEAD})", by)

    def top_repos_in_step(self) -> str:
        """The growth in each step, of the ten repositories with the most in the whole graph."""
        spans = ("[$__range] @ end()", "[$__interval] @ end() offset -$__interval")
        whole = total(" or ".join(f"sum_over_time({self}{span})" for span in spans), "repo")
        return f"({self.in_step('repo')} and on (repo) topk(10, {whole}))"
