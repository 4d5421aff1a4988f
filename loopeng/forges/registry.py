"""Finds the code of each forge that `domain.forge.ForgeKind` lists.

A forge's folder has the name of its kind. Its `client.py` defines `Client`, a subclass of
`hosted.Hosted`, and its `payloads.py` defines `Webhook`, a subclass of `payloads.Webhook`.
"""

from collections.abc import Mapping
from importlib import import_module
from typing import cast

from loopeng.domain.forge import HOSTED_KINDS, ForgeEntry
from loopeng.forges.base import Forge, PlainGit
from loopeng.forges.payloads import Webhook
from loopeng.workspace.deadline import Deadline


def forge_for(url: str, entry: ForgeEntry | None, deadline: Deadline) -> Forge:
    """Returns a repository's client. It sends nothing and reads no secret until it is used."""
    if entry is None or entry.kind not in HOSTED_KINDS:
        return PlainGit()
    # Imported only now, so that a run on plain git does not load an HTTP client.
    module = import_module(f"loopeng.forges.{entry.kind}.client")
    return cast(Forge, module.Client(url, entry, deadline))


def webhook_for(headers: Mapping[str, str]) -> type[Webhook] | None:
    """The format of the forge that sent these headers. Other forges also send GitHub's."""
    kinds = sorted(HOSTED_KINDS, key=lambda kind: kind == "github")
    known = (import_module(f"loopeng.forges.{kind}.payloads").Webhook for kind in kinds)
    return next((webhook for webhook in known if headers.get(webhook.EVENT_HEADER)), None)
