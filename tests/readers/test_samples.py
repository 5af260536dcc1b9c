"""Files as sensor networks ship them: each gives its right values, or a question."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy import nan

from ensemble_sim import InputError
from tests.readers.samples import SAMPLES

PLACES = [[0, 0], [10, 0], [0, 20]]
MOTES = [[20.5, 21.5, 22.5], [21, 22, 23]]
WARMING = [[20, 21, 22], [20.5, 21.5, 22.5], [21, 22, 23]]
COUNTED = [[1, 2, 3], [4, 5, 6], [7, 8, 9]]
DAYS = ["2024-04-29", "2024-04-29T12", "2024-04-30"]
SHORT = {"station": 4, "variable": 5, "time": 3}
GHCN = {"XX00002": [10, 0], "XX00001": [0, 0]}

# The file, its keys, its values, and its times or a pattern that one of its remarks must match.
READ = [
    ("three_motes.csv", {"positions": "positions_pandas_index.csv"}, MOTES, None),
    ("epoch_ms.csv", {"interval": 60}, WARMING[:2], "ms since 1970"),
    ("excel_serial.csv", {"interval": 3600, "time_unit": "d"}, WARMING, None),
    ("own_clocks.csv", {"interval": 60}, WARMING, [f"2024-05-01T10:0{m}" for m in "012"]),
    ("fill_7999.csv", {}, [[20.5, 21.5, nan], MOTES[1]], "-7999 is taken for a fill value"),
    (
        "dying_sensor.csv",
        {},
        [MOTES[0], [21, 122.15, 23], [21.2, 122.15, 23.1]],
        r"122\.15 \(line 3\).*valid_range",
    ),
    (
        "dying_sensor.csv",
        {"valid_range": [-30, 60]},
        [MOTES[0], [21, nan, 23], [21.2, nan, 23.1]],
        "valid_range: 2 made gaps",
    ),
    ("headerless_long.txt", {"time": 1, "station": 2}, MOTES, None),
    ("year_and_day.csv", {}, COUNTED, ["2024-01-09", "2024-01-10", "2024-01-11"]),
    ("pandas_default_wide.csv", {}, MOTES, None),
    (
        "influx_blocks.csv",
        {"time": "_time", "variable": "_value"},
        WARMING[:2],
        "headers: 7 passed over",
    ),
    ("eof_line.txt", {}, [[280.1, 281.3, 279.4]], "closing lines.*: 1 passed over"),
    ("comment_lines.csv", {}, [[20.5, 21.5], [21, 22]], "comments.*: 1 passed over"),
    (
        "short_rows.txt",
        {**SHORT, "short_rows": "skip"},
        [[19.91, 20.42, 21.13], [19.95, 20.47, 21.18]],
        "short rows: 3 passed over",
    ),
    ("rows_are_stations.csv", {}, [*MOTES, [21.5, 22.5, 23.5], [22, 23, 24]], "for snapshots"),
    ("zone_names.csv", {}, COUNTED, [f"2024-10-27T{t}" for t in ("00:10", "00:40", "01:05")]),
    ("doy.csv", {"time": ["year", "doy", "hour"]}, COUNTED, DAYS),
    ("doy.csv", {}, COUNTED, DAYS),
    (
        "ghcn_year.csv",
        {"variable": 4, "select": {3: "TMAX"}, "positions": GHCN},
        [[11, 21], [12, 22]],
        ["2020-01-01", "2020-01-02"],
    ),
]


def respelled(pattern, replacement):
    return lambda text: re.sub(pattern, replacement, text)


HABITS = {
    "as shipped": str,
    "semicolons and decimal commas": lambda text: text.translate({44: ";", 46: ","}),
    "tabs": respelled(",", "\t"),
    "bars": respelled(",", "|"),
    "capitals": str.upper,
    "small letters": str.lower,
    "Windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "dates with slashes": respelled(r"(\d{4})-(\d\d)-(\d\d)T?", r"\1/\2/\3 "),
    "dates with the day first": respelled(r"(\d{4})-(\d\d)-(\d\d)T?", r"\3.\2.\1 "),
}


@pytest.mark.parametrize("habit", HABITS)
@pytest.mark.parametrize(("name", "keys", "values", "also"), READ)
def test_a_sample_gives_its_right_values(shipped, name, keys, values, also, habit):
    for file in (name, "positions.csv", "positions_pandas_index.csv"):
        Path(file).write_bytes(HABITS[habit](SAMPLES[file]).encode())
    field = shipped(name, **keys, **({"day_first": True} if "day first" in habit else {}))
    np.testing.assert_array_equal(field.values, values)
    assert field.positions.tolist() == PLACES[: field.nodes]
    if isinstance(also, str):
        assert re.search(also, "\n".join(field.remarks))
    elif also:
        np.testing.assert_array_equal(field.times, np.array(also, "datetime64[s]"))


@pytest.mark.parametrize(
    ("name", "keys", "message"),
    [
        ("excel_serial.csv", {"interval": 3600, "duplicates": "mean"}, "45400.001.*time_unit"),
        ("own_clocks.csv", {}, "own clocks; set interval"),
        ("epoch_ms.csv", {}, "own clocks; set interval"),
        ("headerless_long.txt", {}, "station, time and variable.*station = 0"),
        ("three_motes.csv", {"positions": "lon_790.csv"}, r"^lon_790.csv .*-790\.2.*line 3"),
        ("short_rows.txt", SHORT, 'line 7.*short_rows = "skip"'),
        ("ttn.jsonl", {}, "JSON format, which is not read"),
        ("isd.csv", {"positions": None}, r"\+0056,1.*value and a quality flag(?!.*decimal)"),
        ("meters_as_lonlat.csv", {"positions": None}, "1500100 and latitude 400200.*line 2"),
    ],
)
def test_a_sample_gets_its_question(shipped, name, keys, message):
    with pytest.raises(InputError, match=message):
        shipped(name, **keys)


@pytest.fixture
def text(shipped):
    def read(readings, positions=None, **keys):
        Path("a.csv").write_text(readings, encoding="utf-8")
        Path("p.csv").write_text(positions or SAMPLES["positions.csv"], encoding="utf-8")
        return shipped("a.csv", **{"positions": "p.csv", **keys})

    return read


@pytest.mark.parametrize(
    "positions",
    [
        '"","tag","x","y"\n"1",3,0,20\n"2",1,0,0\n"3",2,10,0\n',
        "Unnamed: 0,label,x,y\n3,1,0,0\n1,2,10,0\n2,3,0,20\n",
        "id,node,x,y\n1,2,10,0\n2,3,0,20\n3,1,0,0\n",
        "FID,floor,sensor,x,y\n1,3,2,10,0\n2,2,3,0,20\n3,1,1,0,0\n",
        "code,mote,x,y\n1,2,10,0\n2,3,0,20\n3,1,0,0\n",
        ",x,y\n1,0,0\n2,10,0\n3,0,20\n",
        "site,pos_x_km,pos_y_km\n1,0,0\n2,0.01,0\n3,0,0.02\n",
    ],
)
def test_the_column_that_names_the_stations_is_found(text, positions):
    assert text(SAMPLES["three_motes.csv"], positions).positions.tolist() == PLACES


@pytest.mark.parametrize(
    ("positions", "message", "column"),
    [
        (",x,y\n0,5,5\n1,0,0\n2,10,0\n3,0,20\n", "only a row counter", 1),
        ("a,b,x,y\n2,1,0,0\n3,2,10,0\n1,3,0,20\n", 'both "a" and "b"', "b"),
    ],
)
def test_a_doubtful_column_of_names_is_a_question(text, positions, message, column):
    with pytest.raises(InputError, match=f"{message}.*position_columns"):
        text(SAMPLES["three_motes.csv"], positions)
    field = text(SAMPLES["three_motes.csv"], positions, position_columns={"station": column})
    assert field.positions.tolist() == PLACES


def test_made_up_headings_follow_the_positions_unless_they_are_names(shipped, text):
    field = shipped("r_matrix.csv", positions="r_lonlat.csv")
    assert field.values.shape == (8, 3)
    assert field.values[0].tolist() == [21.5, 21.1, 21.9]
    assert field.longitude.tolist() == [8.1, 8.2, 8.4]
    field = text(SAMPLES["pandas_default_wide.csv"], "node,x,y\n2,0,20\n0,0,0\n1,10,0\n")
    assert (field.values.tolist(), field.positions.tolist()) == (MOTES, PLACES)
    assert text(SAMPLES["headerless_long.txt"], station=0).values.shape == (6, 3)


def test_a_missing_gps_fix_is_dropped(shipped, text):
    field = shipped("three_motes.csv", positions="null_island.csv")
    assert field.names == ("1", "3")
    assert np.ptp(field.positions, axis=0).max() < 1200
    assert "GPS" in field.notes[0]
    assert shipped("three_motes.csv", positions="null_island.csv", genuine=0).nodes == 3
    assert text(SAMPLES["three_motes.csv"], "id,lon,lat\n1,-10,0\n2,0,0\n3,-23,4\n").nodes == 3


def test_degrees_under_x_and_y_get_a_remark_whose_advice_works(shipped):
    (remark,) = shipped("three_motes.csv", positions="xy_degrees.csv").remarks
    assert '{ longitude = "x", latitude = "y" }' in remark
    named = {"longitude": "x", "latitude": "y"}
    field = shipped("three_motes.csv", positions="xy_degrees.csv", position_columns=named)
    assert (field.latitude.tolist(), field.remarks) == ([-17.21, -16.94, -17.83], ())


def test_degrees_minutes_and_seconds(shipped, text):
    field = shipped("three_motes.csv", positions="positions_dms.csv")
    np.testing.assert_allclose(field.latitude, [47.5, 47.76, 48])
    np.testing.assert_allclose(field.longitude, [-2.25, -2.5, -3.1])
    others = "id;lat;lon\n1;47° 30′ 36″ S;2,5 E\n2;S47°30,6';2°30'E\n3;-47°30'36\";2 30 00 E\n"
    field = text(SAMPLES["three_motes.csv"], others)
    np.testing.assert_allclose([field.latitude, field.longitude], [[-47.51] * 3, [2.5] * 3])
    with pytest.raises(InputError, match=r"47°75'N.*line 3.*decimal degrees"):
        text(SAMPLES["three_motes.csv"], "id,lat,lon\n1,47,2\n2,47°75'N,2\n3,48,3\n")


def test_an_impossible_position_matters_only_if_its_station_is_read(shipped, text):
    assert text("time,1,3\n1,5,6\n", SAMPLES["lon_790.csv"]).longitude.tolist() == [-79.5, -78.9]
    with pytest.raises(InputError, match=r"latitude 91\.5 \(line 3\)"):
        shipped(_saved("lon,lat,v\n1,2,3\n4,91.5,6\n"), positions=None)


def test_coordinate_columns_of_a_table_of_readings(shipped, text):
    field = shipped("xyz.txt", position_columns=["x", "y", "value"], positions=None)
    found = dict(zip(map(tuple, field.positions), *field.values, strict=True))
    assert found == {(1000, 2000): 26, (1500, 2100): 73, (1200, 2600): 96, (1700, 2400): 51}
    rows = "\n8.1,47.1,5\n8.2,47.3,6\n"
    for headings in ("site_lon,site_lat", "decimalLongitude,decimalLatitude", "gps.lng,gps.lat"):
        assert (
            shipped(pd.read_csv(_saved(f"{headings},t{rows}")), positions=None).latitude[1] == 47.3
        )
    field = shipped(_saved(f"a,b,t{rows}"), positions=None, position_columns={"lon": 1, "lat": "b"})
    assert field.latitude.tolist() == [47.1, 47.3]
    with pytest.raises(InputError, match="does not say where"):
        shipped(_saved(f"accel_x,accel_y,t{rows}"), positions=None)
    with pytest.raises(InputError, match="several columns for longitude"):
        shipped(_saved("node_lon,node_lat,gw_lon,gw_lat,t\n1,2,3,4,5\n2,3,3,4,6\n"), positions=None)


def _saved(text):
    Path("b.csv").write_text(text)
    return "b.csv"


@pytest.mark.parametrize(
    ("headings", "cells"),
    [
        ("year,doy,hour", ["2024,60,23", "2024,60,24"]),
        ("Year,Day,Hour_Minute", ["2024,60,2300", "2024,60,2400"]),
        ("year,month,day,hour", ["2024,2,29,23", "2024,2,29,24"]),
        ("date,time", ["29.02.2024,23:00", "29.02.2024,24:00"]),
        ("time", ["2024-02-29T23:00:00", "2024-02-29T24:00:00"]),
        ("time", ["2024-02-29 06:00 PM EST", "2024-02-29 04:00 PM PST"]),
        ("time", ["Fri Mar  1 00:00:00 CET 2024", "Fri Mar  1 01:00:00 CET 2024"]),
    ],
)
def test_hour_24_and_zone_names(text, headings, cells):
    field = text(f"{headings},1,2\n{cells[1]},3,4\n{cells[0]},1,2\n")
    assert field.times.astype(str).tolist() == ["2024-02-29T23:00:00", "2024-03-01T00:00:00"]


def test_an_ambiguous_zone_and_an_impossible_day_are_questions(text):
    readings = "time,1,2\n2024-01-01 10:00 IST,1,2\n"
    with pytest.raises(InputError, match=r"line 2.*zone_offsets = \{ IST"):
        text(readings)
    assert str(text(readings, zone_offsets={"IST": 5.5}).times[0]) == "2024-01-01T04:30:00"
    with pytest.raises(InputError, match=r"2023, day 366.*line 3"):
        text("year,doy,1,2\n2023,365,1,2\n2023,366,3,4\n")


def test_lost_packets_on_a_shared_clock_are_no_question(shipped):
    random = np.random.default_rng(0)
    values = np.where(random.random((200, 3)) < 0.4, nan, random.normal(size=(200, 3)))
    frame = pd.DataFrame(values, pd.Index(range(200), name="time"), ["1", "2", "3"])
    np.testing.assert_array_equal(shipped(frame).values, frame.dropna(how="all"))


def test_own_clocks_are_noticed_where_many_stations_share_each_minute(shipped):
    minutes = np.random.default_rng(0).integers(0, 60, 200)
    rows = [(f"s{s}", 60 * hour + minutes[s], 20.0) for s in range(200) for hour in range(5)]
    frame = pd.DataFrame(rows, columns=["station", "time (min)", "temp"])
    positions = {f"s{s}": [s, 0] for s in range(200)}
    with pytest.raises(InputError, match="own clocks"):
        shipped(frame, positions=positions)
    assert shipped(frame, positions=positions, interval=3600).values.shape == (5, 200)
    assert "longer interval" in shipped(frame, positions=positions, interval=60).notes[0]


def test_an_invalid_reading_never_enters_a_mean(text):
    readings = "station,time,t\n1,0,20\n1,0,122\n1,0,22\n1,60,inf\n1,60,60\n"
    field = text(readings, valid_range=[-30, 60], duplicates="mean")
    assert field.values.tolist() == [[21], [60]]


@pytest.mark.parametrize("closing", ["Total,,64.5", "Mean,2,21.5", "6 rows", "Source: a logger,,"])
def test_a_row_of_units_and_a_closing_line_are_counted(text, closing):
    header, rows = SAMPLES["three_motes.csv"].split("\n", 1)
    field = text(f"{header}\n,,-\n{rows}{closing}\n")
    assert (field.values.tolist(), field.notes[0][-15:]) == (MOTES, ": 2 passed over")


def test_rows_of_numbers_are_never_lost_as_titles(text):
    with pytest.raises(InputError, match=r"rows of numbers from line 1"):
        text("1,2\n3,4\n20,21,22\n23,24,25\n26,27,28\n")
    with pytest.raises(InputError, match=r"rows of numbers from line 2"):
        text("a,b\n1,2\n3,4\nstation,t,u\n1,5,6\n2,5,6\n3,5,6\n4,5,6\n")


def test_a_named_column_keeps_its_unit_and_a_time_must_be_finite(text):
    positions = "no.,E (km),N (km)\n1,0,0\n2,0.01,0\n3,0,0.02\n"
    field = text("time,1E+00,2,3\n1,5,6,7\n", positions, position_columns={"x": 2, "y": "N"})
    assert field.positions.tolist() == PLACES
    with pytest.raises(InputError, match=r'"nan" \(line 3\)'):
        text("time,1,2\n1,5,6\nnan,7,8\n")


def test_a_row_that_starts_with_a_gap_is_no_header(text):
    np.testing.assert_array_equal(text("1,2,3\n,5,6\n7,8,9\n").values, [[nan, 5, 6], [7, 8, 9]])
    assert text(",year,doy,1,2,3\n,2024,9,4,5,6\n").values.tolist() == [[4, 5, 6]]


def test_a_frame_may_have_columns_of_any_type(shipped):
    frame = pd.read_csv("three_motes.csv").convert_dtypes().astype({"mote": "category"})
    frame["time"] = pd.to_datetime(frame["time"]).dt.tz_localize("Europe/Paris")
    frame["gateways"] = [["a", "b"]] * 6
    frame.loc[0, "temp"] = pd.NA
    field = shipped(frame)
    np.testing.assert_array_equal(field.values, [[nan, 21.5, 22.5], MOTES[1]])
    assert str(field.times[0]) == "2024-04-30T22:00:00"
