"""Cycles of weight sets that serve a Kalman filter best.

This is periodic sensor scheduling with free weights. A pass forward in time runs the filter's
covariance and gives each round the rows that lower a priced error most, which is a generalized
eigenproblem. A pass backward then prices each round's error by how long it will last.
"""

from collections.abc import Iterator

import numpy as np
import scipy.linalg

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.gaussians import column_forms
from ensemble_sim.learning.priors.dynamics import kalman_gain, learned_dynamics
from ensemble_sim.learning.priors.gaussian import gaussian_prior
from ensemble_sim.learning.weights.budget import EnergyBudget, water_filling
from ensemble_sim.model.node_statistics import node_statistics
from ensemble_sim.model.training import Training

_LENGTHS = (2, 4, 8, 16, 32, 64)
# A doubled cycle doubles the download, so it must lower the expected error to this share.
# On the real data sets the true gain is up to several times the expected one.
_WORTHWHILE = 0.99
_PASSES = 3  # forward and back; eight do no better on the real data sets
# After so many rounds, and a whole turn, each turn of a cycle is taken to repeat the one before.
_SETTLING_ROUNDS = 12
_TRIAL_ROUNDS = 300  # Passes are compared on a trial this long. Fewer favor a quick start.


def tracking_weights(training: Training, slots: int, sets: int, budget: EnergyBudget) -> Array:
    """Weights for a Kalman filter, sets × rows × nodes; round t uses set t % sets.

    There are `slots` rows, or as many as the data's rank. Each set measures what the filter is
    least sure of in its round, and what will matter longest. The filter's covariance does not
    depend on the readings, so nodes download the sets once. Rows radiate Σ w²·D = 1 on average,
    shared by water-filling.
    """
    design = _design(training, slots, budget)
    return design.best_pass(sets)[0] @ design.basis


def best_cycle_length(training: Training, slots: int, budget: EnergyBudget, rounds: int) -> int:
    """The number of sets past which the filter expects no gain in a trial of so many rounds."""
    if slots >= len(gaussian_prior(training, slots).components):
        return 1
    design = _design(training, slots, budget)
    best, least = 1, _mean_over(design.errors(design.principal_mixes[None]), rounds)
    for sets in _LENGTHS:
        if sets >= 2 * rounds or sets > 2 * best:
            break
        if (error := _mean_over(design.best_pass(sets)[1], rounds)) < _WORTHWHILE * least:
            best, least = sets, error
    return best


def _design(training: Training, slots: int, budget: EnergyBudget) -> "_CycleDesign":
    key = "cycle design", slots, budget.key
    return training.remember(key, lambda: _CycleDesign(training, slots, budget))


def _mean_over(errors: Array, rounds: int) -> float:
    """The mean error of a trial, given those of its first rounds and then that of any later one."""
    return float(errors[-1] + (errors[:rounds] - errors[-1]).sum() / rounds)


class _CycleDesign:
    """Weights as mixes of the tracked modes and of enough other components to fill the slots."""

    def __init__(self, training: Training, slots: int, budget: EnergyBudget) -> None:
        prior = gaussian_prior(training, slots)
        self.dynamics = learned_dynamics(training, slots=slots)
        costs, self._best = budget.mean_square, dict[int, tuple[Array, Array]]()
        modes = self.dynamics.modes
        self.basis = basis = np.vstack([self.dynamics.basis, prior.components[modes:][:slots]])
        self.slots, self.channel_noise = min(slots, len(prior.components)), 1 / budget.snr
        self.energy = (basis * costs) @ basis.T
        self.principal_mixes = np.diag(self.energy.diagonal() ** -0.5)[: self.slots]
        # What the filter cannot predict: the untracked part of the field, sensor noise and gaps.
        untracked = self.dynamics.background.times(basis) @ basis.T
        self.untracked_worth = untracked @ untracked
        rates = node_statistics(training).gap_rates
        noise = budget.sensor_noise_variance + costs * rates / np.maximum(1 - rates, 1e-3)
        self.noise = untracked + (basis * noise) @ basis.T
        self.noise += 1e-10 * np.trace(self.dynamics.start) * np.eye(len(basis))

    def best_pass(self, sets: int) -> tuple[Array, Array]:
        """The mixes of the best of several passes, as sets × rows × basis, and their errors.

        Passes need not improve. On a slow field each turns to the directions that the last one
        left out, which a repeated cycle cannot do. So each is judged as it will really be used.
        """
        if sets not in self._best:
            judged = ((cycle, self.errors(cycle)) for cycle in self._passes(sets))
            self._best[sets] = min(judged, key=lambda one: _mean_over(one[1], _TRIAL_ROUNDS))
        return self._best[sets]

    def _passes(self, sets: int) -> Iterator[Array]:
        transition, modes = self.dynamics.transition, self.dynamics.modes
        present = np.diag((np.arange(len(transition)) < modes).astype(float))
        prices, covariance = [present] * sets, self.dynamics.start
        for _ in range(_PASSES):
            cycle, corrections = [], []
            for price in prices:
                cycle.append(self._best_mixes(covariance, price))
                white, gain = self._measure(covariance, cycle[-1])
                corrections.append((gain, white[:, :modes] @ transition[:modes]))
                covariance = self.dynamics.advanced(covariance - gain.T @ gain)
            yield np.array(cycle)
            for index in reversed(range(sets)):
                after = (index + 1) % sets
                gain, seen = corrections[after]
                carried = transition - gain.T @ seen  # takes one round's error to the next round's
                prices[index] = present + carried.T @ prices[after] @ carried

    def errors(self, cycle: Array) -> Array:
        """The expected squared error in each round until it settles, and then on average."""
        covariance, modes, errors = self.dynamics.start, self.dynamics.modes, []
        for index in range(max(_SETTLING_ROUNDS, len(cycle)) + len(cycle)):
            white, gain = self._measure(covariance, cycle[index % len(cycle)])
            covariance = covariance - gain.T @ gain
            untracked = column_forms(self.untracked_worth, white.T).sum()
            errors.append(np.trace(covariance[:modes, :modes]) - untracked)
            covariance = self.dynamics.advanced(covariance)
        errors[-len(cycle) :] = [np.mean(errors[-len(cycle) :])]
        return np.array(errors) + self.dynamics.background.node_variances.sum()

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
        mixes = mixes / np.sqrt(column_forms(self.energy, mixes.T))[:, None]
        if not self.channel_noise:
            return mixes
        explained = column_forms(worth, mixes.T).clip(0)
        shares = water_filling(explained, column_forms(variance, mixes.T), self.channel_noise)
        return mixes * np.sqrt(shares)[:, None]

    def _measure(self, covariance: Array, mixes: Array) -> tuple[Array, Array]:
        """The mixes whose innovations are white, and the state's covariance with those."""
        noise = mixes @ self.noise @ mixes.T + self.channel_noise * np.eye(len(mixes))
        whiten, gain = kalman_gain(covariance, mixes[:, : self.dynamics.modes], noise)
        return whiten @ mixes, gain
