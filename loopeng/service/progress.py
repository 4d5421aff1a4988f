"""How a use case tells a terminal what it is doing."""

from decimal import Decimal

from loopeng.domain.run import Verdict


class ProgressListener:
    """Receives a run's progress. This base class ignores it."""

    def report_progress(self, what: str) -> None: ...

    def warn(self, what: str) -> None: ...

    def report_cost(self, total: Decimal) -> None: ...

    def report_verdict(self, attempt: str, summary: str, verdict: Verdict) -> None: ...
