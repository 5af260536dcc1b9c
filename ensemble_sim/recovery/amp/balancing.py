"""Sparse fields seen through a matrix whose columns differ widely in length.

Message passing takes every node to be heard about equally. Scaling the columns makes that so,
and a sparse field stays sparse under the scaling, though a smooth one would not stay smooth.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.operators.projection import Dense, Projection
from ensemble_sim.model.observation import Estimate, Observation

Decode = Callable[[Observation], Estimate]

# Evening the columns is tried if the upper quartile of their lengths is this many times the lower.
# A lower value tries it on more matrices, each at three times the work.
_UNEVEN = 1.7
_FEWEST_SLOTS = 20  # with fewer, too few are held back to judge by


def decode_either_way(observation: Observation, decode: Decode, decode_sparse: Decode) -> Estimate:
    """`decode`; or, if the columns are uneven and it does better, `decode_sparse` on even ones."""
    if _has_uneven_columns(observation.projections):
        balanced = partial(_decode_balanced, decode_sparse=decode_sparse)
        if _held_back_miss(observation, balanced) < 0.7 * _held_back_miss(observation, decode):
            return balanced(observation)
    return decode(observation)


def _has_uneven_columns(projections: Projection) -> bool:
    if projections.matrix is None or projections.slots < _FEWEST_SLOTS:
        return False
    short, long = np.quantile(_lengths(projections.matrix), [0.25, 0.75])
    return bool(long > _UNEVEN * short > 0)


def _decode_balanced(observation: Observation, decode_sparse: Decode) -> Estimate:
    """Decode what stands out from a level background with the columns evened, then undo that."""
    matrix, samples = observation.projections.toarray(), observation.samples
    # The background would not stay level, so it is projected out here and fitted at the end.
    level = matrix.sum(axis=1)
    fit = level / (level @ level or 1.0)
    lengths = _lengths(matrix)
    heard = lengths > 1e-4 * lengths.max()
    lengths[~heard] = lengths.max()
    even = Dense((matrix - np.outer(level, fit @ matrix)) / lengths)
    sensor = observation.sensor_noise_variance
    estimate = decode_sparse(
        replace(
            observation,
            centered=samples - level * (fit @ samples),
            projections=even,
            offset=np.zeros(even.nodes),
            sensor_noise_variance=None if sensor is None else sensor * lengths**2,
        )
    )
    raised = (estimate.field - np.median(estimate.field)) * heard
    # Dividing by a short column magnifies noise, so weigh it against a typical spike's height.
    noise = np.mean((samples - level * (fit @ samples) - even.forward(raised)) ** 2)
    height = np.sum(raised**4) / (np.sum((raised * lengths) ** 2) or 1.0)
    spikes = raised * lengths / (lengths**2 + 10 * noise / (height or 1.0))
    return replace(estimate, field=spikes + fit @ (samples - matrix @ spikes))


def _held_back_miss(observation: Observation, decode: Decode) -> float:
    """How far the decoder misses every tenth slot, given the rest."""
    matrix = observation.projections.toarray()
    held = np.arange(len(matrix)) % 10 == 5
    misses = observation.samples[held] - matrix[held] @ decode(observation.subset(~held)).field
    return float(np.median(np.abs(misses)))


def _lengths(matrix: Array) -> Array:
    return np.linalg.norm(matrix, axis=0)
