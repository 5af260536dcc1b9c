import numpy as np
import pytest

import ensemble_sim as es
from tests.small import small


def trials_of(changes):
    return es.run(small({"schemes.chips": None, "trials": 2, **changes}), workers=1)


@pytest.mark.parametrize("offset", [None, 0.0, 50.0])
def test_signal_power_is_the_variance_whatever_the_offset(offset):
    def bump(x, y):
        return np.exp(-((x - 50) ** 2 + (y - 50) ** 2) / 200)

    changes = {"field": {"kind": "function", "function": bump}, "field.offset": offset}
    row = trials_of(changes).trials.iloc[0]
    variance = es.simulate(small(changes), "points").truth.var()
    assert row["signal_power"] == pytest.approx(variance)
    assert row["nmse"] == pytest.approx(row["mse"] / variance)


@pytest.mark.parametrize("train", [0, 6])
def test_signal_power_of_a_recording_is_about_the_plainest_guess(train):
    values = np.random.default_rng(0).normal(size=(10, 30)) + np.arange(10)[:, None] + np.arange(30)
    values[1, :4] = np.nan
    field = {"field": es.Field(values, np.arange(30.0)), "network.nodes": None}
    scenario = small({"schemes.chips": None, "trials": 1, **field})
    results = es.run(scenario.replace({"field.train": train, "field.offset": -3.0}), workers=1)
    guess = np.nanmean(values[:train], axis=0) if train else np.nanmean(values)
    expected = np.nanmean((values[train:] - guess) ** 2, axis=1)
    np.testing.assert_allclose(results.rounds["signal_power"], expected)
    assert results.trials["nmse"][0] == pytest.approx(results.trials["mse"][0] / expected.mean())


@pytest.mark.parametrize("level", [0.0, 0.1, 1e6 / 3])
def test_a_constant_field_has_no_nmse(level):
    constant = {"kind": "function", "function": lambda x, y: level + 0 * x}
    row = trials_of({"field": constant, "rounds": 3}).summary().iloc[0]
    assert row["signal_power"] == 0
    assert row[["nmse", "snr_db"]].isna().all()


def reporting(details):
    return {"schemes.points.decoder": lambda seen: es.Estimate(seen.offset, details=details)}


def test_a_details_name_does_not_change_how_it_combines():
    details = {"residual_energy": 1, "peak_power": 1, "x": 1}
    row = trials_of({**reporting(details), "rounds": 4}).trials.iloc[0]
    assert row[list(details)].tolist() == [1, 1, 1]


@pytest.mark.parametrize(
    ("details", "message"),
    [
        ({"trial": 7}, '"trial" is already a column'),
        ({"error": 1}, '"error" is already a column'),
        ({"mse": 0}, '"mse" is already a column'),
        ({"lifetime": 0}, '"lifetime" is already a column'),
        ({"mse_low": 0}, 'an end of the interval of "mse"'),
        ({"gap": 0, "gap_high": 1}, 'an end of the interval of "gap"'),
        ({"path": [1, 2]}, '"path" must be one number'),
        ({3: 1}, "must be printable text"),
    ],
)
def test_a_detail_that_would_clash_is_refused(details, message):
    results = trials_of(reporting(details))
    assert results.trials["trial"].tolist() == [0, 1]
    assert results.trials["error"].str.contains(message).all()


def test_a_detail_never_replaces_a_swept_key():
    table = trials_of({**reporting({"power.total": 5}), "sweep.power.total": [1.0, 2.0]}).trials
    assert table["power.total"].tolist() == [1, 1, 2, 2]
    assert table["decoder_power.total"].tolist() == [5] * 4
