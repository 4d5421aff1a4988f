"""`make chaos`, second part: faults that kill no process, and the messages that they raise.

Nothing is sped up, so the delays are those that an operator would see.
"""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

import httpx

from tests.chaos.watched_fleet import HEALTHY, WatchedFleet
from tests.support.git_server import SILENT

LIMIT_SECONDS = 300  # from a signal to its alert
_LONGEST_GAP_SECONDS = 45  # between the runs of a healthy repository, which fires every 15
_UNHARMED = (*HEALTHY, "sound-model", "pushed")
_GIVE_UP_SECONDS = 720
_QUIET_SECONDS = 150  # in which no further message may come


@dataclass
class Fault:
    """A lasting fault, and the one alert and one notice that it must raise."""

    name: str
    begin: Callable[[], object]
    metric: str
    labels: dict[str, str]  # of that metric
    alert: str
    subject: str  # of the notice
    times: dict[str, float] = field(default_factory=dict)

    def is_alert(self, alert):
        about = {key: value for key, value in self.labels.items() if key not in ("signal", "cause")}
        return (about | {"alertname": self.alert}).items() <= alert["labels"].items()

    def is_notice(self, title):
        return title.startswith(f"{self.subject} is ") and "no longer" not in title


def lasting_faults(fleet):
    def fill_disk():
        subprocess.run(["cp", "/dev/zero", fleet.small_disk / "filler"], capture_output=True)

    def repo(name, what, trouble, cause):
        labels = {"repo": name, "signal": "unreachable", "cause": cause}
        begin = lambda: fleet.troubles["main"].update({name: trouble})  # noqa: E731
        return Fault(what, begin, "loop_signal_figure", labels, "LoopengRepoUnreachable", name)

    def provider(name, what, cause):
        labels = {"provider": (own := f"openai@{fleet.addresses[name]}"), "cause": cause}
        alert = "provider_failing_loops", labels, "LoopengProviderFailing", f"the provider {own}"
        return Fault(what, lambda: fleet.failing_providers.add(name), *alert)

    worker, far = fleet.small_worker, fleet.addresses["far"]
    return [
        Fault(
            "a worker's disk is full",
            fill_disk,
            *("worker_sick", {"worker": worker, "cause": "disk_full"}),
            *("LoopengWorkerSick", f"the worker {worker}"),
        ),
        repo("hanging", "a remote never answers", SILENT, "silent"),
        repo("refusing", "a remote answers 401", 401, "denied"),
        Fault(
            "a host with eight repositories never answers",
            lambda: fleet.troubles["far"].update({"far": SILENT}),
            *("host_failing_repos", {"host": far, "cause": "silent"}),
            *("LoopengHostUnreachable", f"the host {far}"),
        ),
        Fault(
            "a model never answers",
            lambda: fleet.failing_providers.add("silent"),
            *("loop_signal_figure", {"repo": "silent-model", "signal": "stuck", "cause": "silent"}),
            *("LoopengLoopStuck", "silent-model/ask-0"),
        ),
        provider("throttled", "a provider answers 429 to two loops", "limited"),
        provider("revoked", "the key of three loops is revoked", "denied"),
    ]


class Trial:
    def __init__(self, fleet):
        self.fleet, self.faults = fleet, lasting_faults(fleet)
        self._progress = {repo: {} for repo in HEALTHY}  # when each count of runs was first seen
        self._earlier_notices, self._at_jumps = [], {}

    def heal_by_themselves(self):
        """These need no person, so the right number of messages is none."""
        fleet = self.fleet
        self.watch(20)
        for home in fleet.homes:
            for file in home.glob("mirrors/*/objects/[0-9a-fp]*/*"):
                file.unlink()
                file.touch()
        self.watch(20)
        before = {repo: self._overlaps(repo) for repo in _UNHARMED}
        fleet.postgres.move_clock("+1d")
        self.watch(20)
        fleet.postgres.move_clock("+0")
        self.watch(20)
        self._at_jumps = {repo: self._overlaps(repo) - before[repo] for repo in _UNHARMED}
        fleet.troubles["main"]["git-receive-pack"] = 503
        fleet.loopeng("trigger", "pushed/fix")
        self.watch(15)
        fleet.troubles["main"].clear()
        self.watch(45)
        self._earlier_notices = list(fleet.notices.titles)
        del fleet.notices.titles[:], fleet.notices.bodies[:]

    def last(self):
        for fault in self.faults:
            fault.times["began"] = time.monotonic()
            fault.begin()
        self.watch(_GIVE_UP_SECONDS, lambda: all(len(one.times) == 4 for one in self.faults))
        self.watch(_QUIET_SECONDS)

    def recover(self):
        (self.fleet.small_disk / "filler").unlink()
        for troubles in (*self.fleet.troubles.values(), self.fleet.failing_providers):
            troubles.clear()
        titles = self.fleet.notices.titles
        self.watch(
            _GIVE_UP_SECONDS,
            lambda: len(titles) >= 2 * len(self.faults) and not self._alerts_in_prometheus(),
        )

    def watch(self, seconds, is_done=lambda: False):
        until = time.monotonic() + seconds
        while (now := time.monotonic()) < until and not is_done():
            metrics = self.fleet.scrape()
            for repo, seen in self._progress.items():
                seen.setdefault(metrics("loopeng_runs_total", repo=repo, outcome="reported"), now)
            for fault in (one for one in self.faults if one.times):
                has = {
                    "signal": metrics(f"loopeng_{fault.metric}", **fault.labels) is not None,
                    "alert": any(map(fault.is_alert, self.fleet.alerts)),
                    "notice": any(map(fault.is_notice, self.fleet.notices.titles)),
                }
                fault.times = {what: now for what in has if has[what]} | fault.times
            time.sleep(2)

    def of_runs(self):
        for repo in _UNHARMED:
            for run in self.fleet.runs(repo):
                if (
                    run["outcome"] not in (None, "reported", "proposed")
                    and run["cause"] != "overlap"
                ):
                    yield f"run {run['id']} of {repo} ended as {run['outcome']}: {run['reason']}"
            # Each of the clock's two jumps can make a firing come while the last run goes on.
            if skipped := self._overlaps(repo) - min(self._at_jumps[repo], 2):
                yield f"{repo} skipped {skipped} firings that the clock does not explain"
        if [run["outcome"] for run in self.fleet.runs("pushed")] != ["proposed"]:
            yield "the commit whose push failed was not delivered"
        for repo, seen in self._progress.items():
            gap = max(
                later - earlier for earlier, later in pairwise([*seen.values(), time.monotonic()])
            )
            if gap > _LONGEST_GAP_SECONDS:
                yield f"{repo} finished no run for {gap:.0f} seconds"
        for process in self.fleet.processes:
            yield from (
                f"logged: {line}" for line in process.log.splitlines() if "Traceback" in line
            )

    def of_messages(self):
        firing = [one for one in self.fleet.alerts if one["status"] == "firing"]
        alerts = {(one["fingerprint"], one["startsAt"]): one for one in firing}.values()
        titles = self.fleet.notices.titles
        if self._earlier_notices != ["pushed/fix: a change waits for you"]:
            yield f"notices about faults that needed nobody: {self._earlier_notices}"
        for fault in self.faults:
            own = [one for one in alerts if fault.is_alert(one)]
            if (counts := (len(own), sum(map(fault.is_notice, titles)))) != (1, 1):
                yield f"{fault.name}: {counts[0]} alerts and {counts[1]} notices"
            elif fault.times["alert"] - fault.times["signal"] > LIMIT_SECONDS:
                yield f"{fault.name}: the alert came late"
            for link in (one["annotations"][key] for one in own for key in ("url", "runbook_url")):
                if not self.fleet.client.get(link).is_success:
                    yield f"{fault.name}: {link} does not open"
        for alert in alerts:
            if not any(fault.is_alert(alert) for fault in self.faults):
                yield f"an alert for no fault: {alert['labels']}"
        if len(titles) != 2 * len(self.faults):
            yield f"not one notice for each start and each end: {titles}"
        yield from (f"still active: {one['labels']}" for one in self._alerts_in_prometheus())

    def report(self):
        return {
            "faults": [self._row(fault) for fault in self.faults],
            "healthy runs": sum(max(seen) for seen in self._progress.values()),
            "firings that overlapped": sum(map(self._overlaps, HEALTHY)),
            "of those, at the clock's jumps": sum(self._at_jumps[repo] for repo in HEALTHY),
            "broken": [*self.of_runs(), *self.of_messages()],
        }

    def _overlaps(self, repo):
        return sum(run["cause"] == "overlap" for run in self.fleet.runs(repo))

    def _row(self, fault):
        alert = next(filter(fault.is_alert, self.fleet.alerts), {})
        notices = zip(self.fleet.notices.titles, self.fleet.notices.bodies, strict=True)
        began = fault.times["began"]
        return {
            "fault": fault.name,
            "seconds": {what: round(at - began) for what, at in fault.times.items() if at > began},
            "alert": alert.get("annotations"),
            "notice": next((body for title, body in notices if fault.is_notice(title)), None),
        }

    def _alerts_in_prometheus(self):
        url = f"http://{self.fleet.prometheus.address}/api/v1/alerts"
        alerts = httpx.get(url, trust_env=False, timeout=60).json()["data"]["alerts"]
        return [one for one in alerts if one["state"] == "firing"]


def main():
    with (
        tempfile.TemporaryDirectory(prefix="loopeng-chaos-") as folder,
        WatchedFleet(Path(folder)) as fleet,
    ):
        fleet.start()
        trial = Trial(fleet)
        trial.heal_by_themselves()
        trial.last()
        trial.recover()
        report = trial.report()
    print(json.dumps(report, indent=2))
    return 1 if report["broken"] else 0


if __name__ == "__main__":
    sys.exit(main())
