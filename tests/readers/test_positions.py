"""Degrees, units and stated coordinate systems mean the same in every format."""

import json
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pyproj
import pytest
import rasterio
import scipy.io
import xarray as xr
from scipy.spatial.distance import pdist

import ensemble_sim as es
from ensemble_sim.fields.network import Network
from ensemble_sim.fields.node_table import node_table
from ensemble_sim.fields.recorded.file import FileField
from ensemble_sim.readers.tables import positions as positions_module

VALUES = np.arange(12.0).reshape(4, 3)
DEGREES = np.array([[12.3, 55.1], [12.9, 55.4], [12.5, 55.3]])
NAMED = {"longitude": "x", "latitude": "y"}


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def assert_on_the_ground(positions, degrees):
    one, other = np.triu_indices(len(degrees), 1)
    true = pyproj.Geod(ellps="WGS84").inv(*degrees[one].T, *degrees[other].T)[2]
    np.testing.assert_allclose(pdist(positions), true, rtol=0.006)


def read_in(form, points, headings=("x", "y"), **keys):
    columns = dict(zip(headings, points.T, strict=True))
    source, positions = VALUES, None
    if form == "table":
        pd.DataFrame(columns).to_csv(positions := "p.csv", index=False)
    elif form == "array":
        positions = points
    elif form == "dictionary":
        positions = dict(zip("abc", points.tolist(), strict=True))
    elif form == ".npy":
        np.save(positions := "p.npy", points)
    elif form == "matrix in .mat":
        scipy.io.savemat(source := "a.mat", {"Data": VALUES.T, "Position": points})
    elif form == "vectors in .npz":
        np.savez(source := "a.npz", t=VALUES, **columns)
    elif form == "NetCDF":
        variables = {name: ("station", column) for name, column in columns.items()}
        xr.Dataset({"t": (("time", "station"), VALUES), **variables}).to_netcdf(source := "a.nc")
    field = es.read_field(source, positions=positions, **keys)
    np.testing.assert_array_equal(field.values, VALUES)
    return field


MATRICES = ["table", "array", "dictionary", ".npy", "matrix in .mat"]


@pytest.mark.parametrize("form", [*MATRICES, "vectors in .npz", "NetCDF"])
def test_degrees_under_x_and_y_get_a_remark_whose_advice_works(form):
    assert "if they are degrees" in read_in(form, DEGREES).notes[-1]
    assert_on_the_ground(read_in(form, DEGREES, position_columns=NAMED).positions, DEGREES)


@pytest.mark.parametrize("form", MATRICES)
def test_columns_are_named_in_order_with_their_units(form):
    field = read_in(form, DEGREES[:, ::-1], position_columns=["lat", "lon"])
    assert field.longitude.tolist() == DEGREES[:, 0].tolist()
    field = read_in(form, DEGREES, position_columns=["x (km)", "y (km)"])
    np.testing.assert_allclose(field.positions, 1000 * DEGREES)


@pytest.mark.parametrize("form", ["table", "vectors in .npz", "NetCDF"])
def test_a_name_may_state_a_unit(form):
    np.testing.assert_allclose(read_in(form, DEGREES, ("x_km", "y_km")).positions, 1000 * DEGREES)


def in_system(code, degrees):
    return np.transpose(
        pyproj.Transformer.from_crs(4326, code, always_xy=True).transform(*degrees.T)
    )


@pytest.mark.parametrize("code", [3857, 3413, 32633])
@pytest.mark.parametrize("ending", ["tif", "asc", "nc"])
def test_a_grid_in_a_stated_system_gets_ground_distances(code, ending):
    west, north = in_system(code, DEGREES)[0].round()
    x, y = west + 100 * np.arange(0.5, 3), north - 100 * np.arange(0.5, 4)
    if ending == "nc":
        system = ((), 0, pyproj.CRS(code).to_cf())
        grid = (("y", "x"), VALUES, {"grid_mapping": "map"})
        xr.Dataset({"t": grid, "map": system}, {"x": x, "y": y}).to_netcdf("a.nc")
    else:
        corner = rasterio.Affine(100, 0, west, 0, -100, north)
        size = {"width": 3, "height": 4, "count": 1, "dtype": "float32"}
        with rasterio.open(
            f"a.{ending}", "w", crs=f"EPSG:{code}", transform=corner, **size
        ) as file:
            file.write(VALUES[None])
    field = es.read_field(f"a.{ending}")
    cells = np.stack(np.meshgrid(x, y[::-1]), axis=-1).reshape(-1, 2)
    to_globe = pyproj.Transformer.from_crs(code, 4326, always_xy=True)
    assert_on_the_ground(field.positions, np.transpose(to_globe.transform(*cells.T)))
    assert field.values.tolist() == [VALUES[::-1].ravel().tolist()]
    assert np.array_equal(field.positions, cells) == (code == 32633)  # UTM's meters are kept


@pytest.mark.parametrize("code", [None, 3857])
@pytest.mark.parametrize("form", ["GeoJSON", "WKT"])
def test_points_of_a_gis_serve_recordings_and_node_tables(form, code):
    points = dict(zip("abc", in_system(code or 4326, DEGREES).tolist(), strict=True))
    if form == "GeoJSON":
        features = [
            {"properties": {"name": name}, "geometry": {"type": "Point", "coordinates": [*at, 9]}}
            for name, at in points.items()
        ]
        system = code and {"properties": {"name": f"urn:ogc:def:crs:EPSG::{code}"}}
        text = json.dumps({"features": features, "crs": system})
    else:
        stated = f"SRID={code};" * bool(code)
        rows = (f'"{stated}POINT ({x} {y})",{name}\n' for name, (x, y) in points.items())
        text = "geometry,station\n" + "".join(rows)
    Path("points").write_text(text)
    field = es.read_field(pd.DataFrame(VALUES, columns=list("cba")), positions="points")
    np.testing.assert_allclose(np.c_[field.longitude, field.latitude], DEGREES)
    assert field.values.tolist() == VALUES[:, ::-1].tolist()
    assert_on_the_ground(node_table(Network(positions="points")).positions, DEGREES)


def test_a_grid_may_pass_through_a_number_that_elsewhere_means_no_position():
    assert read_in("table", np.array([[-1000, 0], [-999, 0], [-998, 5]])).nodes == 3
    assert es.read_field(VALUES, positions=[[1, 0], [-999, 0], [3, 5]]).nodes == 2


def write_version_7_3(path, arrays):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, array in arrays.items():
            file[name] = np.atleast_2d(array).T
            file[name].attrs["MATLAB_class"] = np.bytes_("double")
    with open(path, "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


def write_with_object(path, arrays):
    """Appends a variable of class 17, which is how MATLAB stores a datetime or a table."""

    def element(kind, data):
        return np.uint32([kind, len(data)]).tobytes() + data + b"\0" * (-len(data) % 8)

    scipy.io.savemat(path, arrays)
    names = b"".join(element(1, name) for name in (b"when", b"MCOS", b"datetime"))
    with open(path, "ab") as file:
        file.write(element(14, element(6, np.uint32([17, 0]).tobytes()) + names + element(14, b"")))


@pytest.mark.parametrize(
    "write",
    [
        write_version_7_3,
        write_with_object,
        lambda path, arrays: scipy.io.savemat(path, {"survey": {"day": arrays, "by": "hand"}}),
    ],
)
@pytest.mark.parametrize("variable", [None, "temp"])
def test_matlab_of_any_version_with_structs_and_objects(write, variable):
    write("a.mat", {"temp": VALUES, "lon": DEGREES[:, 0], "lat": DEGREES[:, 1]})
    field = es.read_field("a.mat", variable=variable)
    assert field.values.tolist() == VALUES.tolist()
    assert_on_the_ground(field.positions, DEGREES)


def test_a_struct_of_settings_does_not_disturb_a_matrix_beside_it():
    arrays = {"temp": VALUES, "x": [0, 1, 2], "y": [0, 5, 2]}
    scipy.io.savemat("a.mat", arrays | {"setup": {"gains": [1, 2, 3], "time": [0, 10]}})
    scipy.io.savemat("old.mat", arrays, format="4")
    for name in ("a.mat", "old.mat"):
        field = es.read_field(name)
        assert (field.values.tolist(), field.positions[1].tolist()) == (VALUES.tolist(), [1, 5])


def test_a_column_of_points_is_no_reading():
    rows = "geometry,station,t\nPOINT (8 47),a,5\nPOINT (8.1 47),b,6\n"
    Path("a.csv").write_text(rows)
    assert es.read_field("a.csv").longitude.tolist() == [8, 8.1]
    assert es.read_field("a.csv", positions={"a": [0, 0], "b": [1, 0]}).values.tolist() == [[5, 6]]


def test_a_study_parses_its_file_of_positions_once(monkeypatch):
    parsed, parse = [], positions_module.read_tables
    monkeypatch.setattr(positions_module, "read_tables", lambda *a: parsed.append(a) or parse(*a))
    Path("at.csv").write_text("station,x,y\na,0,0\nb,10,0\nc,0,20\n")
    np.save("a.npy", VALUES)
    study = {
        "slots": 2,
        "trials": 1,
        "schemes": {"a": "points"},
        "network": {"positions": "at.csv"},
    }
    study["field"] = {"kind": "file", "path": "a.npy", "positions": "at.csv", "train": 2}
    for network in ({}, study["network"]):
        es.run(study | {"network": network}, workers=1)
        assert len(parsed) == 1
        parsed.clear()


def test_a_remembered_file_of_positions_keeps_no_notes_and_is_read_again_once_changed():
    np.save("all.npy", VALUES)

    def recording(path):
        return FileField(path=path, positions="at.csv").recording()

    Path("at.csv").write_text("station,x,y\na,0,0\nb,10,0\nc,0,20\n")
    first = recording("all.npy").notes
    Path("a.csv").write_text("time,v\n0,1\n")
    Path("b.csv").write_text("time,v\n0,2\n")
    assert recording("?.csv").notes == ("the files are named for their stations",)
    assert recording(("all.npy",)).notes == node_table(Network(positions="at.csv")).notes == first
    Path("at.csv").write_text("station,x,y\na,0,0\nb,10,0\nc,0,300\n")
    assert recording("all.npy").positions.max() == 300
