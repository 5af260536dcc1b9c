import itertools

import numpy as np
import pytest
import pywt
from scipy.stats import multivariate_normal, norm

from ensemble_sim.recovery.amp.denoisers.samplets import Samplets
from ensemble_sim.recovery.amp.denoisers.segments import smooth_segments
from ensemble_sim.recovery.amp.denoisers.shrinkage import shrink
from ensemble_sim.recovery.amp.denoisers.spectrum import Spectrum
from ensemble_sim.recovery.amp.denoisers.undecimated import shrink_undecimated


def noise(shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def shrink_one_group(values, variance=1.0):
    shrunk, slopes = shrink(values, np.zeros(len(values), np.int32), 1, variance)
    return shrunk, slopes[0] / len(values)


def filter_of(name):
    return np.array(pywt.Wavelet(name).dec_lo)


@pytest.mark.parametrize(("share", "variance"), [(1, 0.3), (1, 50), (0.1, 30), (0.01, 1000)])
def test_shrinkage_is_near_the_posterior_mean_under_the_true_prior(share, variance):
    truth = noise(50_000, 1) * variance**0.5 * (np.random.default_rng(2).random(50_000) < share)
    noisy = truth + noise(50_000)
    slab = share * norm.pdf(noisy, scale=(1 + variance) ** 0.5)
    best = noisy * variance / (1 + variance) * slab / (slab + (1 - share) * norm.pdf(noisy))
    shrunk, slope = shrink_one_group(noisy)
    assert np.mean((shrunk - truth) ** 2) < 1.06 * np.mean((best - truth) ** 2)
    assert slope == pytest.approx(
        np.mean((shrunk - truth) * (noisy - truth)), rel=0.1
    )  # Stein's lemma


def test_pure_noise_is_silenced_and_other_groups_are_not():
    values = np.concatenate([noise(100_000), 1e6 * noise(100, 1)]) * np.float32(1e-3)
    groups = (np.arange(len(values)) >= 100_000).astype(np.int32) * 2
    shrunk, slopes = shrink(values, groups, 3, 1e-6)
    assert np.sum(shrunk[:100_000] ** 2) < 10e-6
    np.testing.assert_allclose(shrunk[100_000:], values[100_000:], rtol=1e-5)
    assert slopes[1:] == pytest.approx([0, 100], abs=0.1)


def test_segments_equal_a_sum_over_every_partition():
    noisy, jump = noise(9) + np.repeat(np.float32([2, -1, 1]), 3), 0.2
    weights, means, traces, counts = [], [], [], []
    for jumps in itertools.product([0, 1], repeat=8):
        labels = np.cumsum([0, *jumps])
        prior = 3.0 * np.equal.outer(labels, labels)
        total = prior + 0.5 * np.eye(9)
        chance = jump ** sum(jumps) * (1 - jump) ** (8 - sum(jumps))
        weights.append(chance * multivariate_normal(cov=total).pdf(noisy))
        means.append(prior @ np.linalg.solve(total, noisy))
        traces.append(0.5 * np.trace(np.linalg.solve(total, prior)) + means[-1] @ means[-1])
        counts.append(1 + sum(jumps))
    mean, moment, count = (np.average(v, axis=0, weights=weights) for v in (means, traces, counts))

    estimate, slopes, segments = smooth_segments(noisy, 0.5, 3.0, jump)
    np.testing.assert_allclose(estimate, mean, atol=1e-4)
    assert (slopes, segments) == pytest.approx(((moment - mean @ mean) / 0.5, count), rel=1e-3)


@pytest.mark.parametrize("deviation", [1e-4, 0.3, 2.0])
def test_a_long_line_taken_in_runs_gives_nearly_the_same_posterior(deviation, monkeypatch):
    lengths = [9001, 3, 5000, 1, 17_777, 40, 8191]
    truth = np.repeat(np.float32([0, 20, 1, -30, 1.5, 5, 2]), lengths)
    noisy = truth + deviation * noise(len(truth))
    arguments = noisy, deviation**2, 100.0, 7 / len(truth)
    in_runs = smooth_segments(*arguments)
    monkeypatch.setattr("ensemble_sim.recovery.amp.denoisers.segments._LONG_LINE", len(truth))
    by_entry = smooth_segments(*arguments)
    assert np.sum((in_runs[0] - by_entry[0]) ** 2) < 0.1 * np.sum((by_entry[0] - truth) ** 2)
    assert in_runs[2] == pytest.approx(by_entry[2], rel=0.05)


@pytest.mark.parametrize("shape", [(32, 32), (3, 300)])
@pytest.mark.parametrize("polynomial", [[1], [1, 1], [1 / 3, 1, 1]], ids=["0.5", "1.5", "2.5"])
def test_the_fitted_spectrum_is_near_the_filter_that_knows_the_covariance(polynomial, shape):
    lags = np.hypot(*(axis[:, None] - axis for axis in np.indices(shape).reshape(2, -1))) / 4
    covariance, identity = np.polyval(polynomial, lags) * np.exp(-lags), np.eye(len(lags))
    truth = np.linalg.cholesky(covariance + 1e-9 * identity) @ noise((len(lags), 8), 1)
    noisy = truth + 0.3 * noise(truth.shape)
    best = covariance @ np.linalg.solve(covariance + 0.09 * identity, noisy)
    fitted = [Spectrum(shape)(field.astype(np.float32), 0.09)[0] for field in noisy.T]
    assert np.mean((fitted - truth.T) ** 2) < 1.15 * np.mean((best - truth) ** 2)


def denoisers(shape):
    positions = np.indices(shape).reshape(2, -1).T + 0.3 * noise((np.prod(shape), 2), 3)
    return {
        "haar": lambda grid, t: shrink_undecimated(grid, t, filter_of("haar"), 3),
        "symlet": lambda grid, t: shrink_undecimated(grid, t, filter_of("sym4"), 2),
        "spectrum": lambda grid, t: Spectrum(shape)(grid.ravel(), t),
        "samplets": lambda grid, t: Samplets(positions, 6).denoise(grid.ravel(), t),
    }


@pytest.mark.parametrize("name", list(denoisers((8, 8))))
@pytest.mark.parametrize("shape", [(25, 53), (8, 9)])
def test_without_noise_a_denoiser_changes_nothing(name, shape):
    grid = noise(shape)
    estimate, slope = denoisers(shape)[name](grid, 1e-10)
    np.testing.assert_allclose(estimate, grid.ravel(), atol=1e-4)
    assert slope == pytest.approx(1, abs=1 / min(shape))  # mirrored edges have no detail


@pytest.mark.parametrize("name", list(denoisers((8, 8))))
def test_a_denoisers_slope_is_its_mean_derivative(name):
    shape = (120, 127)
    rows, columns = np.indices(shape)
    truth = (np.sin(rows / 3) * np.cos(columns / 4) + 2 * (rows > columns)).astype(np.float32)
    noisy, probe = truth + 0.3 * noise(shape), np.sign(noise(shape, 1))
    denoise = denoisers(shape)[name]
    estimate, slope = denoise(noisy, 0.09)
    up, down = (denoise(noisy + step * probe, 0.09)[0] for step in (0.05, -0.05))
    assert slope == pytest.approx(np.mean((up - down) * probe.ravel()) / 0.1, rel=0.15)
    assert np.mean((estimate - truth.ravel()) ** 2) < 0.6 * 0.09


@pytest.mark.parametrize("count", [6, 13, 500])
def test_samplets_keep_a_quadratic_under_any_noise_level(count):
    points = np.random.default_rng(0).random((count, 2))
    field = (1 + points[:, 0] * (2 - 3 * points[:, 1]) + points[:, 1] ** 2).astype(np.float32)
    np.testing.assert_allclose(Samplets(points, 6).denoise(field, 1e4)[0], field, atol=1e-4)
