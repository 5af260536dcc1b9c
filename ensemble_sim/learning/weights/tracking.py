"""Cycles of weight sets that serve a Kalman filter best.

This is periodic sensor scheduling with free weights. A pass forward in time runs the filter's
covariance and gives each round the rows that lower a priced error most, which is a generalized
eigenproblem. A pass backward then prices each round's error by how long it will last.
"""

from collections.abc import Iterator

import numpy as np
import scipy.linalg

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.gaussians import whitener
from ensemble_sim.learning.priors.dynamics import learned_dynamics
from ensemble_sim.learning.priors.gaussian import gaussian_prior
from ensemble_sim.learning.weights.budget import water_filling
from ensemble_sim.model.training import Training

# The passes over a cycle design about this many sets in all. More take longer and gain little,
# since a long cycle brings the filter to its steady state in a single pass.
_DESIGNED_SETS = 32
_FEWEST_PASSES, _MOST_PASSES = 2, 8
# A cycle is judged on a trial of this many rounds. Fewer favor a quick start.
_TRIAL_ROUNDS = 300
_SETTLING_ROUNDS = 24  # After these, each turn of the cycle is taken to repeat the one before.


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
        lambda: _CycleDesign(
            training, slots, reading_mean_square, sensor_noise_variance, snr
        ).cycle(sets),
    )


class _CycleDesign:
    """Weights as mixes of the tracked modes and of enough other components to fill the slots."""

    def __init__(
        self, training: Training, slots: int, costs: Array, sensor_noise: float | Array, snr: float
    ) -> None:
        prior, self.dynamics = gaussian_prior(training), learned_dynamics(training)
        modes = self.dynamics.modes
        self.basis = basis = np.vstack([self.dynamics.basis, prior.components[modes:][:slots]])
        self.slots, self.channel_noise = min(slots, len(prior.components)), 1 / snr
        self.energy = (basis * costs) @ basis.T
        # What the filter cannot predict: the untracked part of the field, sensor noise and gaps.
        untracked = self.dynamics.background.times(basis) @ basis.T
        self.untracked_worth = untracked @ untracked
        rates = prior.gap_rates
        noise = sensor_noise + costs * rates / np.maximum(1 - rates, 1e-3)
        self.noise = untracked + (basis * noise) @ basis.T
        self.noise += 1e-10 * np.trace(self.dynamics.start) * np.eye(len(basis))

    def cycle(self, sets: int) -> Array:
        """The best cycle of several passes, as sets × rows × nodes.

        Passes need not improve. On a slow field each turns to the directions that the last one
        left out, which a repeated cycle cannot do. So each is judged as it will really be used.
        """
        if not self.slots:
            return np.zeros((sets, 0, self.basis.shape[1]))
        return min(self._passes(sets), key=self._error) @ self.basis

    def _passes(self, sets: int) -> Iterator[Array]:
        transition, modes = self.dynamics.transition, self.dynamics.modes
        present = np.diag((np.arange(len(transition)) < modes).astype(float))
        prices, covariance = [present] * sets, self.dynamics.start
        for _ in range(np.clip(_DESIGNED_SETS // sets, _FEWEST_PASSES, _MOST_PASSES)):
            cycle, corrections = [], []
            for price in prices:
                cycle.append(self._best_mixes(covariance, price))
                white, gain = self._measure(covariance, cycle[-1])
                corrections.append((gain, white[:, :modes] @ transition[:modes]))
                covariance = self._predict(covariance - gain.T @ gain)
            yield np.array(cycle)
            for index in reversed(range(sets)):
                after = (index + 1) % sets
                gain, seen = corrections[after]
                carried = transition - gain.T @ seen  # takes one round's error to the next round's
                prices[index] = present + carried.T @ prices[after] @ carried

    def _error(self, cycle: Array) -> float:
        """The filter's squared error over a trial, less the part that no cycle changes."""
        covariance, modes, errors = self.dynamics.start, self.dynamics.modes, []
        for index in range(_SETTLING_ROUNDS + len(cycle)):
            white, gain = self._measure(covariance, cycle[index % len(cycle)])
            covariance = covariance - gain.T @ gain
            untracked = _each(white, self.untracked_worth).sum()
            errors.append(np.trace(covariance[:modes, :modes]) - untracked)
            covariance = self._predict(covariance)
        settled = np.mean(errors[_SETTLING_ROUNDS:])
        return float(np.sum(errors) + settled * (_TRIAL_ROUNDS - len(errors)))

    def _best_mixes(self, covariance: Array, price: Array) -> Array:
        """The rows that most lower trace(price · covariance), and the untracked error."""
        modes, size = self.dynamics.modes, len(self.basis)
        variance, worth = self.noise.copy(), self.untracked_worth.copy()
        variance[:modes, :modes] += covariance[:modes, :modes]
        worth[:modes, :modes] += covariance[:modes] @ price @ covariance[:, :modes]
        vectors = scipy.linalg.eigh(
            worth,
            variance + self.channel_noise * self.energy,
            subset_by_index=(size - self.slots, size - 1),
        )[1]
        mixes = vectors.T[::-1]
        mixes = mixes / np.sqrt(_each(mixes, self.energy))[:, None]
        if not self.channel_noise:
            return mixes
        explained = _each(mixes, worth).clip(0)
        shares = water_filling(explained, _each(mixes, variance), self.channel_noise)
        return mixes * np.sqrt(shares)[:, None]

    def _measure(self, covariance: Array, mixes: Array) -> tuple[Array, Array]:
        """The mixes whose innovations are white, and the state's covariance with those."""
        modes = self.dynamics.modes
        crossed = mixes[:, :modes] @ covariance[:modes]
        noise = mixes @ self.noise @ mixes.T + self.channel_noise * np.eye(len(mixes))
        whiten = whitener(crossed[:, :modes] @ mixes[:, :modes].T + noise)
        return whiten @ mixes, whiten @ crossed

    def _predict(self, covariance: Array) -> Array:
        transition = self.dynamics.transition
        later = transition @ covariance @ transition.T + self.dynamics.process_noise
        return (later + later.T) / 2


def _each(rows: Array, form: Array) -> Array:
    return np.einsum("ij,ij->i", rows @ form, rows)
