"""The interface through which makers and checkers record what they do."""

from collections.abc import Mapping
from decimal import Decimal
from typing import Any, Protocol

from loopeng.domain.budget import Bill, CallEstimate, Grant
from loopeng.domain.faults import CallResult, Fault


class Recorder(Protocol):
    """Where a maker records its messages, spending and approval requests."""

    @property
    def spent(self) -> Decimal:
        """What the run has cost so far."""

    def add_message(self, role: str, text: str) -> None:
        """Adds to the attempt's transcript."""

    def reserve(self, ask: CallEstimate) -> tuple[int, Grant]:
        """Reserves the call's cost and returns its id. Halts the run if it is over budget."""

    def settle(self, call: int, bill: Bill | None, result: CallResult) -> None:
        """Replaces a reservation with the actual cost. With no bill, all of it stays spent."""

    def report_wait(self, fault: Fault) -> None:
        """Says that the run waits for a model that fails, until its next reservation."""

    def request_approval(self, server: str, tool: str, arguments: Mapping[str, Any]) -> str:
        """Puts a tool call in the inbox for approval, and returns a message for the maker."""
