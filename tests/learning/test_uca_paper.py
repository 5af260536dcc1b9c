"""The claims of Weiss, Chang and Freeman's "Learning compressed sensing"."""

import numpy as np
import pytest
from scipy.fft import idct
from scipy.linalg import subspace_angles

import ensemble_sim as es
from analysis import uca_paper
from analysis.uca_signals import cross, one_sparse, patches, principal, random_orthonormal
from ensemble_sim.learning.weights.uca_objective import Objective, climb_lbfgs

correct = es.correct_decoding_probability


def degrees_between(rows, others):
    return np.degrees(subspace_angles(rows.T, others.T).max())


@pytest.mark.parametrize(
    "options", [{}, {"kernel_width": 0.05}, {"stochastic": True}, {"method": "fixed-point"}]
)
def test_one_projection_decodes_the_cross(options):
    for seed in range(3):
        weights = es.UCA(1, 0.05, seed, **options).fit(cross()).weights
        assert correct(weights, cross(), 0.05) > 0.99


def test_pca_confuses_the_short_arm_of_the_cross():
    assert correct(principal(cross(), 1), cross(), 0.05) == pytest.approx(7 / 9, abs=0.005)


@pytest.mark.parametrize(
    ("noise_variance", "projections", "uca", "random", "pca"),
    [
        (0.05, 2, 0.417, 0.324, 0.124),
        (0.05, 4, 0.709, 0.659, 0.244),
        (0.05, 8, 0.877, 0.861, 0.489),
        (0.5, 4, 0.240, 0.215, 0.130),
    ],
)
def test_correct_decodings_of_one_sparse_signals(noise_variance, projections, uca, random, pca):
    signals, noise_std = one_sparse(), np.sqrt(noise_variance)
    for options in ({}, {"kernel_width": noise_std, "stochastic": True}):
        weights = es.UCA(projections, noise_std, **options).fit(signals).weights
        assert correct(weights, signals, noise_std) >= uca - 0.02
    by_chance = [
        correct(random_orthonormal(projections, 16, seed), signals, noise_std, 2000, seed)
        for seed in range(20)
    ]
    assert np.mean(by_chance) == pytest.approx(random, abs=0.02)
    # Every direction has the same variance; the paper breaks the tie toward the pixels.
    assert correct(np.eye(projections, 16), signals, noise_std) == pytest.approx(pca, abs=0.02)


@pytest.mark.parametrize("projections", [1, 2, 5, 12])
def test_without_noise_pca_decodes_p_in_n_one_sparse_signals(projections):
    signals = one_sparse() * (1 + 0.1 / np.arange(1, 17))
    # The signals at the other pixels all project to zero, and one of them is guessed.
    assert correct(principal(signals, projections), signals, 0.0) == (32 * projections + 1) / 513


def test_without_noise_two_random_projections_decode_every_one_sparse_signal():
    for seed in range(10):
        assert correct(random_orthonormal(2, 16, seed), one_sparse(), 0.0) == 1


def test_corollary_1_a_wide_kernel_gives_pca():
    signals = np.random.default_rng(0).laplace(size=(400, 6)) * 0.7 ** np.arange(6)
    largest = np.sqrt(np.linalg.eigvalsh(np.cov(signals.T))[-1])

    def angle(width):
        weights = es.UCA(2, 0.0, kernel_width=width * largest).fit(signals).weights
        return degrees_between(weights, principal(signals, 2))

    assert angle(0.03) > 1
    assert max(angle(10), angle(1e9)) < 0.1


def test_corollary_1_on_photographs():
    signals = patches(1000, 4)
    width = 10 * np.sqrt(np.linalg.eigvalsh(np.cov(signals.T))[-1])
    weights = es.UCA(3, 0.0, kernel_width=width).fit(signals).weights
    assert degrees_between(weights, principal(signals, 3)) < 0.1


@pytest.mark.parametrize("off_plane", [0.0, 1e-4])
def test_corollary_2_data_in_p_dimensions_gives_their_span(off_plane):
    random, span = np.random.default_rng(0), random_orthonormal(3, 10, seed=1)
    signals = random.laplace(size=(300, 3)) @ span + off_plane * random.normal(size=(300, 10))
    assert degrees_between(es.UCA(3, 0.1, kernel_width=0.3).fit(signals).weights, span) < 0.1


def test_corollary_2_holds_for_the_objective_from_a_random_start():
    random, span = np.random.default_rng(0), random_orthonormal(3, 10, seed=1)
    objective = Objective(random.laplace(size=(300, 3)) @ span, 3, 0.3)
    summit = climb_lbfgs(objective, random_orthonormal(3, 10, seed=2), 100)
    assert degrees_between(summit.weights, span) < 0.5


def test_corollary_3_random_projections_are_optimal_for_noiseless_sparse_data():
    objective = Objective(one_sparse(), 2, 1e-5)
    for seed in range(5):
        value, gradient = objective(random_orthonormal(2, 16, seed))
        assert value == 0  # the largest that a log probability can be
        assert not gradient.any()
    assert objective(np.eye(2, 16))[0] == pytest.approx(-449 / 513 * np.log(449))
    assert (
        correct(es.UCA(2, 0.0, kernel_width=1e-5).fit(one_sparse()).weights, one_sparse(), 0) == 1
    )


@pytest.mark.parametrize("pixels", [64, 256])
def test_theorem_1_holds_in_expectation_only(pixels):
    """With a 1/f² spectrum a random projection has variance π²/6n, and a learned one 1."""
    spectrum = 1 / np.arange(1, pixels + 1)
    signals = idct(np.random.default_rng(0).normal(size=(2000, pixels)) * spectrum, norm="ortho")
    variances = (signals @ es.Rademacher(seed=1, nodes=pixels, slots=1000).toarray().T).var(axis=0)
    assert variances.mean() == pytest.approx(np.pi**2 / 6 / pixels, rel=0.1)
    assert variances.std() > 0.6 * variances.mean()  # one projection can be far from the mean
    learned = es.UCA(1, 0.1, restarts=0).fit(signals[:500]).weights
    assert (signals @ learned.T).var() == pytest.approx(1, rel=0.1)


def test_on_photographs_uca_captures_what_pca_does_and_random_projections_far_less():
    signals = patches(1000, 4)

    def variance(weights):
        return (signals @ weights.T).var(axis=0).sum()

    best = variance(principal(signals, 2))
    assert variance(es.UCA(2, 0.05, kernel_width=0.1).fit(signals).weights) >= 0.98 * best
    assert np.mean([variance(random_orthonormal(2, 16, seed)) for seed in range(20)]) < 0.25 * best


def test_the_script_redraws_the_cross(tmp_path, capsys):
    uca_paper.main(["cross", "--out", str(tmp_path)])
    assert "UCA: 1.000" in capsys.readouterr().out
    assert (tmp_path / "cross.png").stat().st_size > 10_000
