"""What the training snapshots show of each node on its own, and what they fail to show."""

from dataclasses import dataclass

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.errors import InputError
from ensemble_sim.model.training import Training

# A node is hardly seen if it has under this share of the median node's readings, or of its standard
# deviation. Below its square, even a node that follows the others counts as stuck.
_HARDLY = 0.1


@dataclass(frozen=True, eq=False)
class NodeStatistics:
    """Each array is (nodes,). The variances are in the field's units squared.

    A node with no reading has the mean of the others. `gap_rates` are the chances of a gap in a
    later round. `unseen_variances` are zero, except where a node was stuck or absent in training:
    it may yet come to life, with readings that no other node predicts.
    """

    counts: Array
    means: Array
    variances: Array
    gap_rates: Array
    unseen_variances: Array


def node_statistics(training: Training) -> NodeStatistics:
    """Computed once for each training set."""
    return training.remember("node statistics", lambda: _measure(training))


def gap_rates_of(missing: Array) -> Array:
    """Gaps count from a node's first reading on, since before that it may not have been set up."""
    firsts, has_read = missing.argmin(axis=0), ~missing.all(axis=0)
    rates = (missing.sum(axis=0) - firsts) / (len(missing) - firsts)
    return np.where(has_read, rates, np.median(rates[has_read]) if has_read.any() else 1.0)


def _measure(training: Training) -> NodeStatistics:
    snapshots = training.snapshots
    if np.isinf(snapshots).any():
        raise InputError("the training snapshots hold an infinite value; mark gaps with NaN")
    missing = np.isnan(snapshots)
    counts = training.count - missing.sum(axis=0)
    # Starting from a reading of its own keeps a constant node's variance exactly zero.
    origins = np.fmax.reduce(snapshots)
    deviations = (snapshots - origins).astype(float, copy=False)
    deviations[missing] = 0.0
    shifts = deviations.sum(axis=0) / np.maximum(counts, 1)
    squares = np.einsum("ij,ij->j", deviations, deviations) / np.maximum(counts, 1)
    means, variances = origins + shifts, np.maximum(squares - shifts**2, 0.0)
    means[counts == 0] = means[counts > 0].mean() if counts.any() else 0.0
    gap_rates, unseen = gap_rates_of(missing), np.zeros(training.nodes)
    if training.faultless or not variances.any():
        return NodeStatistics(counts, means, variances, gap_rates, unseen)

    absent = counts < _HARDLY * np.median(counts[counts > 0])
    relative = variances / np.median(variances[variances > 0])
    hidden = absent | (relative < _HARDLY**4)
    # A node that is merely quiet, as on a still line of a wave, follows some other node closely.
    quiet = ~hidden & (relative < _HARDLY**2)
    if quiet.any():
        scores = np.where(missing, 0.0, deviations - shifts) / np.sqrt(
            np.where(hidden, np.inf, variances * counts)
        )
        hidden[quiet] = np.square(scores[:, quiet].T @ scores[:, ~quiet]).max(axis=1) < 0.5
    if hidden.any() and not hidden.all():
        # One still node is likely a fault. Many are likely the field's nature, such as dry land or
        # places where no event fell, so together they get no more variance than one node has.
        share, others = 1 / np.count_nonzero(hidden), ~hidden
        jumps = np.square(means[hidden] - means[others].mean())
        unseen[hidden] = share * (variances[others].mean() + means[others].var() + share * jumps)
        gap_rates[absent] = np.median(gap_rates[others])
    return NodeStatistics(counts, means, variances, gap_rates, unseen)
