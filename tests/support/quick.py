"""The pytest plugin behind `make quick`: it selects the tests that need only Python and git.

A new test is selected unless one of the rules below leaves it out, so no test needs a marker.
"""

import pytest

from tests.support import programs

# These start loopeng as a server, or need a real sandbox.
_EXCLUDED_FIXTURES = {"start", "each_sandbox", "each_real_sandbox", "sandbox_entry"}
# A test that calls the `loopeng` command takes about half a second, and there are hundreds.
# Only those in these folders are kept. They follow a run from start to finish.
_FOLDERS_WITH_COMMANDS = {"engine"}


def pytest_configure():
    """Hides every optional program, so that the selection is the same on every machine."""
    programs.find = lambda program: None


def pytest_collection_modifyitems(config, items):
    config.hook.pytest_deselected(items=[item for item in items if not _is_quick(item)])
    items[:] = filter(_is_quick, items)


def _is_quick(item):
    fixtures = set(item.fixturenames)
    if item.get_closest_marker("timeout") or fixtures & _EXCLUDED_FIXTURES:
        return False
    return "loopeng" not in fixtures or item.path.parent.name in _FOLDERS_WITH_COMMANDS


@pytest.hookimpl(tryfirst=True)
def pytest_report_teststatus(report):
    """A test that calls `programs.need` is left out on purpose, so do not warn of it as a skip."""
    return ("left out", "", "LEFT OUT") if report.skipped else None
