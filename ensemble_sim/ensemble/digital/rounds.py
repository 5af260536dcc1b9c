"""A digital round: beacon, routing, and packets of quantized readings up the tree."""

import bisect
import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.operators.points import Points
from ensemble_sim.core.operators.projection import Projection, blocks
from ensemble_sim.ensemble.digital.changes import LastDelivered
from ensemble_sim.ensemble.digital.drain import DigitalDrain
from ensemble_sim.ensemble.digital.gathering import Gathering, Sums
from ensemble_sim.ensemble.digital.packets import Medium
from ensemble_sim.ensemble.nodes import Nodes
from ensemble_sim.ensemble.round import Delivery
from ensemble_sim.ensemble.timeline import Activity
from ensemble_sim.ensemble.turns import Turns
from ensemble_sim.ensemble.world import World
from ensemble_sim.model.noise import Noise, Variance
from ensemble_sim.model.observation import Estimate, Observation
from ensemble_sim.model.protocols import Plan
from ensemble_sim.radio.adaptation import Adaptation
from ensemble_sim.radio.links import DigitalLink, PacketLink, quantize
from ensemble_sim.radio.routing import FUSION_CENTER, NO_ROUTE, Router, Routes

_LONGEST_REST = 2**52  # slots; beyond this a float no longer counts them exactly


@dataclass(frozen=True, eq=False)
class DigitalPlan(Plan):
    """The plan of a digital scheme. The nodes that have a weight report their readings.

    If `sums_above` is set, a node with more than that many nodes in its subtree sends the weighted
    sums of their readings, and not the readings themselves.
    """

    link: DigitalLink = field(kw_only=True)
    multihop: bool = field(kw_only=True)
    sums_above: int | None = field(default=None, kw_only=True)
    report_change: float | None = field(default=None, kw_only=True)


class DigitalRounds:
    """Plays the rounds of a digital scheme. The routing tree is kept from one to the next."""

    def __init__(self, world: World, plan: DigitalPlan, nodes: Nodes) -> None:
        self.world = world
        self.knowledge = knowledge = world.knowledge
        self.plan = plan
        self.nodes = nodes
        self.timeline = nodes.timeline
        most_power = min(knowledge.total_power, knowledge.peak_power)
        self.link = PacketLink(
            plan.link, knowledge.channel, knowledge.hardware, most_power, knowledge.quadrature
        )
        # Without a period, a slower packet lengthens the round, and every node sleeps for longer.
        open_ended = self.link.adapts and knowledge.period(0) is None
        idle_power = knowledge.nodes * knowledge.hardware.sleep_power * open_ended
        self.adaptation = Adaptation(self.link, idle_power)
        # Sums of quantized readings are exact integers, so they need more bits.
        self.sum_width = plan.link.bits + (knowledge.nodes - 1).bit_length()
        # The schedule tells whose reading is whose, unless nodes may stay silent. Then each reading
        # carries an address, which takes as many more bits as a sum does.
        self.width, self._last = plan.link.bits, None
        if plan.report_change is not None:
            self.width, self._last = self.sum_width, LastDelivered(nodes.count, plan.report_change)
        self.router = Router(
            self.adaptation,
            self._longest_packet(),
            knowledge.deployment,
            world.uplink_loss / knowledge.channel.antennas,
            world.streams.word("link shadowing"),
        )
        self._routes: Routes | None = None
        self._surveyed = np.zeros(nodes.count, bool)
        self._has_seed = np.zeros(nodes.count, bool)
        self.senders = np.zeros(nodes.count, bool)  # the nodes that had a route in the last round
        # Each node's radiated joules in this round, kept only where nodes have power limits.
        self._radiated = None if knowledge.deployment.power is None else np.zeros(nodes.count)
        turns = plan.weights if isinstance(plan.weights, Turns) else None
        self.drain = None if nodes.charge is None else DigitalDrain(world, turns, bool(self._last))

    def collect(
        self, truth: Array, readings: Array, previous: Estimate | None
    ) -> Activity[Delivery]:
        world, nodes, index = self.world, self.nodes, self.timeline.round
        turn, slots = index // self.knowledge.every, self.knowledge.beacon_slots
        began, seed = self.timeline.now, world.beacon_seed(self.plan, turn)
        weights = next(self.plan.stages_of(seed, turn, previous)).weights
        polled = weights.column_peak() > 0
        due = polled & self._last.has_moved(readings) if self._last else polled
        listening = slots and slots * self._listeners(polled, due)
        yield from nodes.wait("beacon", slots, listening, f"seed {seed}")
        heard = ~world.impairments(index).missed_beacon
        self._has_seed |= heard & nodes.working

        spent, rebuilt = nodes.spent_awake(), self.plan.multihop and self._tree_is_broken()
        start = self.timeline.now
        routes = yield from self._route(rebuilt)
        routing_slots = self.timeline.now - start
        routing_energy = nodes.spent_awake() - spent
        routed = self.senders = routes.depths > 0
        unreachable = np.count_nonzero(nodes.working & ~routed)

        able = routed & polled & ~np.isnan(truth)
        # A node that reports changes reads first, to find out whether to wake for the beacon.
        nodes.take_readings(able & self._has_seed if self._last else able & heard)
        reporting = able & due & heard & nodes.working
        self.timeline.record("sample", f"{np.count_nonzero(reporting)} nodes ready")

        sums = None
        if self.plan.sums_above is not None:
            sums = Sums(routes.subtree_sizes > self.plan.sums_above, weights.slots, self.sum_width)
        rates = self._rates(routes, reporting, sums, self.timeline.now - began)
        generator = world.streams.generator("packets", index)
        medium = Medium(nodes, self.adaptation, routes, rates, generator, self._radiated)
        gathering = Gathering(medium, reporting, self.width, sums)
        woken = nodes.accounts.get("wake", 0.0)
        yield from gathering.run()
        if self.drain:
            self.drain.add(gathering, seed, float(np.sum(nodes.accounts.get("wake", 0.0) - woken)))
            if self._last:
                self.drain.add_changes(polled & self._last.has_delivered & nodes.working, due)
        yield from self._rest(began)

        known, sensor_noise = self.knowledge.side_information, self.knowledge.sensor_noise_variance
        bits = self.plan.link.bits
        values, step_variance = quantize(readings, known.quantizer_range(bits, sensor_noise), bits)
        variance = step_variance + sensor_noise
        values -= known.offset
        observe = self._observe_sums if sums else self._observe_readings
        observation, delivered = observe(gathering, weights, values, variance)
        received = observation.samples if observation else np.empty(0)
        is_planned = False
        if self._last:
            if rebuilt:
                self._last.forget(~routed)
            self._last.update(polled, gathering.delivered, readings, values)
            observation = self._last.observation(self.knowledge, polled, variance)
            is_planned = bool((routed & nodes.working).any() and not (able & due).any())
        traffic = medium.traffic
        metrics: dict[str, Any] = {
            "outage": not (delivered or is_planned),
            "radiated_power": math.nan if is_planned else traffic.radiated / (traffic.slots or 1.0),
            "peak_node_power": traffic.peak_power,
            "realized_peak_power": max(
                traffic.realized_peak, self.link.most_power * bool(routing_slots)
            ),
            "transmissions": traffic.transmissions,
            "values_sent": traffic.values,
            "lost_readings": np.count_nonzero(reporting) - delivered,
            "unreachable_nodes": unreachable,
            "hops": routes.depths.max(),
            "tree_builds": rebuilt,
            "routing_energy": routing_energy,
        }
        metrics = {name: float(value) for name, value in metrics.items()}
        quiet = bool(self._last and not delivered)
        return Delivery(
            received,
            observation,
            metrics,
            routes.parents,
            routing_slots,
            quiet,
            medium.has_sent,
            routes.losses,
        )

    def _listeners(self, polled: Array, due: Array) -> Array:
        """Which nodes wake for the beacon: all but those that know that they have nothing to do.

        A relay knows whose turn it is below it, but not whether their readings have moved.
        """
        if not self.plan.multihop:
            return due | ~self._has_seed
        if self._routes is None or self._tree_is_broken():
            return self.nodes.working
        return due | ~self._has_seed | (self._routes.subtree_counts(polled) > polled)

    def _rest(self, began: int) -> Activity[None]:
        """Stay silent until every node's mean power over the round is within its own limit.

        Packets go out with the power that they need, so only a longer round can lower that mean.
        """
        if (radiated := self._radiated) is not None:
            seconds = np.max(radiated / self.knowledge.deployment.each("power", math.inf))
            slots = math.ceil(min(seconds / self.timeline.slot_duration, _LONGEST_REST))
            radiated[:] = 0.0
            if (left := began + slots - self.timeline.now) > 0:
                yield from self.nodes.wait("rest", left, listening=0.0)

    def _rates(self, routes: Routes, reporting: Array, sums: Sums | None, elapsed: int) -> Array:
        """The rate of each node's link, in bits a symbol.

        If the round has a period, the slowest links speed up as far as they can, until the packets
        would fit into the time left even with every retry.
        """
        link, relayed = self.link, routes.parents != FUSION_CENTER
        period = self.knowledge.period(self.timeline.round)
        rates = self.adaptation.rates(routes.losses, relayed)
        if period is None or not link.adapts or rates.min() == link.rates[0]:
            return rates
        values, width = routes.subtree_counts(reporting), np.full(len(rates), self.width)
        if sums:
            values[sums.adding], width[sums.adding] = sums.count, sums.width
        packets = -(-values // link.values_a_packet(width))
        bits = values * width + packets * (link.hardware.header_bits + link.ack_bits)
        spare = period / self.timeline.slot_duration - elapsed

        def fits(at_least: float) -> bool:
            rates = self.adaptation.rates(routes.losses, relayed, at_least)
            # Each packet and each acknowledgment may be rounded up by a slot.
            extra = 1 + bool(link.ack_bits) + link.ack_delay
            slots = link.slots_for(bits, rates).sum() + packets.sum() * extra
            return bool(slots * (link.retries + 1) <= spare)

        if fits(0.0):
            return rates
        rising = link.rates[::-1]
        at_least = rising[bisect.bisect_left(rising, True, hi=len(rising) - 1, key=fits)]
        return self.adaptation.rates(routes.losses, relayed, at_least)

    def _longest_packet(self) -> int:
        plan, link = self.plan, self.link
        width, values = self.width, self.knowledge.nodes if plan.multihop else 1
        if plan.sums_above is not None:
            width, values = self.sum_width, self.knowledge.slots
        return link.hardware.header_bits + width * min(values, link.values_a_packet(width))

    def _tree_is_broken(self) -> bool:
        """Whether a relay has gone, or a node has come back."""
        if self._routes is None:
            return True
        working, parents = self.nodes.working, self._routes.parents
        relays = parents[working & (parents >= 0)]
        return bool((working & ~self._surveyed).any() or not working[relays].all())

    def _route(self, rebuild: bool) -> Activity[Routes]:
        working = self.nodes.working
        if not self.plan.multihop:
            return self.router.star(working)
        if rebuild or self._routes is None:
            self._routes, self._surveyed = self.router.tree(working), working.copy()
            yield from self._announce(self._routes)
        elif (gone := ~working & (self._routes.depths > 0)).any():
            old, self._surveyed = self._routes, self._surveyed & working
            self._routes = Routes(
                np.where(gone, NO_ROUTE, old.parents), old.depths * ~gone, old.losses
            )
        return self._routes

    def _announce(self, routes: Routes) -> Activity[None]:
        """Each node hears its parent's routing beacon, and sends its own."""
        nodes, hardware, slots = self.nodes, self.knowledge.hardware, self.knowledge.beacon_slots
        routed, seconds = routes.depths > 0, self.timeline.slot_duration
        now, power = self.timeline.now, self.link.most_power
        if slots:
            # The two beacons come at different times, so a node wakes for each.
            nodes.spend("wake", float(hardware.wake_energy(math.inf)), now, 2 * routed)
        amplifier = float(hardware.amplifier_draw(power))
        draws = {"transmit": hardware.transmit_power, "amplifier": amplifier}
        sent = nodes.last_through(sum(draws.values()) * seconds, now, slots * routed)
        nodes.pay({state: sent * (watts * seconds) for state, watts in draws.items()})
        nodes.radiated_energy += float(sent.sum()) * power * seconds
        if self._radiated is not None:
            self._radiated += sent * (power * seconds)
        count = int(np.count_nonzero(routed))
        yield from nodes.wait("routing", slots * count, slots * routed, f"{count} nodes joined")

    def _observe_readings(
        self, gathering: Gathering, weights: Projection, values: Array, variance: Variance
    ) -> tuple[Observation | None, float]:
        who = gathering.delivered
        if not len(who):
            return None, 0
        points = Points(who, len(values))
        return self.knowledge.observation(values[who], points, Noise(by_node=variance)), len(who)

    def _observe_sums(
        self, gathering: Gathering, weights: Projection, values: Array, variance: Variance
    ) -> tuple[Observation | None, float]:
        """The observation of the sums, and the mean number of readings that a sum holds.

        The fusion center knows the tree, and each packet says how many readings its sums hold. It
        does not know which readings are missing, so it counts them as noise.
        """
        table, rows = gathering.reach_of_sums()
        packets = table.sum(axis=1)[rows]
        whole, partly = packets == table.shape[1], packets > 0
        if not partly.any():
            return None, 0
        sums = weights.forward(np.where(whole, values, 0.0))
        packet_of = np.arange(weights.slots) // gathering.sums_a_packet
        if len(hurt := np.flatnonzero(partly & ~whole)):
            for start, block in blocks(weights):
                run = slice(start, start + len(block))
                included = table[:, packet_of[run]][rows[hurt]].T
                sums[run] += (block[:, hurt] * included) @ values[hurt]

        counts = (np.bincount(rows, minlength=len(table)) @ table)[packet_of]
        routed, mean_square = gathering.routes.depths > 0, self.knowledge.reading_mean_square
        absent = np.where(routed, 1 - counts.max() / np.count_nonzero(routed), 1.0)
        # Readings that no sum holds act as noise at their nodes. Those that only some packets
        # lost act as noise in the slots of those packets.
        held = variance + absent * mean_square
        fresh = (counts.max() - counts) * float(mean_square.mean()) / weights.nodes
        return self.knowledge.observation(sums, weights, Noise(held, fresh)), float(counts.mean())
