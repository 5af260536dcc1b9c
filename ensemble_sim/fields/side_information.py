"""What the ensemble is told of a field in advance: offsets, mean squares and a range.

They are learned node by node from training snapshots where there are any. Otherwise they are
declared: one value for all nodes, and the same for every scheme.
"""

import functools

import numpy as np

from ensemble_sim.fields.base import FieldSettings
from ensemble_sim.fields.moments import Moments, widened
from ensemble_sim.model.node_statistics import node_statistics
from ensemble_sim.model.scene import SideInformation
from ensemble_sim.model.training import Training

# A node that never moved in training is granted this share of the other nodes' mean variance. With
# less, learned weights would amplify it more, at a high cost in power if it ever does move.
_CONSTANT_NODE_SHARE = 1e-3


def declared(
    field: FieldSettings,
    nodes: int,
    moments: Moments,
    default_offset: float | None = None,
    training: Training | None = None,
    of_family: bool = False,
) -> SideInformation:
    """One offset and one mean square for all nodes, unless the field's own keys say otherwise.

    With no `default_offset`, the offset is the mean over all nodes and snapshots. Those are the
    snapshots that are scored, unless the moments are `of_family` and its draws differ.
    """
    mean, variance = moments.overall()
    given = default_offset if field.offset is None else field.offset
    offset = mean if given is None else given
    # A field equal to its offset has nothing to send, but the transmit gain must stay finite.
    mean_square = variance + (mean - offset) ** 2 or _negligible(offset) ** 2
    return SideInformation(
        np.full(nodes, offset),
        np.full(nodes, field.rms**2 if field.rms else mean_square),
        field.value_range or _not_empty(*moments.value_range),
        training,
        offset_reveals_mean=given is None and not (of_family and np.any(moments.variance)),
        range_is_stated=field.value_range is not None,
    )


def learned(field: FieldSettings, training: Training) -> SideInformation:
    """Each node's mean and variance over the training snapshots, of which it may miss any."""
    snapshots, nodes = training.snapshots, node_statistics(training)
    means, seen, moved = nodes.means, nodes.counts > 0, nodes.variances > 0
    typical = nodes.variances[moved].mean() if moved.any() else _negligible(means.mean()) ** 2
    variances = np.where(moved, nodes.variances, typical * _CONSTANT_NODE_SHARE)
    variances += nodes.unseen_variances
    # With one reading or none, a node's mean is as uncertain as the nodes differ.
    variances[nodes.counts < 2] = typical + means[seen].var()

    offsets = means if field.offset is None else np.full_like(means, field.offset)
    mean_squares = variances + (means - offsets) ** 2
    low, high = float(np.nanmin(snapshots)), float(np.nanmax(snapshots))
    return SideInformation(
        offsets,
        np.full_like(means, field.rms**2) if field.rms else mean_squares,
        field.value_range or _not_empty(*widened(low, high)),
        training,
        gap_rates=nodes.gap_rates,
        learn=functools.partial(learned, field),
        range_is_stated=field.value_range is not None,
    )


def _negligible(level: float) -> float:
    return 1e-6 * (abs(level) or 1.0)


def _not_empty(low: float, high: float) -> tuple[float, float]:
    return (low, high) if high > low else (low - _negligible(low), high + _negligible(high))
