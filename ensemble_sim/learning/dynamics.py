"""How the leading principal components move in time, and the weights that track them best."""

from dataclasses import dataclass

import numpy as np
import scipy.linalg

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.gaussians import Covariance, eigenpairs, whitener
from ensemble_sim.learning.budget import water_filling
from ensemble_sim.learning.gaussian import gaussian_prior
from ensemble_sim.model.training import Training

MODES = 150
_LAGGED = 40  # leading modes whose value two rounds back also counts
_FOLDS = 5
_PENALTIES = np.geomspace(1e-4, 1e2, 13)
_FEWEST_SNAPSHOTS = 10
_LARGEST_POLE = 0.999
_PASSES = 8  # over a cycle of weight sets
_TOWARD_DIAGONAL = 0.6  # how far the innovations' covariance is shrunk


@dataclass(frozen=True, eq=False)
class Dynamics:
    """field = mean + state[:modes] @ loadings + a draw from `background`, made anew each round.

    The state holds the modes, each of unit variance, and then the leading ones a round earlier.
    modes ← transition @ state + a draw from `innovation`. `start` is the state's covariance
    before any sample.
    """

    mean: Array
    loadings: Array
    background: Covariance
    transition: Array
    innovation: Array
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
        later[: self.modes, : self.modes] += self.innovation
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
    background = Covariance(prior.loadings[modes:], prior.residual)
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
    innovation = misses.T @ misses / len(misses)
    innovation += _TOWARD_DIAGONAL * (np.diag(np.diag(innovation)) - innovation)
    start = states.T @ states / len(series)
    return Dynamics(prior.mean, loadings, background, _stable(transition), innovation, start)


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


def tracking_weights(
    training: Training,
    slots: int,
    sets: int,
    reading_mean_square: Array,
    sensor_noise_variance: float,
    snr: float,
) -> Array:
    """Weights for a Kalman filter, sets × rows × nodes; round t uses set t % sets.

    There are `slots` rows, or as many as the data's rank. Each set measures what the filter is
    least sure of in its round, and what will matter longest. The filter's covariance does not
    depend on the readings, so nodes download the sets once. Rows radiate Σ w²·D = 1 on average,
    shared by water-filling; `snr` is total power over noise power.
    """
    key = ("cycle", slots, sets, reading_mean_square.tobytes(), sensor_noise_variance, snr)
    return training.remember(
        key,
        lambda: _Design(training, slots, reading_mean_square, sensor_noise_variance, snr).cycle(
            sets
        ),
    )


class _Design:
    """Weights as mixes of the tracked components and of enough others to fill the slots."""

    def __init__(
        self, training: Training, slots: int, costs: Array, sensor_noise: float, snr: float
    ) -> None:
        prior, self.dynamics = gaussian_prior(training), learned_dynamics(training)
        modes = self.dynamics.modes
        self.basis = basis = prior.components[: modes + slots]
        self.slots, self.hiss = min(slots, len(basis)), 1 / snr
        self.sizes = np.linalg.norm(self.dynamics.loadings, axis=1)
        self.energy = (basis * costs) @ basis.T
        # What the filter cannot predict: the untracked part of the field, sensor noise and gaps.
        self.fresh = self.dynamics.background.times(basis) @ basis.T
        rates = prior.gap_rates
        noise = sensor_noise + costs * rates / np.maximum(1 - rates, 1e-3)
        self.noise = self.fresh + (basis * noise) @ basis.T
        self.noise += 1e-10 * np.trace(self.noise) * np.eye(len(basis))

    def cycle(self, sets: int) -> Array:
        """Alternate a pass forward, which picks each set, with one back, which prices errors."""
        dynamics, modes = self.dynamics, self.dynamics.modes
        if not self.slots:
            return np.zeros((sets, 0, self.basis.shape[1]))
        now = np.diag(np.pad(self.sizes**2, (0, len(dynamics.start) - modes)))
        step = dynamics.advance(np.eye(len(now)))
        prices, covariance = [now] * sets, dynamics.start
        for _ in range(_PASSES):
            mixes, carries = [], []
            for price in prices:
                mixes.append(self._best_mixes(covariance, price))
                seen = self._seen(mixes[-1])
                gain, covariance = correct(covariance, seen)
                carries.append(step - gain @ (seen @ step[:modes]))
                covariance = dynamics.predict(covariance)
            for index in reversed(range(sets)):
                after = (index + 1) % sets
                prices[index] = now + carries[after].T @ prices[after] @ carries[after]
        return np.array(mixes) @ self.basis

    def _best_mixes(self, covariance: Array, price: Array) -> Array:
        """The rows that most lower trace(price · covariance), and the untracked error."""
        modes = len(self.sizes)
        crossed = covariance[:modes] * self.sizes[:, None]
        variance, worth = self.noise.copy(), self.fresh @ self.fresh
        variance[:modes, :modes] += crossed[:, :modes] * self.sizes
        worth[:modes, :modes] += crossed @ price @ crossed.T
        vectors = scipy.linalg.eigh(worth, variance + self.hiss * self.energy)[1]
        mixes = vectors.T[::-1][: self.slots]
        mixes = mixes / np.sqrt(_each(mixes, self.energy))[:, None]
        if not self.hiss:
            return mixes
        shares = water_filling(_each(mixes, worth).clip(0), _each(mixes, variance), self.hiss)
        return mixes * np.sqrt(shares)[:, None]

    def _seen(self, mixes: Array) -> Array:
        """How the modes show in these rows' samples, once their noise is white."""
        noise = mixes @ self.noise @ mixes.T + self.hiss * np.eye(len(mixes))
        return whitener(noise) @ (mixes[:, : len(self.sizes)] * self.sizes)


def _each(rows: Array, form: Array) -> Array:
    return np.einsum("ij,ij->i", rows @ form, rows)
