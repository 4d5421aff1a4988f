"""The panels that the Fleet and Loop dashboards share."""

from dataclasses import dataclass

from grafana_foundation_sdk.builders import stat

from loopeng.domain import run
from loopeng.domain.change import ChangeState
from loopeng.domain.health import Signal
from loopeng.domain.run import FAILURES, SUCCESSES, Intervention
from ops.monitoring import panels
from ops.monitoring import promql as m
from ops.monitoring.panels import DOLLARS, PERCENT, Panel, number
from ops.monitoring.promql import Metric, one_of, ratio
from ops.monitoring.recorded import Growth

_MILD = (Signal.FLAKY, Signal.SLOW, Signal.COSTLY, Signal.GATE, Signal.CORRECTIONS, Signal.DEGRADED)
_SEVERE = (
    Signal.OVERDUE,
    Signal.BROKEN,
    Signal.BLOCKED,
    Signal.STUCK,
    Signal.INVALID,
    Signal.UNREACHABLE,
)
SIGNALS = (*_MILD, *_SEVERE)  # from the mildest to the worst
HEALTH = [
    ("healthy", "green"),
    ("paused", "blue"),
    *((signal, "orange" if signal in _MILD else "red") for signal in SIGNALS),
]
LEVELS = [(f"L{level}", "text") for level in range(4)]
INBOX = panels.link("Inbox", f"{panels.PAGES}/inbox")
DIGEST = panels.link("Digest", f"{panels.PAGES}/digest")
_RESULT_COLOURS = {
    ChangeState.MERGED: "green",
    ChangeState.SUPERSEDED: "blue",
    ChangeState.CLOSED: "orange",
    ChangeState.REVERTED: "red",
}

_OTHER = set(Intervention) - run.CORRECTIONS - {Intervention.APPROVE}
APPROVALS = m.INTERVENTIONS.where(f'kind="{Intervention.APPROVE}"')
CORRECTIONS = m.INTERVENTIONS.where(one_of("kind", run.CORRECTIONS))
OTHER_INTERVENTIONS = m.INTERVENTIONS.where(one_of("kind", _OTHER))


@dataclass(frozen=True)
class Loops:
    """The loops that the dashboard's variables select."""

    matchers: tuple[str, ...]

    def __call__(self, metric: Metric) -> Metric:
        return metric.where(*self.matchers)

    def now(self, gauge: Metric) -> str:
        return self(gauge).now()

    def growth(self, counter: Metric) -> Metric | Growth:
        return self(counter)

    def per(self, part: Metric, whole: Metric, by: str = "") -> str:
        return ratio(self.growth(part).in_range(by), self.growth(whole).in_range(by))

    def health(self) -> str:
        """Each loop's worst signal, as an index into HEALTH."""
        ranked = [
            f"""{rank} * {self(m.UNHEALTHY).where(f'signal="{signal}"')}"""
            for rank, signal in enumerate(SIGNALS, 2)
        ]
        return f"max by (repo, loop) ({' or '.join([str(self(m.PAUSED)), *ranked])})"


@dataclass(frozen=True)
class OwnedLoops(Loops):
    """The same for a whole fleet: it also selects by owner, and reads recorded growth."""

    owner: str

    def now(self, gauge: Metric) -> str:
        return f"({super().now(gauge)} and on (repo, loop) {self(m.OWNERS).where(self.owner)})"

    def growth(self, counter: Metric) -> Growth:
        return Growth(self(counter), (self.owner,))


def headline(loops: Loops) -> list[Panel]:
    return [
        number(
            "Success rate",
            "Successful runs, as a share of successful and failed runs."
            " Idle, dispatched, skipped and cancelled runs do not count.",
            loops.per(m.SUCCEEDED, m.SUCCEEDED_OR_FAILED),
            PERCENT,
            empty="no runs",
        ),
        number(
            "Cost per run",
            "The mean cost of the runs that succeeded, failed or spent money.",
            loops.per(m.COST, m.COSTED_RUNS),
            DOLLARS,
            empty="no runs",
        ),
        number(
            "Human interventions",
            "A correction is a change that was rejected, amended or reverted."
            " Other counts cancellations, pauses and overrides.",
            {
                "Approvals": loops.growth(APPROVALS).in_range(),
                "Corrections": loops.growth(CORRECTIONS).in_range(),
                "Other": loops.growth(OTHER_INTERVENTIONS).in_range(),
            },
        ),
        number(
            "Gate failures",
            "How often an attempt failed a check.",
            loops.growth(m.GATE_FAILURES).in_range(),
            empty="no gate",
        ),
    ]


def runs(loops: Loops) -> Panel:
    shades = ("{}", "dark-{}", "light-{}", "semi-dark-{}", "super-light-{}")
    colours = {
        str(outcome): shade.format(colour)
        for outcomes, colour in ((SUCCESSES, "green"), (FAILURES, "red"))
        for outcome, shade in zip(sorted(outcomes), shades, strict=False)
    }
    return panels.bars(
        "Runs",
        "Successful runs in green, and failed runs in red.",
        {"{{outcome}}": loops.growth(m.SUCCEEDED_OR_FAILED).in_step("outcome")},
        colours=colours,
    )


def skipped(loops: Loops) -> stat.Panel:
    return number(
        "Skipped runs",
        "Runs that did not start, for example because the last one was still running, or a"
        " budget was spent. They are not in the success rate.",
        loops.growth(m.SKIPPED).in_range(),
    )


def changes(loops: Loops) -> stat.Panel:
    return panels.numbers(
        "Changes",
        "Changes by result, in this time range. A reverted change also counts as merged.",
        {"{{fate}}": loops.growth(m.CHANGES).in_range("fate")},
    )


def results(loops: Loops) -> Panel:
    return panels.bars(
        "Change results",
        "When each change got its result. Superseded means that it was no longer needed.",
        {"{{fate}}": loops.growth(m.CHANGES).in_step("fate")},
        colours={str(fate): colour for fate, colour in _RESULT_COLOURS.items()},
    )


def open_changes(loops: Loops) -> Panel:
    return number(
        "Open changes",
        "Changes that wait for review or, at L3 on a forge, for CI. Click for the inbox.",
        m.total(loops.now(m.OPEN_CHANGES)),
    ).data_links([INBOX])


def unread_lines(loops: Loops) -> Panel:
    return number(
        "Lines merged without review",
        "Lines that loops merged at L3. Click for the digest, which lists the changes.",
        loops.growth(m.UNREAD_LINES).in_range(),
    ).data_links([DIGEST])


def cost_per_merge(loops: Loops) -> stat.Panel:
    return number(
        "Cost per merged change",
        "Total spend, including failed runs, divided by the number of merged changes.",
        loops.per(m.COST, m.CHANGES.where('fate="merged"')),
        DOLLARS,
        empty="none merged",
    )


def counted_from(description: str, has_start: str, otherwise: str) -> stat.Panel:
    starts = panels.value_mappings([(otherwise, "orange"), ("the range's start", "text")])
    return panels.words("Counted from", description, has_start).mappings(starts)
