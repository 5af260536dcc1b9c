"""The state of every node, in arrays: which nodes are working, and what energy each has spent.

A node dies when its battery is empty, or when it fails at a random, exponentially distributed time.
A user's process can also switch it off and on.
"""

import math
from collections.abc import Mapping

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.ensemble.timeline import Activity, Timeline
from ensemble_sim.ensemble.world import World

# This share of a battery is added to its charge, so that rounding cannot make a battery sized for
# exactly ten slots last only nine.
_ROUNDING = 1e-12


class Nodes:
    """All nodes of one trial. Times are in slots, energies in joules, and arrays are (nodes,).

    A node takes part in a slot only if it lasts to the end of it.

    Attributes
    ----------
    alive, switched_on, working
        Masks. A node is working if it is both alive and switched on.
    accounts
        This round's energy by radio state, for the states that cost anything.
    charge
        The energy left in each battery, or None if there are no batteries.
    fails_at
        The time at which each node will fail, or None if nodes do not fail.
    first_death, first_empty
        The time of the first death so far, and of the first by an empty battery; or infinity.
    """

    def __init__(self, world: World, timeline: Timeline) -> None:
        self.count = world.knowledge.nodes
        self.timeline = timeline
        self.hardware = world.knowledge.hardware
        self.alive = np.ones(self.count, bool)
        self.switched_on = np.ones(self.count, bool)
        self.working = np.ones(self.count, bool)
        self.accounts: dict[str, Array] = {}
        self.radiated_energy = 0.0  # J, in this round and over all nodes
        self.idle_since = np.full(self.count, -math.inf)  # when each radio last listened or sent
        self.first_death = self.first_empty = math.inf
        self._battery = world.knowledge.deployment.each("battery", self.hardware.battery)
        self.charge = (
            np.full(self.count, self._battery) if np.min(self._battery) < math.inf else None
        )
        self.fails_at = None
        if rate := world.knowledge.channel.failure_rate:
            lifetimes = world.streams.generator("failure").standard_exponential(self.count)
            self.fails_at = np.floor(lifetimes / (rate * timeline.slot_duration))

    @property
    def mortal(self) -> bool:
        return self.charge is not None or self.fails_at is not None

    def switch(self, which: Array, on: bool) -> None:
        self.switched_on[which] = on
        self.working = self.alive & self.switched_on

    def kill(self, which: Array, when: Array | float, cause: str) -> None:
        """Mark the nodes at these addresses as dead, from one time for all or one for each."""
        if not len(which):
            return
        self.alive[which] = self.working[which] = False
        self.first_death = min(self.first_death, float(np.min(when)))
        if cause == "battery empty":
            self.first_empty = min(self.first_empty, float(np.min(when)))
        if self.timeline.tracing:
            moments = np.unique(np.broadcast_to(when, which.shape), True, return_counts=True)
            for time, first, count in zip(*moments, strict=True):
                who = f"node {which[first]}" if count == 1 else f"{count} nodes"
                self.timeline.record(cause, who, at=time)

    def fail_by(self, time: float) -> None:
        """Kill the nodes whose random failure is due by this time."""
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
        return self.charge + _ROUNDING * self._battery

    def pay(self, costs: Mapping[str, Array]) -> None:
        """Charge each node its joules for each state. The caller has checked that it can pay."""
        for state, joules in costs.items():
            self.accounts[state] = (
                self.accounts[state] + joules if state in self.accounts else joules
            )
            if self.charge is not None:
                self.charge -= joules

    def last_through(
        self, slot_energy: Array | float, start: Array | float, slots: Array | float
    ) -> Array:
        """How many of its `slots` from time `start` each node lasts, at `slot_energy` joules each.

        Nodes whose batteries run out on the way are killed. Nothing is charged yet.
        """
        slots = self.working * np.asarray(slots, float)
        if self.fails_at is not None:
            slots = np.clip(self.fails_at - start, 0, slots)
        if self.charge is not None:
            charge = np.maximum(self.usable_charge(), 0.0)
            if len(drained := np.flatnonzero(slots * slot_energy > charge)):
                slots[drained] = (
                    charge[drained] // np.broadcast_to(slot_energy, self.count)[drained]
                )
                self.kill(drained, (start + slots)[drained], "battery empty")
        return slots

    def spend(
        self, state: str, slot_energy: float, start: Array | float, slots: Array | float
    ) -> None:
        """Charge working nodes `slot_energy` joules for each of their slots, while they last."""
        if slot_energy:
            self.pay({state: self.last_through(slot_energy, start, slots) * slot_energy})

    def wake(self, which: Array | bool) -> None:
        """These nodes pay to have their radios ready now. They wake ahead of time, by the
        schedule, so that no slot is lost to it."""
        if self.hardware.wake_time:
            now = self.timeline.now
            price = self.hardware.wake_energy((now - self.idle_since) * self.timeline.slot_duration)
            woken = self.last_through(price, now, which)
            self.pay({"wake": woken * price})
            self.idle_since[woken > 0] = now

    def keep_awake(self, slots: Array | float) -> None:
        """Note that each radio is in use until this many slots from now, if that is above 0."""
        if self.hardware.wake_time:
            in_use = self.working & (slots > 0)
            self.idle_since = np.where(in_use, self.timeline.now + slots, self.idle_since)

    def take_readings(self, which: Array) -> None:
        """Charge the nodes in the mask `which` for one reading."""
        self.spend("sensing", self.hardware.sensing_energy, self.timeline.now, which)

    def wait(
        self,
        name: str,
        slots: int,
        listening: Array | float,
        detail: str = "",
        paid: Array | float = 0.0,
    ) -> Activity[None]:
        """Let `slots` pass, as the trace's event `name`.

        Each node listens for the first `listening` of them, and then sleeps, except for the `paid`
        slots that it has been charged for already.
        """
        timeline, done = self.timeline, 0
        timeline.record(name, detail, slots)
        while done < slots:
            yield from timeline.reach(timeline.slot)
            span, now = timeline.undisturbed(slots - done), timeline.now
            awake = np.clip(listening - done, 0, span)
            self.wake(awake > 0)
            self.keep_awake(awake)
            self.spend("listen", self.hardware.receive_power * timeline.slot_duration, now, awake)
            asleep = self.hardware.sleep_power * timeline.slot_duration
            busy = awake + np.clip(paid - done, 0, span)
            self.spend("sleep", asleep, now + busy, span - busy)
            self.fail_by(now + span)
            yield timeline.env.timeout(span)
            done += span
