"""Gaussian fields whose spectrum is a power law, as a prior that serves rows of any kind."""

from dataclasses import replace

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.bases.basis import Basis
from ensemble_sim.core.bases.named import make_basis
from ensemble_sim.core.layout import Layout
from ensemble_sim.model.observation import Estimate, Observation

# Coefficient j has a variance ∝ (j + corner)^−decay, for each (corner, decay) here. On a plane the
# decays 2 and 4 are Matérn's ν = 1 and 3, and the corner counts the patches that are independent.
_LAWS = np.array([(1, 0), (1, 1), (1, 2), (4, 2), (16, 2), (2, 4), (8, 4), (32, 4)], float)
_PROBES = 8  # random fields that measure a row's power, to within √(2/8) of itself


def frequency_basis(layout: Layout) -> Basis:
    """Cosines where the layout has them, and else wavelets."""
    return make_basis("dct" if layout.positions.shape[1] <= 2 else "haar", layout)


def power_laws(indices: Array) -> Array:
    """The variances of these coefficients (laws × indices), up to a factor. Law 0 is white."""
    return (indices + _LAWS[:, :1]) ** -_LAWS[:, 1:]


def row_powers(observation: Observation, spectrum: Array) -> Array:
    """Each row's mean power on fields whose coefficients have the variances `spectrum`."""
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (_PROBES, len(spectrum)))
    probes = frequency_basis(observation.layout).synthesize(signs * np.sqrt(spectrum))
    return np.mean([observation.projections.forward(probe) ** 2 for probe in probes], axis=0)


def fit_power_law(observation: Observation) -> Estimate:
    """The Wiener estimate under the law, and the size, that make the samples' powers likeliest."""
    rows, basis = observation.projections, frequency_basis(observation.layout)
    ones = rows.forward(np.ones(rows.nodes))
    level = float(ones @ observation.centered / (ones @ ones or 1.0))
    estimate = Estimate(observation.offset + level, chosen="power law")
    samples = observation.centered - level * ones
    if (scale := np.abs(samples).max()) <= 1e-13 * np.abs(observation.centered).max():
        return estimate
    samples, noise = samples / scale, observation.noise.by_sample(rows) / scale / scale

    spectra = power_laws(np.arange(rows.nodes).clip(1))
    powers = np.array([row_powers(observation, spectrum) for spectrum in spectra])
    sizes = np.outer(samples @ samples / powers.sum(axis=1), 2.0 ** np.arange(-12, 4))
    expected = sizes[..., np.newaxis] * powers[:, np.newaxis] + noise + 1e-30
    misfit = np.sum(np.log(expected) + samples**2 / expected, axis=-1)
    best = np.unravel_index(misfit.argmin(), misfit.shape)
    # The samples' covariance is solved by conjugate gradients, scaled to a unit diagonal.
    spectrum, scales = sizes[best] * spectra[best[0]], expected[best] ** -0.5

    def field_of(weights: Array) -> Array:
        return basis.synthesize(spectrum * basis.analyze(rows.backward(scales * weights)))

    covariance = LinearOperator(
        (rows.slots, rows.slots),
        lambda x: scales * rows.forward(field_of(x)) + (noise * scales**2 + 1e-4) * x,
        dtype=float,
    )
    weights = cg(covariance, scales * samples, rtol=1e-3, maxiter=100)[0]
    return replace(estimate, field=estimate.field + scale * field_of(weights))
