"""How the leading principal components move in time, and the weights that track them best."""

from dataclasses import dataclass

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.gaussians import LowRankCovariance, eigenpairs
from ensemble_sim.learning.priors.gaussian import gaussian_prior
from ensemble_sim.model.training import Training

MODES = 150
_LAGGED = 40  # leading modes whose value two rounds back also counts
_FOLDS = 5
_PENALTIES = np.geomspace(1e-4, 1e2, 13)
_FEWEST_SNAPSHOTS = 10
_LARGEST_POLE = 0.999
_TOWARD_DIAGONAL = 0.6  # how far the innovations' covariance is shrunk


@dataclass(frozen=True, eq=False)
class Dynamics:
    """field = mean + state[:modes] @ loadings + a draw from `background`, made anew each round.

    The state holds the modes, each of unit variance, and then the leading ones a round earlier.
    modes ← transition @ state + a draw from `process_noise`. `start` is the state's covariance
    before any sample.
    """

    mean: Array
    loadings: Array
    background: LowRankCovariance
    transition: Array
    process_noise: Array
    start: Array

    @property
    def modes(self) -> int:
        return len(self.loadings)

    def advance(self, states: Array) -> Array:
        """The expected next state, of a vector or of each column."""
        return np.concatenate([self.transition @ states, states[: len(states) - self.modes]])

    def predict(self, covariance: Array) -> Array:
        """The state's covariance a round later."""
        later = self.advance(self.advance(covariance).T)
        later[: self.modes, : self.modes] += self.process_noise
        return (later + later.T) / 2


def correct(covariance: Array, seen: Array) -> tuple[Array, Array]:
    """The Kalman gain and the new covariance, given samples = seen @ state[:modes] + unit noise."""
    crossed = seen @ covariance[: seen.shape[1]]
    spread = crossed[:, : seen.shape[1]] @ seen.T + np.eye(len(seen))
    gain = np.linalg.solve(spread, crossed).T
    return gain, covariance - gain @ crossed


def learned_dynamics(training: Training, modes: int = MODES) -> Dynamics:
    """Fitted once. Snapshots that are not a series, or too few, give a state with no memory."""
    return training.remember(("dynamics", modes), lambda: _fit(training, modes))


def _fit(training: Training, most: int) -> Dynamics:
    prior = gaussian_prior(training)
    loadings = prior.loadings[:most]
    modes = len(loadings)
    background = LowRankCovariance(prior.loadings[modes:], prior.residual)
    if not (training.sequential and training.count >= _FEWEST_SNAPSHOTS and modes):
        still = np.zeros((modes, modes))
        return Dynamics(prior.mean, loadings, background, still, np.eye(modes), np.eye(modes))
    series = (prior.filled - prior.mean) @ prior.components[:modes].T
    sizes = series.std(axis=0)
    series /= sizes
    lagged = min(modes, _LAGGED)
    padded = np.pad(series, ((1, 1), (0, 0)))
    states = np.hstack([padded[1:], padded[:-1, :lagged]])
    transition, misses = _regress(states[1:-2], series[2:], np.r_[sizes, sizes[:lagged]])
    process_noise = misses.T @ misses / len(misses)
    process_noise += _TOWARD_DIAGONAL * (np.diag(np.diag(process_noise)) - process_noise)
    start = states.T @ states / len(series)
    return Dynamics(prior.mean, loadings, background, _stable(transition), process_noise, start)


def _regress(states: Array, following: Array, sizes: Array) -> tuple[Array, Array]:
    """The transition matrix, and its errors on held-out blocks of time.

    Each mode follows its own past freely. Its ties to the others are a ridge regression that
    trusts weak modes less, with a penalty that cross-validation picks for each octave of modes.
    """
    modes = following.shape[1]
    trust = sizes / sizes[0]

    def fitted(states: Array, following: Array) -> Array:
        own = np.zeros((modes, states.shape[1]))
        for mode in range(modes):
            past = slice(mode, None, modes)
            own[mode, past] = np.linalg.lstsq(states[:, past], following[:, mode])[0]
        inputs = states * trust
        energies, axes = eigenpairs(inputs.T @ inputs / len(inputs))
        ties = (following - states @ own.T).T @ inputs @ axes.T / len(inputs)
        return own + (ties / (energies + _PENALTIES[:, None, None])) @ axes * trust

    misses = np.empty((len(_PENALTIES), *following.shape))
    for block in np.array_split(np.arange(len(states)), _FOLDS):
        candidates = fitted(np.delete(states, block, axis=0), np.delete(following, block, axis=0))
        misses[:, block] = following[block] - states[block] @ candidates.transpose(0, 2, 1)
    octaves = np.log2(np.arange(modes) + 1).astype(int)
    errors = np.log(np.square(misses).sum(axis=1) + np.finfo(float).tiny)
    best = np.argmin([np.bincount(octaves, error) for error in errors], axis=0)[octaves]
    each = np.arange(modes)
    return fitted(states, following)[best, each], misses[best, :, each].T


def _stable(transition: Array) -> Array:
    """Scaled, if need be, so that a state which nobody samples dies away."""
    modes, size = transition.shape
    companion = np.vstack([transition, np.eye(size - modes, size)])
    shrink = _LARGEST_POLE / max(np.abs(np.linalg.eigvals(companion)).max(), _LARGEST_POLE)
    return transition * np.where(np.arange(size) < modes, shrink, shrink**2)
