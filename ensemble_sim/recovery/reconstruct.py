"""Decode samples that come from anywhere."""

import functools
import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse.linalg import LinearOperator

from ensemble_sim.core.arrays import Array, with_gaps
from ensemble_sim.core.errors import InputError
from ensemble_sim.core.layout import Layout, grid_positions
from ensemble_sim.core.operators.points import projection_of
from ensemble_sim.core.operators.projection import Projection
from ensemble_sim.model.messages import explained
from ensemble_sim.model.observation import Estimate, Observation
from ensemble_sim.model.protocols import Decoder
from ensemble_sim.model.training import Training
from ensemble_sim.recovery.base import DecoderSettings
from ensemble_sim.recovery.catalog import as_decoder


def reconstruct(
    samples: ArrayLike,
    projections: Projection | ArrayLike,
    *,
    shape: int | tuple[int, ...] | None = None,
    positions: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    decoder: Any = "auto",
    sensor_noise_variance: ArrayLike | None = None,
    channel_noise_variance: ArrayLike | None = None,
    training: ArrayLike | Training | None = None,
) -> Estimate:
    """Recover a field from `samples = projections @ readings + noise`.

    Say where the nodes are with one of `shape` (a line or a grid, row-major), `mask` (a boolean
    grid, True at a node) or `positions` (nodes × dimensions); with none they form a line.
    `decoder` is a kind, a table of settings or a function of an Observation. Noise variances
    that are left out are learned. `training` is snapshots × nodes, for the trained decoders.
    The estimate's `field` has one value a node.
    """
    operator = as_projection(projections)
    slots, nodes = operator.shape
    received = np.squeeze(_finite("samples", samples))
    if received.ndim > 1 or received.size != slots:
        raise InputError(
            f"samples has shape {np.shape(samples)}, but the projections have {slots} rows; "
            "give one sample a row"
        )
    history = _training(training, nodes)
    observation = Observation(
        centered=received.reshape(slots),
        projections=operator,
        layout=_layout(nodes, shape, positions, mask),
        offset=np.zeros(nodes),
        sensor_noise_variance=_variance("sensor_noise_variance", sensor_noise_variance, nodes),
        channel_noise_variance=_variance("channel_noise_variance", channel_noise_variance, slots),
        training=history,
    )
    return decode(chosen_decoder(decoder), observation)


def chosen_decoder(choice: Any) -> Decoder:
    """The decoder that a caller names, or a clear error."""
    try:
        with explained("decoder"):
            return as_decoder(choice)
    except ValueError as error:
        raise InputError(str(error)) from None


def decode(decoder: Decoder, observation: Observation) -> Estimate:
    """Run any decoder, and hold it to one finite value a node."""
    if isinstance(decoder, DecoderSettings):
        observation = observation.with_unit_samples()
    answer = decoder(observation)
    estimate = answer if isinstance(answer, Estimate) else Estimate(answer)
    field = _finite("the decoder's estimate", estimate.field).ravel()
    if field.size != observation.layout.nodes:
        raise InputError(
            f"the decoder returned {field.size} values for {observation.layout.nodes} nodes"
        )
    return Estimate(**{**vars(estimate), "field": field})


def as_projection(matrix: Any) -> Projection:
    """A user's matrix or operator as a projection."""
    if isinstance(matrix, Projection):
        return matrix
    if isinstance(matrix, LinearOperator):
        matrix = (matrix.T @ np.eye(matrix.shape[0])).T
    dense = _finite("projections", matrix.toarray() if hasattr(matrix, "toarray") else matrix)
    if dense.ndim != 2 or dense.size == 0:
        raise InputError(f"projections must be a slots × nodes matrix, not of shape {dense.shape}")
    return projection_of(dense)


def _finite(name: str, values: Any) -> Array:
    if isinstance(values, list | tuple):  # whose rows may be masked arrays
        values = np.ma.asarray(values)
    array = np.asarray(values)
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name} must be an array of real numbers, not of {array.dtype}")
    if not (finite := np.isfinite(array)).all() or np.ma.is_masked(values):
        bad = np.flatnonzero(~finite | np.ma.getmaskarray(values))
        raise InputError(
            f"{name} holds {len(bad)} NaN, infinite or masked values, the first at index {bad[0]}"
        )
    return array.astype(np.float64, copy=False)


def _variance(name: str, value: ArrayLike | None, count: int) -> float | Array | None:
    if value is None:
        return None
    variance = _finite(name, value)
    if variance.shape not in ((), (count,)) or (variance < 0).any():
        raise InputError(f"{name} must be one number or {count} of them, none below zero")
    return variance if variance.ndim else float(variance)


def _training(snapshots: ArrayLike | Training | None, nodes: int) -> Training | None:
    if snapshots is None:
        return None
    if not isinstance(snapshots, Training):
        values = np.atleast_2d(with_gaps(snapshots))
        snapshots = Training.of(values.reshape(len(values), -1))
    if snapshots.nodes != nodes:
        raise InputError(f"training must be snapshots × {nodes} nodes, not × {snapshots.nodes}")
    return snapshots


def _layout(nodes: int, shape: Any, positions: ArrayLike | None, mask: ArrayLike | None) -> Layout:
    if sum(given is not None for given in (shape, positions, mask)) > 1:
        raise InputError("give only one of shape, positions and mask")
    if positions is not None:
        places = _finite("positions", positions)
        if places.ndim not in (1, 2) or len(places) != nodes:
            raise InputError(f"positions has shape {places.shape}; give {nodes} rows, one a node")
        return Layout(places.reshape(nodes, -1))
    if mask is not None:
        present: Array = np.ma.asarray(mask, dtype=bool).filled(False)
        cells = np.flatnonzero(present)
        if present.ndim != 2 or len(cells) != nodes:
            raise InputError(f"mask must be a 2-D grid with {nodes} True cells, not {len(cells)}")
        return Layout(grid_positions(present.shape)[cells], present.shape, cells)
    sides = tuple(np.atleast_1d(nodes if shape is None else shape).tolist())
    if len(sides) > 2 or not all(isinstance(side, int) and side > 0 for side in sides):
        raise InputError(f"shape must be (nodes,) or (rows, columns), not {shape}")
    if math.prod(sides) != nodes:
        raise InputError(
            f"shape {sides} holds {math.prod(sides)} nodes, but the projections have {nodes}"
        )
    return _grid(sides)


@functools.lru_cache(maxsize=1)
def _grid(sides: tuple[int, ...]) -> Layout:
    return Layout(grid_positions(sides), sides)
