"""Packets on the air, one after another, and what they cost both ends."""

from dataclasses import dataclass

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.ensemble.nodes import Nodes
from ensemble_sim.ensemble.runs import running_totals
from ensemble_sim.ensemble.timeline import Activity
from ensemble_sim.radio.links import Link
from ensemble_sim.radio.routing import FUSION_CENTER, Routes


@dataclass
class Traffic:
    """A round's counts."""

    transmissions: float = 0.0  # packets, retries included
    values: float = 0.0  # in first attempts
    slots: float = 0.0  # in which a node was sending
    radiated: float = 0.0  # W·slots
    peak_power: float = 0.0  # W


class Medium:
    """The shared channel during one round. The schedule leaves no two packets overlapping."""

    def __init__(
        self, nodes: Nodes, link: Link, routes: Routes, generator: np.random.Generator
    ) -> None:
        self.nodes = nodes
        self.link = link
        self.routes = routes
        self.generator = generator
        self.traffic = Traffic()
        self._start = nodes.timeline.now

    def send(self, senders: Array, values: Array, bits: Array) -> Activity[Array]:
        """Send each packet to its sender's parent, and return which arrived.

        One sender's packets are together, and so are one parent's. A packet holds `values` values
        in `bits` bits.
        """
        nodes, link, timeline = self.nodes, self.link, self.nodes.timeline
        receivers = self.routes.parents[senders]
        attempts, arrived, watts = link.attempt(
            self.generator, self.routes.losses[senders], bits, self._listening(receivers)
        )
        lengths = link.slots_for(bits)
        durations = attempts * (lengths + link.ack_slots)
        ends = timeline.now + np.cumsum(durations)
        first = 0
        while first < len(senders):
            yield from timeline.reach(timeline.now - self._start)
            quiet = timeline.undisturbed(int(ends[-1]) - timeline.now, in_burst=True)
            # A packet that has begun is finished.
            run = slice(first, int(np.searchsorted(ends, timeline.now + quiet)) + 1)
            sent, heard = self._exchange(
                senders[run], attempts[run], arrived[run], watts[run], lengths[run], ends[run]
            )
            arrived[run] &= heard
            self.traffic.values += float(values[run] @ sent)
            nodes.fail_by(ends[run][-1])
            yield timeline.env.timeout(int(ends[run][-1]) - timeline.now)
            first = run.stop
        return arrived

    def _listening(self, receivers: Array) -> Array:
        return (receivers == FUSION_CENTER) | self.nodes.working[receivers]

    def _exchange(
        self,
        senders: Array,
        attempts: Array,
        arrived: Array,
        watts: Array,
        lengths: Array,
        ends: Array,
    ) -> tuple[Array, Array]:
        """Charge a run of packets, and return which were sent and which had a listener."""
        nodes, ack = self.nodes, self.link.ack_slots
        receivers = self.routes.parents[senders]
        airtime, mean_watts = attempts * lengths, watts / attempts
        starts = ends - airtime - attempts * ack
        sent, busy = self._charge(
            senders, nodes.working[senders], starts, ends, airtime, watts * lengths, attempts * ack
        )
        heard = sent & self._listening(receivers)
        if (relayed := heard & (receivers != FUSION_CENTER)).any():
            acks = arrived * ack
            relayed, listened = self._charge(
                receivers, relayed, starts, ends, acks, acks * mean_watts, airtime
            )
            heard &= relayed | (receivers == FUSION_CENTER)
            busy = busy + listened
        now, asleep = nodes.timeline.now, nodes.hardware.sleep_power * nodes.timeline.slot_duration
        nodes.spend("sleep", asleep, now + busy, ends[-1] - now - busy)

        self.traffic.transmissions += float(attempts @ sent)
        self.traffic.slots += float(airtime @ sent)
        self.traffic.radiated += float((watts * lengths) @ sent)
        self.traffic.peak_power = max(self.traffic.peak_power, float((mean_watts * sent).max()))
        return sent, heard

    def _charge(
        self,
        payers: Array,
        taking_part: Array,
        starts: Array,
        ends: Array,
        sending: Array,
        radiated: Array,
        listening: Array,
    ) -> tuple[Array, Array]:
        """One end's share of each packet: slots sending, W·slots radiated and slots listening.

        Returns the packets that their payers lived through, and each node's busy slots.
        """
        nodes, hardware, seconds = (
            self.nodes,
            self.nodes.hardware,
            self.nodes.timeline.slot_duration,
        )
        payers = np.maximum(payers, 0)  # the fusion center never takes part
        costs = {
            "transmit": sending * (hardware.transmit_power * seconds),
            "amplifier": radiated * (seconds / hardware.amplifier_efficiency),
            "listen": listening * (hardware.receive_power * seconds),
        }
        if nodes.fails_at is not None:
            taking_part = taking_part & (nodes.fails_at[payers] >= ends)
        if nodes.charge is not None:
            owed = running_totals(sum(costs.values()) * taking_part, payers)
            short = np.flatnonzero(taking_part & (owed > nodes.usable_charge()[payers]))
            drained, first = np.unique(payers[short], return_index=True)
            nodes.kill(drained, starts[short[first]], "battery empty")
            taking_part = taking_part.copy()
            taking_part[short] = False

        def by_node(amounts: Array) -> Array:
            return np.bincount(payers, amounts * taking_part, nodes.count)

        nodes.pay({state: by_node(joules) for state, joules in costs.items() if joules.any()})
        return taking_part, by_node(sending + listening)
