"""`behind_a_port.py COMMAND` runs it with a proxy port that answers 401, and no model client."""

import os
import sys
from contextlib import closing
from pathlib import Path

from loopeng.workspace.deadline import Deadline
from loopeng.workspace.sandbox.choice import Sandboxes
from loopeng.workspace.sandbox.interface import Access
from loopeng.workspace.sandbox.proxy_port import ProxyPort
from loopeng.workspace.sandbox.session import Session


def answer(caller):
    caller.recv(1000)
    caller.sendall(b"401\n")


if __name__ == "__main__":
    home = Path.cwd() / "home"
    sandbox = Sandboxes(os.environ["LOOPENG_SANDBOX"], home).for_image(None)
    with (
        Session(sandbox, Access(home / "one", Path("/"), needs_port=True), Deadline()) as session,
        closing(ProxyPort(session.listen(), Deadline())) as port,
    ):
        port.open(answer)
        print(session.run(sys.argv[1], {"LOOPENG_PROXY": f":{port.port}"}).stdout.text.strip())
