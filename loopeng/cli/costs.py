"""`costs`."""

import csv
import sys
from decimal import Decimal

from loopeng.cli import terminal
from loopeng.cli.listings import period_of
from loopeng.domain.errors import Invalid
from loopeng.domain.text import one_line, printable
from loopeng.domain.units import show_dollars
from loopeng.domain.views import Cost
from loopeng.service.context import Service
from loopeng.service.operator.costs import Grouping, costs


def show(by: Grouping, since: str, as_csv: bool, as_json: bool) -> None:
    if as_csv and as_json:
        raise Invalid("--csv cannot be used with --json; remove one of them")
    found = costs(Service.open(), by, period_of(since))
    if as_json:
        terminal.emit(*found)
    elif as_csv:
        rows = ([_cell(value) for _, value in one] for one in found)
        csv.writer(sys.stdout).writerows([list(Cost.model_fields), *rows])
    else:
        headings = by.upper(), "CALLS", "TOKENS IN", "TOKENS OUT", "COST", "OF WHICH ESTIMATED"
        terminal.table(headings, map(_row, found), f"No model was called in the last {since}.")
        if any(one.estimated_usd for one in found):
            terminal.say(("An estimate is the worst case of a call whose bill never came.", "dim"))


def _row(one: Cost) -> list[terminal.Span]:
    numbers = (f"{number:,}" for number in (one.calls, one.input_tokens, one.output_tokens))
    estimated = show_dollars(one.estimated_usd) if one.estimated_usd else "-"
    return [one_line(one.name or "(none)"), *numbers, show_dollars(one.cost_usd), estimated]


def _cell(value: object) -> object:
    """A spreadsheet would run a name that starts like a formula."""
    if isinstance(value, str):
        text = printable(one_line(value))
        return f"'{text}" if text.startswith(("=", "+", "-", "@")) else text
    return f"{Decimal(str(value)):f}" if isinstance(value, float) else value
