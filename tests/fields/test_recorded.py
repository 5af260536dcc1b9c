import math

import cloudpickle
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from ensemble_sim import Field, InputError, read_field
from ensemble_sim.fields.catalog import as_field
from ensemble_sim.fields.network import Network
from tests.fields.scenes import rounds, stage

POSITIONS = np.random.default_rng(0).uniform(0, 50, (6, 2))
VALUES = np.random.default_rng(1).normal(280, 3, (20, 6))


def test_the_split_is_in_time_order():
    field = {"values": VALUES, "positions": POSITIONS}
    scene = stage(field)(3)
    np.testing.assert_array_equal(scene.known.training.snapshots, VALUES[:14])
    np.testing.assert_array_equal(rounds(scene), VALUES[14:])
    assert as_field(field).outline(Network()).recorded_rounds == 6
    assert len(rounds(stage({**field, "train": 5})(0))) == 15


@pytest.mark.parametrize("network", [{}, {"nodes": 11}, {"nodes": 9, "layout": "random"}])
def test_nothing_of_the_test_part_reaches_the_side_information(network):
    values = VALUES.copy()
    values[:14, 0], values[:14, 1] = np.nan, 7.0
    changed = values.copy()
    changed[14:] = 50 * changed[14:] - 3
    one, other = (stage(v.reshape(20, 2, 3), **network)(0).known for v in (values, changed))
    np.testing.assert_array_equal(one.offset, other.offset)
    np.testing.assert_array_equal(one.mean_square, other.mean_square)
    np.testing.assert_array_equal(one.training.snapshots, other.training.snapshots)
    assert one.value_range == other.value_range
    assert np.isfinite(one.offset).all()
    assert (one.mean_square > 0).all()


def test_offsets_and_mean_squares_skip_gaps():
    values = np.where(np.random.default_rng(2).random(VALUES.shape) < 0.2, np.nan, VALUES)
    known = stage({"values": values, "positions": POSITIONS})(0).known
    np.testing.assert_allclose(known.offset, np.nanmean(values[:14], axis=0))
    np.testing.assert_allclose(known.mean_square, np.nanvar(values[:14], axis=0))
    since_first_reading = [np.trim_zeros(read, "f") for read in ~np.isnan(values[:14].T)]
    np.testing.assert_allclose(known.gap_rates, [1 - read.mean() for read in since_first_reading])


def test_a_lone_snapshot_serves_every_round_about_its_mean():
    image = np.array([[1.0, 2.0], [3.0, 9.0]])
    scene = stage(image, size=10.0)(0)
    assert rounds(scene, 3).tolist() == [[1, 2, 3, 9]] * 3
    assert (scene.known.offset[0], scene.known.mean_square[0]) == (3.75, 9.6875)
    assert scene.deployment.positions[-1].tolist() == [7.5, 7.5]
    assert as_field(image).outline(Network()).recorded_rounds is None


@pytest.mark.parametrize("train", [1, 1.0, -0.1, 0.05, 20, 2.5])
def test_impossible_splits_are_refused(train):
    with pytest.raises(ValueError, match="train"):
        stage({"values": VALUES, "positions": POSITIONS, "train": train})


def plane(positions):
    return 3 + 0.2 * positions[:, 0] - 0.5 * positions[:, 1]


def planar_field(masked):
    x, y = np.arange(12) * 10.0, np.arange(8) * 25.0
    values = plane(np.stack(np.meshgrid(x, y), axis=-1).reshape(-1, 2)).reshape(8, 12)
    if masked:
        values[2:5, 3:7] = np.nan
    return xr.DataArray(values, {"y": y, "x": x})


@given(st.integers(1, 900), st.sampled_from(["grid", "random"]))
def test_resampling_is_exact_on_a_plane(nodes, layout):
    scene = stage(planar_field(masked=False), nodes=nodes, layout=layout)(0)
    assert len(np.unique(scene.deployment.positions, axis=0)) == nodes
    np.testing.assert_allclose(rounds(scene, 1)[0], plane(scene.deployment.positions), atol=1e-9)


@given(st.integers(1, 900), st.sampled_from(["grid", "random"]))
def test_resampling_keeps_off_the_mask(nodes, layout):
    scene = stage(planar_field(masked=True), nodes=nodes, layout=layout)(0)
    deployment, values = scene.deployment, rounds(scene, 1)[0]
    x, y = deployment.positions.T
    assert deployment.nodes == nodes
    assert not ((x > 25.01) & (x < 64.99) & (y > 37.51) & (y < 112.49)).any()
    assert np.abs(values - plane(deployment.positions)).max() <= 0.2 * 5 + 0.5 * 12.5 + 1e-9
    if deployment.cells is not None:
        assert (np.diff(deployment.cells) > 0).all()
        assert deployment.cells[-1] < math.prod(deployment.shape)


def test_a_gap_spreads_only_to_the_nodes_nearest_it():
    values = np.ones((4, 3, 3))
    values[-1, 1, 1] = np.nan
    last = rounds(stage(values, grid=(7, 7))(0))[-1].reshape(7, 7)
    expected = np.ones((7, 7))
    expected[2:5, 2:5] = np.nan
    np.testing.assert_allclose(last, expected)


def test_a_line_is_resampled_as_a_line():
    scene = stage(np.arange(10.0), nodes=19)(0)
    assert (scene.deployment.shape, scene.deployment.positions.shape) == ((19,), (19, 1))
    np.testing.assert_allclose(rounds(scene, 1)[0], np.arange(19) / 2)


def test_stations_can_be_thinned_but_not_multiplied():
    field = {"values": VALUES, "positions": POSITIONS}
    few, more = (rounds(stage(field, nodes=nodes)(0), 1)[0] for nodes in (2, 4))
    assert set(few) < set(more) < set(VALUES[14])
    with pytest.raises(InputError, match=r"6 stations.*network\.nodes"):
        stage(field, nodes=7)


def test_rescaling_spans_the_networks_size():
    scene = stage({"values": VALUES, "positions": POSITIONS, "rescale": True}, size=7.0)(0)
    assert np.ptp(scene.deployment.positions, axis=0).max() == pytest.approx(7)


NAMES = list("abcdef")
TIMES = pd.date_range("2024-01-01", periods=20)
FRAME = pd.DataFrame(VALUES, TIMES, NAMES)
PLACES = pd.DataFrame(POSITIONS, NAMES, ["x", "y"])
COORDINATES = {"time": TIMES, "x": ("site", POSITIONS[:, 0]), "y": ("site", POSITIONS[:, 1])}


@pytest.mark.parametrize(
    "field",
    [
        Field(VALUES, POSITIONS),
        {"values": Field(VALUES, POSITIONS), "max_gaps": 0},
        {"values": VALUES.tolist(), "positions": POSITIONS.tolist()},
        {"values": VALUES.T, "positions": POSITIONS},
        {"values": pd.DataFrame(VALUES), "positions": POSITIONS},
        {"values": FRAME, "positions": POSITIONS},
        {"values": FRAME.iloc[::-1, ::-1], "positions": PLACES},
        {"values": FRAME, "positions": dict(zip(NAMES, POSITIONS, strict=True))},
        {"values": FRAME.stack(), "positions": PLACES},
        FRAME.melt(ignore_index=False, var_name="station").join(PLACES, on="station"),
        xr.DataArray(VALUES, COORDINATES, ["time", "site"]).T,
        xr.Dataset({"t": (["time", "site"], VALUES)}, COORDINATES),
        {"values": xr.DataArray(VALUES), "positions": POSITIONS},
    ],
)
def test_python_objects_are_fields_and_travel_to_workers(field):
    scene = stage(cloudpickle.loads(cloudpickle.dumps(as_field(field))))(0)
    np.testing.assert_array_equal(rounds(scene), VALUES[14:])
    np.testing.assert_array_equal(scene.deployment.positions, POSITIONS)


def test_the_users_array_is_neither_changed_nor_aliased():
    values = VALUES.copy()
    values[0, 0] = -9999
    field = read_field(values, positions=POSITIONS)
    assert values[0, 0] == -9999
    assert not np.shares_memory(values, field.values)


@pytest.mark.parametrize(
    "function",
    [lambda x, y: np.sin(x) + y, lambda x, y: math.sin(x) + y, lambda p: np.sin(p[:, 0]) + p[:, 1]],
)
def test_a_function_of_position_is_a_field(function):
    scene = stage(function, nodes=30, layout="random")(2)
    x, y = scene.deployment.positions.T
    np.testing.assert_allclose(rounds(scene, 1)[0], np.sin(x) + y)


def test_a_function_that_returns_the_wrong_thing_is_refused():
    with pytest.raises(InputError, match="each of 30 nodes"):
        stage(lambda p: p[0] + p[1], nodes=30)


def test_a_file_is_read_once_until_it_changes(tmp_path):
    path = tmp_path / "image.npy"
    np.save(path, VALUES)
    assert as_field(path).recording() is as_field({"path": path, "offset": 1.0}).recording()
    np.save(path, VALUES[:5])
    assert as_field(path).recording().shape == (5, 6)


@pytest.mark.parametrize(
    ("network", "shape"), [({}, (6,)), ({"nodes": 6}, (6,)), ({"grid": (2, 3)}, (2, 3))]
)
def test_the_rows_of_a_bare_matrix_are_snapshots_if_it_is_trained_on(network, shape, tmp_path):
    values = VALUES.copy()
    values[3, 1], values[16, 2] = np.nan, -9999
    np.save(tmp_path / "rows.npy", values)
    expected = np.where(values == -9999, np.nan, values)
    for source in ({"values": values}, {"path": tmp_path / "rows.npy"}):
        scene = stage({**source, "train": 0.7}, **network)(0)
        np.testing.assert_array_equal(scene.known.training.snapshots, expected[:14])
        np.testing.assert_array_equal(rounds(scene), expected[14:])
        assert scene.deployment.shape == shape


@pytest.mark.parametrize("network", [{"nodes": 6}, {"grid": (2, 3)}])
def test_a_matrix_with_a_column_a_node_is_never_shrunk_as_an_image_unasked(network):
    with pytest.raises(InputError, match=r"field\.shape = \[20, 6\]"):
        stage(VALUES, **network)
    assert stage({"values": VALUES, "shape": (20, 6)}, **network)(0).deployment.nodes == 6
    assert stage(VALUES[:6], **network)(0).deployment.nodes == 6


def test_a_file_name_alone_is_a_field():
    assert as_field("t2m.nc") == as_field({"kind": "file", "path": "t2m.nc"})
