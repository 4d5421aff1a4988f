"""`make chaos`: runs under random faults, and then the verdict.

The seed fixes which faults come, and in what order. Where each one strikes is up to the scheduler.
"""

import argparse
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from functools import partial
from pathlib import Path

from loopeng.service.runs.faults import Point
from loopeng.store.tables import changes, checks, posts, runs
from tests.chaos import network, verdict
from tests.chaos.cluster import LEASE_SECONDS, Cluster
from tests.support import faulty, github_description
from tests.support.forge_server import DROP
from tests.support.github_operations import OPERATIONS
from tests.support.waiting import eventually

PAST_THE_LEASE = LEASE_SECONDS * 2.5
PATIENCE = 180  # seconds, for workers to be well again
WORKED = runs.c.outcome != "skipped"
LOOSE_ENDS = (runs.c.state != "finished", changes.c.state == "open", posts.c.id.is_not(None))


class Storm:
    def __init__(self, cluster, seed):
        self._cluster = cluster
        self._random = random.Random(seed)
        self._mend_at = {}  # for each worker that is frozen or cut off: when, and how
        self.struck = Counter()
        self.faults = {
            "kill a worker": lambda worker: worker.signal(signal.SIGKILL),
            "stop a worker": lambda worker: worker.signal(signal.SIGTERM),
            "freeze a worker": lambda worker: worker.signal(signal.SIGSTOP),
            "kill a beat": lambda _: self._random.choice(cluster.beats).signal(signal.SIGKILL),
            "restart Redis": lambda _: cluster.redis.restart(),
            "flush Redis": lambda _: cluster.redis.command("FLUSHALL"),
            "restart PostgreSQL": lambda _: cluster.postgres.restart(),
            "fail at the forge": lambda _: cluster.forge.fail(".", 502, times=3),
            "drop the forge's reply": lambda _: cluster.forge.fail("POST .*/pulls$", DROP),
            **{f"kill at {point}": partial(_arm, point, signal.SIGKILL) for point in Point},
            **{f"freeze at {point}": partial(_arm, point, signal.SIGSTOP) for point in Point},
            **({"cut a worker off": self._cut} if cluster.workers[0].machine else {}),
        }

    def rage(self, number, pause):
        """Each kind of fault once a round, until `number` runs have been worked. One at least."""
        round_, until = [], time.monotonic() + PATIENCE
        while round_ or not self.struck or (self._cluster.count(WORKED) or 0) < number:
            round_ = round_ or self._random.sample(list(self.faults), len(self.faults))
            self._tend(self._random.uniform(0.5, 1.5) * pause, self._cluster.beats)
            assert time.monotonic() < until, self._cluster.workers[0].log[-2000:]
            if len(well := self._well()) >= 2:
                until = time.monotonic() + PATIENCE
                self.struck[name := round_.pop()] += 1
                self.faults[name](well[int(self._random.random() * len(well))])

    def calm(self):
        self._cluster.stop_firing()
        for worker in self._cluster.workers:
            for point in Point:
                (worker.faults / point).unlink(missing_ok=True)

        def is_calm():
            self._tend(1)
            self._cluster.hurry_posts()
            is_done = all(self._cluster.count(rows) == 0 for rows in LOOSE_ENDS)
            return is_done and len(self._well()) == 4

        eventually(
            is_calm,
            180,
            about=lambda: "".join(w.process.log[-2000:] for w in self._cluster.workers),
        )
        self._tend(6)  # for the workers to clear what the last dead one left

    def _well(self):
        return [w for w in self._cluster.workers if w.is_serving and w not in self._mend_at]

    def _cut(self, worker):
        worker.machine.cut_off()
        self._mend_at[worker] = time.monotonic() + PAST_THE_LEASE, worker.machine.reconnect

    def _tend(self, seconds, beats=()):
        """Starts the dead again, and wakes or reconnects those whose lease has long run out."""
        until = time.monotonic() + seconds
        while (now := time.monotonic()) < until:
            for node in (*beats, *self._cluster.workers):
                node.revive()
                if node.is_frozen:
                    self._mend_at.setdefault(
                        node, (now + PAST_THE_LEASE, partial(node.signal, signal.SIGCONT))
                    )
                if node in self._mend_at and self._mend_at[node][0] <= now:
                    self._mend_at.pop(node)[1]()
            time.sleep(0.1)


def _arm(point, number, worker):
    faulty.arm(worker.faults, point, number)


def weather(options):
    started = time.monotonic()
    if options.can_cut:
        network.build_bridge()
    with (
        tempfile.TemporaryDirectory(prefix="loopeng-chaos-") as folder,
        Cluster(Path(folder), options.can_cut) as cluster,
    ):
        cluster.start(fenced=not options.no_fencing)
        storm = Storm(cluster, options.seed)
        storm.rage(options.runs, options.pause)
        storm.calm()
        cluster.stop_working()
        homes = [worker.home for worker in cluster.workers]
        hosted = {"hosted": cluster.hosted}
        broken = verdict.broken_promises(cluster.service, cluster.repos, homes, hosted)
        for node in (*cluster.beats, *cluster.workers):
            node.close()
            broken += [
                f"{node.name} logged {line}"
                for line in node.log.splitlines()
                if "Traceback" in line
            ]
        return {
            "seed": options.seed,
            "seconds": round(time.monotonic() - started),
            "faults": storm.struck,
            "outcomes": {
                word: cluster.count(runs.c.outcome == word)
                for word in ("proposed", "landed", "skipped", "error")
            },
            "pull requests": len(cluster.hosted.pulls()),
            "rebases": cluster.count(checks.c.stage == "landing"),
            "recovered": cluster.count(runs.c.claim > 1),
            "broken": broken,
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000, help="skipped firings do not count")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--pause", type=float, default=3, help="seconds between faults")
    parser.add_argument("--no-fencing", action="store_true", help="to see the verdict fail")
    parser.add_argument("--can-cut", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if os.geteuid() == 0 and not options.can_cut:
        github_description.operations(tuple(sorted(OPERATIONS)))  # while there is a network
        again = [sys.executable, "-m", __spec__.name, *sys.argv[1:], "--can-cut"]
        return subprocess.call(["unshare", "--net", *again])
    if not options.can_cut:
        print("!!! NO WORKER IS CUT OFF: network namespaces need root", file=sys.stderr)
    report = weather(options)
    print(json.dumps(report, indent=2))
    return 1 if report["broken"] else 0


if __name__ == "__main__":
    sys.exit(main())
