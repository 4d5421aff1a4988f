"""`demo`: two runs on a scratch repository, with a temporary home, database and model."""

import contextlib
import json
import os
import sys
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import typer

from loopeng.cli import process, terminal
from loopeng.cli.demo.scripted import Answer, Request, Script, scripted_model, tool
from loopeng.cli.run import run_and_print
from loopeng.domain.errors import ActionRequired
from loopeng.domain.run import Outcome
from loopeng.service.context import Service
from loopeng.service.runs import local
from loopeng.service.settings import Settings
from loopeng.workspace.deadline import Deadline
from loopeng.workspace.git import Git

_RUNS = {
    "slug": "1. A slug must be lower case, have no spaces and be at most 20 characters.\n"
    "   The maker is a script that reads only the rejections.",
    "fix-tests": "2. A test fails. The maker is the built-in agent, through LiteLLM,\n"
    "   and its model is a scripted server with made-up prices.",
}
FILES = {
    ".loopeng/loops/slug.md": """\
---
level: L2
maker: {command: sh make-slug.sh}
gate:
  slug: sh check-slug.sh
attempts: 5
---
Write a URL slug for "Guida Introduttiva a PyTorch" to slug.txt.
""",
    "check-slug.sh": """\
# The gate: prints the first rule that the slug breaks.
slug=$(cat slug.txt) || exit 1
case $slug in
  *[[:upper:]]*) echo "the slug must be lower case" ;;
  *" "*) echo "the slug must have no spaces" ;;
  *) [ ${#slug} -le 20 ] && exit 0; echo "the slug is too long (${#slug} > 20)" ;;
esac
exit 1
""",
    "make-slug.sh": """\
# A scripted maker. It keeps nothing between attempts, and reads only the rejections in its prompt.
case $(cat) in
  *"too long"*) slug="guida-pytorch" ;;
  *"no spaces"*) slug="guida-introduttiva-a-pytorch-per-tutti" ;;
  *"lower case"*) slug="guida introduttiva a pytorch" ;;
  *) slug="Guida Introduttiva a PyTorch" ;;
esac
echo "$slug" > slug.txt
echo "$slug"
""",
    ".loopeng/loops/fix-tests.md": """\
---
level: L2
only_if: {fails: tests}
maker: {model: scripted}
gate:
  tests: '"$PYTHON" -m unittest -q'
allow: {paths: [prices.py], max_lines: 10}
budget: {run: 0.10}
---
Make the failing tests pass.
""",
    "prices.py": """\
def discounted(cents, percent):
    return cents - percent
""",
    "test_prices.py": """\
import unittest

from prices import discounted


class Discounts(unittest.TestCase):
    def test_a_discount_is_a_share_of_the_price(self):
        self.assertEqual(discounted(2000, 25), 1500)
""",
}


def demo(as_json: bool) -> None:
    deadline = process.cancelled_by_signals()
    process.log_to_stderr(as_json)
    show = terminal.note if as_json else terminal.say
    with scratch_service(FILES, fix_prices, {}) as (service, fleet):
        show("The engine, git and the gate are real. Both makers are scripted: no model is called.")
        show("Sandbox: ", (service.sandboxes.default().name, "bold"))
        for loop, description in _RUNS.items():
            show("\n", (description, "bold"))
            [run] = run_and_print(service, local.Request(loop, "shop", fleet), deadline, as_json)
            if run.outcome != Outcome.PROPOSED:
                raise typer.Exit(1)
        show("\n", run.attempts[-1].diff or "")
    show("The scratch repository has been removed. For a loop of your own,")
    show("run `loopeng init` in a repository.")


@contextlib.contextmanager
def scratch_service(
    files: Mapping[str, str], script: Script, variables: Mapping[str, str]
) -> Iterator[tuple[Service, Path]]:
    """Yields the service, and a fleet file with the repository `shop` and the model `scripted`."""
    # The demo's checks use this Python, so the sandbox must find it on PATH.
    os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
    os.environ["no_proxy"] = "127.0.0.1"
    with (
        tempfile.TemporaryDirectory(prefix="loopeng-demo-") as name,
        scripted_model(script) as api_base,
    ):
        scratch = Path(name)
        commit(scratch / "shop", files)
        price = {"input": 1, "output": 5}
        model = {"model": "openai/scripted", "api_base": api_base, "price": price}
        repo = {"url": "shop", "vars": {"PYTHON": sys.executable, **variables}}
        fleet = scratch / "fleet.yml"
        fleet.write_text(json.dumps({"repos": {"shop": repo}, "models": {"scripted": model}}))
        yield _service(scratch / "home"), fleet


def _service(home: Path) -> Service:
    """Opens the service. The demo's makers are trusted, so it runs even if no sandbox works."""
    chosen = {name: os.environ.get(name, "") for name in ("LOOPENG_SANDBOX", "LOOPENG_TOKEN")}
    settings = Settings.read({"LOOPENG_HOME": str(home), **chosen})
    service = Service.open(settings)
    try:
        service.sandboxes.for_image(None)
    except ActionRequired:
        if settings.sandbox != "auto":
            raise
        return Service.open(replace(settings, sandbox="none"))
    return service


def commit(folder: Path, files: Mapping[str, str]) -> None:
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    git = Git(folder / ".git", Deadline())
    for command in ("init --template= -b main", "add --all", "commit -m Start"):
        git("-C", folder, f"--work-tree={folder}", *command.split())


def fix_prices(request: Request) -> Answer:
    """Returns the next step: run the tests, edit the function, run them again, then report."""
    turns = [
        tool("bash", command='"$PYTHON" -m unittest -q; cat prices.py'),
        tool("edit", path="prices.py", old="- percent", new="- cents * percent // 100"),
        tool("bash", command='"$PYTHON" -m unittest -q'),
        {"content": "discounted() took off cents, where it should take off a percentage."},
    ]
    return turns[sum(message["role"] == "assistant" for message in request["messages"])]
