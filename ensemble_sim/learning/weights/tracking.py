"""Cycles of weights that serve a Kalman filter best."""

import numpy as np
import scipy.linalg

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.gaussians import whitener
from ensemble_sim.learning.priors.dynamics import correct, learned_dynamics
from ensemble_sim.learning.priors.gaussian import gaussian_prior
from ensemble_sim.learning.weights.budget import water_filling
from ensemble_sim.model.training import Training

_PASSES = 8  # over a cycle of weight sets


def tracking_weights(
    training: Training,
    slots: int,
    sets: int,
    reading_mean_square: Array,
    sensor_noise_variance: float | Array,
    snr: float,
) -> Array:
    """Weights for a Kalman filter, sets × rows × nodes; round t uses set t % sets.

    There are `slots` rows, or as many as the data's rank. Each set measures what the filter is
    least sure of in its round, and what will matter longest. The filter's covariance does not
    depend on the readings, so nodes download the sets once. Rows radiate Σ w²·D = 1 on average,
    shared by water-filling; `snr` is total power over noise power.
    """
    key = (
        "cycle",
        slots,
        sets,
        np.append(reading_mean_square, sensor_noise_variance).tobytes(),
        snr,
    )
    return training.remember(
        key,
        lambda: _Design(training, slots, reading_mean_square, sensor_noise_variance, snr).cycle(
            sets
        ),
    )


class _Design:
    """Weights as mixes of the tracked components and of enough others to fill the slots."""

    def __init__(
        self, training: Training, slots: int, costs: Array, sensor_noise: float | Array, snr: float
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
