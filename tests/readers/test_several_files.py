"""A folder, a pattern, a list, and files joined end to end are one recording."""

import gzip
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from ensemble_sim import InputError, read_field, run
from ensemble_sim.readers.files import recording_files
from tests.readers.samples import SAMPLES

VALUES = [[21.5, 22.5, 23.5], [21, 22, 23]]
PLACES = [[0, 0], [10, 0], [0, 20]]
FILES = [f"per_station/node_{station}.csv" for station in (1, 2, 3)]


def write(files):
    for name, text in files.items():
        Path("logs", name).parent.mkdir(parents=True, exist_ok=True)
        Path("logs", name).write_text(text)
    return "logs"


def assert_whole(field):
    assert (field.values.tolist(), field.positions.tolist()) == (VALUES, PLACES)


@pytest.mark.parametrize("path", ["per_station", "per_station/node_*.csv", "*/**/n*", FILES[::-1]])
def test_a_file_for_each_station(shipped, path):
    assert_whole(shipped(path))


@pytest.mark.parametrize(("before", "after"), [("", ""), ("\ufeffStation log\n\n", "EOF\n")])
def test_files_joined_end_to_end(shipped, before, after):
    text = "".join(before + SAMPLES[name] + after for name in FILES)
    Path("all.csv").write_text(text, encoding="utf-8")
    assert_whole(field := shipped("all.csv"))
    assert field.notes[0].endswith(f": {8 if after else 2} passed over")


@pytest.mark.parametrize(
    "text",
    [
        "time,1,2,3\n1,21.5,22.5,23.5\ntime,3,1,2\n2,23,21,22\n",
        "time,1,2\n1,21.5,22.5\n2,21,22\ntime,3\n1,23.5\n2,23\n",
        "1,2,3\n21.5,22.5,23.5\n1,2,3\n21,22,23\n",
        ",0,1,2\n0,21.5,22.5,23.5\n,0,1,2\n0,21,22,23\n",
    ],
)
def test_each_joined_file_is_read_by_its_own_header(shipped, text):
    Path("all.csv").write_text(text)
    assert_whole(shipped("all.csv"))


@pytest.mark.parametrize("name", ["{}.csv", "node_{}.csv", "2024-log-mote0{}-raw.txt"])
@pytest.mark.parametrize("rows", ["date,t\n13/05/2024,2{}.5\n01/06/2024,2{}\n", "2{}.5\n2{}\n"])
def test_a_files_name_names_its_station(shipped, name, rows):
    assert_whole(shipped(write({name.format(s): rows.format(s, s) for s in (1, 2, 3)})))


@pytest.mark.parametrize(
    "files",
    [
        {"day_2.txt": "21.5 22.5 23.5\n", "day_10.txt": "21 22 23\n"},
        {"1.csv": "id,t\n1,21.5\n2,22.5\n3,23.5\n", "2.csv": "id,t\n3,23\n2,22\n1,21\n"},
        {"a.csv": "time;3;2;1\n2;23;22;21\n", "b.csv": "time,1,2,3\n1,21.5,22.5,23.5\n"},
        {f"{s}.csv": f"time,{s}\n1,2{s}.5\n2,2{s}\n" for s in (1, 2, 3)},
    ],
)
def test_other_ways_to_split_a_recording(shipped, files):
    assert_whole(shipped(write(files)))


def test_what_else_a_folder_holds_is_left_alone_and_copies_read_alike(shipped):
    shutil.copy("positions.csv", "per_station/stations.csv")
    for name, text in {"README": "1 2", ".hidden": "x", "node_4.csv": "station,time,t\n"}.items():
        Path("per_station", name).write_text(text)
    field = shipped("per_station", positions="per_station/stations.csv")
    assert_whole(field)
    assert field.notes == ("files with no readings: 1, such as node_4.csv",)
    copies = []
    for number, file in enumerate(recording_files("per_station")):
        Path(str(number)).mkdir()
        copies.append(shutil.copy(file, str(number)))
    assert_whole(shipped(copies))
    assert shipped(FILES[:1]).values.tolist() == shipped(FILES[0]).values.tolist()


def test_a_pattern_in_a_folder_with_brackets_in_its_name(shipped):
    Path("per_station").rename("site [2024]")
    Path("site [2024]/node_3.csv.gz").write_bytes(gzip.compress(SAMPLES[FILES[2]].encode()))
    Path("site [2024]/node_3.csv").unlink()
    assert_whole(shipped("site [2024]/node_*"))


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ("station,time,t\n1,1,6\n", r"line 2 of a.csv and line 2 of b.csv.*duplicates"),
        ("station,time,t\n2,1,5\n2,2,oops\n", r'"oops".*line 3 of b.csv'),
        ("station,time,t\n2,1,5\n2,2,6\n2,3\n", r"^b.csv has 2 cells on line 4"),
        ("station,time,rh\n2,1,80\n", r'mixes variables, "t" in .*a.csv and "rh" in .*b.csv'),
        ("station,date,t\n2,2024-01-01,5\n", "mixes kinds of time"),
    ],
)
def test_a_message_names_the_file(shipped, other, message):
    with pytest.raises(InputError, match=message):
        shipped(write({"a.csv": "station,time,t\n1,1,5\n", "b.csv": other}))


@pytest.mark.parametrize(("path", "message"), [("*.nc", "matches no"), ([], "empty list")])
def test_a_path_must_name_some_file(shipped, path, message):
    with pytest.raises(InputError, match=message):
        recording_files(path)


def test_netcdf_files_for_each_period_and_for_each_station(tmp_path):
    values = np.arange(24.0).reshape(4, 2, 3)
    axes = {"time": pd.date_range("2024-01-01", periods=4), "lat": [50, 51], "lon": [1, 2, 3]}
    cube = xr.DataArray(values, axes, name="t", attrs={"units": "K"})
    cube[2:].to_netcdf(tmp_path / "a.nc"), cube[:2].to_netcdf(tmp_path / "b.nc")
    field = read_field(tmp_path)
    assert (field.shape, field.values.tolist()) == ((2, 3), values.reshape(4, 6).tolist())
    cube[:2, :1].to_netcdf(tmp_path / "b.nc")
    with pytest.raises(InputError, match=r"other nodes in .*b\.nc"):
        read_field(tmp_path)
    cube[:2].assign_attrs(units="°C").to_netcdf(tmp_path / "b.nc")
    with pytest.raises(InputError, match="mixes units"):
        read_field(tmp_path)
    cube[:, 1, 2].to_netcdf(tmp_path / "a.nc"), cube[1:, 0, 0].to_netcdf(tmp_path / "b.nc")
    field = read_field(tmp_path)
    np.testing.assert_array_equal(field.values.T, [[np.nan, 6, 12, 18], values[:, 1, 2]])
    assert field.latitude.tolist() == [50, 51]


@pytest.mark.parametrize(
    "name", ["{}/log.csv", "2024/site_{}/may/log.csv", "tag={}/part-1.csv", "raw/node{}.csv"]
)
def test_the_part_of_a_path_that_differs_names_the_station(shipped, name):
    files = {name.format(s): f"time,t\n1,2{s}.5\n2,2{s}\n" for s in (1, 2, 3)}
    files |= {
        ".trash/1/log.csv": "time,t\n1,0\n",
        "_SUCCESS": "",
        "at.csv": SAMPLES["positions.csv"],
    }
    assert_whole(shipped(write(files), positions="logs/at.csv"))
    assert_whole(shipped("logs/" + name.format("*")))


def test_a_files_name_may_hold_a_period_too(shipped):
    rows = {(s, t): f"time,t\n{t},{VALUES[t][s - 1]}\n" for s in (1, 2, 3) for t in (0, 1)}
    assert_whole(shipped(write({f"soil_{s}_202{t}.csv": text for (s, t), text in rows.items()})))


def test_numbered_files_do_not_name_the_stations_of_a_wide_table(shipped):
    Path("at.csv").write_text(",x,y\n0,0,0\n1,10,0\n2,0,20\n")
    files = {f"day_{t}.csv": "time,a,b,c\n{},{},{},{}\n".format(t, *VALUES[t]) for t in (0, 1)}
    assert_whole(shipped(write(files), positions="at.csv"))


def test_two_parts_of_a_path_that_may_name_the_station_are_a_question(shipped):
    write(
        {f"{t + 1}/{s}.csv": f"time,t\n{t},{VALUES[t][s - 1]}\n" for s in (1, 2, 3) for t in (0, 1)}
    )
    with pytest.raises(InputError, match='station = "file" or "folder"'):
        shipped("logs")
    assert_whole(shipped("logs", station="file"))


@pytest.mark.parametrize("by", [["mote"], ["time"], ["year"], ["year", "mote"], ["time", "mote"]])
def test_a_partitioned_parquet_folder_reads_as_its_table(shipped, by):
    frame = pd.read_csv("three_motes.csv").assign(year=2024)
    columns = ["time", "mote", "temp", *set(by) & {"year"}]
    frame[columns].to_parquet("table", partition_cols=by)
    for number, file in enumerate(sorted(Path("table").rglob("*.parquet"))):
        file.rename(file.with_name(f"part-{3 - number % 3}.parquet"))
    for path in ("table", "table/**/*.parquet"):
        field = shipped(path)
        assert field.values.tolist() == [[20.5, 21.5, 22.5], [21, 22, 23]]
        assert field.times.astype(str).tolist() == ["2024-05-01T00:00:00", "2024-05-02T00:00:00"]


@pytest.mark.parametrize("keys", [{}, {"station": 0}])
def test_a_quality_flag_is_not_taken_for_the_station(shipped, keys):
    rows = "Probe {0} 12.5 x y z\n2024/05/01 00:00 2{0}.5 G M\n2024/05/01 01:00 2{0} D{0} M\n"
    folder = write({f"soil_{s}.txt": rows.format(s) for s in (1, 2, 3)})
    assert_whole(shipped(folder, time=[1, 2], variable=3, **keys))


def test_a_runs_copies_keep_the_folders_that_name_the_stations(shipped):
    write({f"{s}/log.csv": f"time,t\n1,{s}\n" for s in (3, 2, 1)})
    study = {
        "field": {"kind": "file", "path": "logs", "positions": "positions.csv"},
        "slots": 2,
        "trials": 1,
        "schemes": {"a": {"kind": "points", "decoder": "linear"}},
        "metrics": {"last": lambda truth, estimate, played: truth[-1] - truth[0]},
    }
    assert run(study, workers=1).trials["last"].tolist() == [2]


def test_files_with_different_stations_keep_the_notes_on_their_positions(tmp_path):
    for name, x in (("a", 8.1), ("b", 8.2)):
        positions = [[x, 47.1], [x + 0.02, 47.11]]
        np.savez(tmp_path / name, values=np.eye(3, 2), positions=positions, time=np.arange(3))
    (note,) = read_field(tmp_path).notes
    assert "read as meters" in note
