"""Decoding chips that cells share: on the coarse grid of cells, and then at the nodes.

Each sample is a random projection of the cells' sums. So any decoder of chips can recover the
cells' means, as if each cell were a node.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ensemble_sim.core.layout import Layout
from ensemble_sim.core.operators.projection import Dense, SharedByCells
from ensemble_sim.model.noise import one_if_alike
from ensemble_sim.model.observation import Estimate, Observation

Decode = Callable[[Observation], Estimate]

# A pass is taken to leave this share of the error that unequal cells cause. A higher value is safer
# on fields that are hard to recover, and takes more passes.
_LEFT_BY_A_PASS = 0.2
# Another pass is made while that error exceeds this share of the samples' noise, up to the limit.
_NEGLIGIBLE = 0.1
_MOST_PASSES = 3
# Passes cannot make up for cells whose node counts miss the usual one by more than this share, in
# mean square. A lower value would give up the grid's priors on evenly scattered nodes too.
_VERY_UNEQUAL = 0.5
_MOST_ENTRIES = 2**21  # slots × cells; decoding a larger matrix would take many seconds


def through_cells(decode: Decode, observation: Observation) -> Estimate:
    """Decode the cells' means with `decode`, and interpolate them at the nodes."""
    shared = observation.projections.shared_by_cells
    assert shared is not None
    partition = shared.partition
    on_cells = _decode_cells(decode, observation, shared)
    change = partition.interpolate(on_cells.field - partition.means(observation.offset))
    return replace(on_cells, field=observation.offset + change, std=None)


def through_occupied_cells(decode: Decode, observation: Observation) -> Estimate | None:
    """Decode only the cells that hold nodes, as scattered nodes whose weights are known exactly.

    This suits clusters and large masks. It gives None where the cells are fairly equal, or where
    their matrix is too large.
    """
    from scipy.ndimage import distance_transform_edt

    shared = observation.projections.shared_by_cells
    assert shared is not None
    chips, partition = shared
    counts, noise = partition.counts, observation.noise
    inequality = np.mean((counts * (counts.sum() / (counts @ counts)) - 1) ** 2)
    if inequality <= _VERY_UNEQUAL or chips.slots * partition.size > _MOST_ENTRIES:
        return None
    occupied, sizes = counts > 0, observation.mean_square
    gains = counts[occupied] * (partition.size / counts.sum()) ** 0.5
    centers = np.column_stack([partition.means(axis) for axis in observation.layout.positions.T])
    by_cell = partition.means(np.broadcast_to(noise.by_node, counts.sum())) / np.maximum(counts, 1)
    cells = Observation(
        observation.centered,
        Dense(chips.toarray()[:, occupied] * gains),
        Layout(centers[occupied]),
        partition.means(observation.offset)[occupied],
        sensor_noise_variance=one_if_alike(by_cell[occupied]) if noise.node_is_known else None,
        channel_noise_variance=observation.channel_noise_variance,
        mean_square=None if sizes is None else partition.means(sizes)[occupied],
    )
    estimate, changes = decode(cells), np.zeros(partition.size)
    changes[occupied] = estimate.field - cells.offset
    # For the interpolation, an empty cell takes the value of the nearest one that holds nodes.
    _, nearest = distance_transform_edt(~occupied.reshape(partition.shape), return_indices=True)
    change = partition.interpolate(changes.reshape(partition.shape)[tuple(nearest)].ravel())
    return replace(estimate, field=observation.offset + change, std=None)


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
