"""What a commit's checks add up to."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from loopeng.domain.event import Failure
from loopeng.forges.base import Ci, CiState

PASSED = ("success", "neutral", "skipped")
FAILED = ("failure", "error", "warning", "timed_out", "startup_failure")
CANCELLED = "cancelled"  # it holds up a merge, but says nothing of the code: no `ci.failed`


@dataclass(frozen=True)
class Check:
    outcome: str  # the forge's own word; one that is not named above means "not yet"
    details: Failure


def verdict(
    checks: Sequence[Check], required: Sequence[str], fits: Callable[[str, str], bool]
) -> Ci:
    """`fits` says whether a check's name meets a requirement."""
    groups = [[check for check in checks if fits(check.details.name, rule)] for rule in required]
    counted = [check for group in groups for check in group] if required else checks
    failed = (check.details for check in counted if check.outcome in (*FAILED, CANCELLED))
    if failures := tuple(dict.fromkeys(failed)):
        return Ci(CiState.RED, bool(required), failures)
    is_green = all(groups) and all(check.outcome in PASSED for check in counted)
    return Ci(CiState.GREEN if is_green else CiState.PENDING, bool(required))


def described(failure: Failure) -> str:
    return "\n".join(filter(None, [f"{failure.name} failed.", failure.description, failure.url]))
