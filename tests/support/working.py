"""A worker's part, played step by step within the test's own process."""

import hmac
import json

import sqlalchemy as sa

from loopeng.service.changes import forge_outbox, reconcile
from loopeng.service.context import Service
from loopeng.service.runs.worker import Worker
from loopeng.service.triggers import events
from loopeng.store import changes
from loopeng.workspace.deadline import Deadline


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
            reconcile.for_worker(self.service, *place, Deadline())
        for name in repos:
            events.poll(self.service, name, Deadline())
        events.process_events(self.service, Deadline())
        forge_outbox.send_waiting(self.service)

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
