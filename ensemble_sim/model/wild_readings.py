"""Telling a failing sensor's wild readings from the rare events of a field."""

import numpy as np

from ensemble_sim.core.arrays import Array

# A reading this many interquartile ranges outside the quartiles is far off. For a Gaussian that is
# 14 standard deviations. A lower number would also catch every field with long tails.
_FAR_OFF = 10
# Far readings that keep coming back are the field's own events. Above a floor of mere noise they
# are all that there is to learn, so more than a handful count as such. On a field that has patterns
# of its own, they must start in this share of the snapshots. Both are judgments, not fitted.
_HANDFUL, _RECURRING = 3, 0.05


def usual_range(values: Array) -> tuple[float, float]:
    """The quartiles of an even sample of the readings, which are equal if it is too small."""
    sample = values.flat[np.linspace(0, values.size - 1, min(values.size, 10**5)).astype(int)]
    if len(sample := sample[np.isfinite(sample)]) < 8:
        return 0.0, 0.0
    low, high = np.percentile(sample, [25, 75], method="nearest")
    return float(low), float(high)


def far_off(values: Array, low: Array | float, high: Array | float) -> Array:
    """A mask of the readings that lie far outside the quartiles, where those differ."""
    reach = _FAR_OFF * (high - low)
    return ((values < low - reach) | (values > high + reach)) & (high > low) & np.isfinite(values)


def without_wild_readings(snapshots: Array) -> Array:
    """The snapshots × nodes, with gaps in place of the far readings that seem to be faults."""
    low, high = usual_range(snapshots)
    far = far_off(snapshots, low, high)
    # A node may be unlike all others, so a reading must also be far from its own node's.
    for node in np.flatnonzero(far.any(axis=0)):
        far[:, node] &= far_off(snapshots[:, node], *usual_range(snapshots[:, node]))
    if not far.any():
        return snapshots
    episodes = np.count_nonzero(far[0]) + np.count_nonzero(far[1:] & ~far[:-1])
    if episodes > _HANDFUL and not (
        episodes < _RECURRING * len(snapshots) and _move_together(snapshots)
    ):
        return snapshots
    return np.where(far, np.nan, snapshots)


def _move_together(snapshots: Array) -> bool:
    """Whether the nodes' ups and downs add up to twice the variance that independent ones give."""
    medians = np.ma.median(np.ma.masked_invalid(snapshots), axis=0).data
    signs = np.nan_to_num(np.sign(snapshots - medians))
    return bool(signs.sum(axis=1).var() > 2 * signs.var(axis=0).sum())
