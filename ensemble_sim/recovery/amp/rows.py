"""Any projection as rows that the iterations can use: orthonormal ones, or ones of unit length.

Rows are made orthonormal by their structure where they have any, and else by a singular value
decomposition, as in VAMP (Rangan, Schniter and Fletcher, 2019).
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.errors import InputError
from ensemble_sim.core.operators.projection import Projection
from ensemble_sim.core.operators.walsh import Walsh
from ensemble_sim.model.noise import Noise, Variance, one_if_alike
from ensemble_sim.recovery.sampled_nodes import distinct_rows

_LEAST_NOISE = 1e-12  # what rounding adds to samples of about unit variance
_LOW_NOISE = 1e-3  # slots whose noise variances differ by less than this count as equally good
_SPARE_SLOTS = 8  # slots beyond the rank that suffice to measure the channel noise
# Factoring more entries would take gigabytes, and more multiplications would take minutes.
_MOST_ENTRIES, _MOST_WORK = 2**29, 2**42
_GRAM_CONDITION = 1e9  # past this the Gram matrix has lost the weak directions


@dataclass(frozen=True, eq=False)
class Rows:
    """samples = forward(readings, padded with zeros to `size`) + noise, all in float32.

    `noise` is the variance of every sample, or of each. Unless `noise_is_known`, it is right only
    up to a common factor.
    """

    forward: Callable[[Array], Array]
    backward: Callable[[Array], Array]
    samples: Array
    size: int
    noise: Variance
    orthonormal: bool = True
    noise_is_known: bool = True


def as_rows(projections: Projection, samples: Array, noise: Noise, factor: bool) -> Rows:
    """With `factor`, even Rademacher rows are made orthonormal: slower, but exact at any size."""
    if isinstance(projections, Walsh):
        return _walsh_rows(projections, samples, noise)
    if projections.has_independent_entries and not factor:
        return Rows(
            projections.forward,
            projections.backward,
            samples.astype(np.float32),
            projections.nodes,
            noise.by_slot,
            orthonormal=False,
        )
    if (distinct := distinct_rows(projections, samples, noise.by_slot)) is not None:
        rows, merged, variances = distinct
        return Rows(
            rows.forward,
            rows.backward,
            merged.astype(np.float32),
            rows.nodes,
            one_if_alike(variances),
        )
    return _singular_rows(projections, samples, noise)


def lacks_structure(projections: Projection) -> bool:
    """Whether products are all that is known of these rows, as with a stack."""
    known = (projections.sampled_nodes, projections.basis_functions, projections.matrix)
    return not projections.chip_size and all(structure is None for structure in known)


def unit_rows(projections: Projection, samples: Array, noise: Noise) -> Rows:
    """The rows scaled to unit length, and otherwise as they are, so that nothing is factored."""
    squares = np.broadcast_to(projections.row_variance(np.ones(projections.nodes)), len(samples))
    scales = np.divide(1, np.sqrt(squares), out=np.zeros(len(samples)), where=squares > 0)
    factors = scales.astype(np.float32)
    return Rows(
        lambda values: projections.forward(values) * factors,
        lambda residual: projections.backward(residual * factors),
        (samples * scales).astype(np.float32),
        projections.nodes,
        noise.by_slot * scales**2,
        orthonormal=False,
    )


def _check_factorable(slots: int, nodes: int) -> None:
    """Raise InputError if a matrix is too large to decode blindly."""
    if slots * nodes > _MOST_ENTRIES or slots * nodes * min(slots, nodes) > _MOST_WORK:
        raise InputError(
            f"a matrix of {slots:,} slots × {nodes:,} nodes is too large to factor; use fewer "
            "slots, or chips, Points, BasisRows or a Stack of them, which need no factoring"
        )


def _walsh_rows(chips: Walsh, samples: Array, noise: Noise) -> Rows:
    size, start, variance = chips.size, 0, noise.by_slot
    if chips.slots > size:
        variances = np.broadcast_to(variance, chips.slots)
        # Least squares is safe only where the good slots alone determine every node.
        ranked = np.sort(variances)[: 2 * chips.nodes]
        if ranked[-1] <= 30 * ranked[len(ranked) // 10] + _LOW_NOISE:
            weights = 1 / np.maximum(variances, ranked[-1] / 4 + _LEAST_NOISE)
            chips, samples, variance = _merged_blocks(chips, samples, weights, noise.slot_is_known)
        else:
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


def _merged_blocks(
    chips: Walsh, samples: Array, weights: Array, noise_is_known: bool
) -> tuple[Walsh, Array, float]:
    """Several blocks of slots as a single, less noisy one, by weighted least squares."""
    from scipy.sparse.linalg import LinearOperator, cg

    normal = LinearOperator(
        (chips.nodes, chips.nodes),
        lambda x: chips.backward(weights * chips.forward(x)),
        dtype=float,
    )
    readings = cg(normal, chips.backward(weights * samples), rtol=1e-9, maxiter=100)[0]
    spare, typical = chips.slots - chips.nodes, 1 / weights.mean()
    if not noise_is_known and spare >= _SPARE_SLOTS:
        typical = np.square(samples - chips.forward(readings)).sum() / spare
    block = Walsh(chips.seed, chips.nodes, chips.size)
    return block, block.forward(readings), float(typical) * chips.size / chips.slots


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
    if typical is None and spare >= _SPARE_SLOTS:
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
