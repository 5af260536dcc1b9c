"""Compressed tables, workbooks, Parquet, MATLAB, rasters, and NetCDF's ways of storing numbers."""

import sys
from pathlib import Path

import netCDF4
import numpy as np
import pandas as pd
import pytest
import rasterio
import scipy.io
import xarray as xr

from ensemble_sim import InputError, read_field
from ensemble_sim.fields.network import Network
from ensemble_sim.readers import formats

MOTES = [[20.5, 21.5, 22.5], [21, 22, 23]]
SAVERS = {
    **dict.fromkeys(("csv.gz", "csv.bz2", "csv.xz", "csv.zip"), pd.DataFrame.to_csv),
    "xlsx": lambda frame, path: frame.to_excel(path, startrow=2, startcol=1),
    "parquet": pd.DataFrame.to_parquet,
}


@pytest.mark.parametrize("ending", SAVERS)
def test_a_table_reads_alike_in_any_format_and_is_refused_if_cut(shipped, ending):
    long = pd.read_csv("three_motes.csv", parse_dates=["time"])
    SAVERS[ending](pd.read_csv("positions.csv")[::-1], f"positions.{ending}")
    for frame in (
        long,
        long.pivot(index="time", columns="mote", values="temp").rename(columns=str),
    ):
        SAVERS[ending](frame, path := Path(f"readings.{ending}"))
        field = shipped(path, positions=f"positions.{ending}")
        assert (field.values.tolist(), field.positions[2].tolist()) == (MOTES, [0, 20])
        assert str(field.times[1]) == "2024-05-02T00:00:00"
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(InputError, match="cut short"):
        shipped(path)


def test_a_workbook_with_several_sheets(shipped):
    def save(*names):
        with pd.ExcelWriter("book.xlsx") as book:
            pd.DataFrame({"About": ["Made up"]}).to_excel(book, sheet_name="Notes", index=False)
            for name in names:
                pd.read_csv(f"{name}.csv").to_excel(book, sheet_name=name, index=False)

    save("three_motes")
    assert shipped("book.xlsx").values.tolist() == MOTES
    save("three_motes", "positions")
    with pytest.raises(InputError, match="Notes, three_motes, positions; choose one with sheet"):
        shipped("book.xlsx")
    for sheet in ("three_motes", 2):
        field = shipped("book.xlsx", sheet=sheet, positions="book.xlsx")
        assert (field.values.tolist(), field.positions[2].tolist()) == (MOTES, [0, 20])


def test_the_size_limit_counts_unpacked_text(shipped, monkeypatch):
    pd.DataFrame(np.zeros((1000, 3))).to_csv("zeros.csv.gz", index=False)
    monkeypatch.setattr(formats, "MAX_TABLE_BYTES", 1000)
    with pytest.raises(InputError, match="past the limit"):
        shipped("zeros.csv.gz")


def test_matlab(shipped):
    scipy.io.savemat("a.mat", {"X": MOTES, "rate": 5, "note": "made up"})
    assert shipped("a.mat").values.tolist() == MOTES
    scipy.io.savemat("b.mat", {"T": MOTES, "lon": [1, 2, 3], "lat": [50, 52, 51], "time": [9, 8]})
    field = read_field("b.mat")
    assert (field.values.tolist(), field.latitude.tolist()) == (MOTES[::-1], [50, 52, 51])
    scipy.io.savemat("c.mat", {"frames": np.dstack([MOTES] * 5)})
    field = read_field("c.mat")
    assert (field.shape, field.values.tolist()) == ((2, 3), [MOTES[0] + MOTES[1]] * 5)


def test_an_esri_grid_starts_in_the_north_and_a_matrix_in_the_south(shipped):
    field = read_field("grid.asc")
    assert (field.shape, field.values.tolist()) == ((2, 3), [[21, 22, 11, 12, 13]])
    assert field.positions[[0, -1]].tolist() == [[1015, 2015], [1075, 2045]]
    field = read_field("matrix.csv", shape=[2, 3])
    assert (field.shape, field.values.tolist()) == ((2, 3), [[11, 12, 13, 21, 22, 23]])
    Path("b.txt").write_text("NCOLS 2\nNROWS 1\nXLLCENTER 8.1\nYLLCENTER 47\nCELLSIZE 0.1\n1.1 2\n")
    assert "if they are degrees" in read_field("b.txt").notes[0]
    field = read_field("b.txt", position_columns={"longitude": "x", "latitude": "y"})
    assert field.values.tolist() == [[1.1, 2]]
    np.testing.assert_allclose(field.longitude, [8.1, 8.2])


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
def test_geotiff(tmp_path):
    def saved(bands=1, **profile):
        size = {"width": 3, "height": 2, "count": bands, "dtype": "int16", "nodata": 5}
        with rasterio.open(tmp_path / "a.tif", "w", **size, **profile) as file:
            file.write(np.arange(6 * bands).reshape(bands, 2, 3))
            file.scales, file.offsets = [0.5] * bands, [10] * bands
        return tmp_path / "a.tif"

    field = read_field(saved())
    assert (field.values.tolist(), field.to_scale) == ([[10, 10.5, 11, 11.5, 12]], False)
    north_up = rasterio.Affine(1, 0, 7, 0, -1, 48)
    field = read_field(saved(crs="EPSG:4326", transform=north_up))
    assert field.values.tolist() == [[11.5, 12, 10, 10.5, 11]]
    assert (field.longitude[0], field.latitude[0]) == (7.5, 46.5)
    in_feet = read_field(saved(crs="EPSG:2263", transform=north_up))
    np.testing.assert_allclose(in_feet.positions[1] - in_feet.positions[0], [0.3048, 0], atol=1e-5)
    with pytest.raises(InputError, match=r"select = \{ band = 1 \}"):
        read_field(path := saved(2))
    assert read_field(path, select={"band": 2}).values[0, 0] == 13
    assert read_field(path, time="band").snapshots == 2


@pytest.mark.parametrize(
    ("name", "start", "library"),
    [
        ("a.tif", b"II*\0", "rasterio"),
        ("a.xlsx", b"PK\3\4\0", "python_calamine"),
        ("a.parquet", b"PAR1\x15", "pyarrow.parquet"),
    ],
)
def test_a_missing_library_names_the_extra(tmp_path, monkeypatch, name, start, library):
    (tmp_path / name).write_bytes(start)
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(InputError, match=r"ensemble-sim\[formats\]"):
        read_field(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "start", "message"),
    [
        ("a.grib2", b"GRIB\0\0", "nor in one of the formats"),
        ("a.rds", b"\x1f\x8b\x08\0", "nor in one of the formats"),
        ("a.db", b"SQLite format 3\0", "nor in one of the formats"),
        ("a.txt", b'[\n {"t": 1}]', "JSON format, which is not read"),
    ],
)
def test_a_format_that_is_not_read_is_refused(tmp_path, name, start, message):
    (tmp_path / name).write_bytes(start)
    with pytest.raises(InputError, match=message):
        read_field(tmp_path / name)


def write_netcdf(path, stored, times=None, time_attributes=None, **attributes):
    """`stored` is written as it is, as snapshots of a grid with one row."""
    with netCDF4.Dataset(path, "w") as file:
        for name, size in zip(("time", "y", "x"), (len(stored), 1, stored.shape[1]), strict=True):
            file.createDimension(name, size)
        variable = file.createVariable("t", stored.dtype, ("time", "y", "x"))
        variable[:] = stored[:, None]
        variable.setncatts(attributes)
        if time_attributes is not None:
            file.createVariable("time", "f8", "time").setncatts(time_attributes)
            if times is not None:
                file["time"][:] = times
    return path


@pytest.mark.parametrize(
    ("stored", "attributes", "expected"),
    [
        (
            np.int16([100, -1, -25536]),
            {"_Unsigned": "true", "missing_value": np.int16(-1), "scale_factor": 0.01},
            [1, 400],
        ),
        (np.int8([100, -56]), {"_Unsigned": "True"}, [100, 200]),
        (
            np.float32([-10, 20, 70]),
            {"add_offset": 273.0, "valid_range": np.float32([-50, 50])},
            [263, 293],
        ),
    ],
)
def test_numbers_are_as_the_netcdf_library_decodes_them(tmp_path, stored, attributes, expected):
    path = write_netcdf(tmp_path / "a.nc", stored[None], **attributes)
    with netCDF4.Dataset(path) as file:
        np.testing.assert_allclose(file["t"][:].compressed(), expected)
    np.testing.assert_allclose(read_field(path).values, [expected])


@pytest.mark.parametrize(
    ("stored", "limits"),
    [(np.int16([-2000, 1000, 9000]), [150, 350]), (np.float32([-2000, 1000, 9000]), [-3e3, 3e3])],
)
def test_a_valid_range_in_unpacked_or_packed_units(tmp_path, stored, limits):
    packing = {"scale_factor": 0.01, "add_offset": 280.0, "valid_range": np.float32(limits)}
    path = write_netcdf(tmp_path / "a.nc", stored[None], **packing)
    with xr.open_dataset(path) as dataset:
        for source in (path, dataset):
            np.testing.assert_allclose(read_field(source).values, [[260, 290]])


@pytest.mark.parametrize("start", ["-0002", "9998"])
def test_a_models_calendar_is_sorted_in_time(tmp_path, start):
    years = np.array([3, 0, 2, 1])
    time = {"units": f"days since {start}-02-30", "calendar": "360_day"}
    path = write_netcdf(tmp_path / "a.nc", np.c_[years, years] * 1.0, 360 * years, time)
    field = read_field(path)
    assert field.values[:, 0].tolist() == [0, 1, 2, 3]
    assert field.times[0] == f"{start}-02-30T00:00:00"
    assert read_field(field, max_gaps=0).values[:, 0].tolist() == [0, 1, 2, 3]
    halved = read_field(path, interval=720 * 86400, duplicates="mean")
    assert halved.values[:, 0].tolist() == [0.5, 2.5]


@pytest.mark.parametrize("times", [None, [0, 0]])
@pytest.mark.parametrize("time", [{}, {"units": "days since 2024-01-01"}])
def test_unset_times_are_never_averaged(tmp_path, times, time):
    path = write_netcdf(tmp_path / "a.nc", np.eye(2), times, time)
    with pytest.raises(InputError, match="unset"):
        read_field(path, duplicates="mean")


def test_positions_come_from_the_sheet_that_has_their_columns(shipped):
    located = pd.read_csv("positions.csv").set_axis(["code", "E_UTM", "N_UTM"], axis=1)
    with pd.ExcelWriter("book.xlsx") as book:
        pd.read_csv("three_motes.csv").to_excel(book, sheet_name="readings", index=False)
        located.to_excel(book, sheet_name="sites", index=False)
    named = {"station": "code", "x": "E_UTM", "y": "N_UTM"}
    field = shipped("book.xlsx", sheet=1, positions="book.xlsx", position_columns=named)
    assert (field.values.tolist(), field.positions[2].tolist()) == (MOTES, [0, 20])


@pytest.mark.parametrize("levels", [["time", "mote"], ["mote", "time"]])
def test_a_merged_cell_fills_its_range_but_a_title_stays_one(shipped, levels):
    frame = pd.read_csv("three_motes.csv", parse_dates=["time"]).set_index(levels).sort_index()
    with pd.ExcelWriter("book.xlsx") as book:
        frame.to_excel(book, sheet_name="a", startrow=1)
        for row, text in ((1, "Air temperature"), (9, "Source: a logger")):
            book.sheets["a"].cell(row, 1, text)
            book.sheets["a"].merge_cells(f"A{row}:C{row}")
    assert shipped("book.xlsx").values.tolist() == MOTES


def test_oversized_input_is_refused_before_it_is_loaded(shipped):
    with pd.ExcelWriter("book.xlsx") as book:
        pd.read_csv("three_motes.csv").to_excel(book, sheet_name="a")
        book.sheets["a"]["XFD1000000"] = 1
    with pytest.raises(InputError, match="past the limit"):
        shipped("book.xlsx")
    rows = np.broadcast_to(0.0, (10**9, 2))
    with pytest.raises(ValueError, match="more nodes than the limit"):
        Network(positions=rows)
    for keys in ({"positions": rows}, {"interval": 1e300}, {"zone_offsets": {"A": 1e30}}):
        with pytest.raises(InputError, match=next(iter(keys))):
            shipped("three_motes.csv", **keys)
