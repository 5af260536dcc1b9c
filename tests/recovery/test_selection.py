from dataclasses import replace

import numpy as np
import pytest

import ensemble_sim as es
from ensemble_sim.core.operators.points import Points
from ensemble_sim.core.operators.projection import Dense
from ensemble_sim.learning.priors.gaussian import gaussian_prior
from ensemble_sim.learning.weights.tracking import tracking_weights
from ensemble_sim.model.training import Training
from ensemble_sim.recovery.trained import selection
from ensemble_sim.recovery.trained.kalman import Kalman
from ensemble_sim.recovery.trained.selection import choose_on_validation
from ensemble_sim.recovery.trained.validation import Conditions, Validation
from ensemble_sim.recovery.trained.wiener import Wiener
from tests.learning.known_fields import mse, observe, one_spike, play, smooth_series, split


def least_norm(seen):
    assert seen.training is None
    field = np.linalg.lstsq(seen.projections.toarray(), seen.centered)[0]
    return es.Estimate(seen.offset + field, chosen="least norm")


def one_atom(seen):
    """Exact for a single spike without noise."""
    rows = seen.projections.toarray()
    matches = rows.T @ seen.centered
    best = np.arange(len(matches)) == np.argmax(matches)
    return es.Estimate(matches * best / np.square(rows).sum(axis=0), chosen="one atom")


def choosing(untrained):
    return lambda seen: choose_on_validation(seen, untrained)


def chips(nodes, slots):
    return lambda t: es.Rademacher(100 + t, nodes, slots)


def test_the_winner_is_refitted_on_all_snapshots():
    training, test = split(smooth_series(300, 20), 1, sequential=False)
    seen = observe(test[0], chips(20, 4)(0), training, channel=0.01)
    estimate = choose_on_validation(seen, least_norm)
    assert estimate.chosen == "wiener"
    assert np.array_equal(estimate.field, Wiener()(seen).field)


def test_a_mixture_wins_on_spikes_that_training_covers():
    training, test = split(one_spike(400, 16), 1, sequential=False)
    assert play(choosing(least_norm), test, chips(16, 6), training)[0].chosen == "mixture"


def test_the_untrained_decoder_wins_on_spikes_that_training_does_not_cover():
    training, test = split(one_spike(60, 200), 1, sequential=False)
    assert play(choosing(one_atom), test, chips(200, 24), training)[0].chosen == "one atom"


def test_hopeless_priors_are_never_fitted_to_a_large_set(monkeypatch):
    monkeypatch.setattr(selection, "_SCREEN_WORK", 0)
    monkeypatch.setattr(selection, "_SCREEN_SNAPSHOTS", 20)
    raced, race = [], selection.race_sizes
    monkeypatch.setattr(selection, "race_sizes", lambda v: raced.append(v.earlier.count) or race(v))
    training, test = split(one_spike(100, 200), 1, sequential=False)
    assert play(choosing(one_atom), test, chips(200, 24), training)[0].chosen == "one atom"
    assert raced == [20]


def test_a_series_is_tracked_from_the_second_round():
    training, test = split(smooth_series(500, 20, correlation=0.9), 4)
    chosen = play(choosing(least_norm), test, chips(20, 2), training)
    assert [one.chosen for one in chosen[1:]] == ["kalman"] * 3
    assert np.array_equal(chosen[-1].field, play(Kalman(), test, chips(20, 2), training)[-1].field)


def test_a_cycle_of_weights_is_tracked():
    training, test = split(smooth_series(600, 20, correlation=0.9), 100)
    sets = [Dense(rows) for rows in tracking_weights(training, 2, 2, np.ones(20), 0.0, np.inf)]
    chosen, tracked = (
        mse(play(decoder, test, lambda t: sets[t % 2], training), test)
        for decoder in (choosing(least_norm), Kalman())
    )
    assert chosen < 1.1 * tracked


def test_weights_learned_from_the_validation_snapshots_do_not_flatter_a_decoder():
    noise = np.random.default_rng(0).normal(size=(20, 300))
    training = Training.of(noise, sequential=False)
    learned = Dense(gaussian_prior(training).components)
    validation = Validation(training, Conditions.of(observe(noise[0], learned, training)))
    # These weights span all 20 snapshots, but can tell almost nothing of new white noise.
    assert (
        np.mean(list(validation.errors(lambda seen: least_norm(replace(seen, training=None)))))
        > 0.8
    )


def test_the_choice_is_made_once_for_trials_that_differ_by_chance():
    training, test = split(smooth_series(200, 20), 1, sequential=False)
    calls = []

    def counted(seen):
        calls.append(1)
        return least_norm(seen)

    totals = []
    for trial, noise in enumerate([0.0151, 0.0166, 0.0140]):
        choose_on_validation(observe(test[0], chips(20, 4)(trial), training, 0.0, noise), counted)
        totals.append(len(calls))
    assert 0 < totals[0] == totals[-1]


def test_the_order_of_trials_changes_no_number():
    snapshots = smooth_series(150, 20, correlation=0.8)

    def fields(order):
        training, test = split(snapshots, 3)
        rounds = {
            trial: play(
                choosing(least_norm),
                test,
                lambda t, trial=trial: Points(np.arange(trial, 20, 3 + trial), 20),
                training,
                channel=0.01 * 1.2**trial,
            )
            for trial in order
        }
        return [rounds[trial][-1].field for trial in sorted(order)]

    assert np.array_equal(fields([0, 1, 2, 3]), fields([3, 2, 1, 0]))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (es.Walsh(1, 100, 9), es.Walsh(2, 100, 9)),
        (Points(np.arange(97), 100), Points(np.arange(2, 100), 100)),
        (Points(np.arange(40), 100), Points(np.arange(59, 100), 100)),
    ],
)
def test_equal_conditions_validate_on_equal_operators(first, second):
    one, other = (Conditions.of(observe(np.ones(100), rows, None)) for rows in (first, second))
    assert one == other
    for ours, theirs in zip(one.draws(), other.draws(), strict=True):
        assert np.array_equal(ours.toarray(), theirs.toarray())


@pytest.mark.parametrize("count", [3, selection.MAX_TRAINING_VALUES])
def test_too_few_or_too_many_snapshots_are_not_even_made(count):
    training = Training(lambda: pytest.fail("the snapshots were made"), count, 20)
    seen = observe(np.ones(20), chips(20, 4)(0), training)
    assert choose_on_validation(seen, least_norm).chosen == "least norm"
