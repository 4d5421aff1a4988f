"""Chooses the strongest sandbox that can run a test command on this machine."""

import contextlib
import os
import secrets
import threading
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from loopeng.domain.errors import ActionRequired, Invalid
from loopeng.domain.text import one_line
from loopeng.workspace.deadline import Deadline
from loopeng.workspace.sandbox.bubblewrap import Bubblewrap
from loopeng.workspace.sandbox.container import Container, Engine
from loopeng.workspace.sandbox.host import NoSandbox
from loopeng.workspace.sandbox.interface import Access, Feature, Sandbox
from loopeng.workspace.sandbox.landlock import Landlock, Namespaces
from loopeng.workspace.sandbox.session import Session
from loopeng.workspace.toolchains import Toolchains

_NAMES = ("auto", "bubblewrap", "landlock", "container", "none")
_NEEDS_AN_IMAGE = "the repository has no `image` in the fleet file"


@dataclass(frozen=True)
class DefaultSandbox:
    """The sandbox that a worker gives to a repository with no image."""

    name: str
    lacks: tuple[Feature, ...] = ()


class Sandboxes:
    def __init__(self, asked: str, home: Path, environ: Mapping[str, str] = os.environ) -> None:
        if asked not in _NAMES:
            raise Invalid(f"LOOPENG_SANDBOX: {asked!r} is not a sandbox; use {', '.join(_NAMES)}")
        self._asked = asked
        self._home = home
        self._toolchains = Toolchains.on_path(environ)
        self._tried: dict[str | None, Sandbox] = {}
        self._lock = threading.Lock()

    def default(self) -> DefaultSandbox:
        """Returns the default sandbox's name and missing features. Raises if none works."""
        try:
            sandbox = self.for_image(None)
        except ActionRequired as refusal:
            if self._asked not in ("auto", "container"):
                raise
            try:
                Engine(self._toolchains)
            except ActionRequired as error:
                raise ActionRequired(str(refusal).replace(_NEEDS_AN_IMAGE, str(error))) from None
            return DefaultSandbox(Container.name)
        return DefaultSandbox(sandbox.name, sandbox.lacks)

    def for_image(self, image: str | None) -> Sandbox:
        if image not in self._tried:
            with self._lock:
                self._tried[image] = self._tried.get(image) or self._choose(image)
        return self._tried[image]

    def check(self) -> None:
        """Raises if the default sandbox has worked before, and no longer does."""
        if sandbox := self._tried.get(None):
            self._probe(sandbox)

    def _choose(self, image: str | None) -> Sandbox:
        if image and self._asked not in ("auto", "container"):
            raise ActionRequired(
                f"the repository has an `image`, but LOOPENG_SANDBOX is {self._asked}; unset one"
            )
        kinds = ("bubblewrap", "landlock", "container") if self._asked == "auto" else (self._asked,)
        errors = []
        for kind in ("container",) if image else kinds:
            try:
                return self._make(kind, image)
            except ActionRequired as error:
                errors.append(f"{kind}: {error}")
        local = "install bubblewrap, or set LOOPENG_SANDBOX=none to run with no sandbox"
        remedy = "check the image, and podman or Docker" if image else local
        raise ActionRequired(f"no sandbox works here ({'; '.join(errors)}); {remedy}")

    def _make(self, kind: str, image: str | None) -> Sandbox:
        machine = self._toolchains, self._home
        if kind == "bubblewrap":
            return self._probe(Bubblewrap(*machine))
        if kind == "landlock":
            for namespaces in (Namespaces.MOUNTS, Namespaces.NETWORK):
                with contextlib.suppress(ActionRequired):
                    return self._probe(Landlock(*machine, namespaces))
            return self._probe(Landlock(*machine, Namespaces.NONE))
        if kind == "none":
            return self._probe(NoSandbox(*machine))
        if not image:
            raise ActionRequired(_NEEDS_AN_IMAGE)
        return self._probe(Container(Engine(self._toolchains), image))

    def _probe(self, sandbox: Sandbox) -> Sandbox:
        folder = self._home / "trials" / secrets.token_hex(8)
        with Session(sandbox, Access(folder, Path("/")), Deadline()) as session:
            trial = session.run("true", {"HOME": "/"}, timeout=60)
        if trial.status != 0:
            raise ActionRequired(one_line(trial.stdout.text))
        return sandbox
