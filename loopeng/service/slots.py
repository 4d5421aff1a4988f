"""Limits how much work a process does at once, without letting a silent remote use up the limit."""

import contextlib
import math
import threading
import time
from collections.abc import Callable, Iterator

from loopeng.service.failures import Stopping
from loopeng.workspace.deadline import POLL_SECONDS, Deadline

_MOST_LENT = 200


class Slot:
    """Room for one piece of work. While that work only waits, other work may use the room."""

    def __init__(self, deadline: Deadline, slots: "Slots | None" = None) -> None:
        self.deadline = deadline
        self.lent_from = math.inf
        self.is_wanted_back = False
        self._slots = slots

    @property
    def is_lent(self) -> bool:
        return time.monotonic() >= self.lent_from

    def lend(self, after: float | None = None) -> None:
        """Counts as free if it is not taken back within these seconds, or the usual few."""
        if self._slots:
            seconds = self._slots.lent_after if after is None else after
            self.lent_from = min(self.lent_from, time.monotonic() + seconds)

    def take_back(self) -> None:
        """Waits until there is room again. No new work starts meanwhile, and the timer stops."""
        if not self._slots or self._slots.give_back(self):
            return
        self.is_wanted_back = True
        with self.deadline.paused(at_most=math.inf):
            while not self._slots.give_back(self):
                self.deadline.sleep(POLL_SECONDS)
        self.is_wanted_back = False

    @contextlib.contextmanager
    def lent(self) -> Iterator[None]:
        """Lends the slot during a block. After an error it stays lent, since the work then ends."""
        self.lend()
        yield
        self.take_back()


class Slots:
    def __init__(self, number: int, lent_after: float = 1) -> None:
        self.number = number
        self.lent_after = lent_after  # seconds
        self._taken: set[Slot] = set()
        self._lock = threading.RLock()

    @property
    def taken(self) -> list[Slot]:
        with self._lock:
            return list(self._taken)

    @property
    def busy(self) -> int:
        return sum(not slot.is_lent for slot in self.taken)

    @property
    def free(self) -> int:
        taken = self.taken
        held = sum(slot.is_wanted_back or not slot.is_lent for slot in taken)
        return max(0, min(self.number - held, self.number + _MOST_LENT - len(taken)))

    def take(self, deadline: Deadline) -> Slot | None:
        with self._lock:
            if not self.free:
                return None
            self._taken.add(slot := Slot(deadline, self))
            return slot

    def release(self, slot: Slot) -> None:
        with self._lock:
            self._taken.discard(slot)

    def give_back(self, slot: Slot) -> bool:
        with self._lock:
            if has_room := not slot.is_lent or self.busy < self.number:
                slot.lent_from = math.inf
            return has_room

    def start(self, work: Callable[[Slot], object], deadline: Deadline) -> threading.Thread:
        """Waits for a slot, and does the work in a thread."""
        while not (slot := self.take(Deadline(within=deadline))):
            deadline.sleep(POLL_SECONDS / 5)

        def run(own: Slot) -> None:
            try:
                with contextlib.suppress(Stopping):
                    work(own)
            finally:
                self.release(own)

        thread = threading.Thread(target=run, args=(slot,), daemon=True)
        thread.start()
        return thread
