"""Celery beat, with the database as its schedule."""

from typing import Any

from celery import beat

from loopeng.queue.broker import Broker
from loopeng.service.context import Service
from loopeng.service.failures import FailureLog
from loopeng.service.triggers import schedule

_LONGEST_SLEEP = 1.0  # `apply` may add a loop at any time


class DatabaseScheduler(beat.Scheduler):
    def __init__(self, service: Service, broker: Broker) -> None:
        self._service = service
        self._broker = broker
        self._database_log = FailureLog("the database", watches_database=True)
        self._broker_log = FailureLog("the broker")
        super().__init__(broker.app)

    def setup_schedule(self) -> None:
        """Does nothing: the schedule is in the database."""

    def tick(self, *_: Any, **__: Any) -> float:
        """Returns the seconds to sleep. An exception here would end beat."""
        tick = schedule.Tick()
        with self._database_log.catching():
            tick = schedule.fire_due(self._service)
        if tick.waiting:
            with self._broker_log.catching():
                self._broker.notify(tick.waiting)
        if tick.seconds_to_next is None:
            return _LONGEST_SLEEP
        return min(max(tick.seconds_to_next, 0.01), _LONGEST_SLEEP)


class Beat:
    def __init__(self, service: Service, broker: Broker) -> None:
        self._celery: Any = beat.Service(broker.app)
        vars(self._celery)["scheduler"] = DatabaseScheduler(service, broker)  # a cached property

    def serve(self) -> None:
        self._celery.start()

    def stop(self) -> None:
        self._celery.stop()
