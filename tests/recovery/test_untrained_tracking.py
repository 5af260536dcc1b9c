"""Tracking with no training: the bank against a textbook filter, and `auto` against its rivals."""

from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np
import pytest
from scipy.linalg import block_diag

import ensemble_sim as es
from ensemble_sim.core.operators.projection import Dense
from ensemble_sim.recovery.tracking.bank import Bank
from ensemble_sim.recovery.tracking.judge import split
from ensemble_sim.recovery.tracking.modes import modes_of
from ensemble_sim.recovery.tracking.slots import Slots
from tests.learning.known_fields import smooth_series

ALONE = {"kind": "auto", "track": False}
SLOW = {"kind": "gaussian", "length": 40.0, "time_correlation": 0.995, "train": 0}


def study(field, schemes, **keys):
    keys = {"seed": 1, "trials": 1, "slots": 5, "rounds": 30, "network": {"nodes": 36}} | keys
    results = es.run({"field": field, "schemes": schemes, **keys}, workers=1)
    assert results.failures.empty, results.failures["error"].iloc[0]
    return results


def both(kind, **keys):
    return {"tracked": {"kind": kind, **keys}, "alone": {"kind": kind, "decoder": ALONE, **keys}}


def beside_holding(**keys):
    tdma = {"kind": "tdma", **keys}
    return {"auto": tdma, "held": tdma | {"decoder": "linear"}}


def recording(values):
    positions = np.random.default_rng(0).random((values.shape[1], 2)) * 50
    return {"values": es.Field(values, positions), "train": 0}


@pytest.mark.parametrize("slots", [3, 20])  # fewer slots than modes, and more
def test_each_filter_of_a_small_bank_is_the_gaussian_posterior(slots):
    random, nodes, times = np.random.default_rng(0), 8, [0.0, 1.0, 3.5]
    layout = es.Layout(random.random((nodes, 2)))
    modes = modes_of(layout)
    bank, rows = Bank.start(modes, 0.0, 1.0), random.normal(size=(3, slots, nodes))
    samples = random.normal(size=(3, slots))
    for time, matrix, values in zip(times, rows, samples, strict=True):
        seen = es.Observation(values, Dense(matrix), layout, np.zeros(nodes), 0.0, 0.3)
        bank = replace(bank.at(time).corrected(Slots(seen, modes)), sizes=bank.sizes)
    gaps, stacked = np.abs(np.subtract.outer(times, times)), block_diag(*rows)
    for index, parts in enumerate(zip(bank.motion.keeps, bank.motion.by_mode, strict=True)):
        prior = sum(
            np.kron(keep**gaps, variance * np.outer(pattern, pattern))
            for keeps, variances in zip(*parts, strict=True)
            for keep, variance, pattern in zip(keeps[:-1], variances, modes.patterns, strict=True)
        )
        gain = np.linalg.solve(
            stacked @ prior @ stacked.T + 0.3 * np.eye(3 * slots), stacked @ prior
        )
        one = replace(bank, weights=np.eye(len(bank.weights))[index])
        np.testing.assert_allclose(one.mean(), (samples.ravel() @ gain)[-nodes:], atol=1e-6)
        variances = np.diag(prior - prior @ stacked.T @ gain)[-nodes:]
        np.testing.assert_allclose(one.variance, variances, atol=1e-6)


@pytest.mark.parametrize(("kind", "nodes"), [("points", 36), ("rademacher", 100)])
def test_a_slow_field_is_followed_with_honest_bars_through_skipped_rounds(kind, nodes):
    rows = study(SLOW, both(kind, every=2), rounds=60, network={"nodes": nodes}).trials
    tracked, alone = rows.mse
    assert tracked < 0.6 * alone
    assert 0.8 < rows.coverage[0] < 0.98


@pytest.mark.parametrize("field", [{"kind": "front"}, SLOW | {"time_correlation": 0}])
def test_a_field_that_is_no_series_is_decoded_round_by_round(field):
    tracked, alone = study(field, both("points"), rounds=4).trials.mse
    assert tracked == alone


def test_track_true_follows_a_field_that_never_changes():
    schemes = {"a": {"kind": "points", "decoder": {"kind": "auto", "track": True}}}
    errors = study({"kind": "front"}, schemes, channel={"noise_power": 0}).rounds.mse
    assert errors.iloc[-1] < 1e-3 * errors.iloc[0]


def test_an_independent_recording_ends_up_decoded_alone_and_a_later_series_is_followed():
    values = np.random.default_rng(0).normal(size=(60, 36))
    values[30:] = values[30]
    errors = study(recording(values), both("rademacher"), rounds=60, slots=12, network={}).rounds
    tracked, alone = errors.mse.to_numpy().reshape(2, -1)
    assert tracked[:30].mean() < 1.05 * alone[:30].mean()
    np.testing.assert_array_equal(tracked[25:30], alone[25:30])
    assert tracked[-5:].mean() < 0.1 * alone[-5:].mean()


def test_point_samples_of_redrawn_spikes_are_not_taken_for_a_still_field():
    values = 5.0 * (np.random.default_rng(0).random((40, 64)) < 0.03)
    keys = {"trials": 3, "rounds": 40, "slots": 12, "network": {}, "channel": {"noise_power": 1e-6}}
    tracked, alone = study(recording(values), both("points"), **keys).summary().mse
    assert tracked < 1.05 * alone


def test_a_rough_field_that_comes_to_rest_is_known_once_its_nodes_have_sent_twice():
    values = np.random.default_rng(0).normal(size=(70, 100))
    values[15:] = values[15]
    keys = {"rounds": 70, "network": {}, "channel": {"noise_power": 0}}
    assert study(recording(values), {"a": "points"}, **keys).rounds.mse.iloc[-1] < 0.01


@pytest.mark.parametrize("repeats", [False, True])
def test_slots_in_which_no_node_is_heard_are_not_judged(repeats):
    tracker, random = es.Tracker(shape=36), np.random.default_rng(0)
    for seed, readings in enumerate(smooth_series(3, 36, correlation=0.99)):
        rows = np.random.default_rng(0 if repeats else seed).random((24, 36)) < 0.3
        rows[::2] = False
        estimate = tracker.update(rows @ readings + random.normal(0, 0.01, 24), rows)
    assert np.mean((estimate.field - readings) ** 2) < readings.var() / 2


@pytest.mark.parametrize("kind", [es.Rademacher, es.Walsh])
def test_the_slots_that_are_judged_and_those_that_are_decoded_keep_their_own_rows(kind):
    readings, rows = np.random.default_rng(0).normal(size=20), kind(1, 20, 36)
    seen = es.Observation(rows @ readings, rows, es.Layout(np.arange(20.0)[:, None]), np.zeros(20))
    kept, held = split(seen, False, 0)
    assert isinstance(kept.projections, kind)
    for part in (kept, held):
        np.testing.assert_allclose(part.projections @ readings, part.centered, atol=1e-12)
    np.testing.assert_array_equal(np.append(kept.centered, held.centered), seen.centered)


def test_the_tracker_recovers_from_a_sudden_change():
    values = np.repeat(np.random.default_rng(1).normal(size=(2, 36)), 20, axis=0)
    errors = study(recording(values), both("rademacher"), rounds=40, slots=12, network={}).rounds
    tracked, alone = errors.mse.to_numpy().reshape(2, -1)
    assert tracked[22:26].mean() <= alone[22:26].mean()
    assert tracked[-5:].mean() < 0.1 * alone[-5:].mean()


def test_rough_wandering_nodes_are_followed_as_well_as_by_holding_their_last_values():
    random, held, ours, theirs = np.random.default_rng(2), np.zeros(100), [], []
    values = random.normal(0, 1, 100) + random.normal(0, 0.05, (50, 100)).cumsum(axis=0)
    tracker = es.Tracker(positions=random.random((100, 2)))
    for turn, truth in enumerate(values):
        senders = es.Points((10 * turn + np.arange(10)) % 100, 100)
        held[senders.indices] = senders @ truth
        ours.append(np.mean((tracker.update(senders @ truth, senders).field - truth) ** 2))
        theirs.append(np.mean((held - truth) ** 2))
    assert np.mean(ours[20:]) < 1.1 * np.mean(theirs[20:])


def test_a_slow_field_is_not_forgotten_in_the_rounds_skipped_after_the_first():
    field = SLOW | {"time_correlation": 0.9999}
    auto, held = study(field, beside_holding(every=4), rounds=4).trials.mse
    assert auto < 1.1 * held


def test_a_level_that_outlasts_its_detail_is_kept_through_skipped_rounds():
    values = smooth_series(120, 36, 0.6, length=2.0) + 2 * np.sin(np.arange(120) / 10)[:, None]
    field = {"values": es.Field(values, np.arange(36.0)[:, None]), "train": 0}
    auto, held = study(field, beside_holding(every=3), rounds=120, network={}).trials.mse
    assert auto < held


def test_many_point_samples_of_a_still_rough_field_do_not_blur_the_nodes_already_heard():
    def hold(seen):
        field = (seen.offset if seen.memory is None else seen.memory).copy()
        field[seen.projections.sampled_nodes] = seen.with_unit_samples().samples
        return es.Estimate(field, memory=field)

    field = {"kind": "gaussian", "smoothness": 0.5, "length": 6.0, "hold": 10, "train": 0}
    schemes = {"auto": "points", "held": {"kind": "points", "decoder": hold}}
    keys = {"trials": 3, "rounds": 5, "slots": 40, "network": {"nodes": 200}}
    auto, held = study(field, schemes, channel={"noise_power": 0}, **keys).summary().mse
    assert auto < 1.2 * held


def test_fixed_rows_do_not_shrink_the_bars_on_what_they_never_see():
    field = {"kind": "gaussian", "train": 0, "hold": 30}
    rows = study(field, {"a": "matched"}, trials=4, rounds=10, network={"nodes": 100}).trials
    assert rows.coverage.mean() > 0.7


def test_reporting_changes_beside_a_front_is_about_as_good_as_holding_the_last_values():
    tdma = {"kind": "tdma", "report_change": 0.3}
    schemes = {"auto": tdma, "held": tdma | {"decoder": "linear"}}
    auto, held = study(
        {"kind": "front", "velocity": 0.3}, schemes, network={"nodes": 100}
    ).trials.mse
    assert auto < 1.2 * held


def test_the_noise_in_a_report_that_is_held_is_not_taken_for_the_field():
    field = {"kind": "spikes", "count": 4, "hold": 10, "train": 0}
    schemes = beside_holding(report_change=1.0)
    network = {"nodes": 100, "sensor_noise_variance": 0.01}
    auto, held = study(field, schemes, trials=3, rounds=10, network=network).summary().mse
    assert auto < held / 2


def test_fresh_readings_that_round_to_the_same_level_are_still_averaged():
    field = {"kind": "gaussian", "smoothness": 0.5, "length": 6.0, "time_correlation": 0.99}
    network = {"nodes": 100, "sensor_noise_variance": 0.05}
    keys = {"trials": 3, "rounds": 16, "network": network}
    auto, held = study(field | {"train": 0}, beside_holding(bits=3), **keys).summary().mse
    assert auto < 0.55 * held


def test_the_bars_of_a_held_first_estimate_allow_for_its_not_fading():
    tracker = es.Tracker(shape=16)
    first = tracker.update(np.random.default_rng(1).normal(size=16), time=0)
    # So much later the field is new, and holding the old one does worse than the offset.
    assert np.mean(tracker.forecast(1e6).std ** 2) > np.var(first.field)


def test_a_tracker_takes_dates_and_any_scale_and_level():
    values, start = smooth_series(12, 10, correlation=0.99), datetime(2026, 1, 1)
    values[np.random.default_rng(0).random(values.shape) < 0.5] = np.nan
    values[5] = np.nan
    plain, scaled = es.Tracker(shape=10), es.Tracker(shape=10)
    for step, row in zip([0, 1, 2, 2, *range(5, 13)], values, strict=True):
        first = plain.update(row, time=step)
        second = scaled.update(1e6 * (row + 280), time=start + timedelta(hours=step))
    np.testing.assert_allclose(second.field / 1e6 - 280, first.field, atol=1e-3)
    assert (plain.forecast(50).std > first.std).all()
    with pytest.raises(es.InputError, match="time order"):
        plain.update(values[0], time=3)
    with pytest.raises(es.InputError, match="the first had 10"):
        plain.update(values[0, :4])
    with pytest.raises(es.InputError, match="first round"):
        es.Tracker().update(values[5])


@pytest.mark.parametrize(
    ("keys", "samples", "times", "message"),
    [
        ({}, [1.0], ["2026-01-01"], "does not suit"),
        ({}, [1.0], [0, datetime(2026, 1, 1)], "does not suit"),
        ({"step": timedelta(hours=1)}, [1.0], [0], "does not suit"),
        ({"step": "1h"}, [1.0], [0], "step must be"),
        ({"shape": (2, 3)}, np.ones((3, 2)), [0], "one sample a row"),
        ({}, [1j], [0], "real numbers"),
        ({}, [], [0], "is empty"),
    ],
)
def test_a_tracker_names_bad_input(keys, samples, times, message):
    def track():
        tracker = es.Tracker(**keys)
        for time in times:
            tracker.update(samples, time=time)

    with pytest.raises(es.InputError, match=message):
        track()


@pytest.mark.parametrize("training", [None, smooth_series(40, 70, correlation=0.99)])
def test_a_tracker_shares_no_array_with_its_caller(training):
    random, rows = np.random.default_rng(0), np.empty((5, 70))
    plain, used = (es.Tracker(training=training, smoothing_lag=3) for _ in "12")
    for readings in smooth_series(4, 70, correlation=0.99):
        rows[:] = random.normal(size=rows.shape)
        plain.update(rows @ readings, rows.copy())
        used.update(rows @ readings, rows).std[:] = 0
        used.smoothed()[-1].field[:] = 0
    for ours, theirs in zip(used.smoothed(), plain.smoothed(), strict=True):
        np.testing.assert_allclose([ours.field, ours.std], [theirs.field, theirs.std])


@pytest.mark.parametrize("nodes", [1, 3, 80])
def test_a_field_of_zeros_at_one_place_is_tracked_for_long(nodes):
    tracker = es.Tracker(positions=np.zeros((nodes, 2)), smoothing_lag=2)
    for turn in range(20):
        estimate = tracker.update([0.0], es.Points([turn % nodes], nodes))
    assert not estimate.field.any()
    assert [one.field.any() for one in tracker.smoothed()] == [False] * 3


def test_a_slow_drift_is_followed_after_a_long_spell_of_identical_readings():
    tracker, readings = es.Tracker(shape=4), np.array([1.0, -2.0, 4.0, 0.0])
    for turn in range(170):
        readings[0] += 0.02 * (turn >= 150)
        estimate = tracker.update(readings, sensor_noise_variance=1e-4)
    assert estimate.field[0] == pytest.approx(readings[0], abs=0.03)


def test_a_round_whose_slots_are_all_silent_gets_the_forecast():
    tracker = es.Tracker(shape=3, smoothing_lag=1)
    for readings in [[1.0, 2.0, 4.0]] * 3:
        tracker.update(readings)
    expected = tracker.forecast().field
    np.testing.assert_array_equal(tracker.update([0.0], es.Points([1], 3, 0.0)).field, expected)


def test_one_wild_reading_does_not_send_the_forecast_back_to_the_offset():
    random = np.random.default_rng(0)
    tracker = es.Tracker(positions=random.random((30, 2)))
    for level in np.linspace(0, 100, 40):
        tracker.update(level + random.normal(0, 3, 30))
    wild = 100 + random.normal(0, 3, 30)
    wild[7] += 400
    tracker.update(wild)
    assert np.median(tracker.forecast().field) == pytest.approx(100, abs=15)


def test_an_estimate_that_is_held_through_skipped_rounds_claims_no_error_bars():
    scheme = {"kind": "tdma", "every": 3, "decoder": "kriging"}
    results = study(SLOW | {"time_correlation": 0.0}, {"held": scheme}, rounds=6)
    assert results.rounds["coverage"].isna().tolist() == [False, True, True] * 2
    assert results.trials["coverage"].item() > 0.8
