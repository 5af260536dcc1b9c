"""Fields whose true law is known, and the textbook posterior to compare with."""

import numpy as np

from ensemble_sim.core.layout import Layout, grid_positions
from ensemble_sim.model.observation import Observation
from ensemble_sim.model.training import Training


def line_covariance(nodes, length=6.0):
    apart = np.abs(np.subtract.outer(np.arange(nodes), np.arange(nodes))) / length
    return (1 + apart) * np.exp(-apart)


def smooth_series(count, nodes, correlation=0.0, seed=0, length=6.0):
    """Unit variance along a line, and first-order in time."""
    draws = np.random.default_rng(seed).normal(size=(count, nodes))
    for t in range(1, count):
        draws[t] = correlation * draws[t - 1] + np.sqrt(1 - correlation**2) * draws[t]
    return draws @ np.linalg.cholesky(line_covariance(nodes, length)).T


def one_spike(count, nodes, seed=0):
    random = np.random.default_rng(seed)
    return np.eye(nodes)[random.integers(nodes, size=count)] * random.uniform(0.5, 1.5, (count, 1))


def dense(covariance):
    return covariance.loadings.T @ covariance.loadings + np.diag(covariance.residual)


def textbook_posterior(mean, covariance, rows, noise, samples):
    gain = covariance @ rows.T @ np.linalg.pinv(rows @ covariance @ rows.T + noise, hermitian=True)
    return mean + gain @ (samples - rows @ mean), covariance - gain @ rows @ covariance


def observe(truth, projections, training, sensor=0.0, channel=0.0, offset=0.0, seed=0, memory=None):
    """One round. A node whose value is NaN stays silent."""
    random, (slots, nodes) = np.random.default_rng(seed), projections.shape
    offset = np.full(nodes, offset, dtype=float)
    sent = np.nan_to_num(truth - offset + np.sqrt(sensor) * random.normal(size=nodes))
    samples = projections.forward(sent) + np.sqrt(channel) * random.normal(size=slots)
    layout = Layout(grid_positions((nodes,)), (nodes,))
    return Observation(samples, projections, layout, offset, sensor, channel, training, memory)


def play(decoder, snapshots, weights, training, **conditions):
    """The estimate of each round; `weights(t)` gives round t's projections."""
    estimates, memory = [], None
    for t, truth in enumerate(snapshots):
        seen = observe(truth, weights(t), training, seed=t, memory=memory, **conditions)
        estimates.append(decoder(seen))
        memory = estimates[-1].memory
    return estimates


def mse(estimates, snapshots):
    return np.nanmean((np.array([one.field for one in estimates]) - snapshots) ** 2)


def coverage(estimates, snapshots):
    pairs = zip(estimates, snapshots, strict=True)
    return np.mean([np.abs(one.field - truth) <= 1.645 * one.std for one, truth in pairs])


def split(snapshots, held, sequential=True):
    return Training.of(snapshots[:-held], sequential), snapshots[-held:]
