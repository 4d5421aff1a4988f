"""The interface through which a maker records messages, spending and approval requests."""

from collections.abc import Mapping
from typing import Any, Protocol

from loopeng.domain.budget import Bill, CallEstimate, Grant


class Recorder(Protocol):
    def add_message(self, role: str, text: str) -> None:
        """Adds to the attempt's transcript."""

    def reserve(self, ask: CallEstimate) -> tuple[int, Grant]:
        """Reserves the call's cost and returns its id. Halts the run if it is over budget."""

    def settle(self, call: int, bill: Bill | None) -> None:
        """Replaces a reservation with the actual cost. With no bill, all of it stays spent."""

    def request_approval(self, server: str, tool: str, arguments: Mapping[str, Any]) -> str:
        """Puts a tool call in the inbox for approval, and returns a message for the maker."""
