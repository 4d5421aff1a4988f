"""The Celery worker. A run mostly waits, so its slots are threads."""

import logging
import threading
from typing import Any

from celery.worker import state

from loopeng.queue.broker import RUN, Broker, queue_of
from loopeng.service.failures import FailureLog
from loopeng.service.runs.worker import Worker

_SWEEP_SECONDS = 1.0


class CeleryWorker:
    def __init__(self, worker: Worker, broker: Broker) -> None:
        self._worker = worker
        self._broker = broker
        self._stopping = threading.Event()

        @broker.app.task(name=RUN, shared=False)
        def run() -> None:
            worker.run_waiting()

        self._task = run

    def serve(self) -> None:
        # Celery would log every reconnection and lost ack. `_watch_broker` logs an outage once.
        logging.getLogger("celery.worker.consumer").setLevel(logging.CRITICAL)
        logging.getLogger("celery.worker.request").addFilter(
            lambda record: not record.getMessage().startswith("Couldn't ack")
        )
        app = self._broker.app
        app.set_default()  # where the pool's threads look for tasks
        celery = app.WorkController(
            queues=[queue_of(self._worker.pool)],
            pool_cls="threads",
            concurrency=self._worker.slots,
            without_mingle=True,
            without_gossip=True,
            without_heartbeat=True,
            ready_callback=self._ready,
        )
        for watch in (self._sweep, self._watch_broker):
            threading.Thread(target=watch, name=watch.__name__, daemon=True).start()
        celery.start()

    def stop(self) -> None:
        self._stopping.set()
        state.should_stop = True  # type: ignore[assignment]  # the stubs say None

    def _ready(self, consumer: Any) -> None:
        # The event loop sleeps until a timer is due, and only then sees that a slot is free.
        consumer.timer.call_repeatedly(0.1, lambda: None)

    def _sweep(self) -> None:
        """Starts the runs left waiting by a lost message, a dead worker or a busy loop.

        It calls the task itself, so that work goes on while the broker is down.
        """
        failures = FailureLog("the database", watches_database=True)
        while not self._stopping.is_set():
            with failures.catching():
                for _ in range(self._worker.sweep()):
                    threading.Thread(target=self._task.apply, daemon=True).start()
            self._stopping.wait(_SWEEP_SECONDS)
        self._worker.sign_off()

    def _watch_broker(self) -> None:
        failures = FailureLog("the broker")
        while not self._stopping.wait(_SWEEP_SECONDS):
            with failures.catching():
                self._broker.check()
