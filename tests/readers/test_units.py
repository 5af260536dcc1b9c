"""A unit means the same in a heading, in a row of its own and in a column."""

from pathlib import Path

import pandas as pd
import pytest

import ensemble_sim as es
from ensemble_sim.fields.network import Network
from ensemble_sim.fields.node_table import node_table

PLACES = {"A": [0, 0], "B": [1000, 0], "C": [0, 2000]}
STATIONS = "A,0,0\nB,1,0\nC,0,2\n"
WIDE = "2024-01-01,1,2,3\n2024-01-02,4,5,6\n"
LONG = "2024-01-01,A,1\n2024-01-01,B,2\n"


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def written(text, name="a.csv"):
    Path(name).write_text(text, encoding="utf-8")
    return name


def placed(text, **keys):
    return es.read_field([[1.0, 2.0, 3.0]], positions=written(text), **keys)


def read(text, **keys):
    return es.read_field(written(text), **{"positions": PLACES, **keys})


def with_column(*cells, headings="station,x,y,unit"):
    rows = (f"{row},{cell}\n" for row, cell in zip(STATIONS.split(), cells, strict=True))
    return f"{headings}\n{''.join(rows)}"


@pytest.mark.parametrize(
    ("head", "keys"),
    [
        ("station,x,y\n,km,km", {}),
        ("station,x,y\n-,[km],[KM]", {}),
        ("station,x,y\nname,(kilometres),km", {}),
        ("station,x,y\n#,km,km", {}),
        ("units,km,km\nstation,x,y", {}),
        ("station,x,y\ntext,float,float\n,km,km", {}),
        ("station,x_km,y (kilometers)\n,km,km", {}),
        ("no.,E,N\n,km,km", {"position_columns": {"x": "E", "y": "N"}}),
        ("no.,E,N\n,km,km", {"position_columns": ["station", "x", "y"]}),
        ("no.,E (km),N (km)", {"position_columns": ["station", "x", "y"]}),
    ],
)
def test_a_row_gives_the_units_of_positions(head, keys):
    field = placed(f"{head}\n{STATIONS}", **keys)
    assert field.positions.tolist() == list(PLACES.values())
    assert len(field.remarks) == ("float" in head)


def test_units_between_blanks_must_line_up_with_the_columns():
    stations = STATIONS.replace(",", " ")
    assert placed(f"station x y\n- km km\n{stations}").positions.max() == 2000
    with pytest.raises(es.InputError, match=r"units on line 2.*headings"):
        placed(f"station x y\nkm km\n{stations}")
    field = read(f"time A B C\ndeg C deg C deg C\n{WIDE.replace(',', ' ')}")
    assert (field.nodes, field.units) == (3, "")
    assert "units on line 2" in field.remarks[0]


def test_a_workbook_may_have_a_row_of_units():
    rows = [["station", "x", "y"], ["", "km", "km"], ["A", 0, 0], ["B", 1, 0], ["C", 0, 2]]
    pd.DataFrame(rows).to_excel("a.xlsx", header=False, index=False)
    assert node_table(Network(positions="a.xlsx")).positions.tolist() == list(PLACES.values())


def test_a_row_says_which_way_degrees_count():
    field = placed(f"station,lon,lat\n,degrees_west,degrees_north\n{STATIONS}")
    assert field.longitude.tolist() == [0, -1, 0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"station,x (m),y (m)\n,km,km\n{STATIONS}", r'"x \(m\)".*"km"'),
        (f"station,x,y\n,miles,miles\n{STATIONS}", "unknown units.*miles"),
        (f"station,x,y\nunit,rods,rods\n{STATIONS}", "unknown units.*rods"),
        (with_column("m", "km", "m"), r'"unit".*x \(m\)'),
        (with_column("mm", "mm", "mm"), r'"unit".*x \(m\)'),
        (with_column("miles", "miles", "miles"), r'"unit".*x \(m\)'),
        (with_column("km", "km", "km", headings="station,x (m),y (m),unit"), r'"x \(m\)".*"km"'),
        (with_column("°C", "°F", "°C"), "mixes the units.*°C.*°F"),
    ],
)
def test_units_of_positions_that_are_in_doubt_are_refused(text, message):
    with pytest.raises(es.InputError, match=message):
        placed(text)


def test_a_row_under_the_headings_that_is_not_understood_gets_a_remark():
    field = placed(f"station,x,y\n,rods,rods\n{STATIONS}")
    assert field.remarks == ("a.csv: line 2 is passed over, and not taken for units",)
    assert not placed(f"# surveyed in May\nStations\nstation,x,y\n# north\n{STATIONS}").remarks


@pytest.mark.parametrize("heading", ["unit", "Units", "coord_units"])
def test_a_column_gives_the_units_of_positions(heading):
    text = with_column("km", "KM", "km", headings=f"station,x,y,{heading}")
    field, nodes = placed(text), node_table(Network(positions="a.csv"))
    assert field.positions.tolist() == nodes.positions.tolist() == list(PLACES.values())
    assert (field.units, nodes.notes) == ("", ())
    assert placed(text.lower().replace("km", "degrees")).latitude.tolist() == [0, 0, 2]


def test_a_column_of_positions_may_give_the_units_of_the_readings():
    gauges = placed(with_column("mm", "mm", "mm", headings="station,x (m),y (m),unit"))
    assert (gauges.units, gauges.positions.max()) == ("mm", 2)
    positions = written(with_column("°C", "°C", "°F"), "at.csv")
    assert read(f"time,station,t\n{LONG}", positions=positions).units == "°C"
    with pytest.raises(es.InputError, match="mixes the units"):
        read(f"time,station,t (K)\n{LONG}", positions=positions)


def test_a_column_of_units_that_is_not_understood_gets_a_remark_unless_it_names_the_stations():
    field = placed(with_column("rods", "rods", "rods"))
    assert (field.units, len(field.remarks)) == ("", 1)
    assert '"rods"' in field.remarks[0]
    positions = written(f"unit,x,y\n{STATIONS.replace('B', 'F')}", "at.csv")
    field = read(f"time,A,F,C\n{WIDE}", positions=positions)
    assert (field.nodes, field.units, field.remarks) == (3, "", ())


def test_a_row_gives_the_units_of_a_nodes_own_values():
    text = "x,y,battery,power,gain_db\nm,m,Wh,mW,dB\n0,0,1,5,3\n1,0,2,5,0\n"
    own = node_table(Network(positions=written(text))).own
    assert [values[0] for values in own.values()] == pytest.approx([3600, 0.005, 3])


READINGS = [
    f"time,A,B,C\n,°F,{{}},°F\n{WIDE}",
    f"time,A,B,C\nTS,[°F],[{{}}],[°F]\n,Avg,Avg,Smp\n{WIDE}",
    f"unit,°F,{{}},°F\ntime,A,B,C\n{WIDE}",
    f",A,B,C\ndate,°F,{{}},°F\n{WIDE}",
    "A,B,C\n°F,{},°F\n1,2,3\n4,5,6\n",
    "V1,V2,V3\n°F,{},°F\n1,2,3\n4,5,6\n",
    "t,A,B,C\ns,°F,{},°F\n0,1,2,3\n9,4,5,6\n",
    "time,A,B,C\n,°F,°F,°F\n2024-01-01,1,2,3\ntime,A,B,C\n,{0},{0},{0}\n2024-01-02,4,5,6\n",
    "time,A,B,C,unit\n2024-01-01,1,2,3,°F\n2024-01-02,4,5,6,{}\n",
    "station,2024-01-01,2024-01-02\n,°F,{}\nA,1,4\nB,2,5\nC,3,6\n",
    "station,unit,2024-01-01,2024-01-02\nA,°F,1,4\nB,{},2,5\nC,°F,3,6\n",
]


@pytest.mark.parametrize("text", READINGS)
def test_readings_must_be_in_one_unit_wherever_it_is_stated(text):
    field = read(text.format("°F"))
    assert (field.values.tolist(), field.units) == ([[1, 2, 3], [4, 5, 6]], "°F")
    with pytest.raises(es.InputError, match=r"mixes (the )?units"):
        read(text.format("°C"))


def test_a_row_gives_the_units_of_a_long_table():
    field = read("time,station,x,y,temp\nms,,km,km,°F\n0,A,0,0,1\n0,B,1,0,2\n", positions=None)
    assert (field.variable, field.units, field.time_unit) == ("temp", "°F", "ms")
    assert field.positions.tolist() == [[0, 0], [1000, 0]]


def test_files_with_different_rows_of_units_are_refused():
    files = [written(f"time,temp\n,{u}\n0,1\n", f"{n}.csv") for n, u in ("AK", "BC")]
    with pytest.raises(es.InputError, match="mixes units"):
        es.read_field(files, positions=PLACES)


def test_a_heading_and_a_column_must_agree():
    text = "time,station,t (°C),unit\n0,A,1,{0}\n0,B,2,{0}\n"
    assert read(text.format("deg C")).values.tolist() == [[1, 2]]
    with pytest.raises(es.InputError, match="mixes the units"):
        read(text.format("°F"))


@pytest.mark.parametrize("row", ["site,Brest,Rennes/Nord,Nice", ",Avg,Min,Max", "height,2,2,10"])
def test_other_rows_under_the_headings_are_no_units(row):
    assert read(f"time,A,B,C\n{row}\n{WIDE}").units == ""


def test_files_may_spell_one_unit_in_two_ways():
    spellings = {"A": "°C", "B": "Deg C"}
    files = [written(f"time,temp\n,{u}\n0,1\n", f"{n}.csv") for n, u in spellings.items()]
    assert es.read_field(files, positions=PLACES).units == "°C"


@pytest.mark.parametrize(
    "row", ["id,K,L,M", ",M1,M2,M3", "sex,M,F,M", "level,H,M,L", ",(Brest),(Rennes),(Nice)"]
)
def test_codes_and_names_under_the_headings_are_no_units(row):
    field = read(f"time,A,B,C\n{row}\n{WIDE}")
    assert (field.nodes, field.units) == (3, "")


@pytest.mark.parametrize(
    ("title", "delimiter"),
    [
        ("Unit,mm,,", ","),
        ("Unit,Logger 7,,", ","),
        ("Variable,Rain,mm,", ","),
        ("[Data],,,", ","),
        ("# Rainfall totals in mm", " "),
        ("Units are in mm", " "),
    ],
)
def test_a_title_is_no_row_of_units(title, delimiter):
    table = "time,x,y,rain\n0,0,0,1\n0,100,0,2\n".replace(",", delimiter)
    field = read(f"{title}\n{table}", positions=None)
    assert (field.positions.tolist(), field.units) == ([[0, 0], [100, 0]], "")


def test_a_row_may_give_the_units_of_only_some_stations():
    field = read(f"time,A,B,C\n,°C,,°C\n{WIDE}")
    assert (field.names, field.units) == (("A", "B", "C"), "°C")
    assert read(f"time,A,B,A (flag)\n{WIDE}").values.tolist() == [[1, 2], [4, 5]]


def test_the_label_of_a_row_of_units_does_not_hide_the_times():
    field = read("t,A,B,C\nelapsed,°C,°C,°C\n9,1,2,3\n0,4,5,6\n")
    assert (field.times.tolist(), field.units) == ([0, 9], "°C")


def test_a_unit_may_be_spelled_out_or_abbreviated():
    field = read("time (s),A (°C),B,C\nseconds,Celsius,degrees Celsius,C\n0,1,2,3\n")
    assert (field.nodes, field.time_unit) == (3, "s")
    field = placed(f"station,lon_deg,lat_deg\n,degrees_east,degrees_north\n{STATIONS}")
    assert field.longitude.tolist() == [0, 1, 0]


@pytest.mark.parametrize(
    "text",
    [
        "time,unit,A,B,C\n2024-01-01,L1,1,2,3\n2024-01-02,L2,4,5,6\n",
        "station,unit,2024-01-01,2024-01-02\nA,North,1,4\nB,South,2,5\nC,South,3,6\n",
    ],
)
def test_a_column_may_name_units_of_equipment_or_of_land(text):
    field = read(text)
    assert (field.values.tolist(), field.units) == ([[1, 2, 3], [4, 5, 6]], "")


@pytest.mark.parametrize(
    ("heading", "cells"),
    [("t (°C)", "KLM"), ("t (°C)", "CFD"), ("t (°C)", ["cm"] * 3), ("t (2 m)", ["°C"] * 3)],
)
def test_a_column_of_positions_may_be_about_neither_them_nor_the_readings(heading, cells):
    axes = "x (m),y (m)" if "cm" in cells else "x,y"
    positions = written(with_column(*cells, headings=f"station,{axes},unit"), "at.csv")
    field = read(f"time,station,{heading}\n{LONG}2024-01-01,C,3\n", positions=positions)
    assert (field.positions.max(), field.units) == (2, "°C")
