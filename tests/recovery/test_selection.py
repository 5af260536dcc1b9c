"""Without a scheme, `auto` validates on the matrix that it is given."""

import numpy as np
import pytest

import ensemble_sim as es
from ensemble_sim.learning.holdout import Holdout
from ensemble_sim.model.training import Training
from ensemble_sim.recovery.trained import selection
from ensemble_sim.recovery.trained.validation import held_out_trials, validation_like
from tests.learning.known_fields import observe, one_spike, smooth_series, split


def decoded(truth, training, slots, decoder="auto", **options):
    chips = es.Rademacher(100, len(truth), slots)
    return es.reconstruct(chips @ truth, chips, training=training, decoder=decoder, **options)


def test_the_winner_is_refitted_on_all_snapshots():
    training, (truth,) = split(smooth_series(300, 20), 1, sequential=False)
    estimate = decoded(truth, training, 4)
    assert estimate.chosen == "wiener"
    assert np.array_equal(estimate.field, decoded(truth, training, 4, "wiener").field)


def test_a_mixture_wins_on_spikes_that_training_covers():
    training, (truth,) = split(one_spike(400, 16), 1, sequential=False)
    assert decoded(truth, training, 6).chosen == "mixture"


def test_the_untrained_decoder_wins_on_spikes_that_training_does_not_cover():
    training, (truth,) = split(one_spike(60, 200), 1, sequential=False)
    assert np.array_equal(decoded(truth, training, 30).field, decoded(truth, None, 30).field)


def test_hopeless_priors_are_never_fitted_to_a_large_set(monkeypatch):
    monkeypatch.setattr(selection, "_SCREEN_VALUES", 0)
    monkeypatch.setattr(selection, "_SCREEN_SNAPSHOTS", 20)
    training, (truth,) = split(one_spike(100, 200), 1, sequential=False)
    seen, sizes = observe(truth, es.Rademacher(100, 200, 24), training), []

    def one_atom(observation):
        rows = observation.projections.toarray()
        matches = rows.T @ observation.centered
        return matches * (matches == matches.max()) / np.square(rows).sum(axis=0)

    def play(holdout, _):
        sizes.append(holdout.earlier.count)
        return validation_like(seen, holdout)

    assert selection.best_decoder(training, 24, play, one_atom)[1] is one_atom
    assert set(sizes) == {20}


def test_the_choice_is_made_once_for_one_matrix(monkeypatch):
    calls, choose = [], selection.best_decoder
    monkeypatch.setattr(selection, "best_decoder", lambda *a: calls.append(a[1]) or choose(*a))
    training, test = split(smooth_series(200, 20), 3, sequential=False)
    for truth, slots in zip(test, (4, 4, 5), strict=True):
        decoded(truth, training, slots)
    assert calls == [4, 5]


@pytest.mark.parametrize("count", [3, selection.MAX_TRAINING_VALUES])
def test_too_few_or_too_many_snapshots_are_not_even_made(count):
    training, truth = Training(lambda: pytest.fail("they were made"), count, 20), np.arange(20.0)
    assert np.array_equal(decoded(truth, training, 9).field, decoded(truth, None, 9).field)


@pytest.mark.parametrize(
    ("trial_rounds", "lengths"), [(1, [1] * 16), (5, [5, 5, 5, 1]), (90, [16])]
)
def test_a_few_costly_rounds_are_spread_over_the_held_out_time(trial_rounds, lengths):
    holdout = Holdout.of(es.Training.of(np.arange(1000.0)[:, None] * np.ones(4)))
    trials = held_out_trials(holdout, slots=2**20, trial_rounds=trial_rounds)
    assert [trial.count for trial in trials] == lengths
    played = np.concatenate([trial.snapshots[:, 0] for trial in trials])
    assert (np.diff(played) > 0).all()
    assert (played[0], played[-1]) == (800, 999 if len(trials) > 1 else 815)
