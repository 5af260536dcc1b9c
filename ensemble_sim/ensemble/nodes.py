"""The state of every node, in arrays: who is working, and what each has spent."""

import math
from collections.abc import Mapping

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.ensemble.timeline import Activity, Timeline
from ensemble_sim.ensemble.world import World

_ROUNDING = 1e-12  # of a battery: one sized for exactly ten slots lasts ten


class Nodes:
    """A node takes part in a slot only if it lasts to the end of it. Times are in slots.

    `working` is alive and switched on. `accounts` holds this round's joules by state, for the
    states that cost anything. `charge` is None without a battery.
    """

    def __init__(self, world: World, timeline: Timeline) -> None:
        self.count = world.knowledge.nodes
        self.timeline = timeline
        self.hardware = world.knowledge.hardware
        self.alive = np.ones(self.count, bool)
        self.switched_on = np.ones(self.count, bool)
        self.working = np.ones(self.count, bool)
        self.accounts: dict[str, Array] = {}
        self.first_death = math.inf
        battery = self.hardware.battery
        self.charge = np.full(self.count, battery) if battery < math.inf else None
        self.fails_at = None
        if rate := world.knowledge.channel.failure_rate:
            lives = world.streams.generator("failure").standard_exponential(self.count)
            self.fails_at = np.floor(lives / (rate * timeline.slot_duration))

    @property
    def mortal(self) -> bool:
        return self.charge is not None or self.fails_at is not None

    def switch(self, which: Array, on: bool) -> None:
        self.switched_on[which] = on
        self.working = self.alive & self.switched_on

    def kill(self, which: Array, when: Array | float, cause: str) -> None:
        """End the nodes at these addresses, each at its own time or all at one."""
        if not len(which):
            return
        self.alive[which] = self.working[which] = False
        self.first_death = min(self.first_death, float(np.min(when)))
        if self.timeline.tracing:
            moments = np.unique(np.broadcast_to(when, which.shape), True, return_counts=True)
            for time, first, count in zip(*moments, strict=True):
                who = f"node {which[first]}" if count == 1 else f"{count} nodes"
                self.timeline.record(cause, who, at=time)

    def fail_by(self, time: float) -> None:
        if self.fails_at is not None:
            failed = np.flatnonzero(self.alive & (self.fails_at <= time))
            self.kill(failed, self.fails_at[failed], "failure")

    def next_failure(self) -> float:
        if self.fails_at is None:
            return math.inf
        return self.fails_at.min(where=self.working, initial=math.inf)

    def spent_awake(self) -> float:
        """Joules so far in this round, over all nodes and in every state but sleep."""
        return float(sum(spent.sum() for state, spent in self.accounts.items() if state != "sleep"))

    def usable_charge(self) -> Array:
        assert self.charge is not None
        return self.charge + _ROUNDING * self.hardware.battery

    def pay(self, costs: Mapping[str, Array]) -> None:
        """Book joules, one entry a node, that the caller knows to be affordable."""
        for state, joules in costs.items():
            self.accounts[state] = (
                self.accounts[state] + joules if state in self.accounts else joules
            )
            if self.charge is not None:
                self.charge -= joules

    def last_through(
        self, price: Array | float, start: Array | float, slots: Array | float
    ) -> Array:
        """How many of its slots, at `price` joules each, a working node lasts. Those whose
        batteries give out first die."""
        slots = self.working * np.asarray(slots, float)
        if self.fails_at is not None:
            slots = np.clip(self.fails_at - start, 0, slots)
        if self.charge is not None:
            charge = np.maximum(self.usable_charge(), 0.0)
            if len(drained := np.flatnonzero(slots * price > charge)):
                slots[drained] = charge[drained] // np.broadcast_to(price, self.count)[drained]
                self.kill(drained, (start + slots)[drained], "battery empty")
        return slots

    def spend(self, state: str, price: float, start: Array | float, slots: Array | float) -> None:
        """Working nodes pay `price` joules for each of their slots, for as long as they last."""
        if price:
            self.pay({state: self.last_through(price, start, slots) * price})

    def take_readings(self, which: Array) -> None:
        self.spend("sensing", self.hardware.sensing_energy, self.timeline.now, which)

    def wait(
        self, name: str, slots: int, listening: Array | float, detail: str = ""
    ) -> Activity[None]:
        """Let slots pass. Each node listens for its first `listening` of them, and then sleeps."""
        timeline, done = self.timeline, 0
        timeline.record(name, detail, slots)
        while done < slots:
            yield from timeline.reach(timeline.slot)
            span, now = timeline.undisturbed(slots - done), timeline.now
            awake = np.clip(listening - done, 0, span)
            self.spend("listen", self.hardware.receive_power * timeline.slot_duration, now, awake)
            asleep = self.hardware.sleep_power * timeline.slot_duration
            self.spend("sleep", asleep, now + awake, span - awake)
            self.fail_by(now + span)
            yield timeline.env.timeout(span)
            done += span
