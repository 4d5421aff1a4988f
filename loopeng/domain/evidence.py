"""What the gate found out about a change, for its reviewer."""

from collections.abc import Callable, Iterator, Sequence
from typing import Self

from pydantic import Field

from loopeng.domain.schema import Stored
from loopeng.domain.text import count


class ChangeEvidence(Stored):
    fixed: tuple[str, ...] = Field((), description="Tests that went from failing to passing.")
    flaky_checks: tuple[str, ...] = Field(
        (), description="Checks that were flaky at the base, so that a pass shows no fix."
    )
    improved: tuple[str, ...] = Field((), description="How each check with `improve` has moved.")
    new_tests: tuple[str, ...] = ()
    new_tests_that_fail_at_base: tuple[str, ...] = Field(
        (), description="The new tests that fail without the change's source."
    )
    repeats: dict[str, int] = Field(
        {}, description="For each check that it fixed, how many times that check passed."
    )
    faults: int | None = Field(None, description="How many were planted; null if none was asked.")
    caught: int | None = None
    survived: tuple[str, ...] = Field((), description="The planted faults that no test caught.")

    @property
    def statements(self) -> list[tuple[str, Sequence[str]]]:
        """The evidence in words. Each statement comes with the tests or faults that it counts."""
        return list(self._statements())

    def _statements(self) -> Iterator[tuple[str, Sequence[str]]]:
        for check, times in self.repeats.items():
            yield f"It fixes the check `{check}`, which passed {count(times, 'time')}", ()
        yield from ((f"The check {how}", ()) for how in self.improved)
        for check in self.flaky_checks:
            yield f"The check `{check}` is flaky at the base", ()
        if self.fixed:
            yield f"{count(len(self.fixed), 'test')} went from failing to passing", self.fixed
        elif not (self.repeats or self.improved):
            yield "It fixes no failing check or test", ()
        failing = dict.fromkeys(self.new_tests_that_fail_at_base)
        if failing:
            yield f"Without its source, {count(len(failing), 'new test')} would fail", [*failing]
        if others := [name for name in self.new_tests if name not in failing]:
            yield f"{count(len(others), 'new test')} did not fail without it", others
        elif not failing:
            yield "It adds no test that a check reports", ()
        if self.faults:
            caught = f"The tests caught {self.caught} of {count(self.faults, 'planted fault')}"
            yield caught + (", and missed" if self.survived else ""), self.survived
        elif self.faults == 0:
            yield "No fault could be planted in it", ()

    def masked(self, mask: Callable[[str], str]) -> Self:
        texts = {key: tuple(map(mask, value)) for key, value in self if isinstance(value, tuple)}
        return self.model_copy(update=texts)
