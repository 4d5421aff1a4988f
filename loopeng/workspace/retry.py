"""The one way to try something again within a process."""

import math
import time
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import tenacity

T = TypeVar("T")
E = TypeVar("E", bound=Exception)


def retry(
    call: Callable[[], T],
    on: type[E],
    pauses: Sequence[float] | Callable[[E], float | None],
    sleep: Callable[[float], None] = time.sleep,
) -> T:
    """Returns the result of `call`, and calls it again each time that it raises `on`.

    `pauses` gives the seconds to wait before each new try, as a list or as a function of the
    error. When the list ends, or the function returns None, the last error is raised. Pass a
    `Deadline.sleep` as `sleep` if a stop is to end the wait.
    """
    try:
        return call()  # without tenacity, whose set-up would slow down every database write
    except on as error:
        first = [error]
    listed = iter(() if callable(pauses) else pauses)

    def call_again() -> T:
        if first:
            raise first.pop()
        return call()

    def wait(state: Any) -> float:
        pause = pauses(state.outcome.exception()) if callable(pauses) else next(listed, None)
        return math.inf if pause is None else pause

    return tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(on),
        wait=wait,
        stop=lambda state: state.upcoming_sleep == math.inf,
        sleep=sleep,
        reraise=True,
    )(call_again)
