"""`loopeng`, with a fault built in: `python faulty.py FOLDER worker …`.

A file in FOLDER that is named after one of `faults.Point` holds a signal's name.
The first run to reach that point removes the file, and sends the signal to its own process. A file
named `unfenced` takes the fencing out.
"""

import contextlib
import os
import signal
import sys
from pathlib import Path

from loopeng.cli.main import main
from loopeng.service.runs import faults
from loopeng.store import claims, runs
from loopeng.store.database import now


def program(folder):
    return [sys.executable, "-P", __file__, folder]


def arm(folder, point, number):
    (folder / "next").write_text(number.name)
    (folder / "next").rename(folder / point)


def _reach(folder, point):
    with contextlib.suppress(FileNotFoundError):
        name = (folder / point).read_text()
        (folder / point).unlink()
        os.kill(os.getpid(), signal.Signals[name])


if __name__ == "__main__":
    armed = Path(sys.argv.pop(1))
    faults.reach = lambda point: _reach(armed, point)
    if (armed / "unfenced").exists():
        claims.hold = lambda db, claim, *_: (runs.lock(db, claim.run_id).cancelled_by, now(db))
        claims.still_held = lambda db, held: dict.fromkeys(held)
    main()
