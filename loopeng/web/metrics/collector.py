"""Reads the fleet's status once for each rendering."""

from collections.abc import Iterator

from prometheus_client import Metric
from prometheus_client.registry import Collector

from loopeng.service.context import Service
from loopeng.service.monitoring import fleet_status
from loopeng.web.metrics import of_loops, of_service


class FleetCollector(Collector):
    def __init__(self, service: Service) -> None:
        self._service = service

    def collect(self) -> Iterator[Metric]:
        status = fleet_status.of_fleet(self._service)
        yield from of_loops.collect(status)
        yield from of_service.collect(status)
