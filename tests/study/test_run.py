import numpy as np
import pandas as pd
import pytest
from scipy import stats

import ensemble_sim as es
from ensemble_sim.recovery.trained import selection
from tests.small import small


def run(changes=None, **options):
    return es.run(small(changes), **{"workers": 1, "figures": False, **options})


def test_a_row_holds_the_error_of_the_simulated_round():
    row = run().trials.query("scheme == 'chips' and trial == 2").iloc[0]
    one = es.simulate(small(), "chips", trial=2)
    mse = np.mean((one.reconstruct().field - one.truth) ** 2)
    assert row["mse"] == pytest.approx(mse)
    assert row["nmse"] == pytest.approx(mse / one.truth.var())
    assert row["snr_db"] == pytest.approx(-10 * np.log10(row["nmse"]))
    assert row["channel_snr_db"] == pytest.approx(20)


def test_intervals_hold_students_and_differences_are_paired():
    results = run({"trials": 12})
    chips, points = (part["mse"] for _, part in results.trials.groupby("scheme"))
    mean, pair = results.summary().iloc[0], results.compare().iloc[0]
    for found, values in (
        (mean[["mse_low", "mse_high"]], chips.to_numpy()),
        (pair[["difference_low", "difference_high"]], chips.to_numpy() - points.to_numpy()),
    ):
        student = stats.ttest_1samp(values, 0).confidence_interval()
        ratios = (found.to_numpy(float) - values.mean()) / (student - values.mean())
        assert 1 - 1e-9 < ratios.min() <= ratios.max() < 1.8
    assert pair["ratio"] == pytest.approx(chips.mean() / points.mean())


def test_more_schemes_and_points_change_no_other_number():
    alone = run({"schemes.points": None}).trials
    more = {"schemes.walsh": {"kind": "walsh", "decoder": "linear"}, "sweep.slots": [8, 24]}
    among = run(more).trials.query("scheme == 'chips' and slots == 24")
    assert among["mse"].tolist() == alone["mse"].tolist()


def test_a_trial_averages_errors_and_adds_energy_over_its_rounds():
    results = run({"rounds": 3})
    rounds = results.rounds.groupby(["scheme", "trial"])
    np.testing.assert_allclose(results.trials["mse"], rounds["mse"].mean())
    np.testing.assert_allclose(results.trials["energy"], rounds["energy"].sum())


def test_a_node_with_no_reading_is_left_out_of_the_error():
    values = np.random.default_rng(0).normal(size=(20, 9))
    values[15, :4] = np.nan
    scenario = {
        "slots": 3,
        "trials": 1,
        "field": {"kind": "array", "values": values.reshape(20, 3, 3), "train": 0.5},
        "schemes": {"zero": {"kind": "rademacher", "decoder": lambda observation: np.zeros(9)}},
    }
    results = es.run(scenario)
    assert results.rounds["mse"][5] == pytest.approx(np.mean(values[15, 4:] ** 2))
    assert results.trials["mse"][0] == pytest.approx(results.rounds["mse"].mean())


@pytest.mark.parametrize(("window", "last_good"), [(1, 1), (2, 3), (6, None)])
def test_lifetime_ends_when_a_window_of_rounds_misses_the_goal(window, last_good):
    truth = es.simulate(small(), "chips").truth
    errors = [0.0, 0.0, 1.5, 0.0, 3.0, 0.0]

    def scripted(observation):
        index = observation.memory or 0
        return es.Estimate(truth + errors[index] ** 0.5, memory=index + 1)

    goal = {"mse": 1.0, "window": window}
    results = run({"rounds": 6, "trials": 1, "schemes.chips.decoder": scripted, "goal": goal})
    row = results.trials.iloc[0]
    assert row["lifetime"] == results.rounds["time"][5 if last_good is None else last_good]
    assert row["outlived_run"] == (last_good is None)


def test_a_trial_that_raises_is_recorded_and_the_rest_finish():
    def picky(observation):
        if observation.samples[0] > 0:
            raise ZeroDivisionError("no luck")
        return observation.offset

    results = run({"trials": 10, "schemes.chips.decoder": picky})
    failed = sum(es.simulate(small(), "chips", trial).received[0] > 0 for trial in range(10))
    assert 0 < failed < 10
    assert results.failures["error"].tolist() == ["ZeroDivisionError: no luck"] * failed
    assert results.summary()[["trials", "failed"]].values.tolist() == [
        [10 - failed, failed],
        [10, 0],
    ]


def test_a_users_scheme_runs_like_a_built_in_one():
    def chips(seed, briefing):
        return es.Rademacher(seed, briefing.deployment.nodes, briefing.slots).toarray()

    own = run({"schemes.points": {"kind": chips, "decoder": "linear"}}).trials
    built_in, ours = (part["mse"] for _, part in own.groupby("scheme"))
    np.testing.assert_allclose(ours, built_in, rtol=1e-6)


def test_users_names_stay_text(tmp_path):
    names = ["=1+1", "$x^$", "[red]", "../up", "_hidden"]
    schemes = {name: {"kind": "points", "decoder": "linear"} for name in names}
    results = run({"schemes": schemes}, out=tmp_path / "out", figures=True)
    assert pd.read_csv(tmp_path / "out/summary.csv")["scheme"].tolist() == ["'=1+1", *names[1:]]
    assert [path.name for path in tmp_path.iterdir()] == ["out"]
    labels = [text.get_text() for text in results.plot("error").axes[0].get_xticklabels()]
    assert labels == ["=1+1", r"\$x^\$", *names[2:]]


def test_a_decoder_tunes_itself_once_to_a_users_random_weights(monkeypatch):
    races, race = [], selection.best_size
    monkeypatch.setattr(selection, "best_size", lambda *on: races.append(on) or race(*on))

    def gaussian(seed, briefing):
        return np.random.default_rng(seed).normal(size=(briefing.slots, 64))

    changes = {"field": {"kind": "hotspots", "train": 50}, "channel.noise_power": 0, "rounds": 3}
    results = run({**changes, "schemes": {"own": {"kind": gaussian, "decoder": "mixture"}}})
    assert results.rounds["mse"].nunique() == 12
    assert len(races) == 1


def test_trials_on_a_recording_get_their_interval_from_time():
    walk = np.random.default_rng(0).normal(size=(200, 3, 3)).cumsum(axis=0)
    unmoved = {"kind": "rademacher", "decoder": lambda observation: observation.offset}
    schemes = {"chips": unmoved, "points": {"kind": "points", "decoder": "linear"}}
    results = run({"field": {"values": walk}, "network": {}, "slots": 4, "schemes": schemes})
    row, pair = results.summary().iloc[0], results.compare().iloc[0]
    assert results.trials.query("scheme == 'chips'")["mse"].nunique() == 1
    assert row["mse_high"] > 1.1 * row["mse"]
    assert pair["difference"] == pytest.approx(row["mse"] - results.summary()["mse"][1])
    assert pair["difference_low"] < pair["difference"] < pair["difference_high"]


def test_a_function_field_that_reads_a_file_is_read_afresh_by_each_run(tmp_path):
    path = tmp_path / "height.txt"
    scenario = small({"field": lambda x, y: float(path.read_text()) * x, "trials": 1})
    errors, truths = [], []
    for height in ("1", "3"):
        path.write_text(height)
        errors.append(es.run(scenario, workers=1).trials["mse"][0])
        truths.append(es.simulate(scenario, "chips").truth)
    assert errors[1] == pytest.approx(9 * errors[0])
    np.testing.assert_allclose(truths[1], 3 * truths[0])


@pytest.mark.parametrize("play", [es.run, es.simulate])
def test_a_note_on_the_input_is_a_warning(play):
    nodes = {"positions": [[0, 0], [5, 9], [9, 2]], "size": 7.0}
    scheme = {"a": {"kind": "points", "decoder": "linear"}}
    scenario = small({"field": "terrain", "network": nodes, "schemes": scheme, "slots": 2})
    with pytest.warns(UserWarning, match=r"network\.size does not apply") as said:
        play(scenario.replace({"sweep.seed": [1, 2]}))
    assert len(said) == 1
