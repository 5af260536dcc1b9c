"""What an analog round costs each node in the long run, judged from a few rounds.

The node that spent most in those is mostly the unluckiest one, or the one whose turn came. So the
circuits' cost is measured and then shared out over a whole cycle of turns, and the amplifier's is
an expectation over the readings and the fades.
"""

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.operators.projection import Projection
from ensemble_sim.ensemble.analog.link import Link
from ensemble_sim.ensemble.analog.sync import Sync
from ensemble_sim.ensemble.analog.transmit_gain import TransmitGain
from ensemble_sim.ensemble.turns import Rota, Turns
from ensemble_sim.radio.antennas import beam_inversion

# How a node's power varies about its mean is sampled from so many nodes, in so many bursts. It is
# then tabulated in as many steps as the mean powers are. More of any only takes longer.
_SAMPLED_NODES, _SAMPLED_BURSTS, _STEPS = 1024, 64, 64
# A beam's favor takes a thousand beams to work out, and moves a node's power by about a third. So
# it is left out where the amplifier draws under this share of what the circuits do.
_MINOR_SHARE = 0.1


class AnalogDrain:
    """Arrays are (nodes,) unless they say otherwise, and hold sums over the rounds."""

    def __init__(self, sync: Sync) -> None:
        self._sync, self._nodes, self._world = sync, sync.nodes, sync.world
        plan, count = sync.plan, sync.nodes.count
        self._mean_energy = sync.mean_energy
        self._turns = plan.weights if isinstance(plan.weights, Turns | Rota) else None
        self._rounds = 0
        self._radiated, self._active, self._peak = np.zeros((3, count))  # W·slots, slots and W
        self._pilots = np.zeros(count)  # J drawn by the amplifier to align
        self._luck: list[Array] = []  # samples of a node's power over its expected power

    def begin(self) -> None:
        self._before, self._began = dict(self._nodes.accounts), self._nodes.timeline.now
        self._sent = np.zeros(self._nodes.count, bool)
        self._is_first_stage = True

    def _spent(self, state: str) -> Array | float:
        return self._nodes.accounts.get(state, 0.0) - self._before.get(state, 0.0)

    def add_stage(
        self, weights: Projection, transmit: TransmitGain, link: Link, squares: Array, heard: float
    ) -> None:
        """Call it before the stage is sent. `squares` are those of the values that the nodes hold,
        and `heard` is a node's chance to know its weights."""
        sync, mean_square = self._sync, self._world.true_mean_square
        boost = sync.expected_boost(weights, link)
        if self._is_first_stage:
            self._is_first_stage, self._heard = False, heard
            self._unlucky = ~link.ready & ~np.isnan(squares)
            pilots = self._spent("amplifier") - sync.measuring.get("amplifier", 0.0)
            is_linear = not self._nodes.hardware.output_levels
            self._pilots += pilots * (boost / link.boost if is_linear else 1.0)
        self._sent |= transmit.active_slots > 0
        energy, active, peak = transmit.column_energy, transmit.active_slots, transmit.column_peak
        if (mean := self._mean_energy) is not None:
            slots_a_unit = active.sum() / (weights.column_energy().sum() or 1.0)
            gains = np.ones(len(mean)) if transmit.node_gains is None else transmit.node_gains**2
            energy, active, peak = mean * gains, mean * slots_a_unit, gains / (slots_a_unit or 1.0)
        watts = transmit.gain**2 * boost  # for each unit of a weighted reading's square
        # Pilots for each slot of data. They are sent at the declared size, whatever a node reads.
        # A point sample has its own, which fill both parts of a slot.
        is_point = weights.sampled_nodes is not None
        pilots = sync.channel.pilot_slots / (1 if is_point else transmit.symbols.slots)
        of_pilots = pilots * (1 + (is_point and link.is_complex)) * transmit.mean_square
        self._radiated += watts * energy * (mean_square + of_pilots)
        self._active += active * (1 + pilots)
        np.maximum(self._peak, watts * mean_square * peak, out=self._peak)
        if len(self._luck) < _SAMPLED_BURSTS:
            some = slice(None, None, -(-len(squares) // _SAMPLED_NODES))
            drawn = np.where(link.ready, squares * (link.boost / boost), 0.0)[some]
            counts = (mean_square[some] > 0) & self._nodes.working[some]
            self._luck.append(drawn[counts] / mean_square[some][counts])

    def end(self, seed: int, turn: int) -> None:
        nodes, measuring = self._nodes, self._sync.measuring
        seconds = (nodes.timeline.now - self._began) * nodes.timeline.slot_duration
        circuits = np.full(nodes.count, -nodes.hardware.sleep_power * seconds)
        for state in sorted(nodes.accounts.keys() - {"amplifier"}):
            circuits += self._spent(state) - measuring.get(state, 0.0)
        self._rounds, self._seed = self._rounds + 1, seed
        senders: Array | slice = slice(None)
        if self._turns:  # a node with several places shares its cost among them
            senders = self._turns.senders(seed, turn)
            circuits /= np.maximum(np.bincount(senders, minlength=nodes.count), 1)
        if self._rounds <= 2:  # the first round has one-off costs, and serves only until the second
            # For each node, or each place among a round's senders: joules, and how many rounds.
            self._all, self._lucky = np.zeros((2, 2, len(circuits[senders])))
            self._idle, self._busy = np.zeros((2, 2))
        samples = np.array([circuits, np.ones(nodes.count)]) * nodes.working
        self._all += samples[:, senders]
        self._lucky += (samples * ~self._unlucky)[:, senders]
        self._busy += samples @ self._sent
        if self._rounds > 1 or self._sync.plan.follows_seed != "first":
            self._idle += samples @ ~self._sent

    def joules(self) -> Array:
        """Each node's mean energy in a round that collects, beyond what it would draw asleep."""
        others, amplifier = self._circuits() + self._sync.upkeep, self._amplifier()
        busiest = np.argmax(others + amplifier)
        if amplifier[busiest] > _MINOR_SHARE * others[busiest]:
            amplifier = self._amplifier(self._favor_of_beam())
        return others + amplifier

    def _favor_of_beam(self) -> Array | float:
        """Each node's mean power over what was expected before this trial's shadows were known.

        A beam turns toward the nodes that are in a shadow, so they pay less than its full depth.
        """
        knowledge, channel = self._world.knowledge, self._sync.channel
        has_beam = channel.antennas > 1 and knowledge.sends_sums and knowledge.slot != "unaligned"
        if not (has_beam and channel.shadowing_std_db and knowledge.inverts):
            return 1.0
        fixed = channel.model_copy(update={"shadowing_std_db": 0.0})
        known = beam_inversion(fixed, np.asarray(self._world.uplink_loss), knowledge.bearing_sines)
        return known.mean_power / np.maximum(knowledge.inversion.mean_power, 1e-300)

    def _circuits(self) -> Array:
        idle, busy = (joules / (count or 1) for joules, count in (self._idle, self._busy))
        if self._mean_energy is not None and not self._turns:
            turns = self._mean_energy / self._mean_energy.mean() * self._sent.mean()
            return idle + np.minimum(turns, 1) * (busy - idle)
        # Missed beacons and deep fades spare all nodes alike in the long run.
        costs = self._lucky[0] / np.maximum(self._lucky[1], 1)
        is_known = self._lucky[1] > 0
        costs *= self._all[0] @ is_known / (costs @ self._all[1] or 1.0)
        if not (turns := self._turns):
            return costs
        return idle + turns.mean_costs(self._seed, np.where(is_known, costs, busy) - idle)

    def _amplifier(self, favor: Array | float = 1.0) -> Array:
        hardware, limit = self._nodes.hardware, self._world.knowledge.peak_power
        pilots = self._pilots * (1.0 if hardware.output_levels else favor)
        if self._mean_energy is not None and pilots.any():  # only those whose turn came have paid
            boost = self._world.uplink_loss * self._world.knowledge.inversion.mean_power * favor
            shares = self._mean_energy * (1.0 if hardware.output_levels else boost)
            pilots = shares * (pilots.sum() / shares.sum())
        luck, drawn = np.sort(np.concatenate(self._luck)), np.zeros(len(pilots))
        # A radio with levels keeps the one that its strongest slot needs.
        watts = self._peak if hardware.output_levels else self._radiated / self._active.clip(1e-300)
        watts = watts * favor
        if luck.any() and (sends := watts > 0).any():
            # The samples give the shape. Their mean is known, and a few rounds would miss it.
            steps = np.repeat(luck, _STEPS) if len(luck) < _STEPS**2 else luck
            luck = steps[len(steps) % _STEPS :].reshape(_STEPS, -1).mean(axis=1)
            luck *= self._heard / luck.mean()
            table = np.geomspace(watts[sends].min(), watts.max(), _STEPS)
            means = hardware.amplifier_draw(np.minimum(np.outer(table, luck), limit)).mean(axis=1)
            drawn[sends] = np.interp(watts[sends], table, means)
        return (pilots + drawn * self._active * self._nodes.timeline.slot_duration) / self._rounds
