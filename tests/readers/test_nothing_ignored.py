"""What a key or a file states about places, names and clocks takes effect, or is refused."""

import warnings

import numpy as np
import pandas as pd
import pyproj
import pytest
import scipy.io
import xarray as xr

import ensemble_sim as es
from ensemble_sim.readers.keys import ReadArguments, ReadKeys

VALUES = np.arange(12.0).reshape(4, 3)
LON, LAT = np.array([8.1, 8.2, 8.5]), np.array([60.1, 60.2, 60.3])
X, Y = pyproj.Transformer.from_crs(4326, 3857, always_xy=True).transform(LON, LAT)
PLACES = {"A": [0, 0], "B": [10, 0], "C": [0, 20]}


@pytest.fixture(params=["npz", "mat", "nc"])
def write(request, tmp_path):
    """Writes the readings as v, beside arrays with an entry for each node or each snapshot."""
    path = tmp_path / f"a.{request.param}"

    def write(**arrays):
        if request.param == "nc":
            beside = {name: ("s" if len(a) == 3 else "k", a) for name, a in arrays.items()}
            xr.Dataset({"v": (("k", "s"), VALUES), **beside}).to_netcdf(path)
        elif request.param == "mat":
            scipy.io.savemat(path, {"v": VALUES, **arrays})
        else:
            np.savez(path, v=VALUES, **arrays)
        return path

    return write


def test_time_and_station_name_a_files_variables(write):
    path = write(stamp=np.array([3, 1, 2, 0]), label=np.array(["C", "A", "B"]))
    field = es.read_field(path, time="stamp", station="label", positions=PLACES)
    assert field.values.tolist() == VALUES[[3, 1, 2, 0]].tolist()
    assert field.positions.tolist() == [[0, 20], [0, 0], [10, 0]]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"position_columns": ["lon", "lat"]}, 'longitude = "x"'),
        ({"position_columns": {"x": "east", "y": "y"}}, "east"),
        ({"time": "stamp"}, "stamp"),
        ({"select": {"land": 0}}, "select"),
        ({"station": "label"}, "label"),
        ({"interval": "1 h"}, "no times for interval"),
        ({"time_unit": "h"}, "no times for time_unit"),
        ({"time_zone": "UTC"}, "no times for time_zone"),
    ],
)
def test_a_key_that_finds_nothing_is_refused(write, keys, message):
    with pytest.raises(es.InputError, match=message):
        es.read_field(write(x=LON, y=LAT), variable="v", **keys)


@pytest.mark.parametrize(
    "columns",
    [
        {"x": X, "y": Y, "crs": "EPSG:3857"},
        {"x": LON, "y": LAT, "EPSG": 4326},
        {"lon (rad)": np.radians(LON), "lat (rad)": np.radians(LAT)},
    ],
)
def test_a_table_states_what_its_coordinates_mean(columns):
    field = es.read_field(VALUES, positions=pd.DataFrame(columns))
    np.testing.assert_allclose([field.longitude, field.latitude], [LON, LAT])


@pytest.mark.parametrize(("stated", "width"), [("EPSG:3857", 22_100), ("local", np.ptp(X))])
def test_a_netcdf_file_states_its_system_in_an_attribute(tmp_path, stated, width):
    variables = {"v": (("time", "s"), VALUES), "x": ("s", X), "y": ("s", Y)}
    xr.Dataset(variables, attrs={"crs": stated}).to_netcdf(tmp_path / "a.nc")
    assert np.ptp(es.read_field(tmp_path / "a.nc").positions[:, 0]) == pytest.approx(width, 0.01)


@pytest.mark.parametrize(
    ("heading", "west", "east"),
    [
        ("offset", "+00:00", "+01:00"),
        ("zone", "-0100", "+0000"),
        ("utc_offset_min", "-60", "0"),
        ("UTC offset (s)", "3600", "7200"),
        ("clock", "CST", "ADT"),
    ],
)
def test_a_column_of_zones_lines_the_stations_up(tmp_path, heading, west, east):
    rows = [
        f"A,2024-01-01 0{h}:00,{west},{h}\nB,2024-01-01 0{h + 1}:00,{east},{h}\n" for h in (1, 2)
    ]
    (path := tmp_path / "a.csv").write_text("".join([f"station,time,{heading},v\n", *rows]))
    keys = {"variable": "v", "positions": PLACES, "zone_offsets": {"CST": -6, "ADT": -5}}
    assert es.read_field(path, **keys).values.tolist() == [[1, 1], [2, 2]]


def test_a_fill_value_may_be_as_large_as_a_float():
    values = np.where(VALUES == 4, -1.7e308, VALUES)
    assert np.isnan(es.read_field(values, shape=[3], missing=-1.7e308).values[1, 1])


def test_a_type_checker_is_told_of_every_key():
    assert list(ReadArguments.__annotations__) == list(ReadKeys.model_fields)


@pytest.mark.parametrize(
    ("columns", "east", "north"),
    [
        ({"lon (°W)": LON, "lat (°N)": LAT}, -LON, LAT),
        ({"lon (°W)": -LON, "lat (deg S)": LAT}, -LON, -LAT),
        ({"lon [degrees_west]": LON - 8.15, "lat (degrees)": LAT}, 8.15 - LON, LAT),
        ({"lon (°E/W)": LON, "lat (°N/S)": LAT}, LON, LAT),
    ],
)
def test_a_heading_says_which_way_its_degrees_count(columns, east, north):
    field = es.read_field(VALUES, positions=pd.DataFrame(columns))
    np.testing.assert_allclose([field.longitude, field.latitude], [east, north])


@pytest.mark.parametrize(
    ("heading", "zones"),
    [("timezone", ["CET", "EET"]), ("zone", ["Europe/Rome", "US/Hawaii"]), ("utc_offset", [1, 2])],
)
def test_times_in_no_zone_are_refused_if_the_stations_lie_in_several(heading, zones):
    positions = pd.DataFrame({"station": ["A", "B", "C"], "x": X, "y": Y})
    positions[heading] = [zones[0], *zones]

    def read(stations, clock=" 01:00", **keys):
        rows = [(name, f"2024-01-1{day}{clock}", day) for name in stations for day in (3, 4)]
        readings = pd.DataFrame(rows, columns=["station", "time", "v"])
        return es.read_field(readings, positions=positions, **keys).values.tolist()

    with pytest.raises(es.InputError, match=r"several zones.*time_zone"):
        read("AC")
    assert read("AC", time_zone="UTC") == read("AC", "T01:00Z") == [[3, 3], [4, 4]]
    assert read("AC", clock="") == read("ABZ") == [[3, 3], [4, 4]]


@pytest.mark.parametrize(
    "readings",
    [
        {"A (°C)": [1.0], "B ({})": [2.0], "battery (V)": [3.0]},
        {"station": ["A", "B"], "v": [1.0, 2.0], "Unit": ["°C", "{}"]},
    ],
)
def test_stations_must_state_one_unit(readings):
    def read(unit, **keys):
        frame = pd.DataFrame(readings).replace("{}", unit).rename(columns=lambda h: h.format(unit))
        return es.read_field(frame, positions=PLACES, **keys)

    with pytest.raises(es.InputError, match=r"mixes the units.*°C.*°F"):
        read("°F")
    assert read("°C").units == read("degC", units="°C").units == "°C"


@pytest.mark.parametrize("keys", [{"sheet": "data"}, {"delimiter": ";"}, {"header": 0}])
def test_a_key_of_another_format_is_refused(write, keys):
    for source in (write(), VALUES):
        with pytest.raises(es.InputError, match=f"remove {next(iter(keys))}"):
            es.read_field(source, shape=[3], **keys)


@pytest.mark.parametrize("form", ["array", ".npy", "Field"])
@pytest.mark.parametrize(
    "keys",
    [
        {"select": {"depth": 5}},
        {"variable": "v"},
        {"time": 1},
        {"station": "name"},
        {"day_first": False},
        {"decimal": ","},
        {"short_rows": "skip"},
        {"encoding": "cp1252"},
        {"position_columns": {"x": "E", "y": "N"}},
    ],
)
def test_a_key_that_bare_values_have_no_use_for_is_refused(tmp_path, form, keys):
    np.save(tmp_path / "a.npy", VALUES)
    sources = {"array": VALUES, ".npy": tmp_path / "a.npy", "Field": es.Field(VALUES, X)}
    with pytest.raises(es.InputError, match=next(iter(keys))):
        es.read_field(sources[form], shape=[3], **keys)


@pytest.mark.parametrize("keys", [{"encoding": "cp1252"}, {"short_rows": "skip"}])
def test_a_key_for_text_is_refused_for_a_frame(keys):
    with pytest.raises(es.InputError, match=f"remove {next(iter(keys))}"):
        es.read_field(pd.DataFrame(VALUES, columns=list("ABC")), positions=PLACES, **keys)


def test_a_bare_array_has_no_duplicates():
    with pytest.raises(es.InputError, match="remove duplicates"):
        es.read_field(VALUES, shape=[3], duplicates="mean")


def test_a_key_may_serve_only_the_table_of_positions(tmp_path):
    (path := tmp_path / "at.csv").write_text("name;x;y\né;0;0\nb;1,500;0\nc;0;2\n", "cp1252")
    field = es.read_field(VALUES, positions=path, encoding="cp1252", decimal=",")
    assert (field.names[0], field.positions[1, 0]) == ("é", 1.5)


def test_a_key_at_its_default_is_no_request():
    defaults = ReadKeys().model_dump()
    assert es.read_field(VALUES, **defaults | {"shape": [3], "select": {}, "station": 0}).nodes == 3


def test_select_must_apply_to_every_file(tmp_path):
    variables = {"v": (("depth", "k", "s"), VALUES[None]), "x": ("s", X), "y": ("s", Y)}
    xr.Dataset(variables, {"depth": [5]}).to_netcdf(tmp_path / "a.nc")
    np.savez(tmp_path / "b.npz", v=VALUES, x=X, y=Y)
    with pytest.raises(es.InputError, match="remove select"):
        es.read_field(tmp_path, select={"depth": 5})


def test_keys_must_fit_a_labeled_array():
    grid = xr.DataArray(VALUES, dims=("y", "x"), name="v")
    assert es.read_field(grid, variable="v", shape=[4, 3]).shape == (4, 3)
    with pytest.raises(es.InputError, match="'w' for the key variable"):
        es.read_field(grid, variable="w")
    with pytest.raises(es.InputError, match=r"shape = \[3, 4\]"):
        es.read_field(grid, shape=[3, 4])


def test_position_columns_gives_the_units_of_a_files_own_coordinates(write):
    field = es.read_field(write(x=LON, y=LAT), position_columns=["x (km)", "y (km)"])
    np.testing.assert_allclose(field.positions, 1000 * np.c_[LON, LAT])


@pytest.mark.parametrize(
    ("times", "keys"),
    [
        (np.arange(4) + 45400.5, {"time_zone": "Europe/Berlin"}),
        (np.arange(4), {"zone_offsets": {"CST": -6}}),
        (pd.date_range("2024", periods=4), {"time_unit": "h"}),
    ],
)
def test_a_key_for_another_kind_of_time_is_refused(times, keys):
    frame = pd.DataFrame(VALUES, pd.Index(times, name="time"), list("ABC"))
    with pytest.raises(es.InputError, match=f"remove {next(iter(keys))}"):
        es.read_field(frame, positions=PLACES, **keys)


def test_the_times_of_a_field_are_not_read_again():
    field = es.Field(VALUES, X, times=pd.date_range("2024", periods=4, freq="h").to_numpy())
    assert es.read_field(field, interval="2 h", duplicates="mean").snapshots == 2
    with pytest.raises(es.InputError, match="remove time_zone"):
        es.read_field(field, time_zone="Europe/Berlin")


def test_sheet_is_refused_for_a_text_table(shipped, tmp_path):
    (tmp_path / "a.csv").write_text("time,1,2,3\n0,1.5,2.5,3.5\n")
    with pytest.raises(es.InputError, match=r"a\.csv is not Excel; remove sheet"):
        shipped("a.csv", sheet=2)


def test_a_study_says_that_the_stations_own_values_belong_to_the_network():
    table = pd.DataFrame({"x": X, "y": Y, "noise_variance": 0.5, "battery": 9.0, "floor": 2})
    study = {"trials": 1, "slots": 3, "schemes": {"a": "points"}}
    study["field"] = {"values": VALUES[:1], "positions": table}
    with pytest.warns(UserWarning, match='for "noise_variance", "battery" to count'):
        assert es.run(study).trials["mse"].item() < 1e-6
    study["network"] = {"positions": table.drop(columns="floor")}
    with warnings.catch_warnings(action="error"):
        assert es.run(study).trials["mse"].item() > 1e-3


@pytest.mark.parametrize("placed_by", ["scalars", "a grid of one cell", "names", "file names"])
def test_a_netcdf_file_for_each_station(tmp_path, placed_by):
    times = pd.date_range("2024-01-01", periods=4, freq="h")
    for node, name in enumerate("ABC"):
        series = xr.DataArray(VALUES[:, node], {"time": times}, name="v")
        series = series.assign_coords(lon=LON[node], lat=LAT[node])
        if placed_by == "a grid of one cell":
            series = series.expand_dims(["lat", "lon"])
        if placed_by == "names":
            series, name = series.assign_coords(station=name), str(node)
        series.to_netcdf(tmp_path / f"temperature_{name}.nc")
    field = es.read_field(tmp_path, positions=PLACES if "names" in placed_by else None)
    assert field.values.tolist() == VALUES.tolist()
    if "names" in placed_by:
        assert field.positions.tolist() == list(PLACES.values())
    else:
        np.testing.assert_allclose([field.longitude, field.latitude], [LON, LAT])


def write_stations(folder, attributes, days_apart=0):
    for node, name in enumerate("ABC"):
        times = pd.date_range("2024-01-01", periods=4, freq="h") + pd.Timedelta(
            days=days_apart * node
        )
        series = xr.Dataset({"v": ("time", VALUES[:, node])}, {"time": times})
        series.assign_attrs(attributes(LON[node], LAT[node])).to_netcdf(folder / f"{name}.nc")


@pytest.mark.parametrize(
    "attributes",
    [
        lambda lon, lat: {"longitude": lon, "latitude": lat, "title": "A mast", "heights": [2, 10]},
        lambda lon, lat: {"station_lon": f"{lon}", "station_lat": f"{lat}° N"},
        lambda lon, lat: {
            f"geospatial_{axis}_{end}": value
            for axis, value in (("lon", lon), ("lat", lat))
            for end in ("min", "max")
        },
    ],
)
def test_global_attributes_place_the_station_of_a_netcdf_file(tmp_path, attributes):
    write_stations(tmp_path, attributes)
    field = es.read_field(tmp_path)
    assert field.values.tolist() == VALUES.tolist()
    np.testing.assert_allclose([field.longitude, field.latitude], [LON, LAT])
    assert es.read_field(tmp_path, positions=PLACES).positions.tolist() == list(PLACES.values())


def test_global_attributes_do_not_place_several_stations():
    series = xr.Dataset({"v": (("time", "station"), VALUES)}, attrs={"lon": 8.0, "lat": 50.0})
    with pytest.raises(es.InputError, match="does not say where"):
        es.read_field(series)


@pytest.mark.parametrize(
    "attributes",
    [
        lambda lon, lat: {"site": f"{lat} N, {lon} E"},
        lambda lon, lat: {"latitude": "unknown", "longitude": "unknown"},
        lambda lon, lat: {
            f"geospatial_{axis}_{end}": value + (end == "max")
            for axis, value in (("lon", lon), ("lat", lat))
            for end in ("min", "max")
        },
    ],
)
def test_files_with_no_place_are_never_one_station_in_silence(tmp_path, attributes):
    write_stations(tmp_path, attributes)
    with pytest.raises(es.InputError, match=r"duplicate.*each file is a station.*positions"):
        es.read_field(tmp_path)
    assert "taken for one station" in es.read_field(tmp_path, duplicates="mean").notes[0]
    write_stations(tmp_path, attributes, days_apart=1)
    assert "taken for one station" in es.read_field(tmp_path).notes[0]


@pytest.mark.parametrize("latitude", [np.nan, -9999.0, 5_400_000.0, [[1], [1, 2]]])
def test_attributes_that_give_no_place_do_not_stop_a_lone_series(latitude):
    series = xr.Dataset({"v": ("time", VALUES[:, 0])}, attrs={"lon": 8.0, "lat": latitude})
    field = es.read_field(series)
    assert (field.values.ravel().tolist(), field.latitude) == (VALUES[:, 0].tolist(), None)
