"""`demo`: two runs on a scratch repository, with their own home and database."""

import typer

from loopeng.cli import process, terminal
from loopeng.cli.demo import scenario, scratch
from loopeng.cli.run import run_and_tell
from loopeng.domain.run import Outcome
from loopeng.service.runs.local import Request

_RUNS = {
    "slug": "1. A slug must be lower case, have no spaces and be at most 20 characters.\n"
    "   The maker is a script that reads only the rejections.",
    "fix-tests": "2. A test fails. The maker is the built-in agent, through LiteLLM,\n"
    "   and its model is a scripted server with made-up prices.",
}


def demo(as_json: bool) -> None:
    deadline = process.cancelled_by_signals()
    process.log_to_stderr(as_json)
    show = terminal.note if as_json else terminal.say
    with scratch.scratch_service(scenario.FILES, scenario.fix_prices, {}) as (service, fleet):
        show("The engine, git and the gate are real. Both makers are scripted: no model is called.")
        show("Sandbox: ", (service.sandboxes.default().name, "bold"))
        for loop, description in _RUNS.items():
            show("\n", (description, "bold"))
            [run] = run_and_tell(service, Request(loop, "shop", fleet), deadline, as_json)
            if run["outcome"] != Outcome.PROPOSED:
                raise typer.Exit(1)
        show("\n", run["attempts"][-1]["diff"])
    show("The scratch repository has been removed. For a loop of your own,")
    show("run `loopeng init` in a repository.")
