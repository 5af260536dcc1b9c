"""What a digital round costs each node in the long run, on the routes as they are now.

A few rounds show only some of the turns, and only a few fades of each link. So the packets are
counted over a whole cycle of turns, and each is priced as `packets.py` charges it on average.
"""

from typing import Any, NamedTuple

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.ensemble.digital.gathering import Gathering
from ensemble_sim.ensemble.turns import Turns
from ensemble_sim.ensemble.world import World
from ensemble_sim.radio.routing import FUSION_CENTER

# A long cycle is cut to the whole passes that fit in this many turns, and this many packets are
# drawn to price the links that fade. More of either takes longer than a small trial.
_MOST_TURNS, _DRAWN_PACKETS = 2**13, 2**14


class _Load(NamedTuple):
    """For each node, in a mean round. All but the last two are shares of the rounds."""

    listens: Array  # to the beacon
    receives: Array
    sends: Array
    packets: Array
    airtime: Array  # slots, for one attempt of each packet


class DigitalDrain:
    """`turns` says who is polled, or is None if all are. With `on_change`, a node reports only if
    its reading has moved."""

    def __init__(self, world: World, turns: Turns | None, on_change: bool) -> None:
        self._world, self._on_change = world, on_change
        count = world.knowledge.nodes
        self._turns = turns or Turns(count, count)
        self._chances, self._moved = np.zeros((2, count))
        self._rounds, self._waking = 0, 0.0

    def add(self, gathering: Gathering, seed: int, waking: float) -> None:
        """`waking` is the joules that all nodes spent to wake for this round's packets."""
        self._gathering, self._seed = gathering, seed
        self._rounds, self._waking = self._rounds + 1, self._waking + waking

    def add_changes(self, could: Array, due: Array) -> None:
        """Of the nodes that `could` have stayed silent, those that are `due` have a change."""
        self._chances += could
        self._moved += could & due

    def joules(self) -> Array:
        """Each node's mean energy in a round that collects, beyond what it would draw asleep.

        It is NaN if nodes report changes, and none has yet had the chance to stay silent.
        """
        knowledge, medium = self._world.knowledge, self._gathering.medium
        if self._on_change and not self._chances.any():
            return np.full(knowledge.nodes, np.nan)
        hardware, link, routes = knowledge.hardware, medium.link, medium.routes
        load = self._load()
        attempts, arrived, amplifier, reply = self._attempts(load)
        listen, send = (
            watts - hardware.sleep_power
            for watts in (hardware.receive_power, hardware.transmit_power)
        )
        acks = load.packets * link.slots_for(link.ack_bits, medium.rates)
        delays = load.packets * link.ack_delay
        own = load.airtime * (attempts * send + amplifier) + attempts * (delays + acks) * listen
        parents = acks * (arrived * send + reply) + attempts * (load.airtime + delays) * listen
        relayed = routes.parents >= 0
        own += np.bincount(routes.parents[relayed], parents[relayed], len(own))
        own += load.listens * knowledge.beacon_slots * listen
        wake = float(hardware.wake_energy(np.inf))
        # A radio stays on between packets that follow closely, as the rounds have shown.
        wakings = wake * (load.sends + load.receives)
        wakings *= min(self._waking / self._rounds / (wakings.sum() or 1.0), 1.0)
        wakings += wake * load.listens * bool(knowledge.beacon_slots)
        reads = (routes.depths > 0) * self._turns.count / knowledge.nodes
        return own * knowledge.channel.slot_duration + wakings + reads * hardware.sensing_energy

    def _due(self) -> Array | float:
        """Each node's chance of a reading to send in its turn.

        A node's own share of changes is trusted as far as the nodes differ by more than chance.
        """
        if not self._on_change:
            return self._world.field_power.presence
        mean, counts = self._moved.sum() / self._chances.sum(), np.maximum(self._chances, 1)
        deviations = np.where(self._chances > 0, self._moved / counts - mean, 0.0)
        by_chance = mean * (1 - mean) / counts
        real = max(float((deviations**2 - by_chance)[self._chances > 0].mean()), 0.0)
        return mean + deviations * real / (real + by_chance + 1e-300)

    def _load(self) -> _Load:
        from scipy.sparse import csr_array

        gathering, turns = self._gathering, self._turns
        link, routes, count = gathering.medium.link, gathering.routes, turns.nodes
        due = np.broadcast_to(self._due(), count)
        reports = due * (1 - link.channel.beacon_miss_probability) * (routes.depths > 0)
        passes = min(turns.passes, max(_MOST_TURNS // count, 1))
        who, rounds = np.tile(turns.order(self._seed), passes), passes * count / turns.count
        # Rounds × nodes. The real part counts those polled, and the imaginary one their reports.
        polled = csr_array((1 + 1j * reports[who], (np.arange(len(who)) // turns.count, who)))
        children = np.flatnonzero(routes.parents >= 0)
        links = np.ones(len(children)), (children, routes.parents[children])
        upward, hop, below = csr_array(links, (count, count)), polled, csr_array(polled.shape)
        while (hop := hop @ upward).nnz:
            below = below + hop
        held = below + polled

        def mean(table: Any, values: Array | float = 1.0) -> Array:
            return np.bincount(table.indices, np.broadcast_to(values, table.nnz), count) / rounds

        def any_reports(table: Any) -> Array:
            return 1 - (1 - table.data.imag / table.data.real).clip(0) ** table.data.real

        adds = gathering.adding[held.indices]
        values = np.where(adds, gathering.sum_count, held.data.imag)
        width = np.where(adds, gathering.sum_width, gathering.width)
        room, sends = link.values_a_packet(width), np.where(adds, 1.0, any_reports(held))
        packets = np.where(values > room, np.ceil(values / room - 1e-9), sends)
        bits = link.hardware.header_bits + values * width / packets.clip(1e-300)
        airtime = packets * link.slots_for(bits, gathering.medium.rates[held.indices])
        listens = mean(below) + (mean(held) - mean(below)) * (due if self._on_change else 1.0)
        receives = mean(below, any_reports(below))
        return _Load(listens, receives, *(mean(held, each) for each in (sends, packets, airtime)))

    def _attempts(self, load: _Load) -> Array:
        """For a packet on each node's link: the mean attempts, the chance that it arrives, and the
        watts that the amplifiers draw, summed over its attempts and for its acknowledgment."""
        medium, means = self._gathering.medium, np.zeros((4, len(load.packets)))
        link, routes = medium.link, medium.routes
        if not len(used := np.flatnonzero(load.packets)):
            return means
        losses, rates = routes.losses[used], medium.rates[used]
        relayed = routes.parents[used] != FUSION_CENTER
        bits = load.airtime[used] / load.packets[used] * rates
        bits *= link.hardware.bits_per_slot * (1 + link.quadrature)
        drawn, kind_of, draws = np.arange(len(used)), np.arange(len(used)), 1
        if link.channel.fades or not link.coded:
            # Links that are alike to a decibel share their draws, so that none is worst by chance.
            alike = np.round([10 * np.log10(losses), 100 * np.log2(rates), np.log2(bits), relayed])
            _, drawn, kind_of = np.unique(alike, True, True, axis=1)
            draws = max(_DRAWN_PACKETS // len(drawn), 16)
        packets = np.repeat(drawn, draws)
        generator = self._world.streams.generator("projected packets")
        tried = medium.adaptation.attempt(
            generator,
            losses[packets],
            rates[packets],
            bits[packets],
            relayed[packets],
            np.ones(len(packets), bool),
        )
        reply = tried.arrived * link.hardware.amplifier_draw(tried.last)
        columns = np.array([tried.number, tried.arrived, tried.amplifier, reply])
        means[:, used] = columns.reshape(4, -1, draws).mean(axis=2)[:, kind_of.ravel()]
        return means
