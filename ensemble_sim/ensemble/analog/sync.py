"""How the nodes come to know their channels, and what that costs.

A `Sync` spends the pilots and broadcasts that its procedure takes. In return it gives each stage a
`Link`, which is what happens to the signals, and a `Belief`, which is what the receiver expects.
"""

from functools import cached_property

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.operators.projection import Projection
from ensemble_sim.ensemble.analog.belief import Belief
from ensemble_sim.ensemble.analog.link import Link
from ensemble_sim.ensemble.analog.stale import Missed
from ensemble_sim.ensemble.analog.transmit_gain import (
    TransmitGain,
    factor_for,
    inverting,
    unit_loads,
)
from ensemble_sim.ensemble.nodes import Nodes
from ensemble_sim.ensemble.timeline import Activity
from ensemble_sim.ensemble.turns import Rota
from ensemble_sim.ensemble.world import World
from ensemble_sim.model.protocols import Plan
from ensemble_sim.radio.beam import best_beam
from ensemble_sim.radio.impairments import NO_DRIFT, Drift, Fade, Impairments, Phase
from ensemble_sim.radio.power import Calibration, Factor


class Sync:
    """Each node knows its own channel at no cost, and inverts it. One object serves a trial.

    Attributes
    ----------
    energy
        The joules that the procedure has cost in this round, in every state but sleep.
    radiated
        The W·slots of this round's power budget that went to pilots.
    peak_power
        The most watts that a node has radiated in a pilot of this round.
    measuring, upkeep
        Each node's joules for a measurement that most rounds go without: by state in this round,
        and in all for a mean round.
    """

    def __init__(self, world: World, plan: Plan, nodes: Nodes, calibration: Calibration) -> None:
        self.world, self.knowledge, self.channel = world, world.knowledge, world.knowledge.channel
        self.plan, self.nodes, self.calibration = plan, nodes, calibration
        self._last: tuple[TransmitGain, Factor] | None = None
        self._fades: dict[tuple[int, bool], Fade] = {}
        self.upkeep: Array | float = 0.0

    @cached_property
    def mean_energy(self) -> Array | None:
        """Each node's sum of squared weights in a mean round, where the plan tells it."""
        plan = self.plan
        if isinstance(plan.weights, Rota):
            return plan.weights.mean_costs(0, np.ones(plan.weights.count))
        return None if plan.stages else plan.mean_column_energy

    def before_beacon(self, draws: Impairments, weights: Projection) -> Activity[None]:
        """Begin a round whose first stage has these weights."""
        self.draws = draws
        self.energy = self.radiated = self.peak_power = 0.0
        self.measuring: dict[str, Array] = {}
        yield from ()

    def after_beacon(self, ready: Array) -> Activity[Array]:
        """Return which of the ready nodes could send in some stage, and so stay for the round."""
        yield from ()
        return self.usable(ready, is_sum=False)  # no beam gains more than a lone sender does

    def usable(self, nodes: Array, is_sum: bool) -> Array:
        """Those of the nodes in this mask whose fade is not too deep, in a sum or alone."""
        if not self.channel.fades:
            return nodes
        return nodes & (self.fade(is_sum).power > self.channel.fading_cutoff)

    def fade(self, is_sum: bool) -> Fade:
        """Each node's fade: through the beam in a sum, and else by maximum-ratio combining."""
        channel = self.channel
        block = self.draws.coherence_block if channel.fades or channel.estimation_error else 0
        if (key := (block, is_sum and channel.antennas > 1)) not in self._fades:
            self._fades = {old: fade for old, fade in self._fades.items() if old[0] == block}
            self._fades[key] = self.draws.combined(self.beam() if key[1] else None)
        return self._fades[key]

    def beam(self) -> Array:
        """The beam at which all nodes together radiate least. It holds as long as the fades do."""
        return best_beam(self.draws.estimated_fades, self.world.uplink_loss)

    def connect(
        self, weights: Projection, ready: Array, missed: Missed, stage: int
    ) -> tuple[Link, Belief]:
        """The link and the belief of stage number `stage`, which plans to send these weights."""
        knowledge, draws = self.knowledge.about(weights), self.draws
        fade = self.fade(knowledge.sends_sums)
        # The receiver locks to the carrier of a lone sender, as it does for a digital packet.
        locked = knowledge.symbols(weights).sampled_nodes is not None
        phase = Phase() if locked else self.phase()
        drift = NO_DRIFT if locked else Drift.of(self.channel)
        transmit = self.transmit_gain(weights, self.factor(weights, stage))
        link = Link(
            draws,
            ready if transmit.node_gains is None else ready & (transmit.node_gains > 0),
            self.world.uplink_loss / fade.power,
            knowledge.peak_power,
            phase.angles,
            fade.inversion_error,
            draws.delay,
            drift,
            stage,
            knowledge.quadrature,
        )
        return link, Belief.expected(knowledge, transmit, phase.spread, drift, missed)

    def phase(self) -> Phase:
        """What is left of each node's phase in this round."""
        return self.draws.phase_error

    def factor(self, weights: Projection, stage: int) -> Factor:
        knowledge = self.knowledge.about(weights)
        if knowledge.power.gain == "measured":
            return self.calibration.factor(stage)
        if knowledge.deployment.power is None:
            return Factor()
        unit = unit_loads(knowledge, self.column_energy(weights))
        return factor_for(knowledge, unit * knowledge.reading_mean_square, unit)

    def column_energy(self, weights: Projection) -> Array:
        mean = self.plan.mean_column_energy
        return weights.column_energy() if mean is None or self.plan.stages else mean

    def transmit_gain(self, weights: Projection, factor: Factor) -> TransmitGain:
        if self._last is None or self._last[0].weights is not weights or self._last[1] != factor:
            energy = self.column_energy(weights)
            self._last = inverting(self.knowledge.about(weights), weights, energy, factor), factor
        return self._last[0]

    def expected_boost(self, weights: Projection, link: Link) -> Array | float:
        """What `link.boost` was expected to be when the gain was set, before the round's fades."""
        return self.world.uplink_loss * self.knowledge.about(weights).inversion.mean_power

    def metrics(self, busy: int) -> dict[str, float]:
        """The columns of a round that took `busy` slots."""
        return {"sync_energy": self.energy}
