"""`costs`."""

import sys

from loopeng.cli import terminal
from loopeng.cli.listings import period_of
from loopeng.domain.errors import Invalid
from loopeng.domain.text import one_line
from loopeng.domain.units import show_dollars
from loopeng.domain.views import Cost
from loopeng.service.context import Service
from loopeng.service.operator import costs


def show(by: costs.Grouping, since: str, as_csv: bool, as_json: bool) -> None:
    if as_csv and as_json:
        raise Invalid("--csv cannot be used with --json; remove one of them")
    found = costs.costs(Service.open(), by, period_of(since))
    if as_json:
        terminal.emit(*found)
    elif as_csv:
        sys.stdout.write(costs.as_csv(found))
    else:
        sums = "CALLS", "TOKENS IN", "TOKENS OUT", "COST", "OF WHICH ESTIMATED"
        headings = by.upper(), *sums, "MERGED", "COST PER MERGED"
        terminal.table(headings, map(_row, found), f"No model was called in the last {since}.")
        if any(one.estimated_usd for one in found):
            terminal.say(("An estimate is the worst case of a call whose bill never came.", "dim"))


def _row(one: Cost) -> list[terminal.Span]:
    numbers = (f"{number:,}" for number in (one.calls, one.input_tokens, one.output_tokens))
    estimated = show_dollars(one.estimated_usd) if one.estimated_usd else "-"
    each = "-" if one.cost_per_merged_usd is None else show_dollars(one.cost_per_merged_usd)
    money = show_dollars(one.cost_usd), estimated, str(one.merged), each
    return [one_line(one.name or "(none)"), *numbers, *money]
