"""Any projection as rows that the iterations can use: orthonormal ones, or ones of unit length.

Rows are made orthonormal by their structure where they have any, and else by a singular value
decomposition, as in VAMP (Rangan, Schniter and Fletcher, 2019).
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.errors import InputError
from ensemble_sim.core.operators.projection import Projection, Scaled
from ensemble_sim.core.operators.walsh import Walsh
from ensemble_sim.model.noise import Noise, Variance, one_if_alike
from ensemble_sim.recovery.sampled_nodes import SPARE_SLOTS
from ensemble_sim.recovery.slot_noise import squared_lengths

_LEAST_NOISE = 1e-12  # what rounding adds to samples of about unit variance
# Slots whose noise variances differ by less than this count as equally good. A round choice.
_LOW_NOISE = 1e-3
# Limits on the entries and the multiplications of factoring. Any operator is factored within the
# first, which takes about a second. A matrix is refused past the second: gigabytes, and minutes.
_QUICKLY_FACTORED, _FACTORED_AT_ALL = (2**25, 2**34), (2**29, 2**42)
# Chips are factored up to the first number of slots or nodes, or up to the second if the matrix is
# nearly square, and never past the third of entries. Only factored chips recover any field exactly
# from as many slots as nodes, and at these sizes that takes under a second.
_ALWAYS_FACTORED, _MOST_FACTORED, _MOST_FACTORED_ENTRIES = 64, 1536, 2**22
_GRAM_CONDITION = 1e9  # past this the Gram matrix has lost the weak directions


@dataclass(frozen=True, eq=False)
class Rows:
    """samples = forward(readings, padded with zeros to `size`) + noise, all in float32.

    `noise` is the variance of every sample, or of each. Unless `noise_is_known`, it is right only
    up to a common factor. Each reading is first multiplied by its entry of `gains`.
    """

    forward: Callable[[Array], Array]
    backward: Callable[[Array], Array]
    samples: Array
    size: int
    noise: Variance
    orthonormal: bool = True
    noise_is_known: bool = True
    gains: Array | float = 1.0


def as_rows(projections: Projection, samples: Array, noise: Noise) -> Rows:
    """Orthonormal rows wherever those come cheaply, since they are exact at any size."""
    slots, nodes = projections.shape
    if isinstance(projections, Walsh):
        return _walsh_rows(projections, samples, noise)
    if projections.sampled_nodes is not None or projections.basis_functions is not None:
        single = samples.astype(np.float32)
        return Rows(projections.forward, projections.backward, single, nodes, noise.by_slot)
    if projections.has_independent_entries:
        # Independent signs need many of them to average out, and near a square matrix they
        # approach an exact answer only slowly. Sensor noise makes that last stretch pointless.
        nearly_square = 0.7 * nodes < slots < 3 * nodes and not np.any(noise.by_node)
        factor = min(slots, nodes) <= (_MOST_FACTORED if nearly_square else _ALWAYS_FACTORED)
        factor &= slots * nodes <= _MOST_FACTORED_ENTRIES
    else:
        factor = projections.matrix is not None or _fits(slots, nodes, *_QUICKLY_FACTORED)
    return (_singular_rows if factor else _unit_rows)(projections, samples, noise)


def _unit_rows(projections: Projection, samples: Array, noise: Noise) -> Rows:
    """The rows scaled to unit length, and otherwise as they are."""
    squares = squared_lengths(projections)
    scales = np.divide(1, np.sqrt(squares), out=np.zeros(len(samples)), where=squares > 0)
    rows = projections if np.allclose(scales, 1) else Scaled(projections, by_slot=scales)
    single, variances = (
        (samples * scales).astype(np.float32),
        one_if_alike(noise.by_slot * scales**2),
    )
    return Rows(rows.forward, rows.backward, single, rows.nodes, variances, orthonormal=False)


def _fits(slots: int, nodes: int, entries: int, multiplications: int) -> bool:
    return slots * nodes <= entries and slots * nodes * min(slots, nodes) <= multiplications


def _check_factorable(slots: int, nodes: int) -> None:
    """Raise InputError if a matrix is too large to decode blindly."""
    if not _fits(slots, nodes, *_FACTORED_AT_ALL):
        raise InputError(
            f"a matrix of {slots:,} slots × {nodes:,} nodes is too large to factor; use fewer "
            "slots, or chips, Points, BasisRows or a Stack of them, which need no factoring"
        )


def _walsh_rows(chips: Walsh, samples: Array, noise: Noise) -> Rows:
    size, start, variance = chips.size, 0, noise.by_slot
    if chips.slots > size:
        # Blocks that were not undone beforehand differ widely in noise, so the best one serves.
        variances = np.broadcast_to(variance, chips.slots)
        worths = np.add.reduceat(1 / (variances + _LOW_NOISE), np.arange(0, chips.slots, size))
        start = size * int(worths.argmax())
        samples, variance = samples[start : start + size], variances[start : start + size]

    stop, share = start + len(samples), chips.nodes / size
    padded = Walsh(chips.seed, size, stop)
    return Rows(
        lambda values: padded.forward(values, start),
        lambda residual: padded.backward(np.pad(residual, (start, 0)) if start else residual),
        (samples * share**0.5).astype(np.float32),
        size,
        # On orthogonal rows unknown channel noise looks like sensor noise, and is learned as that.
        variance * share,
    )


def _singular_rows(projections: Projection, samples: Array, noise: Noise) -> Rows:
    """The matrix's right singular vectors. A weak direction becomes a noisy row."""
    _check_factorable(*projections.shape)
    matrix, typical = projections.toarray(), noise.by_slot if noise.slot_is_known else None
    if isinstance(noise.by_slot, np.ndarray):
        weights = (noise.by_slot + _LEAST_NOISE) ** -0.5
        matrix, samples, typical = matrix * weights[:, None], samples * weights, 1.0
    elif typical == 0:
        # With no noise the rows' lengths mean nothing, and equal ones lose the least to rounding.
        lengths = np.linalg.norm(matrix, axis=1)
        lengths[lengths == 0] = 1
        matrix, samples = matrix / lengths[:, None], samples / lengths

    left, strengths, right = _thin_svd(matrix)
    along = samples @ left
    spare = np.count_nonzero(matrix.any(axis=1)) - len(strengths)
    if typical is None and spare >= SPARE_SLOTS:
        typical = float(np.square(samples - left @ along).sum()) / spare
    vectors = right.astype(np.float32)
    variances = (strengths.max() ** 2 if typical is None else typical) / strengths**2
    return Rows(
        lambda values: vectors @ values,
        lambda residual: residual @ vectors,
        (along / strengths).astype(np.float32),
        projections.nodes,
        0.0 if typical == 0 else variances,
        noise_is_known=typical is not None,
    )


def _thin_svd(matrix: Array) -> tuple[Array, Array, Array]:
    """U, s and Vᵀ without null directions; by the Gram matrix, the quicker way, where safe."""
    if len(matrix) > matrix.shape[1]:
        right, strengths, left = _thin_svd(matrix.T)
        return left.T, strengths, right.T
    peak = np.abs(matrix).max()
    matrix = matrix / peak
    squares, left = np.linalg.eigh(matrix @ matrix.T)
    if squares[0] * _GRAM_CONDITION > squares[-1]:
        strengths = np.sqrt(squares)
        return left, strengths * peak, (left / strengths).T @ matrix
    left, strengths, right = np.linalg.svd(matrix, full_matrices=False)
    kept = strengths > 1e-13 * strengths[0]
    return left[:, kept], strengths[kept] * peak, right[kept]
