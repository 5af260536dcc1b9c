"""The eigenvalues of a field's covariance at the nodes."""

import itertools
import math
from typing import NamedTuple

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.fields.placement import Site, grid_shape
from ensemble_sim.fields.synthetic.gaussian import Gaussian
from ensemble_sim.fields.synthetic.matern import correlation, correlation_matrix
from ensemble_sim.learning.priors.gaussian import gaussian_prior
from ensemble_sim.model.scene import Deployment
from ensemble_sim.model.streams import Streams
from ensemble_sim.model.training import Training
from ensemble_sim.study.cases import Case

# Up to this many nodes the eigenvalues are exact, and take seconds at most. Beyond, they are those
# of so many nodes over the same area, scaled up to all of them (Nyström's method).
_EXACT_NODES = 4096


class FieldSpectrum(NamedTuple):
    """`eigenvalues` descend, and are in the field's units squared."""

    eigenvalues: Array
    is_exact: bool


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
    if shape and (deployment.is_full_grid or nodes > _EXACT_NODES):
        if nodes > _EXACT_NODES:
            shape = grid_shape(_EXACT_NODES, shape[1] / shape[0])
        values = _on_grid(field, shape, site.extent[::-1])
    else:
        some = Streams(0).generator("limits").permutation(nodes)[:_EXACT_NODES]
        matrix = correlation_matrix(deployment.positions[some], field.length, field.smoothness)
        values = np.linalg.eigvalsh(matrix)
    values = np.sort(values)[::-1] * (field.std**2 * nodes / values.sum())
    return FieldSpectrum(values, nodes <= _EXACT_NODES and not site.varies)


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
