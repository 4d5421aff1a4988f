"""No sandbox: a clean environment and a private home, but the worker's own files and network."""

import os

from loopeng.workspace.sandbox.host import HostSandbox
from loopeng.workspace.sandbox.interface import Access, Feature, Launch
from loopeng.workspace.sandbox.supervised import short_temporary, supervised


class NoSandbox(HostSandbox):
    name = "none"
    lacks = (Feature.LOOPBACK, Feature.TMP, *([] if os.geteuid() else [Feature.USER]))

    def launch(self, access: Access) -> Launch:
        temporary = short_temporary()
        argv = supervised(
            ["/bin/sh", "-s"], directory=str(access.directory), temporary=str(temporary)
        )
        return Launch(argv, self._variables, temporary)
