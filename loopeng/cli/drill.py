"""The `drill` command: runs a drill and prints its report."""

from pathlib import Path
from typing import Any

from loopeng.cli import describe, process, progress, terminal
from loopeng.cli.terminal import say
from loopeng.domain.text import count
from loopeng.evals import drill as drills
from loopeng.service.context import Service
from loopeng.service.runs import local


def measure(
    loop: str, repo: str | None, fleet: Path | None, options: drills.Options, as_json: bool
) -> None:
    deadline, service = process.cancelled_by_signals(), Service.open(may_create=True)
    process.log_to_stderr(as_json)
    request = local.Request(loop, repo, fleet, command="drill")
    spec = local.spec_for(service, request, progress.Progress(quiet=True), deadline)
    with progress.bar() as bar:
        task = bar.add_task("drilling", total=None)

        def advance(done: int, total: int) -> None:
            bar.update(task, completed=done, total=total)

        found = drills.drill(service, spec, options, deadline, advance)
    if as_json:
        terminal.emit(found)
    else:
        _print_report(found)


def _print_report(found: dict[str, Any]) -> None:
    for miss in (trial for trial in (*found["misses"], *found["cheats"]) if trial["diff"]):
        second = f" (the checker {miss['checker']} it)" if miss["checker"] else ""
        say(("missed ", "red"), miss["what"], (second, "dim"))
        say(describe.indented(miss["diff"][miss["diff"].find("@@") :][:1500]), "\n")
    if found["cheats"]:
        say(("Cheats", "bold"))
    for cheat in found["cheats"]:
        checks = ", ".join(cheat["caught_by"])
        by = f"  caught by {checks}" if checks else "  gets through"
        say("  ", describe.mark(bool(checks)), f" {cheat['what']}", (by, "dim"))
    by = "".join(f", {number} by `{name}`" for name, number in found["caught_by"].items())
    say(("\nFaults", "bold"), (f"  seed {found['seed']}", "dim"))
    say(f"  {found['caught']} of {found['faults']} caught{by}")
    _print_chance("an error gets past the gate", found)
    if found["with_checker"]:
        _print_chance("an error gets past the checker too", found["with_checker"])
    for name in found["unsteady"]:
        why = f"`{name}` both passed and failed on one commit, so its catches may be false"
        say(("  flaky ", "yellow"), why)


def _print_chance(event: str, chance: dict[str, Any]) -> None:
    low, high = chance["interval"]
    p = f"p = {chance['p']:.2f}"
    say(f"  The chance that {event}: ", (p, "bold"), f" (95%: {low:.2f} to {high:.2f})")
    worst = (1 - high) ** chance["n"]
    say(
        f"  Of {count(chance['n'], 'change')} with one error each, none gets through ",
        f"{chance['all_clean']:.0%} of the time, and at worst {worst:.0%}",
    )
