"""`demo --fleet`: runs `up` with scripted loops, of which one starts to fail, and a rollout."""

import json
import logging
import random
import time
from pathlib import Path

from loopeng.cli import serve, terminal
from loopeng.cli.demo import tour
from loopeng.cli.demo.scripted import Answer, Request
from loopeng.service import definitions

_DEGRADES_AFTER = 30  # seconds
_FIX, _SLUG = ".loopeng/loops/fix-tests.md", ".loopeng/loops/slug.md"

_FILES = {
    _FIX: tour.FILES[_FIX].replace("level: L2", "schedule: every 20s\nlevel: L2"),
    _SLUG: tour.FILES[_SLUG].replace("level: L2", "schedule: every 10s\nlevel: L1"),
    ".loopeng/loops/triage.md": """\
---
schedule: every 5s
maker: {model: scripted}
gate:
  has-a-heading: grep '^## ' "$LOOPENG_REPORT"
---
Report on what needs attention in this repository.
""",
    ".loopeng/loops/link-check.md": """\
---
schedule: every 2s
maker: {command: sh check-links.sh}
gate:
  no-dead-links: '! grep dead "$LOOPENG_REPORT"'
attempts: 2
---
Report on the links in the docs.
""",
    "check-links.sh": """\
# A scripted maker, which starts to fail at a set time.
[ "$(date +%s)" -lt "$DEGRADES_AT" ] && echo "All 14 links answer." && exit
echo "3 of 14 links are dead: the docs host answers 404."
""",
}


_SERVICES = ("auth", "billing", "cart", "mail", "search", "stock")
_ROLLOUT = """\
---
level: L2
only_if: grep -q 3.9 pyproject.toml
maker: {command: sed -i s/3.9/3.11/ pyproject.toml && echo "Require Python 3.11"}
gate:
  no-old-python: '! grep -rn "python3.9" --include="*.sh" .'
commit: {title: "{summary}"}
attempts: 1
---
Drop Python 3.9.
"""


def demo(address: str, port: int, as_json: bool) -> None:
    # One log line for each run would hide the link to the web pages.
    host = serve.Host(as_json, logging.WARNING)
    variables = {"DEGRADES_AT": str(int(time.time()) + _DEGRADES_AFTER)}
    with tour.scratch_service(tour.FILES | _FILES, _model, variables) as (service, fleet):
        _add_rollout(fleet)
        terminal.note(
            "Four scripted loops on a scratch repository; no model is called.\n"
            "fix-tests proposes a change for you to review. "
            f"After {_DEGRADES_AFTER} seconds link-check starts to fail, and is flagged.\n"
            "The rollout drop-py39 changes six more repositories, as you approve each wave."
        )
        serve.everything(
            host, service, definitions.read_fleet(fleet), address, port, slots=4, grace=0
        )


def _add_rollout(file: Path) -> None:
    """One repository needs no change, and in one the gate fails."""
    fleet = json.loads(file.read_text())
    for name in _SERVICES:
        files = {
            "pyproject.toml": f'requires-python = ">={"3.11" if name == "stock" else "3.9"}"\n'
        }
        files |= {"start.sh": "python3.9 main.py\n"} if name == "mail" else {}
        tour.commit(file.with_name(f"svc-{name}"), files)
        fleet["repos"][f"svc-{name}"] = {"url": f"svc-{name}"}
    file.with_name("drop-py39.md").write_text(_ROLLOUT)
    fleet["loops"] = {"file": "drop-py39.md", "repos": "svc-*", "rollout": {"waves": [1, 2]}}
    file.write_text(json.dumps(fleet))


def _model(request: Request) -> Answer:
    if "failing tests" in str(request["messages"]):
        return tour.fix_prices(request)
    report = "## What needs attention\n- discounted() has one test, and none of its edges."
    usage = {"prompt_tokens": 900, "completion_tokens": random.randint(150, 900)}
    return {"content": report, "usage": usage}
