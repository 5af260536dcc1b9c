import numpy as np
import pytest
from scipy.special import ndtr, softmax
from scipy.stats import multivariate_normal

import ensemble_sim as es
from ensemble_sim.core.layout import Layout, grid_positions
from ensemble_sim.core.operators.projection import Dense
from ensemble_sim.recovery.trained.exhaustive import Map

SNAPSHOTS = 290 + np.random.default_rng(0).normal(size=(60, 12))
WEIGHTS = np.random.default_rng(1).normal(size=(3, 12))


def decode(samples, projections=WEIGHTS, training=SNAPSHOTS, **noise):
    return es.reconstruct(samples, projections, decoder="map", training=training, **noise)


@pytest.mark.parametrize(
    "projections",
    [
        es.Rademacher(seed=1, nodes=12, slots=9),
        es.Walsh(seed=1, nodes=12, slots=9),
        es.Points(np.array([0, 5, 5]), 12),
        Dense(np.vstack([WEIGHTS, np.zeros(12)])),
    ],
    ids=lambda projections: type(projections).__name__,
)
def test_without_noise_a_training_snapshot_comes_back(projections):
    estimate = decode(projections @ SNAPSHOTS[17], projections, channel_noise_variance=0.0)
    np.testing.assert_allclose(estimate.field, SNAPSHOTS[17], rtol=1e-14)
    assert estimate.details["posterior_probability"] == pytest.approx(1)
    assert not estimate.std.any()


def test_pick_and_posterior_match_bayes_rule_under_correlated_noise():
    random = np.random.default_rng(2)
    sensor, channel = random.uniform(0, 0.5, 12), np.array([0.1, 1.0, 3.0])
    noise = multivariate_normal(cov=WEIGHTS * sensor @ WEIGHTS.T + np.diag(channel), seed=3)
    for snapshot in SNAPSHOTS[:10]:
        samples = WEIGHTS @ snapshot + noise.rvs()
        posterior = softmax(noise.logpdf(samples - SNAPSHOTS @ WEIGHTS.T))
        estimate = decode(samples, sensor_noise_variance=sensor, channel_noise_variance=channel)
        np.testing.assert_allclose(estimate.field, SNAPSHOTS[posterior.argmax()])
        assert estimate.details["posterior_probability"] == pytest.approx(posterior.max())


def test_a_snapshot_that_occurs_more_often_is_more_probable():
    training = np.array([[0.0, 0], [0, 0], [0, 0], [1, 2], [1, 2]])
    estimate = decode([0.55], [[1, 0]], training, channel_noise_variance=1.0)
    odds = 3 / 2 * np.exp((0.45**2 - 0.55**2) / 2)
    np.testing.assert_allclose(estimate.field, [0, 0], atol=1e-15)
    assert estimate.details["posterior_probability"] == pytest.approx(odds / (1 + odds))
    np.testing.assert_allclose(estimate.std, np.sqrt(np.array([1, 4]) / (1 + odds)))


def test_offsets_are_put_back_and_new_weights_replace_the_remembered_ones():
    offset, training, memory = np.full(12, 280.0), es.Training.of(SNAPSHOTS), None
    first, second = Dense(WEIGHTS), Dense(WEIGHTS[::-1])
    for projections, snapshot in zip((first, first, second), SNAPSHOTS, strict=False):
        samples, layout = projections @ (snapshot - offset), Layout(grid_positions((12,)))
        estimate = Map()(
            es.Observation(samples, projections, layout, offset, 0.0, 0.0, training, memory)
        )
        np.testing.assert_allclose(estimate.field, snapshot)
        memory = estimate.memory


@pytest.mark.parametrize("noise_variance", [None, 0.0, 0.01])
def test_error_bars_cover_snapshots_that_were_never_seen(noise_variance):
    random = np.random.default_rng(4)
    snapshots = random.normal(size=(650, 12)) * 0.7 ** np.arange(12)
    training, covered = es.Training.of(snapshots[:500]), []
    for truth in snapshots[500:]:
        samples = WEIGHTS @ truth + random.normal(0, np.sqrt(noise_variance or 0), 3)
        estimate = decode(samples, training=training, channel_noise_variance=noise_variance)
        covered.append(np.abs(estimate.field - truth) < 1.645 * estimate.std)
    assert 0.85 < np.mean(covered) < 0.95


def test_gaps_in_training_are_filled():
    random = np.random.default_rng(5)
    whole = random.normal(size=(200, 2)) @ random.normal(size=(2, 12))
    gappy = np.where(random.random(whole.shape) < 0.1, np.nan, whole)
    row = np.isnan(gappy).sum(axis=1).argmax()
    estimate = decode(WEIGHTS @ whole[row], training=gappy, channel_noise_variance=0.01)
    np.testing.assert_allclose(estimate.field, whole[row], atol=0.05)


def test_a_constant_field_decodes():
    estimate = decode(WEIGHTS @ np.ones(12), training=np.ones((5, 12)))
    assert (estimate.field == 1).all()
    assert not estimate.std.any()


def test_missing_training_is_explained():
    with pytest.raises(es.InputError, match="training="):
        decode(np.zeros(3), training=None)


@pytest.mark.parametrize("copies", [1, 4])
def test_the_probability_of_correct_decoding_matches_the_closed_form(copies):
    signals, shift = [[0.0, 5.0]] * copies + [[2.0, 7.0]], np.log(copies) / 2
    expected = (copies * ndtr(1 + shift) + ndtr(1 - shift)) / (copies + 1)
    found = es.correct_decoding_probability([1, 0], signals, 1.0, draws=100_000)
    assert found == pytest.approx(expected, abs=0.004)


def test_without_noise_a_tie_goes_to_the_commoner_signal():
    signals = [[0, 0], [0, 1], [0, 1], [3, 0]]
    assert es.correct_decoding_probability([1, 0], signals, 0.0) == 3 / 4


@pytest.mark.parametrize(
    ("signals", "noise_std", "message"),
    [(np.ones((4, 3)), 1, "rows of 2"), ([[1, np.nan]], 1, "finite"), ([[1, 2]], -1, "noise_std")],
)
def test_bad_arguments_are_explained(signals, noise_std, message):
    with pytest.raises(es.InputError, match=message):
        es.correct_decoding_probability([[1, 0]], signals, noise_std)
