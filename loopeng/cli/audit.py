"""`audit`."""

from loopeng.cli import terminal
from loopeng.cli.terminal import say
from loopeng.domain.text import one_line
from loopeng.domain.units import show_instant
from loopeng.service.context import Service
from loopeng.service.operator import audit_log

_MAX_DETAILS = 10


def show(limit: int, as_json: bool) -> None:
    found = audit_log.latest(Service.open(), limit)
    if as_json:
        terminal.emit(*found)
        return
    for one in found:
        at, who = show_instant(one.at.replace(microsecond=0)), f"{one_line(one.who)} ({one.via})"
        why = f": {one_line(one.why)}" if one.why else ""
        say((at, "dim"), f"  {who}  ", (one.action, "bold"), f" {one_line(one.target)}{why}")
        for line in one.details[:_MAX_DETAILS]:
            say(f"    {one_line(line)}")
        if rest := len(one.details[_MAX_DETAILS:]):
            say((f"    and {rest} more, which --json lists", "dim"))
    if not found:
        say("Nobody has done anything yet.")
