"""Sending a burst in time: the energy that its slots cost, and the nodes that die during it.

Slots are sent in runs that are as long as possible. A run ends where a node fails, a battery
empties, or a user's process acts.
"""

from typing import NamedTuple

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.ensemble.analog.burst import Burst
from ensemble_sim.ensemble.analog.senders import transmissions
from ensemble_sim.ensemble.nodes import Nodes
from ensemble_sim.ensemble.runs import run_starts
from ensemble_sim.ensemble.timeline import Activity


def send(
    nodes: Nodes, burst: Burst, slot: int, stop: int, first_slot: int | None = None
) -> Activity[None]:
    """Play slots slot:stop of the burst, whose slot 0 is number `first_slot` of the round.

    Pilots have no such number, since a process can await only the slots that carry data.
    """
    data = first_slot is not None
    timeline, sender = nodes.timeline, _Sender(nodes, burst, data)
    # The longest run to try. It is halved until the slot in which a battery empties is found, and
    # then doubled again.
    reach = stop - slot
    while slot < stop:
        yield from timeline.reach(timeline.slot if first_slot is None else first_slot + slot)
        span = timeline.undisturbed(min(stop - slot, reach), in_burst=data)
        sender.wake_for(slot)
        if burst.has_even_cost and nodes.mortal:
            sender.send_at_even_cost(slot, span)
        else:
            span = int(min(span, nodes.next_failure() - timeline.now))
            if not sender.send_if_affordable(slot, span):
                reach = max(span // 2, 1)
                continue
        nodes.fail_by(timeline.now + span)
        yield timeline.env.timeout(span)
        slot, reach = slot + span, min(2 * reach, stop)


class _Wakeups(NamedTuple):
    """What waking costs each node in a run of slots, and how long the node stays busy."""

    energy: Array | float  # J
    busy_until: Array  # slots from the run's start to the end of its last one; 0 if it has none


class _Sender:
    """Sends runs of one burst's slots, and books their cost."""

    def __init__(self, nodes: Nodes, burst: Burst, data: bool) -> None:
        self.nodes, self.burst, self.hardware = nodes, burst, nodes.hardware
        self.seconds = nodes.timeline.slot_duration
        # A real lone sender puts its pilots next to its sample, and wakes only once for both.
        self.wakes = bool(self.hardware.wake_time) and (data or burst.weights.sampled_nodes is None)
        self.level_draw = self._level_draw() if self.hardware.output_levels else None

    def _level_draw(self) -> Array:
        """The watts that each amplifier draws, for a radio with fixed output levels.

        A node keeps one level for the whole burst: the lowest that allows its strongest slot.
        Sensor noise that is new in each slot counts at its mean power.
        """
        burst, link = self.burst, self.burst.link
        peak = (burst.amplitudes**2 + burst.noise_std**2) * burst.weights.column_peak() * link.boost
        return self.hardware.amplifier_draw(np.minimum(peak, link.peak_power))

    def _sending(self) -> Array:
        return self.burst.link.ready & self.nodes.working

    def wake_for(self, slot: int) -> None:
        if self.wakes:
            due = self.burst.weights.active_slots(slot, slot + 1) > 0
            self.nodes.wake(due & self._sending())

    def send_at_even_cost(self, slot: int, span: int) -> None:
        """Send a run of chips. Each slot costs a node the same, so all deaths are found at once."""
        nodes, burst, sending = self.nodes, self.burst, self._sending()
        power = burst.radiated(slot, slot + 1, sending)
        prices = self._costs(slot, 1, sending, power)
        slots = nodes.last_through(sum(prices.values()), nodes.timeline.now, span)
        burst.send_while_alive(slot, slot + span, slots * sending, power)
        nodes.pay({state: price * slots for state, price in prices.items()})
        nodes.radiated_energy += float(power @ slots) * self.seconds
        nodes.keep_awake(slots * sending)

    def send_if_affordable(self, slot: int, span: int) -> bool:
        """Send the run if every node can pay for all of it, and return whether it was sent.

        If the run is a single slot, the nodes that cannot pay for it die.
        """
        nodes, burst, sending = self.nodes, self.burst, self._sending()
        wakeups = self._wakeups(slot, span, sending) if self.wakes else None
        waking = {"wake": wakeups.energy * sending} if wakeups else {}
        costs = None
        if nodes.charge is not None:
            costs = self._costs(slot, span, sending, burst.radiated(slot, slot + span, sending))
            owed = sum((costs | waking).values())
            if len(short := np.flatnonzero(nodes.working & (owed > nodes.usable_charge()))):
                if span == 1:
                    nodes.kill(short, nodes.timeline.now, "battery empty")
                return False
        radiated = burst.send(slot, slot + span, sending)
        nodes.pay((costs or self._costs(slot, span, sending, radiated)) | waking)
        nodes.radiated_energy += float(radiated.sum()) * self.seconds
        if wakeups:
            nodes.keep_awake(wakeups.busy_until * sending)
        return True

    def _costs(self, slot: int, span: int, sending: Array, radiated: Array) -> dict[str, Array]:
        """Joules by state. A node sleeps through the slots in which its weight is zero."""
        hardware, seconds = self.hardware, self.seconds
        costs = {"amplifier": radiated * (seconds / hardware.amplifier_efficiency)}
        if hardware.transmit_power or hardware.sleep_power or self.level_draw is not None:
            active = self.burst.weights.active_slots(slot, slot + span) * sending
            costs["transmit"] = active * (hardware.transmit_power * seconds)
            costs["sleep"] = (span * self.nodes.working - active) * (hardware.sleep_power * seconds)
            if self.level_draw is not None:
                costs["amplifier"] = active * self.level_draw * seconds
        return costs

    def _wakeups(self, slot: int, span: int, sending: Array) -> _Wakeups:
        """The cost of the gaps before the slots in which each node sends."""
        weights, count = self.burst.weights, self.nodes.count
        active = weights.active_slots(slot, slot + span)
        if not (sending & (active > 0) & (active < span)).any():
            return _Wakeups(0.0, active)
        # Times count in slots from the start of the run.
        idle_since = self.nodes.idle_since - self.nodes.timeline.now
        energy = np.zeros(count)
        for who, when in transmissions(weights, slot, slot + span):
            before = np.where(run_starts(who), idle_since[who], np.roll(when, 1) + 1)
            gaps = (when - before) * self.seconds
            energy += np.bincount(who, self.hardware.wake_energy(gaps), count)
            np.maximum.at(idle_since, who, when + 1.0)
        return _Wakeups(energy, np.maximum(idle_since, 0.0))
