"""What the ensemble is told of a field in advance: offsets, mean squares and a range."""

import functools
from dataclasses import replace

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.fields.base import FieldSettings
from ensemble_sim.model.scene import SideInformation
from ensemble_sim.model.training import Training

_RANGE_MARGIN = 0.1  # of the training range, each way: new snapshots set new records
_CONSTANT_NODE_SHARE = 1e-3  # of the mean variance, granted to a node that never moved


def declared(
    field: FieldSettings,
    nodes: int,
    *,
    offset: float,
    mean: float,
    variance: float,
    value_range: tuple[float, float],
    training: Training | None = None,
) -> SideInformation:
    """Two scalars for all nodes, from the mean and variance of the field's values.

    `offset` and `value_range` are defaults, which the field's own keys override.
    """
    offset = offset if field.offset is None else field.offset
    # A field equal to its offset has nothing to send, but the transmit gain must stay finite.
    mean_square = variance + (mean - offset) ** 2 or _negligible(offset) ** 2
    return SideInformation(
        np.full(nodes, offset),
        np.full(nodes, field.rms**2 if field.rms else mean_square),
        field.value_range or _not_empty(*value_range),
        training,
    )


def summarized(field: FieldSettings, values: Array, offset: float | None = None) -> SideInformation:
    """The scalars declared for snapshots with no training: by default their mean over all
    nodes and snapshots, and their RMS about it."""
    present = values[~np.isnan(values)]
    low, high = float(present.min()), float(present.max())
    # Rounding must not carry the mean of a constant field away from its value.
    mean = min(max(float(present.mean()), low), high)
    known = declared(
        field,
        values.shape[-1],
        offset=mean if offset is None else offset,
        mean=mean,
        variance=float(np.square(present - mean).mean()),
        value_range=(low, high),
    )
    is_default = offset is None and field.offset is None
    return replace(known, offset_reveals_mean=is_default and values.size == values.shape[-1])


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
    margin = _RANGE_MARGIN * (high - low)
    return SideInformation(
        offsets,
        np.full_like(means, field.rms**2) if field.rms else mean_squares,
        field.value_range or _not_empty(low - margin, high + margin),
        training,
        gap_rates=1 - counts / len(snapshots),
        learn=functools.partial(learned, field),
    )


def _negligible(level: float) -> float:
    return 1e-6 * (abs(level) or 1.0)


def _not_empty(low: float, high: float) -> tuple[float, float]:
    return (low, high) if high > low else (low - _negligible(low), high + _negligible(high))
