"""What the ensemble is told of a field in advance: offsets, mean squares and a range.

They are learned node by node from training snapshots where there are any. Otherwise they are
declared: one value for all nodes, and the same for every scheme.
"""

import functools

import numpy as np

from ensemble_sim.fields.base import FieldSettings
from ensemble_sim.fields.moments import Moments, widened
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
) -> SideInformation:
    """One offset and one mean square for all nodes, unless the field's own keys say otherwise.

    With no `default_offset`, the offset is the mean over all nodes and snapshots.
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
        offset_reveals_mean=given is None and not np.any(moments.variance),
    )


def learned(field: FieldSettings, training: Training) -> SideInformation:
    """Each node's mean and variance over the training snapshots, of which it may miss any."""
    snapshots = training.snapshots
    present = ~np.isnan(snapshots)
    counts = present.sum(axis=0)
    means = snapshots.sum(axis=0, where=present) / np.maximum(counts, 1)
    deviations = np.where(present, snapshots - means, 0.0)
    variances = np.einsum("ij,ij->j", deviations, deviations) / np.maximum(counts, 1)
    lows, highs = np.fmin.reduce(snapshots), np.fmax.reduce(snapshots)

    seen, moved = counts > 0, highs > lows
    typical = variances[moved].mean() if moved.any() else _negligible(means[seen].mean()) ** 2
    variances[~moved] = typical * _CONSTANT_NODE_SHARE
    # With one reading or none, a node's mean is as uncertain as the nodes differ.
    variances[counts < 2] = typical + means[seen].var()
    means[~seen] = means[seen].mean()

    offsets = means if field.offset is None else np.full_like(means, field.offset)
    mean_squares = variances + (means - offsets) ** 2
    low, high = float(np.nanmin(lows)), float(np.nanmax(highs))
    return SideInformation(
        offsets,
        np.full_like(means, field.rms**2) if field.rms else mean_squares,
        field.value_range or _not_empty(*widened(low, high)),
        training,
        gap_rates=1 - counts / len(snapshots),
        learn=functools.partial(learned, field),
    )


def _negligible(level: float) -> float:
    return 1e-6 * (abs(level) or 1.0)


def _not_empty(low: float, high: float) -> tuple[float, float]:
    return (low, high) if high > low else (low - _negligible(low), high + _negligible(high))
