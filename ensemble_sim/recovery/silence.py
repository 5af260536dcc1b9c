"""Allowing for nodes that stayed silent, which the fusion center is not told."""

from dataclasses import replace

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.projection import Dense, Points
from ensemble_sim.learning.gaussian import GaussianPrior
from ensemble_sim.recovery.measurement import Measurement, View

_LEAST_GAP_RATE = 2e-3  # any node may fail for the first time
_SUSPECT = 4.0  # standard deviations of channel noise within which a slot may be empty
_PASSES = 3


def with_random_gaps(measurement: Measurement, prior: GaussianPrior, offset: Array) -> Measurement:
    """Sums do not show who was silent. A node with gap rate g sends 1 − g of its value on
    average, and the rest is noise; this gives the best linear decoder."""
    rates = prior.gap_rates
    if not rates.any():
        return measurement
    mean_square = prior.node_variances + (prior.mean - offset) ** 2
    present = np.maximum(1 - rates, _LEAST_GAP_RATE)
    return replace(
        measurement,
        projections=Dense(measurement.projections.toarray() * present),
        by_node=(measurement.by_node + (1 - present) * mean_square) / present,
    )


def suspects(measurement: Measurement, prior: GaussianPrior, centered: Array) -> Array:
    """The slots of point samples that hold no more than channel noise could."""
    return np.flatnonzero(centered**2 <= _SUSPECT**2 * _hiss(measurement, prior))


def silent_slots(
    view: View, prior: GaussianPrior, centered: Array, offset: Array, snapshots: Array
) -> Array:
    """The slots of point samples that are more likely empty than a reading near the offset.

    `view` is of `prior`. Each suspect is predicted from the slots that are not in doubt.
    """
    measurement = view.measurement
    assert isinstance(measurement.projections, Points)
    slots = suspects(measurement, prior, centered)
    nodes = measurement.projections.indices[slots]
    hiss, values = _hiss(measurement, prior)[slots], centered[slots]
    rates = prior.gap_rates[nodes].clip(_LEAST_GAP_RATE, 1 - _LEAST_GAP_RATE)
    odds = np.log(rates / (1 - rates)) + _log_density(values, hiss)

    # Some fields, such as spikes, sit at their offset far more often than a Gaussian would.
    blur = hiss + np.broadcast_to(measurement.by_node, len(offset))[nodes]
    past = _log_density(snapshots[:, nodes] - offset[nodes] - values, blur)
    often = np.logaddexp.reduce(np.nan_to_num(past, nan=-np.inf)) - np.log(len(past))
    apart = prior.mean[nodes] - offset[nodes] - values
    odds -= np.maximum(often - _log_density(apart, prior.node_variances[nodes] + blur), 0.0)

    surprise = view.surprise(centered, prior.mean - offset)
    for _ in range(_PASSES):
        columns = view.whitener[:, slots]
        spread = np.linalg.pinv(columns.T @ columns, hermitian=True)
        misses = spread @ (surprise @ columns)
        doubts = np.maximum(np.diag(spread), hiss)
        # Real readings have heavier tails than a Gaussian's, and an outlier is worth keeping.
        wide = np.log(0.1) + _log_density(misses, 4 * doubts)
        silent = odds > np.logaddexp(np.log(0.9) + _log_density(misses, doubts), wide)
        slots, odds, hiss = slots[silent], odds[silent], hiss[silent]
        if silent.all() or not len(slots):
            break
    return slots


def _hiss(measurement: Measurement, prior: GaussianPrior) -> Array:
    """The variance of an empty slot: channel noise, or rounding where there is none."""
    rounding = 1e-20 * prior.node_variances.mean()
    return np.broadcast_to(measurement.by_slot + rounding, measurement.projections.slots)


def _log_density(deviations: Array, variances: Array) -> Array:
    return -(deviations**2 / variances + np.log(variances)) / 2
