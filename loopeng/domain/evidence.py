"""What the gate found out about a change, for its reviewer."""

from collections.abc import Callable
from typing import Self

from pydantic import Field

from loopeng.domain.schema import Stored


class Evidence(Stored):
    fixed: tuple[str, ...] = Field((), description="Tests that went from failing to passing.")
    fixed_checks: tuple[str, ...] = Field((), description="Checks that did.")
    new_tests: tuple[str, ...] = ()
    new_tests_that_fail_at_base: tuple[str, ...] = Field(
        (), description="The new tests that fail without the change's source."
    )
    repeats: dict[str, int] = Field(
        {}, description="For each fixed check, how many times it passed on the change."
    )
    faults: int | None = Field(None, description="How many were planted; null if none was asked.")
    caught: int | None = None
    survived: tuple[str, ...] = Field((), description="The planted faults that no test caught.")

    def masked(self, mask: Callable[[str], str]) -> Self:
        texts = {key: tuple(map(mask, value)) for key, value in self if isinstance(value, tuple)}
        return self.model_copy(update=texts)
