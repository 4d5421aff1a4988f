"""Which forge a repository has."""

from loopeng.domain.forge import ForgeEntry
from loopeng.forges.base import Forge
from loopeng.forges.plain import PlainGit
from loopeng.workspace.deadline import Deadline


def forge_for(url: str, entry: ForgeEntry | None, deadline: Deadline) -> Forge:
    """Sends nothing and reads no secret until the forge is asked something."""
    if entry is None or entry.kind == "git":
        return PlainGit()
    # Imported late, so that a run on plain git does not pay for the HTTP client.
    from loopeng.forges.gitea import Gitea
    from loopeng.forges.github import GitHub

    return (GitHub if entry.kind == "github" else Gitea)(url, entry, deadline)
