"""Decoding chips that cells share: on the coarse grid of cells, and then at the nodes.

Each sample is a random projection of the cells' sums. So any decoder of chips can recover the
cells' means, as if each cell were a node.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ensemble_sim.core.operators.projection import SharedByCells
from ensemble_sim.model.noise import one_if_alike
from ensemble_sim.model.observation import Estimate, Observation

Decode = Callable[[Observation], Estimate]

# A pass is taken to leave this share of the error that unequal cells cause. A higher value is safer
# on fields that are hard to recover, and takes more passes.
_LEFT_BY_A_PASS = 0.2
# Another pass is made while that error exceeds this share of the samples' noise, up to the limit.
_NEGLIGIBLE = 0.1
_MOST_PASSES = 3


def through_cells(decode: Decode, observation: Observation) -> Estimate:
    """Decode the cells' means with `decode`, and interpolate them at the nodes."""
    shared = observation.projections.shared_by_cells
    assert shared is not None
    partition = shared.partition
    on_cells = _decode_cells(decode, observation, shared)
    change = partition.interpolate(on_cells.field - partition.means(observation.offset))
    return replace(on_cells, field=observation.offset + change, std=None)


def _decode_cells(decode: Decode, observation: Observation, shared: SharedByCells) -> Estimate:
    """Estimate the cells' means.

    A cell counts by its number of nodes, and the decoder takes all to count alike. What a cell adds
    by having more or fewer nodes than usual is first treated as noise. Each further pass subtracts
    that part, as the pass before estimated it.
    """
    chips, partition = shared
    noise, counts = observation.noise, partition.counts
    usual = float(counts @ counts) / counts.sum()  # the size of the cell that a typical node is in
    gain = usual * (partition.size / counts.sum()) ** 0.5  # chips have the size 1/√(their columns)
    centered, excess = observation.centered / gain, counts / usual - 1
    sensor_noise = partition.sums(np.broadcast_to(noise.by_node, counts.sum())) / usual**2
    slot_noise = noise.by_slot / gain**2
    sizes = observation.mean_square
    cells = Observation(
        centered,
        chips,
        partition.cell_layout,
        partition.means(observation.offset),
        channel_noise_variance=slot_noise if noise.slot_is_known else None,
        mean_square=None if sizes is None else partition.means(sizes),
    )
    unexplained = excess**2 * max(np.mean(centered**2) - np.mean(slot_noise), 0.0)
    for _ in range(_MOST_PASSES):
        by_cell = one_if_alike(sensor_noise + unexplained) if noise.node_is_known else None
        estimate = decode(replace(cells, sensor_noise_variance=by_cell))
        if unexplained.mean() <= _NEGLIGIBLE * (sensor_noise.mean() + np.mean(slot_noise)):
            break
        from_excess = chips.forward(excess * (estimate.field - cells.offset))
        cells = replace(cells, centered=centered - from_excess)
        unexplained = unexplained * _LEFT_BY_A_PASS
    return estimate
