"""Shorthands for making metrics."""

from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import datetime
from decimal import Decimal
from itertools import accumulate

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily

from loopeng.store.totals import BOUNDS, Subject

Sample = tuple[Sequence[str], float | Decimal | None]  # label values; None leaves the sample out
Buckets = tuple[Sequence[str], Counter[str], float]  # label values, the counts by bound, the sum


def timestamp_of(at: datetime | None) -> float | None:
    return at.timestamp() if at else None


def counter(name: str, meaning: str, labels: Sequence[str], samples: Iterable[Sample]) -> Metric:
    return _filled(CounterMetricFamily(f"loopeng_{name}_total", meaning, labels=labels), samples)


def gauge(name: str, meaning: str, labels: Sequence[str], samples: Iterable[Sample]) -> Metric:
    return _filled(GaugeMetricFamily(f"loopeng_{name}", meaning, labels=labels), samples)


def _filled(family: CounterMetricFamily | GaugeMetricFamily, samples: Iterable[Sample]) -> Metric:
    for labels, value in samples:
        if value is not None:
            family.add_metric(labels, float(value))
    return family


def histogram(
    name: str, meaning: str, labels: Sequence[str], subject: Subject, samples: Iterable[Buckets]
) -> Metric:
    family = HistogramMetricFamily(f"loopeng_{name}", meaning, labels=labels)
    for values, counts, total in samples:
        sums = accumulate(counts[bound] for bound in BOUNDS[subject])
        family.add_metric(values, list(zip(BOUNDS[subject], sums, strict=True)), total)
    return family
