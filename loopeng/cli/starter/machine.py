"""Checks whether this machine's sandbox can run a loop that has `services` or `allow.hosts`."""

from loopeng.domain.errors import ActionRequired
from loopeng.service.settings import Settings
from loopeng.workspace.sandbox.choice import Sandboxes
from loopeng.workspace.sandbox.interface import Feature


def why_no_loopback() -> str | None:
    """Returns why `services` and `allow.hosts` cannot work in this machine's sandbox, if so."""
    settings = Settings.read()
    try:
        default = Sandboxes(settings.sandbox, settings.home).default()
    except ActionRequired:  # no loop can run here, so this one is meant for another machine
        return None
    lacks_it = Feature.LOOPBACK in default.lacks
    return f"the sandbox `{default.name}` has no private loopback here" if lacks_it else None
