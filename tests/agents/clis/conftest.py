import json
import sys

import pytest

from tests.support.programs import ROOT
from tests.support.vendors import MODELS


@pytest.fixture
def calls(vendor, loopeng, repo, fleet, monkeypatch):
    """Runs an agent that takes these steps. The run's `replies` has the response to each."""
    monkeypatch.setenv("PATH", f"{sys.prefix}/bin", prepend=":")

    def run(wire, *steps, maker=None, models=None, expect="reported", **keys):
        files = {"caller.py": (ROOT / "tests/support/caller.py").read_text()}
        repo.add_loop(
            **{"level": "L1", "gate": None, "attempts": 1, **keys},
            maker={"agent": "caller", "model": MODELS[wire], **(maker or {})},
            files=files | {"steps.json": json.dumps(steps)},
        )
        agents = {"caller": {"run": "python -IS caller.py", "format": wire}}
        run = loopeng.run(
            "fix", "--fleet", fleet(agents=agents, models=models or {}), expect=expect
        )
        return run | {"replies": json.loads(run["attempts"][0]["summary"] or "[]")}

    return run
