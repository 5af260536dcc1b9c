"""Values given from Python, and what Python's tools show of `read_field`."""

import pydoc
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import ensemble_sim as es
from ensemble_sim.readers.keys import ReadKeys

RANDOM = np.random.default_rng(0)
VALUES = RANDOM.normal(size=(60, 2)) @ RANDOM.normal(size=(2, 20))
POSITIONS = RANDOM.uniform(0, 100, (20, 2))
STUDY = {"slots": 4, "trials": 1, "schemes": {"a": {"kind": "points", "decoder": "linear"}}}


def masked(values, *cell):
    """With an ordinary number beneath the mask, so that only the mask marks the gap."""
    hidden = np.ma.masked_array(values, copy=True)
    hidden[cell] = 7.0
    hidden[cell] = np.ma.masked
    return hidden


def test_a_masked_cell_is_a_gap_in_training():
    training, nodes = masked(VALUES[1:], 3, 7), np.arange(10)
    for given in (training, list(training), es.Training.of(training)):
        estimate = es.reconstruct(
            VALUES[0, nodes], es.Points(nodes, 20), training=given, decoder="wiener"
        )
        np.testing.assert_allclose(estimate.field, VALUES[0], atol=1e-6)


def test_a_masked_cell_is_a_gap_in_a_projection():
    assert np.isnan(es.Points([1, 2], 20) @ masked(VALUES[0], 2)).tolist() == [False, True]


def test_a_field_and_one_of_its_keys_are_replaced_together():
    changed = es.load(STUDY | {"field": "blocks", "network": {"nodes": 20}}).replace(
        {"field": VALUES[0], "field.rms": 3.0}
    )
    assert (changed.field.kind, changed.field.rms) == ("array", 3.0)


def test_a_masked_cell_is_a_gap_in_values_and_positions():
    values, positions = masked(VALUES, 3, 7), masked(POSITIONS, 19, 0)
    for form in (lambda array: array, list):
        keys = {"values": form(values), "positions": form(positions)}
        in_study = es.load({**STUDY, "field": keys}).field.recording()
        for field in (es.read_field(form(values), positions=form(positions)), in_study):
            np.testing.assert_array_equal(field.values, values.filled(np.nan)[:, :19])
    assert np.isnan(es.Field(values, POSITIONS).values[3, 7])
    with pytest.raises(es.InputError, match="positions must be finite"):
        es.Field(VALUES, positions)


def test_reconstruct_never_uses_what_lies_beneath_a_mask():
    matrix, samples = VALUES[:5], np.ones(5)
    for arguments in (
        {"samples": masked(samples, 1)},
        {"projections": list(masked(matrix, 1, 2))},
        {"positions": masked(POSITIONS, 1, 1)},
        {"channel_noise_variance": masked(samples, 1)},
    ):
        with pytest.raises(es.InputError, match="masked"):
            es.reconstruct(**{"samples": samples, "projections": matrix, **arguments})
    grid = masked(np.ones((3, 7)), 0, 0)
    assert es.reconstruct(samples, matrix, mask=grid, decoder="linear").field.shape == (20,)


def test_masked_cells_in_other_arguments_count_as_nan_does():
    def field(x, y):
        return masked(x + y, 0)

    played = es.simulate({**STUDY, "field": field, "network": {"nodes": 16}})
    assert np.isnan(played.truth).tolist() == [True] + [False] * 15
    weights, signals = VALUES[:2], VALUES[2:6]
    with pytest.raises(es.InputError, match="signals must be"):
        es.correct_decoding_probability(weights=weights, signals=masked(signals, 0, 0), noise_std=1)
    with pytest.raises(es.InputError, match="weights holds NaN"):
        es.correct_decoding_probability(weights=masked(weights, 0, 0), signals=signals, noise_std=1)
    with pytest.raises(es.InputError, match="node_scale"):
        es.UCA(2, noise_std=1).fit(VALUES, node_scale=masked(np.ones(20), 0))


@pytest.mark.parametrize("train", [0, 0.0, 0.5])
def test_any_train_makes_the_rows_of_a_matrix_snapshots(train):
    scenario = es.load({**STUDY, "field": {"values": VALUES, "train": train}})
    assert scenario.field.outline(scenario.network).nodes == 20


def test_replacing_one_key_of_an_array_field_keeps_the_others():
    values = VALUES.copy()
    values[0, 0] = 77
    keys = {"positions": POSITIONS, "missing": 77, "max_gaps": 0, "units": "K"}
    scenario = es.load({**STUDY, "field": {"values": values, **keys}})
    values[:] = 0
    other = scenario.replace({"field.values": VALUES + 1}).field.recording()
    np.testing.assert_array_equal(other.values, VALUES + 1)
    np.testing.assert_array_equal(other.positions, POSITIONS)
    assert other.units == "K"
    assert scenario.field.recording().nodes == 19
    assert scenario.replace({"slots": 2}).field.recording() is scenario.field.recording()
    whole = scenario.replace({"field.max_gaps": None}).field.recording()
    np.testing.assert_array_equal(whole.values[1:], VALUES[1:])


@pytest.mark.parametrize(
    "make",
    [
        lambda values: values,
        lambda values: pd.DataFrame(values, pd.date_range("2024", periods=60)).add_prefix("s"),
        lambda values: xr.DataArray(values, {"time": np.arange(60)}, ("time", "station")),
    ],
)
def test_stored_trials_are_resumed_only_for_the_same_values(make, tmp_path):
    def run(values):
        field = {"values": make(values), "positions": POSITIONS}
        return es.run({**STUDY, "rounds": 1, "field": field}, out=tmp_path, workers=1)

    assert (run(VALUES).computed, run(VALUES.copy()).computed) == (1, 0)
    with pytest.raises(es.InputError, match=r"field\.values"):
        run(VALUES + 1)


def test_help_names_every_key():
    described = re.findall(r"^\s+(\w+) : ", pydoc.plain(pydoc.render_doc(es.read_field)), re.M)
    assert described == ["path", *ReadKeys.model_fields]


def test_a_run_with_no_file_loads_no_reader_library(tmp_path):
    script = (
        "import sys; from ensemble_sim.cli import app\n"
        "app('run terrain --set trials=1 --set schemes.projections.decoder=linear'.split()"
        " + ['--no-figures'], standalone_mode=False)\n"
        "print(*sys.modules)"
    )
    run = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    loaded = set(run.stdout.split())
    assert "ensemble_sim.study.run" in loaded
    heavy = {"xarray", "cf_xarray", "netCDF4", "pyproj", "rasterio", "python_calamine"}
    assert not loaded & {*heavy, "pyarrow.parquet", "scipy.io"}


def test_rows_with_no_times_keep_their_distance_across_empty_ones():
    values = VALUES[:8].copy()
    values[3:6] = np.nan
    assert es.read_field(values, positions=POSITIONS).times.tolist() == [0, 1, 2, 6, 7]
    assert es.read_field(VALUES, positions=POSITIONS).times is None

    seen = []
    scheme = {"kind": "points", "decoder": lambda heard: seen.append(heard.time) or heard.offset}
    field = {"values": values, "positions": POSITIONS, "train": 0}
    with pytest.warns(UserWarning, match="snapshots with no data: 3 dropped"):
        es.run({**STUDY, "field": field, "schemes": {"a": scheme}}, workers=1)
    assert seen[-5:] == [0, 1, 2, 6, 7]
