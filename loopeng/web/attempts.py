"""Logs failed sign-ins, and refuses an address that has too many. Each process counts its own."""

from typing import Literal

import structlog
from fastapi import HTTPException, Request
from limits import RateLimitItemPerMinute
from limits.storage import MemoryStorage
from limits.strategies import MovingWindowRateLimiter

from loopeng.domain.text import digest, one_line

log = structlog.get_logger()

Method = Literal["token", "bearer", "sso"]  # apart, so that typing mistakes lock out no program

FAILURES = RateLimitItemPerMinute(10)
_ONCE = RateLimitItemPerMinute(1)


class Attempts:
    def __init__(self) -> None:
        self._limiter = MovingWindowRateLimiter(MemoryStorage())

    def check(self, request: Request, method: Method) -> None:
        """Call this before the credentials are read, or a right guess would still be told apart."""
        if not self._limiter.test(FAILURES, method, _address(request)):
            why = "too many sign-ins from this address have failed; try again in a minute"
            raise HTTPException(429, why, {"Retry-After": "60"})

    def record_failure(self, request: Request, method: Method, why: str) -> None:
        address = _address(request)
        self._limiter.hit(FAILURES, method, address)
        log.warning("sign-in failed", method=method, address=address, why=one_line(why))

    def record_wrong_bearer(self, request: Request, token: bytes) -> None:
        """A program that repeats one old token guesses nothing, so that counts once a minute."""
        if self._limiter.hit(_ONCE, _address(request), digest(token.hex())):
            self.record_failure(request, "bearer", "the token is wrong")


def _address(request: Request) -> str:
    return request.client.host if request.client else ""
