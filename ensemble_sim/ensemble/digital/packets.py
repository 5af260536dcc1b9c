"""Packets on the air, one after another, and what they cost both ends."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.ensemble.nodes import Nodes
from ensemble_sim.ensemble.runs import run_starts, running_totals
from ensemble_sim.ensemble.timeline import Activity
from ensemble_sim.radio.adaptation import Adaptation, Attempts
from ensemble_sim.radio.routing import FUSION_CENTER, Routes


@dataclass
class Traffic:
    """A round's counts."""

    transmissions: float = 0.0  # packets, retries included
    values: float = 0.0  # in first attempts
    slots: float = 0.0  # in which a node was sending
    radiated: float = 0.0  # W·slots
    peak_power: float = 0.0  # W, the largest mean over one packet's attempts
    realized_peak: float = 0.0  # W, in the strongest attempt


class _Share(NamedTuple):
    """What one end of a link does for each packet, with all its attempts."""

    sending: Array  # slots
    listening: Array  # slots
    radiated: Array  # W·slots
    amplifier: Array  # W·slots drawn


class Medium:
    """The shared channel during one round. The schedule leaves no two packets overlapping.

    `rates` holds the rate of each node's link to its parent, in bits a symbol. If `radiated` is
    given, the joules that each node radiates are added to it.
    """

    def __init__(
        self,
        nodes: Nodes,
        adaptation: Adaptation,
        routes: Routes,
        rates: Array,
        generator: np.random.Generator,
        radiated: Array | None = None,
    ) -> None:
        self.radiated = radiated
        self.nodes = nodes
        self.adaptation = adaptation
        self.link = adaptation.link
        self.rates = rates
        self.routes = routes
        self.generator = generator
        self.traffic = Traffic()
        self.has_sent = np.zeros(nodes.count, bool)
        self._start = nodes.timeline.now

    def send(self, senders: Array, values: Array, bits: Array) -> Activity[Array]:
        """Send each packet to its sender's parent, and return which arrived.

        One sender's packets are together, and so are one parent's. A packet holds `values` values
        in `bits` bits.
        """
        nodes, link, timeline = self.nodes, self.link, self.nodes.timeline
        receivers, rates = self.routes.parents[senders], self.rates[senders]
        attempts = self.adaptation.attempt(
            self.generator,
            self.routes.losses[senders],
            rates,
            bits,
            receivers != FUSION_CENTER,
            self._listening(receivers),
        )
        arrived = attempts.arrived
        lengths, acks = link.slots_for(bits, rates), link.slots_for(link.ack_bits, rates)
        ends = timeline.now + np.cumsum(attempts.number * (lengths + link.ack_delay + acks))
        first = 0
        while first < len(senders):
            yield from timeline.reach(timeline.now - self._start)
            quiet = timeline.undisturbed(int(ends[-1]) - timeline.now, in_burst=True)
            # A packet that has begun is finished.
            run = slice(first, int(np.searchsorted(ends, timeline.now + quiet)) + 1)
            tried = Attempts(*(column[run] for column in attempts))
            sent, heard = self._exchange(senders[run], tried, lengths[run], acks[run], ends[run])
            arrived[run] &= heard
            self.has_sent[senders[run][sent]] = True
            self.traffic.values += float(values[run] @ sent)
            nodes.fail_by(ends[run][-1])
            yield timeline.env.timeout(int(ends[run][-1]) - timeline.now)
            first = run.stop
        return arrived

    def _listening(self, receivers: Array) -> Array:
        return (receivers == FUSION_CENTER) | self.nodes.working[receivers]

    def _exchange(
        self, senders: Array, tried: Attempts, lengths: Array, acks: Array, ends: Array
    ) -> tuple[Array, Array]:
        """Charge a run of packets, and return which were sent and which had a listener.

        An attempt takes `lengths` slots, then the turnaround, and `acks` for its acknowledgment.
        """
        nodes, traffic = self.nodes, self.traffic
        receivers = self.routes.parents[senders]
        airtime, mean_watts = tried.number * lengths, tried.radiated / tried.number
        waiting = tried.number * (self.link.ack_delay + acks)
        starts = ends - airtime - waiting
        share = _Share(airtime, waiting, tried.radiated * lengths, tried.amplifier * lengths)
        sent, busy = self._charge(senders, nodes.working[senders], starts, ends, share)
        heard = sent & self._listening(receivers)
        if (relayed := heard & (receivers != FUSION_CENTER)).any():
            acks = tried.arrived * acks
            amplifier = nodes.hardware.amplifier_draw(tried.last)
            listening = airtime + tried.number * self.link.ack_delay
            reply = _Share(acks, listening, acks * tried.last, acks * amplifier)
            relayed, listened = self._charge(receivers, relayed, starts, ends, reply)
            heard &= relayed | (receivers == FUSION_CENTER)
            busy = busy + listened
        now, asleep = nodes.timeline.now, nodes.hardware.sleep_power * nodes.timeline.slot_duration
        nodes.spend("sleep", asleep, now + busy, ends[-1] - now - busy)

        traffic.transmissions += float(tried.number @ sent)
        traffic.slots += float(airtime @ sent)
        traffic.radiated += float(share.radiated @ sent)
        traffic.peak_power = max(traffic.peak_power, float((mean_watts * sent).max()))
        traffic.realized_peak = max(traffic.realized_peak, float((tried.peak * sent).max()))
        return sent, heard

    def _charge(
        self, payers: Array, taking_part: Array, starts: Array, ends: Array, share: _Share
    ) -> tuple[Array, Array]:
        """Book one end's share of each packet.

        Returns the packets that their payers lived through, and each node's busy slots.
        """
        nodes, hardware = self.nodes, self.nodes.hardware
        seconds = nodes.timeline.slot_duration
        payers = np.maximum(payers, 0)  # the fusion center never takes part
        if nodes.fails_at is not None:
            taking_part = taking_part & (nodes.fails_at[payers] >= ends)
        costs = {
            "transmit": share.sending * (hardware.transmit_power * seconds),
            "amplifier": share.amplifier * seconds,
            "listen": share.listening * (hardware.receive_power * seconds),
        }
        if hardware.wake_time:
            own, gaps = np.flatnonzero(taking_part), np.zeros(len(payers))
            first = run_starts(payers[own])
            before = np.where(first, nodes.idle_since[payers[own]], np.roll(ends[own], 1))
            gaps[own] = starts[own] - before
            costs["wake"] = hardware.wake_energy(gaps * seconds)
            np.maximum.at(nodes.idle_since, payers[own], ends[own])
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
        nodes.radiated_energy += float(share.radiated @ taking_part) * seconds
        if self.radiated is not None:
            self.radiated += by_node(share.radiated) * seconds
        return taking_part, by_node(share.sending + share.listening)
