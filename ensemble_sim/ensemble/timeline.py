"""The clock of a trial, and the trace of what happened on it.

The clock is SimPy's, and counts whole slots, because sums of fractions of a second would drift.
Nothing changes between two SimPy events, so the engine plays all slots up to the next event in one
step.
"""

import heapq
import itertools
import math
from collections.abc import Generator
from dataclasses import dataclass
from typing import Any, TypeVar

import simpy

Result = TypeVar("Result")
# A part of a round that takes time. Its caller runs it with `yield from`, which gives its result.
Activity = Generator[simpy.Event, Any, Result]

ROUND_START = -1  # the place in a round before its first slot


@dataclass(frozen=True)
class Event:
    """An entry of a round's trace. Times are in seconds, counted from the trial's start."""

    time: float
    name: str
    detail: str = ""
    duration: float = 0.0


class Timeline:
    """Keeps the time in two ways: `now`, in slots since the trial began, and (`round`, `slot`).

    `slot` is the place in the round's burst. When a burst will start is not known in advance, so a
    process that waits for one of its slots is queued here, and not in SimPy.
    """

    def __init__(self, slot_duration: float, trace: bool) -> None:
        self.env = simpy.Environment()
        self.slot_duration = slot_duration
        self.round = 0
        self.slot = ROUND_START
        self.tracing = trace
        self._events: list[Event] = []
        # A heap of (round, slot, order of arrival, event).
        self._awaited: list[tuple[int, int, int, simpy.Event]] = []
        self._arrivals = itertools.count()

    @property
    def now(self) -> int:
        return int(self.env.now)

    def record(
        self, name: str, detail: str = "", slots: float = 0, at: float | None = None
    ) -> None:
        """Trace an event that lasts `slots`. It starts now, or at the time `at`, in slots."""
        if self.tracing:
            time = float(self.env.now if at is None else at) * self.slot_duration
            self._events.append(Event(time, name, detail, float(slots) * self.slot_duration))

    def take_trace(self) -> list[Event] | None:
        """Remove and return the events so far, in time order. None if tracing is off."""
        events, self._events = self._events, []
        return sorted(events, key=lambda event: event.time) if self.tracing else None

    def until(self, round_index: int, slot: int) -> simpy.Event:
        """An event for the start of this slot of this round's burst."""
        event = self.env.event()
        if (round_index, slot) < (self.round, self.slot):
            return event.succeed()
        heapq.heappush(self._awaited, (round_index, slot, next(self._arrivals), event))
        return event

    def reach(self, slot: int) -> Activity[None]:
        """Move to this slot of the round, and let every process that is due by now run."""
        self.slot = slot
        while True:
            while self._awaited and self._awaited[0][:2] <= (self.round, slot):
                heapq.heappop(self._awaited)[-1].succeed()
            if self.env.peek() > self.env.now:
                return
            yield self.env.timeout(0)

    def undisturbed(self, slots: int, in_burst: bool = False) -> int:
        """How many of the next slots pass before another process acts."""
        if (ahead := self.env.peek() - self.env.now) < slots:
            slots = math.ceil(ahead)
        if in_burst and self._awaited and self._awaited[0][0] == self.round:
            slots = min(slots, self._awaited[0][1] - self.slot)
        return slots
