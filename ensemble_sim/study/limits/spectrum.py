"""The eigenvalues of a field's covariance at the nodes."""

import itertools
import math
from typing import NamedTuple

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.fields.placement import Site, grid_shape
from ensemble_sim.fields.synthetic.gaussian import Gaussian
from ensemble_sim.fields.synthetic.matern import (
    correlation,
    correlation_matrix,
    lattice_spectrum,
)
from ensemble_sim.learning.priors.gaussian import gaussian_prior
from ensemble_sim.model.scene import Deployment
from ensemble_sim.model.streams import Streams
from ensemble_sim.model.training import Training
from ensemble_sim.study.cases import Case

# Up to this many nodes the eigenvalues are exact, and take seconds at most. Beyond, they start from
# those of so many nodes over the same area, scaled up to all of them (Nyström's method).
_EXACT_NODES = 4096
# So many of those stand for a denser network's. The later ones belong to waves that are too short
# for the sparser nodes.
_RESOLVED = _EXACT_NODES // 16
# On 65 grids and fields, waves gave the limits to about a tenth within this factor. Beyond it, as
# on a grid of one row, they could be several times too high.
_MOST_EDGE_FACTOR = 2.0


class FieldSpectrum(NamedTuple):
    """`eigenvalues` descend, and are in the field's units squared.

    With more than `most_slots`, a limit would rest on eigenvalues that are not known.
    """

    eigenvalues: Array
    is_exact: bool
    most_slots: float = math.inf


def deployment_of(case: Case, trial: int) -> Deployment:
    scenario = case.scenario
    if isinstance(field := scenario.field, Gaussian):  # which then need not be drawn
        return field.site(scenario.network).deploy(Streams(scenario.seed, trial))
    return case.scene(trial).deployment


def is_placed_anew(case: Case) -> bool:
    if isinstance(field := case.scenario.field, Gaussian):
        return field.site(case.scenario.network).varies
    return not case.outline.shares_training


def spectrum_of(case: Case, trial: int) -> FieldSpectrum:
    if isinstance(field := case.scenario.field, Gaussian):
        return _of_gaussian(field, field.site(case.scenario.network), deployment_of(case, trial))
    training = case.scene(trial).known.training
    assert training
    return _of_training(training)


def _of_gaussian(field: Gaussian, site: Site, deployment: Deployment) -> FieldSpectrum:
    nodes, shape = deployment.nodes, deployment.shape
    if shape and nodes > _EXACT_NODES:
        width, height = site.extent
        height *= nodes / math.prod(shape)  # a short last row leaves some of the area empty
        values = _on_large_grid(field, shape, (height, width))[:nodes]
    elif shape and deployment.is_full_grid:
        values = _on_grid(field, shape, site.extent[::-1])
    else:
        some = Streams(0).generator("limits").permutation(nodes)[:_EXACT_NODES]
        matrix = correlation_matrix(deployment.positions[some], field.length, field.smoothness)
        values = np.linalg.eigvalsh(matrix)
    values = np.sort(values)[::-1] * (field.std**2 * nodes / values.sum())
    most_slots = _RESOLVED if len(values) < nodes else math.inf
    return FieldSpectrum(values, nodes <= _EXACT_NODES and not site.varies, most_slots)


def _on_large_grid(field: Gaussian, shape: tuple[int, ...], sides: tuple[float, ...]) -> Array:
    """All eigenvalues, descending, or only a sparser grid's if the edges shape them too much.

    Far from the edges the eigenvectors are waves, with the spectral density as eigenvalues. The
    sparser grid shows by what factor the edges change the first ones. By Weyl's law, that factor's
    logarithm fades with the root of the index.
    """
    sparser = grid_shape(_EXACT_NODES, shape[1] / shape[0])
    values = np.sort(_on_grid(field, sparser, sides))[::-1][:_EXACT_NODES]
    waves, sparser_waves = (
        np.sort(lattice_spectrum(each, sides, field.length, field.smoothness))[::-1]
        for each in (shape, sparser)
    )
    with np.errstate(divide="ignore", invalid="ignore"):
        factors = values[:_RESOLVED] / sparser_waves[:_RESOLVED]
        # Single factors scatter, so the fading starts from the mean of their later half.
        last = factors[_RESOLVED // 2 :].mean()
    if not 1 / _MOST_EDGE_FACTOR <= last <= _MOST_EDGE_FACTOR:
        return values
    fading = np.sqrt(0.75 * _RESOLVED / np.arange(_RESOLVED, len(waves)))
    return waves * np.append(factors, last**fading)


def _on_grid(field: Gaussian, shape: tuple[int, ...], sides: tuple[float, ...]) -> Array:
    """Each eigenvector is even or odd along each axis, which splits the problem into four.

    A middle row or column is its own mirror image. It adds a zero to each odd problem.
    """
    steps = [np.arange(count) * (side / count) for count, side in zip(shape, sides, strict=True)]
    table = correlation(np.add.outer(steps[0] ** 2, steps[1] ** 2), field.length, field.smoothness)
    values = []
    for signs in itertools.product((1, -1), repeat=2):
        folded = _folded(_folded(table, signs[0]).transpose(2, 0, 1), signs[1])
        size = math.isqrt(folded.size)
        values.append(np.linalg.eigvalsh(folded.transpose(0, 2, 1, 3).reshape(size, size)))
    return np.concatenate(values)


def _folded(table: Array, sign: int) -> Array:
    """Replace the first axis, which counts steps apart, by two for places in half a grid."""
    half = np.arange((len(table) + 1) // 2)
    folded = table[abs(half[:, None] - half)] + sign * table[len(table) - 1 - half[:, None] - half]
    if len(table) % 2:
        folded[-1] *= math.sqrt(0.5)
        folded[:, -1] *= math.sqrt(0.5)
    return folded


def _of_training(training: Training) -> FieldSpectrum:
    """That of the training snapshots' own covariance, with any gaps filled in."""
    snapshots = training.snapshots
    if np.isnan(snapshots).any():
        snapshots = gaussian_prior(training).filled
    centered = snapshots - snapshots.mean(axis=0, dtype=float)
    gram = centered @ centered.T if training.count < training.nodes else centered.T @ centered
    return FieldSpectrum(np.linalg.eigvalsh(gram)[::-1] / (training.count - 1), False)
