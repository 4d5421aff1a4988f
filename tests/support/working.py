"""A worker's part, played step by step within the test's own process."""

import hmac
import json
from datetime import UTC, datetime, timedelta

import sqlalchemy as sa

from loopeng.service.background.repo_poller import Place, RepoPoller
from loopeng.service.changes import forge_outbox, reconcile
from loopeng.service.context import Service
from loopeng.service.monitoring import health, notify
from loopeng.service.runs.lease import reclaim_expired
from loopeng.service.runs.worker import Worker
from loopeng.service.slots import Slot
from loopeng.service.source import mirror_of
from loopeng.service.triggers import events
from loopeng.store import changes, incidents, tables
from loopeng.workspace.deadline import Deadline

LONG_AGO = datetime(2001, 1, 1, tzinfo=UTC)


class Driver:
    def __init__(self, loopeng):
        self._loopeng = loopeng
        self.service = Service.open(may_create=True)
        self.worker = Worker(self.service, 1, "default")
        self._seen = set()

    def poll(self):
        """Reconciles the changes, polls, and processes the events."""
        with self.service.db.transaction() as db:
            places, repos = changes.repos_to_watch(db), self.service.fleet(db).repos
        for place in places:
            reconcile.for_worker(self.service, *place, None, Deadline())
        for name, repo in repos.items():
            listing = mirror_of(self.service, repo, Deadline()).list_refs(repo.branch)
            events.poll(self.service, name, listing, Deadline())
        events.process_events(self.service, Deadline())
        forge_outbox.send_waiting(self.service)

    def poll_and_record(self, *names):
        """Polls as a worker does, which also reads loop files and records outages."""
        with self.service.db.transaction() as db:
            repos = self.service.fleet(db).repos
        poller = RepoPoller(self.service, Deadline(), of_watched=True)
        for name in names or repos:
            poller.poll(Place(name, repos[name].url), Slot(Deadline()))

    def run_queued(self):
        """Runs all that waits. Returns those that finished since the last call, oldest first."""
        self.worker.run_waiting()
        every = reversed(self._loopeng.json("runs", "--limit", 100_000))
        new = [run for run in every if run["outcome"] and run["id"] not in self._seen]
        self._seen |= {run["id"] for run in new}
        return new

    def step(self):
        self.poll()
        return self.run_queued()

    def trigger(self, name="shop/fix"):
        self._loopeng.json("trigger", name)
        return self.run_queued()

    def end_pauses(self):
        """Queues each postponed run, as a worker does once its pause is over."""
        self.sql(tables.runs.update().filter_by(is_postponed=True).values(lease_until=LONG_AGO))
        with self.service.db.transaction() as db:
            assert reclaim_expired(db) == []

    def notices(self, after_seconds=0):
        """Sends the notices that are due once each incident has lasted so much longer."""
        health.update_signals(self.service)
        with self.service.db.transaction() as db:
            for one in incidents.every(db).values():
                since = one.since - timedelta(seconds=after_seconds)
                db.execute(tables.incidents.update().filter_by(key=one.key).values(since=since))
        health.update_signals(self.service)
        notify.send_waiting(self.service)

    def cancel_running(self):
        """Asks the running runs to stop, and does not wait. Any thread may call this."""
        self.sql("UPDATE runs SET cancelled_by = 'dana' WHERE state = 'running'")

    def sql(self, statement):
        with self.service.db.transaction() as db:
            db.execute(sa.text(statement) if isinstance(statement, str) else statement)


def outcomes(runs):
    return [run["outcome"] for run in runs]


def kinds(run):
    return [done["kind"] for done in run["interventions"]]


def signed(payload, secret, event=None):
    """The arguments of a webhook's request."""
    body = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
    headers = {
        "X-Hub-Signature-256": f"sha256={hmac.new(secret.encode(), body, 'sha256').hexdigest()}"
    }
    return {"content": body, "headers": headers | ({"X-GitHub-Event": event} if event else {})}
