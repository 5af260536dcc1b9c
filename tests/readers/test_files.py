"""NetCDF and NumPy files."""

import pickle
import zipfile

import netCDF4
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.spatial.distance import pdist
from sklearn.metrics.pairwise import haversine_distances

from ensemble_sim import InputError, read_field
from ensemble_sim.readers import packaged

VALUES = np.round(np.random.default_rng(0).normal(280, 3, (5, 3, 4)), 2)
FLAT = VALUES.reshape(5, 12)
TIMES = pd.date_range("2024-01-01", periods=5)


def cube(longitudes=(-3.0, -1.0, 1.0, 3.0)):
    coordinates = {"time": TIMES, "lat": [50.0, 51.0, 52.0], "lon": list(longitudes)}
    return xr.DataArray(VALUES.copy(), coordinates, name="t", attrs={"units": "K"})


@pytest.fixture
def through_file(tmp_path):
    def read(data, encoding=None, file_format="NETCDF4", **keys):
        data.to_netcdf(tmp_path / "data.nc", encoding=encoding, format=file_format)
        return read_field(tmp_path / "data.nc", **keys)

    return read


@pytest.mark.parametrize("file_format", ["NETCDF4", "NETCDF3_CLASSIC"])
@pytest.mark.parametrize(
    "change",
    [
        lambda array: array.transpose("lon", "time", "lat"),
        lambda array: array.isel(lat=slice(None, None, -1), time=[3, 1, 0, 4, 2]),
        lambda array: array.assign_coords(lon=array.lon % 360),
        lambda array: array.assign_coords(lon=array.lon % 360).sortby("lon"),
        lambda array: array.expand_dims(height=[2.0]).rename(time="valid_time"),
    ],
)
def test_any_arrangement_of_a_grid_reads_the_same(through_file, change, file_format):
    field = through_file(change(cube()), file_format=file_format)
    np.testing.assert_array_equal(field.values, FLAT)
    np.testing.assert_array_equal(field.times, TIMES)
    np.testing.assert_allclose(field.positions, read_field(cube()).positions, atol=1e-6)
    assert (field.shape, field.units, field.longitude[0], field.latitude[0]) == (
        (3, 4),
        "K",
        -3,
        50,
    )


def test_a_grid_across_the_date_line_stays_whole(through_file):
    field = through_file(cube((177.0, 179.0, -179.0, -177.0)).sortby("lon"))
    np.testing.assert_array_equal(field.values, FLAT)
    np.testing.assert_allclose(field.positions, read_field(cube()).positions, atol=1e-6)


@pytest.mark.parametrize(("longitude", "latitude"), [(-3, 48), (180, -20), (0, 85)])
def test_distances_are_those_on_the_globe(longitude, latitude):
    points = np.random.default_rng(0).uniform(-4, 4, (20, 2)) + np.array([longitude, latitude])
    frame = pd.DataFrame({"lon": (points[:, 0] + 180) % 360 - 180, "lat": points[:, 1]})
    field = read_field(np.arange(20.0), positions=frame)
    expected = 6_371_009 * haversine_distances(np.radians(points[:, ::-1]))[np.triu_indices(20, 1)]
    np.testing.assert_allclose(pdist(field.positions), expected, rtol=0.003)


def test_packed_integers_fill_values_and_land(through_file):
    array = cube()
    array[:, 0, 1] = array[2, 2, 2] = np.nan
    packing = {"dtype": "int16", "scale_factor": 0.01, "add_offset": 280.0, "_FillValue": -32000}
    field = through_file(array, {"t": packing})
    np.testing.assert_allclose(field.values, np.delete(array.values.reshape(5, 12), 1, axis=1))
    assert field.cells.tolist() == [0, *range(2, 12)]
    assert field.describe()["layout"] == "masked grid of 3 × 4"


def test_unwritten_and_invalid_packed_values_are_gaps(tmp_path):
    with netCDF4.Dataset(tmp_path / "raw.nc", "w") as file:
        file.createDimension("time", 2), file.createDimension("y", 1), file.createDimension("x", 4)
        variable = file.createVariable("t", "i2", ("time", "y", "x"))
        variable[0] = [[100, 3001, -555, 3000]]
        variable.setncatts({"scale_factor": 0.1, "valid_max": np.int16(3000)})
    field = read_field(tmp_path / "raw.nc", missing=-555)
    np.testing.assert_allclose(field.values, [[10, 300]])


@pytest.mark.parametrize("fill", [-9999.0, -999.9, 1e20, 9.96921e36])
def test_an_undeclared_fill_value_is_never_a_reading(through_file, fill):
    array = cube().astype("float32")
    array[1, 1, 1] = fill
    field = through_file(array)
    assert np.isnan(field.values).sum() == 1
    assert "fill value" in field.notes[0]


def test_several_variables_levels_and_masks_are_chosen_by_key(through_file):
    deep = xr.concat([cube(), cube() + 1], pd.Index([0.5, 10.0], name="depth"))
    land = (cube().lon > 0).astype("int8")
    data = xr.Dataset({"t": deep, "s": deep * 2, "land": land})
    with pytest.raises(InputError, match=r"several variables, t, s; choose with variable"):
        through_file(data)
    with pytest.raises(InputError, match=r"select = \{ depth = 0\.5 \}"):
        through_file(data, variable="t")
    field = through_file(data, variable="t", select={"depth": 10, "land": 0})
    np.testing.assert_array_equal(field.values, VALUES[:, :, :2].reshape(5, 6) + 1)
    assert field.units == "K"


@pytest.mark.parametrize("form", ["orthogonal", "contiguous", "indexed", "incomplete"])
def test_station_time_series(through_file, form):
    values = FLAT[:, :3]
    data = xr.Dataset(
        {
            "lon": ("station", [1.0, 2.0, 3.0], {"units": "degrees_east"}),
            "lat": ("station", [50.0, 52.0, 51.0], {"units": "degrees_north"}),
            "label": ("station", np.array([b"a", b"b", b"c"]), {"cf_role": "timeseries_id"}),
        }
    )
    if form == "orthogonal":
        data = data.assign(t=(("station", "time"), values.T)).assign_coords(time=TIMES)
    elif form == "incomplete":
        along = ("station", "obs")
        data = data.assign(t=(along, values.T), time=(along, np.tile(TIMES, (3, 1))))
    else:
        data = data.assign(t=("obs", values.T.ravel()), time=("obs", np.tile(TIMES, 3)))
        if form == "contiguous":
            data["count"] = "station", [5, 5, 5], {"sample_dimension": "obs"}
        else:
            data["owner"] = "obs", np.repeat([0, 1, 2], 5), {"instance_dimension": "station"}
    field = through_file(data)
    np.testing.assert_array_equal(field.values, values)
    np.testing.assert_array_equal(field.times, TIMES)
    assert (field.names, field.latitude.tolist(), field.shape) == (
        ("a", "b", "c"),
        [50, 52, 51],
        None,
    )


def test_repeated_times_are_duplicates(through_file):
    array = cube().assign_coords(time=TIMES[[0, 1, 1, 2, 3]])
    with pytest.raises(InputError, match=r"snapshot 2 and snapshot 3.*duplicates"):
        through_file(array)
    np.testing.assert_array_equal(through_file(array, duplicates="last").values, FLAT[[0, 2, 3, 4]])


@pytest.mark.parametrize(
    ("name", "keys"),
    [
        ("ostia_monthly.nc", {"variable": "surface_temperature"}),
        ("A1B_north_america.nc", {"variable": "air_temperature"}),
        ("orca2_votemper.nc", {"variable": "votemper"}),
        ("toa_brightness_stereographic.nc", {"variable": "data"}),
        ("mesh_C4_synthetic_float.nc", {"variable": "synthetic"}),
        ("space_weather.nc", {"variable": "Ne", "time": "height"}),
        ("atlantic_profiles.nc", {"variable": "theta", "time": "depth"}),
        ("SOI_Darwin.nc", {"variable": "SOI_Darwin"}),
    ],
)
def test_the_met_offices_samples_hold_what_the_netcdf_library_reads(name, keys):
    path = f"iris-sample-data:{name}"
    field = read_field(path, **(keys if "time" in keys else {}))
    with netCDF4.Dataset(packaged.resolve(path)) as file:
        expected = file[keys["variable"]][:].compressed()
    np.testing.assert_array_equal(np.sort(field.values[~np.isnan(field.values)]), np.sort(expected))


def test_a_missing_package_gets_its_install_command(monkeypatch):
    monkeypatch.setattr(packaged, "package_folder", lambda name: None)
    with pytest.raises(InputError, match="pip install iris-sample-data"):
        read_field("iris-sample-data:ostia_monthly.nc")


def test_numpy_files(tmp_path):
    reference = read_field(cube())
    np.save(tmp_path / "cube.npy", VALUES)
    np.savez(
        tmp_path / "grid.npz",
        t=VALUES[::-1, ::-1],
        lon=cube().lon,
        lat=cube().lat[::-1],
        time=TIMES[::-1],
    )
    np.savez(tmp_path / "stations.npz", values=FLAT, positions=reference.positions)
    fields = [read_field(tmp_path / name) for name in ("cube.npy", "grid.npz", "stations.npz")]
    for field in fields:
        np.testing.assert_array_equal(field.values, FLAT)
    assert [field.shape for field in fields] == [(3, 4), (3, 4), None]
    np.testing.assert_array_equal(fields[1].positions, fields[2].positions)


WRITERS = {
    "a.npy": lambda path: np.save(path, VALUES),
    "a.npz": lambda path: np.savez(path, t=VALUES),
    "hdf.nc": lambda path: cube().to_netcdf(path),
    "classic.nc": lambda path: cube().to_netcdf(path, format="NETCDF3_CLASSIC"),
    "records.nc": lambda path: cube().to_netcdf(
        path, format="NETCDF3_64BIT", unlimited_dims=["time"]
    ),
    "large.nc": lambda path: cube().to_netcdf(path, format="NETCDF3_64BIT_DATA", engine="netcdf4"),
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_truncated_file_is_refused(tmp_path, name):
    WRITERS[name](tmp_path / name)
    whole = (tmp_path / name).read_bytes()
    np.testing.assert_array_equal(read_field(tmp_path / name).values, FLAT)
    for length in (6, 60, len(whole) // 2, len(whole) - 20):
        path = tmp_path / f"{length}{name}"
        path.write_bytes(whole[:length])
        with pytest.raises(InputError, match="cut short"):
            read_field(path)


def test_no_pickle_is_loaded(tmp_path, monkeypatch):
    objects = np.array([{"a": 1}, None])
    np.save(tmp_path / "a.npy", objects)
    np.savez(tmp_path / "a.npz", t=objects)
    (tmp_path / "a.pkl").write_bytes(pickle.dumps(VALUES))
    for name in ("load", "loads"):
        monkeypatch.setattr(pickle, name, lambda *_, **__: pytest.fail("a pickle was loaded"))
    for name, message in (("a.npy", "objects"), ("a.npz", "objects"), ("a.pkl", "formats")):
        with pytest.raises(InputError, match=message):
            read_field(tmp_path / name)


def test_wrong_kinds_of_file(tmp_path):
    (tmp_path / "page.nc").write_text("<html>Not found</html>")
    with zipfile.ZipFile(tmp_path / "book.xlsx", "w") as book:
        book.writestr("xl/workbook.xml", "")
    messages = {"page.nc": "HTML format", "book.xlsx": "not Excel", "no.nc": "exists"}
    for name, message in messages.items():
        with pytest.raises(InputError, match=message):
            read_field(tmp_path / name)
    with pytest.raises(InputError, match='did you mean "variable"'):
        read_field(tmp_path / "page.nc", varible="t")


def test_sizes_past_the_limit_are_refused_before_reading(tmp_path):
    with netCDF4.Dataset(tmp_path / "huge.nc", "w") as file:
        for name in ("time", "y", "x"):
            file.createDimension(name, 10_000)
        file.createVariable("t", "f4", ("time", "y", "x"), zlib=True)
    with (
        zipfile.ZipFile(tmp_path / "huge.npz", "w") as archive,
        archive.open("t.npy", "w") as member,
    ):
        header = {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**6)}
        np.lib.format.write_array_header_1_0(member, header)
    for name in ("huge.nc", "huge.npz"):
        with pytest.raises(InputError, match="past the limit"):
            read_field(tmp_path / name)
