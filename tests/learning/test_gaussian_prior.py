import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ensemble_sim.core.errors import InputError
from ensemble_sim.core.gaussians import joint_whitener, whitener
from ensemble_sim.learning.priors.gaussian import fit_gaussian, gaussian_prior
from ensemble_sim.model.training import Training
from tests.learning.known_fields import dense, line_covariance, smooth_series


def test_many_snapshots_give_the_true_covariance():
    prior = fit_gaussian(290 + smooth_series(20_000, 24))
    assert prior.mean == pytest.approx(290, abs=0.05)
    assert dense(prior) == pytest.approx(line_covariance(24), abs=0.05)


@pytest.mark.parametrize("shape", [(200, 30), (30, 200)])
def test_components_are_the_singular_vectors(shape):
    snapshots = smooth_series(*shape)
    prior = fit_gaussian(snapshots)
    vectors = np.linalg.svd(snapshots - snapshots.mean(axis=0))[2][: len(prior.components)]
    assert len(vectors) == min(shape[0] - 1, shape[1])
    assert np.abs(prior.components @ vectors.T) == pytest.approx(np.eye(len(vectors)), abs=1e-6)


def test_variances_hold_for_new_snapshots():
    # In 40 snapshots of white noise on 400 nodes every component seems to have variance near 10.
    prior = fit_gaussian(np.random.default_rng(0).normal(size=(40, 400)))
    assert prior.variances.max() < 2
    assert prior.residual.mean() == pytest.approx(1, abs=0.1)


def test_the_rank_limit_keeps_the_leading_components():
    snapshots = smooth_series(300, 120)
    exact = fit_gaussian(snapshots)
    limited = fit_gaussian(snapshots, rank=40)
    assert len(limited.components) == 40
    assert np.abs((exact.components[:10] * limited.components[:10]).sum(axis=1)).min() > 0.999
    assert limited.node_variances.sum() == pytest.approx(exact.node_variances.sum(), rel=0.02)


def test_memory_follows_the_snapshots_not_the_nodes_squared():
    snapshots = np.random.default_rng(0).normal(size=(12, 30_000))
    tracemalloc.start()
    fit_gaussian(snapshots)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 12 * snapshots.nbytes


def test_gaps_are_filled_from_the_other_nodes():
    truth = 290 + smooth_series(400, 40)
    missing = np.random.default_rng(1).random(truth.shape) < 0.1
    missing[:250, 7] = True
    prior = fit_gaussian(np.where(missing, np.nan, truth))
    assert np.array_equal(prior.filled[~missing], truth[~missing])
    assert np.mean((prior.filled - truth)[missing] ** 2) < 0.01  # the node's mean would give 1
    since_first_reading = [np.trim_zeros(~gaps, "f") for gaps in missing.T]
    assert prior.gap_rates == pytest.approx([1 - read.mean() for read in since_first_reading])


def test_a_node_never_read_is_uncertain_and_a_constant_one_is_not():
    snapshots = smooth_series(200, 20)
    snapshots[:, 3], snapshots[:, 5] = np.nan, 0.1
    prior = fit_gaussian(snapshots)
    assert prior.node_variances[3] > 0.5
    assert prior.node_variances[5] < 1e-3
    assert prior.mean[5] == pytest.approx(0.1)


@given(st.integers(2, 12), st.integers(1, 12), st.integers(0, 3), st.booleans(), st.integers(-9, 9))
def test_any_small_set_gives_a_sound_prior(count, nodes, rank, gaps, exponent):
    random = np.random.default_rng(count + nodes)
    snapshots = (1 + random.normal(size=(count, rank)) @ random.normal(size=(rank, nodes))) * (
        10.0**exponent
    )
    if gaps:
        snapshots[2:][random.random((count - 2, nodes)) < 0.4] = np.nan
    prior = fit_gaussian(snapshots)
    assert np.isfinite(prior.filled).all()
    assert np.isfinite(prior.loadings).all()
    assert (prior.residual > 0).all()
    assert (np.diff(prior.variances) <= 0).all()
    assert gaps or len(prior.components) == min(rank, count - 1, nodes)


@pytest.mark.parametrize(
    ("snapshots", "words"),
    [
        ([[1.0, 2.0]], "at least 2"),
        ([[1.0, 2.0], [np.nan, np.nan]], "at least 2"),
        ([[1.0, 2.0], [np.inf, 1.0]], "infinite"),
    ],
)
def test_unusable_snapshots_are_refused(snapshots, words):
    with pytest.raises(InputError, match=words):
        gaussian_prior(Training.of(np.array(snapshots)))


def test_the_fit_is_remembered():
    training = Training.of(smooth_series(20, 5))
    assert gaussian_prior(training) is gaussian_prior(training)


@pytest.mark.parametrize("rank", [0, 3, 6])
def test_whiteners_drop_the_null_space_at_any_scale(rank):
    root = np.random.default_rng(rank).normal(size=(6, rank)) * np.logspace(-6, 6, 6)[:, None]
    total, part = root @ root.T, root[:, :2] @ root[:, :2].T
    rows = whitener(total)
    assert rows @ total @ rows.T == pytest.approx(np.eye(rank), abs=1e-9)
    rows, shares = joint_whitener(part, total)
    assert rows @ total @ rows.T == pytest.approx(np.eye(rank), abs=1e-9)
    assert rows @ part @ rows.T == pytest.approx(np.diag(shares), abs=1e-9)
