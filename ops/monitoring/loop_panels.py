"""What the Fleet and the Loop dashboards both say, of all the loops chosen or of one."""

from dataclasses import dataclass

from loopeng.domain.health import Signal
from loopeng.domain.run import FAILURES, SUCCESSES, ChangeState, Intervention
from ops.monitoring import panels
from ops.monitoring import promql as m
from ops.monitoring.panels import DOLLARS, PERCENT, Panel, number
from ops.monitoring.promql import Metric, one_of, ratio

_MILD = (Signal.COSTLY, Signal.GATE, Signal.CORRECTIONS, Signal.DEGRADED)
_SEVERE = (Signal.OVERDUE, Signal.BROKEN, Signal.BLOCKED, Signal.INVALID)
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

_CORRECTING = {Intervention.REJECT, Intervention.AMEND, Intervention.REVERT}
_OTHER = set(Intervention) - _CORRECTING - {Intervention.APPROVE}
APPROVALS = m.INTERVENTIONS.where(f'kind="{Intervention.APPROVE}"')
CORRECTIONS = m.INTERVENTIONS.where(one_of("kind", _CORRECTING))
OTHER_INTERVENTIONS = m.INTERVENTIONS.where(one_of("kind", _OTHER))


@dataclass(frozen=True)
class Loops:
    """Those that the dashboard's variables choose."""

    matchers: tuple[str, ...]

    def __call__(self, metric: Metric) -> Metric:
        return metric.where(*self.matchers)

    def per(self, part: Metric, whole: Metric, by: str = "") -> str:
        return ratio(self(part).in_range(by), self(whole).in_range(by))

    def health(self) -> str:
        """Each loop's worst signal, as a place in HEALTH."""
        ranked = [
            f"""{rank} * {self(m.UNHEALTHY).where(f'signal="{signal}"')}"""
            for rank, signal in enumerate(SIGNALS, 2)
        ]
        return f"max by (repo, loop) ({' or '.join([str(self(m.PAUSED)), *ranked])})"


def headline(loops: Loops) -> list[Panel]:
    return [
        number(
            "Success rate",
            "Of the runs that succeeded or failed."
            " Idle, dispatched, skipped and cancelled runs do not count.",
            loops.per(m.SUCCEEDED, m.SUCCEEDED_OR_FAILED),
            PERCENT,
            empty="no runs",
        ),
        number(
            "Cost per run",
            "The mean of the runs that succeeded, failed or spent money.",
            loops.per(m.COST, m.COSTED_RUNS),
            DOLLARS,
            empty="no runs",
        ),
        number(
            "Human interventions",
            "A correction is a change that was rejected, amended or reverted."
            " Other is a cancel, a pause or an override.",
            {
                "Approvals": loops(APPROVALS).in_range(),
                "Corrections": loops(CORRECTIONS).in_range(),
                "Other": loops(OTHER_INTERVENTIONS).in_range(),
            },
        ),
        number(
            "Gate failures",
            "How often a check refused an attempt.",
            loops(m.GATE_FAILURES).in_range(),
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
        "Those that succeeded, in green, or failed, in red.",
        {"{{outcome}}": loops(m.SUCCEEDED_OR_FAILED).in_step("outcome")},
        colours=colours,
    )


def changes(loops: Loops) -> Panel:
    return number(
        "Changes",
        "What became of them in this range. One that was reverted also counts as merged.",
        {"{{fate}}": loops(m.CHANGES).in_range("fate")},
    )


def results(loops: Loops) -> Panel:
    return panels.bars(
        "Fates",
        "When changes were decided. One whose work had gone is superseded, and nobody's fault.",
        {"{{fate}}": loops(m.CHANGES).in_step("fate")},
        colours={str(fate): colour for fate, colour in _RESULT_COLOURS.items()},
    )


def open_changes(loops: Loops) -> Panel:
    return number(
        "Open changes",
        "They wait for a person or, at L3 on a forge, for their checks. Click for the inbox.",
        m.total(loops(m.OPEN_CHANGES).now()),
    ).data_links([INBOX])


def unread_lines(loops: Loops) -> Panel:
    return number(
        "Lines merged unread",
        "Those that a loop at L3 merged alone. Click for the digest, which lists the changes.",
        loops(m.UNREAD_LINES).in_range(),
    ).data_links([DIGEST])


def cost_per_merge(loops: Loops) -> Panel:
    return number(
        "Cost per merged change",
        "All that was spent, failed runs too, over the changes that were merged.",
        loops.per(m.COST, m.CHANGES.where('fate="merged"')),
        DOLLARS,
        empty="none merged",
    )


def counted_from() -> Panel:
    return number(
        "Counted from",
        "If Prometheus has nothing from the start of the range, the figures are all-time totals.",
        m.RANGE_WAS_SCRAPED,
    ).mappings(panels.value_mappings([("the first run", "orange"), ("the range's start", "text")]))
