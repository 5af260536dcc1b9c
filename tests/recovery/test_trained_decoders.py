from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import multivariate_normal

import ensemble_sim as es
from ensemble_sim.core.bases.named import make_basis
from ensemble_sim.core.bases.rows import BasisRows
from ensemble_sim.core.errors import InputError
from ensemble_sim.core.layout import Layout, grid_positions
from ensemble_sim.core.operators.points import Points
from ensemble_sim.core.operators.projection import Dense
from ensemble_sim.learning.priors.dynamics import learned_dynamics
from ensemble_sim.learning.priors.gaussian import gaussian_prior
from ensemble_sim.learning.priors.mixture import mixture_prior
from ensemble_sim.model.training import Training
from ensemble_sim.recovery.trained import measurement
from ensemble_sim.recovery.trained.kalman import Kalman
from ensemble_sim.recovery.trained.mixture import Mixture
from ensemble_sim.recovery.trained.scale import ErrorScale
from ensemble_sim.recovery.trained.wiener import Wiener
from tests.learning.known_fields import (
    coverage,
    dense,
    line_covariance,
    mse,
    observe,
    one_spike,
    play,
    smooth_series,
    split,
    textbook_posterior,
)

NODES = 24
TRAINING, TEST = split(290 + smooth_series(900, NODES, correlation=0.8), 300)
RANDOM = np.random.default_rng(0)
OPERATORS = {
    "rademacher": es.Rademacher(1, NODES, 6),
    "one slot": es.Rademacher(1, NODES, 1),
    "more slots than nodes": es.Rademacher(1, NODES, 70),
    "walsh": es.Walsh(1, NODES, 20),
    "points": Points([3, 20, 11], NODES),
    "repeated points": Points([3, 20, 3, 11, 3], NODES),
    "dense": Dense(RANDOM.normal(size=(5, NODES))),
    "a silent and a repeated row": Dense(
        RANDOM.normal(size=(2, NODES))[[0, 1, 0, 1]] * np.c_[[1, 0, 2, 1]]
    ),
    "basis rows": BasisRows(make_basis("dct", Layout(grid_positions((NODES,)), (NODES,))), 5),
}
DECODERS = [Wiener(), Mixture(clusters=6), Kalman()]
every_operator = pytest.mark.parametrize("projections", OPERATORS.values(), ids=OPERATORS)
every_decoder = pytest.mark.parametrize("decoder", DECODERS, ids=lambda decoder: decoder.kind)


def uneven(projections, seed=0, memory=None):
    """An observation whose noise differs from node to node and from slot to slot."""
    sensor, channel = np.linspace(0.01, 0.1, NODES), np.linspace(0.02, 0.3, projections.slots)
    seen = observe(TEST[seed], projections, TRAINING, sensor, channel, 289.0, seed, memory)
    rows = projections.toarray()
    return seen, rows, rows @ np.diag(sensor) @ rows.T + np.diag(channel)


@every_operator
def test_noise_covariance(projections):
    seen, rows, noise = uneven(projections)
    assert seen.noise.covariance(seen.projections) == pytest.approx(noise)
    even = replace(seen, sensor_noise_variance=2.0, channel_noise_variance=None)
    assert even.noise.covariance(even.projections) == pytest.approx(2 * rows @ rows.T)


@every_operator
@pytest.mark.parametrize("noisy", [True, False])
@pytest.mark.parametrize("factor", [1.0, 3.0])
def test_wiener_equals_the_textbook_posterior(projections, noisy, factor):
    seen, rows, noise = uneven(projections)
    if not noisy:
        seen, noise = observe(TEST[0], projections, TRAINING, offset=289.0), 0.0
    prior, estimate = gaussian_prior(TRAINING), Wiener()(replace(seen, memory=ErrorScale(factor)))
    mean, covariance = textbook_posterior(
        prior.mean, factor * dense(prior), rows, noise, seen.samples
    )
    assert estimate.field == pytest.approx(mean, abs=1e-6)
    assert estimate.std**2 == pytest.approx(np.diag(covariance), abs=1e-7)


@every_operator
@pytest.mark.parametrize("factor", [1.0, 3.0])
def test_mixture_equals_a_sum_over_dense_components(projections, factor):
    seen, rows, noise = uneven(projections, memory=ErrorScale(factor))
    prior = mixture_prior(TRAINING, 6)
    scores, means, variances = [], [], []
    for weight, plane, spread in zip(prior.weights, prior.planes, prior.spreads, strict=True):
        *loadings, center = plane @ prior.basis
        center = center + prior.mean
        covariance = np.transpose(loadings) @ loadings + spread * dense(prior.background)
        covariance *= factor
        law = multivariate_normal(rows @ center, rows @ covariance @ rows.T + noise)
        mean, covariance = textbook_posterior(center, covariance, rows, noise, seen.samples)
        scores.append(np.log(weight) + law.logpdf(seen.samples))
        means.append(mean)
        variances.append(np.diag(covariance))
    chances = np.exp(scores - np.logaddexp.reduce(scores))
    mean = chances @ means
    estimate = Mixture(clusters=6)(seen)
    assert estimate.field == pytest.approx(mean, abs=1e-4)
    assert estimate.std**2 == pytest.approx(chances @ (variances + (means - mean) ** 2), rel=1e-3)


@every_operator
def test_kalman_equals_conditioning_on_all_rounds_at_once(projections, monkeypatch):
    monkeypatch.setattr(ErrorScale, "updated", lambda scale, *_: scale)
    times, modes = [0, 1, 4], 5
    rounds, dynamics = len(times), learned_dynamics(TRAINING, modes)
    step, states = dynamics.transition, [dynamics.start]
    for _ in range(times[-1]):
        states.append(step @ states[-1] @ step.T + dynamics.process_noise)
    lift = np.pad(dynamics.basis, ((0, len(step) - modes), (0, 0))).T

    def between(late, early):
        if late < early:
            return between(early, late).T
        tied = lift @ np.linalg.matrix_power(step, late - early) @ states[early] @ lift.T
        return tied + (late == early) * dense(dynamics.background)

    samples, memory = [], None
    for t in times:
        seen, rows, noise = uneven(projections, t, memory)
        estimate = Kalman(modes=modes)(replace(seen, time=t))
        memory = estimate.memory
        samples.extend(seen.samples)
    mean, covariance = textbook_posterior(
        np.tile(dynamics.mean, rounds),
        np.block([[between(s, t) for t in times] for s in times]),
        np.kron(np.eye(rounds), rows),
        np.kron(np.eye(rounds), noise),
        np.array(samples),
    )
    assert estimate.field == pytest.approx(mean[-NODES:], abs=1e-6)
    assert estimate.std**2 == pytest.approx(np.diag(covariance)[-NODES:], abs=1e-7)


@pytest.mark.parametrize("modes", [5, 150])
def test_kalman_is_wiener_in_the_first_round_and_on_unrelated_snapshots(modes):
    def chips(t):
        return es.Rademacher(t, NODES, 4)

    unrelated = Training.of(TRAINING.snapshots, sequential=False)
    for training, rounds in ((TRAINING, 1), (unrelated, 3)):
        tracked, alone = (
            play(decoder, TEST[:rounds], chips, training)[-1]
            for decoder in (Kalman(modes=modes), Wiener())
        )
        assert tracked.field == pytest.approx(alone.field, abs=1e-8)


def test_tracking_comes_close_to_the_filter_that_knows_the_dynamics():
    def chips(t):
        return es.Rademacher(t, NODES, 2)

    truth, noise = line_covariance(NODES), 0.01 * np.eye(2)
    mean, covariance, errors = np.zeros(NODES), truth, []
    for t, snapshot in enumerate(TEST):
        seen = observe(snapshot, chips(t), TRAINING, channel=0.01, offset=290.0, seed=t)
        mean, covariance = textbook_posterior(
            0.8 * mean, 0.64 * covariance + 0.36 * truth, chips(t).toarray(), noise, seen.centered
        )
        errors.append(np.mean((290 + mean - snapshot) ** 2))
    tracked, alone = (
        play(decoder, TEST, chips, TRAINING, channel=0.01, offset=290.0)
        for decoder in (Kalman(), Wiener())
    )
    assert mse(tracked, TEST) < 1.1 * np.mean(errors) < 0.85 * mse(alone, TEST)


@every_decoder
def test_error_bars_cover_nine_in_ten(decoder):
    estimates = play(decoder, TEST, lambda t: es.Rademacher(t, NODES, 6), TRAINING, channel=0.01)
    assert 0.85 <= coverage(estimates, TEST) <= 0.95


def test_mixture_comes_close_to_the_true_posterior_on_spikes():
    training, test = split(one_spike(1000, 32), 200, sequential=False)
    rows = Dense(np.linalg.qr(RANDOM.normal(size=(32, 3)))[0].T)
    atoms = np.kron(np.linspace(0.5, 1.5, 101)[:, None], np.eye(32))

    def true_posterior(seen):
        scores = -np.square(atoms @ rows.matrix.T - seen.samples).sum(axis=1) / (2 * 4e-4)
        return es.Estimate(np.exp(scores - np.logaddexp.reduce(scores)) @ atoms)

    learned, ideal, linear = (
        mse(play(decoder, test, lambda t: rows, training, channel=4e-4), test)
        for decoder in (Mixture(), true_posterior, Wiener())
    )
    assert learned < 1.2 * ideal < linear / 3


def test_mixture_follows_a_snapshot_unlike_any_in_training():
    training, novel = Training.of(one_spike(400, 16), False), np.linspace(-1, 1, 16)
    seen = observe(novel, Dense(np.eye(16)), training, channel=1e-4)
    assert Mixture(clusters=16)(seen).field == pytest.approx(novel, abs=0.05)


def test_mixture_stays_one_gaussian_on_a_gaussian_field():
    assert Mixture()(uneven(OPERATORS["dense"])[0]).details == {"clusters": 1}


@every_decoder
@pytest.mark.parametrize("channel", [0.0, 1e-4])
def test_a_silent_point_is_left_out(decoder, channel):
    truth = 292 + TEST[0] - TEST[0].mean()
    truth[10] = np.nan
    seen = observe(truth, Points([2, 9, 12, 20, 10], NODES), TRAINING, 0.0, channel, 290.0)
    without = replace(seen, centered=seen.centered[:4], projections=Points([2, 9, 12, 20], NODES))
    assert decoder(seen).field == pytest.approx(decoder(without).field)


@every_decoder
def test_when_all_points_are_silent_the_prior_remains(decoder):
    seen = observe(np.full(NODES, np.nan), Points([2, 9], NODES), TRAINING, offset=290.0)
    estimate = decoder(seen)
    assert estimate.field == pytest.approx(gaussian_prior(TRAINING).mean, abs=0.05)
    assert estimate.std == pytest.approx(1, abs=0.25)


def test_zeros_of_a_sparse_field_are_not_taken_for_silence():
    training = Training.of(one_spike(300, 8), False)
    seen = observe(np.eye(8)[7], Points(np.arange(7), 8), training)
    assert Mixture(clusters=8)(seen).field == pytest.approx(np.eye(8)[7], abs=0.1)


@every_decoder
@pytest.mark.parametrize("slots", [16, 100])
def test_noise_that_is_not_stated_is_learned(decoder, slots):
    def unaware(noise):
        return lambda seen: decoder(
            replace(seen, sensor_noise_variance=noise, channel_noise_variance=noise)
        )

    told, learned, denied = (
        mse(
            play(one, TEST[:12], lambda t: es.Walsh(t, NODES, slots), TRAINING, channel=0.3),
            TEST[:12],
        )
        for one in (decoder, unaware(None), unaware(0.0))
    )
    assert learned < 1.3 * told < denied


@every_decoder
@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_units_do_not_matter(decoder, scale):
    def decoded(unit):
        training = Training.of(TRAINING.snapshots[:200] * unit)
        rows, noise = OPERATORS["dense"], 0.01 * unit**2
        return (
            play(decoder, TEST[:2] * unit, lambda t: rows, training, channel=noise)[-1].field / unit
        )

    assert decoded(scale) == pytest.approx(decoded(1.0), abs=1e-5)


@pytest.mark.parametrize(
    "kind", ["wiener", "mixture", "kalman", {"kind": "mixture", "clusters": 9}]
)
@pytest.mark.parametrize("case", ["constant", "two", "duplicates", "rank two", "gaps"])
def test_poor_training_sets_still_honor_noiseless_samples(kind, case):
    past = smooth_series(30, 8)
    past = {
        "constant": np.full_like(past, 3.0),
        "two": past[:2],
        "duplicates": past[[0, 1, 2] * 10],
        "rank two": past[:, :2] @ past[:2],
        "gaps": np.where(past > 0.5, np.nan, past),
    }[case]
    truth = np.linspace(1, 2, 8)
    estimate = es.reconstruct(
        truth[[1, 4]],
        Points([1, 4], 8),
        decoder=kind,
        training=past,
        sensor_noise_variance=0,
        channel_noise_variance=0,
    )
    assert estimate.field[[1, 4]] == pytest.approx(truth[[1, 4]], abs=1e-3)
    assert np.isfinite(estimate.std).all()


@pytest.mark.parametrize("decoder", [*DECODERS[:2], Kalman(modes=5)], ids=lambda one: one.kind)
def test_work_for_a_fixed_operator_is_done_once(decoder, monkeypatch):
    made, crossed = [], measurement.Measurement.crossed
    monkeypatch.setattr(
        measurement.Measurement, "crossed", lambda *a: made.append(1) or crossed(*a)
    )
    rows = np.random.default_rng(5).normal(size=(2, 4, NODES))
    play(decoder, TEST[:6], lambda t: Dense(rows[t % 2].copy()), TRAINING, channel=0.1)
    assert len(made) == 2


def test_kept_work_is_bounded(monkeypatch):
    monkeypatch.setattr(measurement, "_KEPT_ENTRIES", 5 * 4 * NODES)
    training = Training.of(TRAINING.snapshots)
    play(Wiener(), TEST[:9], lambda t: es.Rademacher(t, NODES, 4), training)
    assert len(training.remember("prepared", dict)) == 5


@every_decoder
def test_without_training_the_message_says_what_to_do(decoder):
    with pytest.raises(InputError, match=rf'"{decoder.kind}" decoder.*field\.train'):
        es.reconstruct(np.ones(6), OPERATORS["rademacher"], decoder=decoder)
