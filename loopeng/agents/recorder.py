"""Where a maker's words, spending and requests go."""

from collections.abc import Mapping
from typing import Any, Protocol

from loopeng.domain.budget import Bill, CallEstimate, Grant


class Recorder(Protocol):
    def add_message(self, role: str, text: str) -> None:
        """Adds to the attempt's transcript."""

    def reserve(self, ask: CallEstimate) -> tuple[int, Grant]:
        """Counts the call as spent and gives its id, or halts the run as over budget."""

    def settle(self, call: int, bill: Bill | None) -> None:
        """Replaces a reservation by the true cost. With no bill, it stays spent."""

    def request_approval(self, server: str, tool: str, arguments: Mapping[str, Any]) -> str:
        """Leaves a call in the inbox, and says so in words for the maker."""
