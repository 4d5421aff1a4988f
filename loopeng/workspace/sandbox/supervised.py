"""How the worker starts the supervisor, which is a program of its own."""

import marshal
import os
import secrets
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path


def supervised(argv: Sequence[str | Path], **options: object) -> list[str]:
    """Returns a command that starts a sandbox. For `options`, see `start` in supervisor.py."""
    return _command("start", argv, options)


def watched(argv: Sequence[str | Path]) -> list[str]:
    """Returns a command that runs a program, and afterwards kills all that it started."""
    return _command("watch", argv, {"worker": os.getpid()})


def short_temporary() -> Path:
    """Returns a name for the TMPDIR of a sandbox that has no /tmp of its own."""
    return Path(tempfile.gettempdir(), f"loopeng-{secrets.token_hex(5)}")


def _command(step: str, argv: Sequence[str | Path], options: dict[str, object]) -> list[str]:
    program, given = Path(__file__).with_name("supervisor.py"), marshal.dumps(options).hex()
    return list(map(str, [sys.executable, "-IS", program, step, given, *argv]))
