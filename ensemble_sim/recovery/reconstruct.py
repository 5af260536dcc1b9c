"""Decoding samples that come from anywhere, and the checks on every decoder's answer."""

import functools
import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import issparse

from ensemble_sim.core.arrays import Array, with_gaps
from ensemble_sim.core.errors import InputError
from ensemble_sim.core.layout import Layout, grid_positions
from ensemble_sim.core.operators.foreign import Foreign
from ensemble_sim.core.operators.points import projection_of
from ensemble_sim.core.operators.projection import Projection
from ensemble_sim.model.messages import explained
from ensemble_sim.model.observation import Estimate, Observation
from ensemble_sim.model.protocols import Decoder
from ensemble_sim.model.training import Training
from ensemble_sim.recovery.base import DecoderSettings
from ensemble_sim.recovery.catalog import as_decoder

_MOST_ENTRIES = 2**25  # an operator is written out as a matrix up to this size, which is 256 MB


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
    """Recover a field from `samples = projections @ readings + noise`, without the simulator.

    Parameters
    ----------
    samples : array_like of shape (slots,)
        One sample for each row of `projections`, in the field's units.
    projections : Projection, array_like or LinearOperator, of shape (slots, nodes)
        The measurement matrix. It may be sparse, or any real SciPy or PyLops operator that has an
        adjoint. Those are written out if they are small, and else used through their products.
    shape : int or (rows, columns), optional
        The line or grid that the nodes fill, in row-major order. Give at most one of `shape`,
        `positions` and `mask`. With none of them, the nodes form a line.
    positions : array_like of shape (nodes, dimensions), optional
        Where scattered nodes are, in any one unit of length.
    mask : boolean array_like of shape (rows, columns), optional
        A grid that is True where there is a node. Nodes are numbered in row-major order.
    decoder : str, dict or callable, default "auto"
        A decoder's kind, a table such as ``{"kind": "amp", "basis": "haar"}``, or a function of an
        `Observation`.
    sensor_noise_variance : float or array_like of shape (nodes,), optional
        The variance of the noise on each reading, in the field's units squared. If it is left out,
        the decoder estimates it.
    channel_noise_variance : float or array_like of shape (slots,), optional
        The same for the noise that is added to each sample.
    training : array_like of shape (snapshots, nodes), or Training, optional
        Earlier snapshots for the trained decoders, with NaN for gaps. Pass a `Training` to fit
        them only once for many calls.

    Returns
    -------
    Estimate
        Its `field` has shape (nodes,), even for a grid.

    Raises
    ------
    InputError
        If the shapes do not agree, a value is not finite, or the decoder cannot use this input.

    Notes
    -----
    Without training, sensor noise that you leave out is taken to be the white floor under the
    field's spectrum. At most 15% of the readings' variance counts as such, or 60% if the rest of
    the field is level. Message passing works in float32, with the scale and the mean taken out, so
    a recoverable field comes back to about six digits. If every row sums to zero, the field's mean
    is not measured.

    A dense matrix is factored, in time proportional to slots² × nodes. It may have 2²⁹ entries, and
    slots × nodes × the smaller of the two may be 2⁴². Chips, `Points`, `BasisRows` and a `Stack` of
    them have no such limit.

    With training, "auto" validates with the matrix that you give it. If you learned that matrix
    from the same snapshots, name the decoder.

    Examples
    --------
    Four level stretches are recovered from a quarter as many samples as nodes.

    >>> import ensemble_sim as es
    >>> readings = np.repeat([0.0, 4.0, -1.0, 2.0], 64)
    >>> projections = es.Rademacher(seed=7, nodes=256, slots=64)
    >>> estimate = es.reconstruct(projections @ readings, projections, decoder="amp")
    >>> np.allclose(estimate.field, readings, atol=0.01)
    True
    """
    observation = observation_of(
        samples,
        as_projection(projections),
        sensor_noise_variance,
        channel_noise_variance,
        training,
        shape=shape,
        positions=positions,
        mask=mask,
    )
    return decode(chosen_decoder(decoder), observation)


def observation_of(
    samples: ArrayLike,
    operator: Projection,
    sensor_noise_variance: ArrayLike | None,
    channel_noise_variance: ArrayLike | None,
    training: ArrayLike | Training | None,
    layout: Layout | None = None,
    **where: Any,
) -> Observation:
    """A user's arguments, checked. With no `layout`, `where` has a shape, positions and a mask."""
    slots, nodes = operator.shape
    received = np.squeeze(_finite("samples", samples))
    if received.ndim > 1 or received.size != slots:
        raise InputError(
            f"samples has shape {np.shape(samples)}, but the projections have {slots} rows; "
            "give one sample a row"
        )
    history = _training(training, nodes)
    return Observation(
        centered=received.reshape(slots),
        projections=operator,
        layout=layout or _layout(nodes, **where),
        offset=np.zeros(nodes),
        sensor_noise_variance=_variance("sensor_noise_variance", sensor_noise_variance, nodes),
        channel_noise_variance=_variance("channel_noise_variance", channel_noise_variance, slots),
        training=history,
    )


def chosen_decoder(choice: Any) -> Decoder:
    """The decoder for a kind, a table or a function. Raises InputError if there is none."""
    try:
        with explained("decoder"):
            return as_decoder(choice)
    except ValueError as error:
        raise InputError(str(error)) from None


def decode(decoder: Decoder, observation: Observation) -> Estimate:
    """Run a decoder, and check that it returns one finite value for each node."""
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
    if issparse(matrix) or hasattr(matrix, "matvec"):
        operator = Foreign(matrix)
        if math.prod(operator.shape) > _MOST_ENTRIES:
            return operator
        matrix = matrix.toarray() if issparse(matrix) else operator.toarray()
    dense = _finite("projections", matrix)
    if dense.ndim != 2 or dense.size == 0:
        raise InputError(f"projections must be a slots × nodes matrix, not of shape {dense.shape}")
    return projection_of(dense)


def _finite(name: str, values: Any) -> Array:
    if isinstance(values, list | tuple):  # np.asarray would drop the masks of its rows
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


# Repeated calls on one large grid would otherwise build its positions each time.
@functools.lru_cache(maxsize=1)
def _grid(sides: tuple[int, ...]) -> Layout:
    return Layout(grid_positions(sides), sides)
