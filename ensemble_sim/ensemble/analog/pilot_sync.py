"""`sync = "pilots"`: the fusion center measures each node's phase, and tells the node.

Phases hold for R = `coherence_rounds` rounds, and each node that shares a slot is aligned once in
that time. Every round is charged 1/R of the energy and the time that this takes, so that a trial of
any length shows the steady state. `radio/alignment.py` has the equations.
"""

import math
from functools import cached_property

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.operators.projection import Projection
from ensemble_sim.core.partition import Partition
from ensemble_sim.ensemble.analog.senders import sharing_nodes
from ensemble_sim.ensemble.analog.slot_sums import fill_normals
from ensemble_sim.ensemble.analog.sync import Sync
from ensemble_sim.ensemble.timeline import Activity
from ensemble_sim.radio.alignment import CORRECTION_BITS, PilotBudget, pilot_spread
from ensemble_sim.radio.impairments import Impairments, Phase, PhaseSpread
from ensemble_sim.radio.power import Factor


class PilotSync(Sync):
    """The pilots come before the beacon, so that a node still wakes once for beacon and burst."""

    _sharing: tuple[Projection, Array] | None = None  # the last weights, and who shares in them
    _owed = 0.0  # slots of alignment that the clock, which counts whole slots, has yet to pass

    def before_beacon(self, draws: Impairments, weights: Projection) -> Activity[None]:
        yield from super().before_beacon(draws, weights)
        self._budget, self._owed_before = PilotBudget(), self._owed
        symbols = self.knowledge.symbols(weights)
        self._piloting, slots, bursts = self._who_needs_pilots(symbols)
        if self._piloting.any():
            yield from self._send_pilots(symbols, slots, bursts)

    def _who_needs_pilots(self, symbols: Projection) -> tuple[Array, float, float]:
        """A mask of them, the slots whose energy pays, and the bursts that a pilot serves."""
        bursts = self.knowledge.coherent_bursts
        if self.plan.stages:  # feedback may call on any node
            slots = self.calibration.shared_slots
            slots = self.knowledge.slots if slots is None else slots
            return np.full(symbols.nodes, slots > 0), slots, bursts
        if self._sharing is None or self._sharing[0] is not symbols:
            self._sharing = symbols, sharing_nodes(symbols)
        if self._taking_turns:  # a pilot serves only the rounds in which its node sends
            duty = np.count_nonzero(symbols.active_slots()) / self._taking_turns
            bursts = max(bursts * min(duty, 1), 1)
        return self._sharing[1], symbols.slots, bursts

    @cached_property
    def _taking_turns(self) -> int:
        """The number of nodes that send in some round, or 0 if every round has the same ones."""
        energy = self.mean_energy
        return self.calibration.senders if energy is None else int(np.count_nonzero(energy))

    def _send_pilots(self, symbols: Projection, slots: float, bursts: float) -> Activity[None]:
        """Each sender sends its pilot, and hears its correction."""
        hardware, senders = self.nodes.hardware, self._piloting & self.nodes.working
        self._budget = self.knowledge.pilot_budget(self._piloting, slots, bursts)
        senders = yield from self._pilots(self.usable(senders, is_sum=True), 1.0, bursts)
        listening = hardware.slots_for(CORRECTION_BITS)
        joules = {"listen": listening * hardware.receive_power * self.channel.slot_duration}
        yield from self._take_turns("sync corrections", senders, listening, joules, bursts)

    def _pilots(
        self, senders: Array, shares: Array | float, bursts: float, cells: Partition | None = None
    ) -> Activity[Array]:
        """Each sender wakes, and sends its share of a pilot, inverted as data are."""
        nodes, hardware, seconds = self.nodes, self.nodes.hardware, self.channel.slot_duration
        noise = self.channel.noise_power
        arriving = noise and noise * self._budget.snr  # W·slots
        radiated = arriving * shares * self.world.uplink_loss / self.fade(is_sum=True).power
        slots = np.maximum(np.ceil(radiated / self.knowledge.peak_power), 1.0)
        if cells:  # a cell's pilot lasts as long as its weakest node needs
            longest = np.zeros(cells.size)
            np.maximum.at(longest, cells.cell_of, slots)
            slots = longest[cells.cell_of]
        power = radiated / slots
        joules = {
            "wake": hardware.wake_energy(math.inf),
            "transmit": slots * (hardware.transmit_power * seconds),
            "amplifier": slots * hardware.amplifier_draw(power) * seconds,
        }
        senders = yield from self._take_turns("sync pilots", senders, slots, joules, bursts, cells)
        self.radiated = _total(radiated, senders) / bursts
        self.peak_power = float(np.max(power * senders))
        nodes.radiated_energy += self.radiated * seconds
        return senders

    def _take_turns(
        self,
        name: str,
        who: Array,
        slots: Array | float,
        joules: dict[str, Array],
        rounds: float,
        cells: Partition | None = None,
    ) -> Activity[Array]:
        """Charge this round its part of a turn for each node or cell. Returns those that paid."""
        nodes = self.nodes
        prices = {state: cost / rounds for state, cost in joules.items() if np.any(cost)}
        who = who & nodes.working
        if nodes.mortal:
            who = nodes.last_through(sum(prices.values()), nodes.timeline.now, who) > 0
        nodes.pay({state: price * who for state, price in prices.items()})
        self.energy += sum(_total(price, who) for price in prices.values())
        whole = _total(slots, who)
        if cells:  # the nodes of a cell send in the same slots
            whole = float(np.sum(cells.sums(slots * who) / np.maximum(cells.sums(who), 1)))
        self._owed += whole / rounds
        passing = math.ceil(self._owed - 1e-9)
        self._owed -= passing
        detail = f"{np.count_nonzero(who)} nodes take {whole:g} slots, once in {rounds:.12g} rounds"
        busy = who * (slots / rounds) if nodes.hardware.sleep_power else 0.0
        yield from nodes.wait(name, passing, 0.0, detail, paid=busy)
        return who

    def phase(self) -> Phase:
        """The angle of each noisy pilot, on top of the channel's own phase error."""
        if (snr := self._budget.snr) == math.inf:
            return super().phase()
        real, imaginary = np.empty((2, self.nodes.count), np.float32)
        key = self.world.streams.word("sync pilot noise", self.draws.coherence_block)
        fill_normals(np.uint64(key), 0, real, imaginary)
        real += np.float32(math.sqrt(snr))
        angles, spread = np.arctan2(imaginary, real), pilot_spread(snr)
        if not self._piloting.all():  # a lone sender's phase is known for free
            angles *= self._piloting
            spread = PhaseSpread(*(np.where(self._piloting, moment, 1.0) for moment in spread))
        return Phase(angles, spread).plus(super().phase())

    def factor(self, weights: Projection, stage: int) -> Factor:
        """The data get what the pilots leave of the budget. Stages of point samples pay nothing."""
        factor = super().factor(weights, stage)
        if self.plan.stages and self.knowledge.symbols(weights).sampled_nodes is not None:
            return factor
        return Factor(factor.level, factor.backoff / (1 - self._budget.share))

    def metrics(self, busy: int) -> dict[str, float]:
        """The channel must hold still from the first pilot to the end of the R-th round's burst."""
        if not self._piloting.any():
            return super().metrics(busy)
        exact = busy + self._owed - self._owed_before
        apart = max(self.knowledge.period_slots(self.draws.round_index), exact)
        every = self.knowledge.every
        slots = (self.channel.coherence_rounds - 1) // every * every * apart + exact
        return super().metrics(busy) | {"coherence_time": slots * self.channel.slot_duration}


def _total(amounts: Array | float, who: Array) -> float:
    """The sum over the nodes in a mask, of one amount for each node or the same for all."""
    return float(amounts @ who if np.ndim(amounts) else amounts * np.count_nonzero(who))
