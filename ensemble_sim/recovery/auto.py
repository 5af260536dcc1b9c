"""The default decoder, which picks its method from what it is handed."""

from dataclasses import replace
from functools import partial
from typing import Literal

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.bases.rows import BasisRows
from ensemble_sim.model.observation import Estimate, Observation
from ensemble_sim.recovery.amp.balancing import decode_either_way
from ensemble_sim.recovery.amp.decoder import Amp
from ensemble_sim.recovery.amp.race import decode_blind
from ensemble_sim.recovery.base import DecoderSettings
from ensemble_sim.recovery.catalog import DECODERS


class Auto(DecoderSettings):
    """Chooses by validation snapshots where there are any, and otherwise by held-back slots."""

    kind: Literal["auto"] = "auto"

    def __call__(self, observation: Observation, /) -> Estimate:
        if observation.training is None:
            return untrained(observation)
        from ensemble_sim.recovery.trained.selection import choose_on_validation

        return choose_on_validation(observation, untrained, self)

    def bytes_needed(self, nodes: int, slots: int) -> float:
        from ensemble_sim.recovery.trained.selection import selection_bytes

        return 500.0 * (nodes + slots) + 100e6 + selection_bytes(nodes, slots)


def untrained(observation: Observation) -> Estimate:
    """The best estimate that uses no training data.

    A prior learned from samples of pure noise is as large as that noise. So where the field's
    size is declared, the estimate gives way to the offset as the noise outgrows it.
    """
    projections = observation.projections
    if isinstance(projections, BasisRows):
        # No coefficient can hold more than the whole field's energy.
        trust = 1 / (1 + _noise_over_signal(observation) / projections.nodes)
        heard = replace(observation, centered=observation.centered * trust)
        return DECODERS.build({"kind": "linear", "shrink": True})(heard)
    if projections.sampled_nodes is not None:
        estimate = DECODERS.build("kriging")(observation)
    else:
        sparse = partial(Amp().decode_in, basis="pixel")
        estimate = decode_either_way(observation, decode_blind, sparse)
    ratios = _noise_over_signal(observation)
    if not np.all(ratios):
        return estimate
    doubt = 1 / (1 + np.sum(1 / ratios))
    return replace(estimate, field=estimate.field - doubt * (estimate.field - observation.offset))


def _noise_over_signal(observation: Observation) -> Array:
    """Each slot's known noise over its expected signal power; 0 if no size is declared."""
    projections, sizes = observation.projections, observation.mean_square
    if sizes is None:
        return np.zeros(projections.slots)
    energy = projections.column_energy() / projections.slots
    if not (signal := energy @ sizes):
        return np.zeros(projections.slots)
    held = np.sum(energy * observation.noise.by_node)
    noise = held + observation.noise.by_slot
    return np.broadcast_to(noise / signal, projections.slots)
