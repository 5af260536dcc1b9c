"""Tables as people save them read the same as clean ones, or are refused with the mend."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ensemble_sim import InputError, read_field

NAMES = ["s1", "s2", "s10"]
TIMES = pd.date_range("2024-01-10", periods=8, freq="13h")
VALUES = np.round(np.random.default_rng(0).normal(2, 6, (8, 3)), 2)
STATIONS = "station,x,y\ns10,30,3.5\ns1,10,1.5\ns2,20,2.5\n"


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables")

    def read(text, stations=STATIONS, **keys):
        (folder / "data.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        if stations:
            (folder / "stations.csv").write_bytes(stations.encode())
            keys["positions"] = folder / "stations.csv"
        return read_field(folder / "data.csv", **keys)

    return read


def rows(form, spelling="%Y-%m-%d %H:%M"):
    times = TIMES.strftime(spelling)
    if form == "wide":
        body = [[time, *map(str, row)] for time, row in zip(times, VALUES, strict=True)]
        return [["time", *NAMES], *body]
    body = [[NAMES[node], times[t], str(value)] for (t, node), value in np.ndenumerate(VALUES)]
    return [["station", "time", "value"], *body]


def text_of(table, delimiter=",", end="\n"):
    return "".join(delimiter.join(row) + end for row in table)


def assert_clean(field, has_times=True):
    np.testing.assert_array_equal(field.values, VALUES)
    assert field.positions.tolist() == [[10, 1.5], [20, 2.5], [30, 3.5]]
    if has_times:
        np.testing.assert_array_equal(field.times, TIMES)


@pytest.mark.parametrize("form", ["wide", "long"])
@pytest.mark.parametrize("delimiter", [",", ";", "\t", " ", "   ", ", ", "|"])
@settings(max_examples=12)
@given(data=st.data())
def test_any_mix_of_habits_reads_the_same(read, form, delimiter, data):
    def habit(name):
        return data.draw(st.booleans(), label=name)

    header, *body = rows(form)
    body = data.draw(st.permutations(body))
    if "," not in delimiter and habit("decimal commas"):
        body = [[cell.replace(".", ",") for cell in row] for row in body]
    if habit("shouted and padded"):
        header = [f" {cell.upper()} " for cell in header]
    table = [header, *body]
    if delimiter.strip(" ") and habit("columns reversed"):
        table = [row[::-1] for row in table]
    if habit("quoted"):
        table = [[f'"{cell}"' for cell in row] for row in table]
    if habit("empty rows"):
        table[4:4] = [[], [""] * len(header)]
        table.append([""] * len(header))
    if habit("title"):
        padding = [""] * (len(header) - 1) * habit("padded title")
        table[:0] = [["Temperatures in Brittany 2024", *padding], []]
    text = text_of(table, delimiter, "\r\n" if habit("CRLF") else "\n")
    assert_clean(read("\ufeff" * habit("byte-order mark") + text))


@pytest.mark.parametrize("form", ["wide", "long"])
@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%dT%H:%M:%SZ",
        "%Y/%m/%d %H:%M",
        "%Y.%m.%d %H:%M",
        "%Y%m%d%H",
        "%Y%m%d%H%M%S",
        "%Y%m%dT%H%M",
        "%d/%m/%Y %H:%M",
        "%d.%m.%Y %H:%M:%S",
        "%m/%d/%Y %I:%M %p",
        "%m/%d/%y %H:%M",
        "%d %b %Y %H:%M",
        "%d-%b-%y %H:%M",
        "%B %d, %Y %H:%M",
        "%a, %d %b %Y %H:%M:%S GMT",
    ],
)
def test_date_spellings(read, form, spelling):
    assert_clean(read(text_of(rows(form, spelling), ";")))


@pytest.mark.parametrize(
    ("headings", "spelling"),
    [
        ("date,time", "%d/%m/%Y,%H:%M"),
        ("time,date", "%H:%M,%Y-%m-%d"),
        ("date,hour", "%Y-%m-%d,%H"),
        ("date,time", "%Y%m%d,%H%M"),
        ("Day,Month,Year,Hour", "%d,%m,%Y,%H"),
        ("Zeitpunkt", "%Y%m%d%H"),
        ("", "%Y-%m-%d %H:%M"),
    ],
)
def test_times_in_several_columns_or_under_other_headings(read, headings, spelling):
    header, *body = rows("wide", spelling)
    assert_clean(read(text_of([[headings, *header[1:]], *body[::-1]])))


def test_time_zones_become_utc(read):
    field = read("time,s1\n2024-10-27T02:30+01:00,2\n2024-10-27T02:30+02:00,1\n")
    assert field.values.ravel().tolist() == [1, 2]


def test_other_layouts(read):
    wide = rows("wide")
    assert_clean(read(text_of(rows("long")[1:])))
    assert_clean(read(text_of(zip(["station", *NAMES], *wide[1:], strict=True))))
    assert_clean(read(text_of([wide[0], ["UTC", "K", "K", "K"], *wide[1:]])))
    assert_clean(read(text_of([[*row, "checked"] for row in wide])))
    assert_clean(read(text_of(wide, end=",\n")))
    assert_clean(read("# made by hand\n# " + text_of([row[1:] for row in wide], " ")), False)
    assert_clean(read(pd.DataFrame(VALUES, columns=NAMES).to_csv()), False)


@pytest.mark.parametrize(
    "title",
    ["Temperatures, Brittany, 2024", "Stations:,3,", "2024", "Exported:,2024-01-01,", 'A 5" gauge'],
)
def test_titles_that_look_a_little_like_data(read, title):
    assert read(f"{title}\nstation,time,t\ns1,1,2\ns2,1,3\ns1,2,4\n").values[0].tolist() == [2, 3]
    assert read(f"{title}\ns1,s2,s10\n1,2,3\n4,5,6\n7,8,9\n").values[0].tolist() == [1, 2, 3]


def test_t_is_a_time_only_where_it_behaves_as_one(read):
    field = read("S,T,Day\n1,9,3\n4,5,6\n", "id,x,y\nS,0,0\nT,1,1\nDay,2,2\n")
    assert field.values.tolist() == [[3, 1, 9], [6, 4, 5]]
    field = read("station,t,v\ns1,1,5\ns2,1,6\ns1,0,7\ns2,0,8\n")
    assert field.values.tolist() == [[7, 8], [5, 6]]
    with pytest.raises(InputError, match="several variables"):
        read("station,T,rh\ns1,11.5,80\ns2,12.25,70\n")


def test_a_first_row_of_gaps_is_no_header(read):
    assert read("mq mq mq\n1 2 3\n4 5 6\n", missing="mq").values.shape == (2, 3)
    with pytest.raises(InputError, match=r'"mq".*line 1'):
        read("1 mq 3\n1 2 3\n4 5 6\n")


def test_numbers_as_station_names(read):
    stations = "id,x,y\n1.0e+01,30,3.5\n1.0e+00,10,1.5\n2.0e+00,20,2.5\n"
    body = [row[::-1] for row in rows("wide")[1:]]
    assert_clean(read(text_of([["010", "002", "001", "date"], *body]), stations))
    assert_clean(read(text_of([["10", "2", "1"], *(row[:3] for row in body)]), stations), False)
    long = text_of(rows("long", "%Y%m%d%H%M%S")[1:]).replace("s", "")
    assert_clean(read("numer_sta,date,t\n" + long, stations))
    assert_clean(read(long, stations))


def test_a_bare_matrix_takes_its_positions_in_order(read):
    stations = "7 39.3 -81.4\n3 36.0 -99.4\n5 35.7 -88.3\n"
    field = read(
        "35 -9999 55\n36 -9999 -9999\n31 -9999 50\n",
        stations,
        position_columns=["id", "lat", "lon"],
    )
    np.testing.assert_array_equal(field.values, [[35, 55], [36, np.nan], [31, 50]])
    assert (field.names, field.longitude.tolist()) == (("7", "5"), [-81.4, -88.3])
    assert field.dropped == {"stations with no data": 1}


def test_what_is_dropped_is_counted(read):
    text = "station,time,t\ns1,1,5\ns1,2,6\ns2,1,mq\nlost,1,4\ns10,2,3\ns1,3,mq\n"
    field = read(text, missing="mq")
    np.testing.assert_array_equal(field.values, [[5, np.nan], [6, 3]])
    assert list(field.dropped.values()) == [1, 1, 1]
    assert "no position for lost" in field.remarks
    assert read(text, missing="MQ", max_gaps=0).names == ("s1",)


def test_positions_inside_the_table_and_names_that_stay_text(read):
    field = read("name,time,x (km),y (km),T [K]\n=1+1,0,1,2,5\nNA,0,3,4,6\n[red],0,5,6,7\n", None)
    assert (field.names, field.units) == (("=1+1", "[red]", "NA"), "K")
    assert field.positions[:, 0].tolist() == [1000, 5000, 3000]


AMBIGUOUS = [
    (
        "time,s1\n01/02/2024,1\n02/01/2024,2\n",
        r"01/02/2024.*line 2.*day_first",
        {"day_first": True},
        [2, 1],
    ),
    (
        "time,s1\n14-01-02,1\n13-01-03,2\n",
        r"line 2.*time_format",
        {"time_format": "%y-%m-%d"},
        [2, 1],
    ),
    (
        "station,time,t\ns1,1,5\n\ns1,1,7\n",
        r'"s1".*line 2 and line 4.*duplicates',
        {"duplicates": "mean"},
        [6],
    ),
    ("time,s1\n1,5\n1,7\n", r"line 2 and line 3.*duplicates", {"duplicates": "last"}, [7]),
    ("time,s1,S1\n1,5,7\n", r"line 2.*duplicates", {"duplicates": "first"}, [5]),
    ("station,time,t,rh\ns1,1,5,80\n", r'"t", "rh".*variable', {"variable": "RH"}, [80]),
    ("station,time,kind,v\ns1,1,max,5\ns1,1,min,2\n", "select", {"select": {"kind": "min"}}, [2]),
    (
        "time,s1\n1,5\n2,err\n3,6\n",
        r'"err".*line 3, column "s1".*missing',
        {"missing": "err"},
        [5, 6],
    ),
    ("time\ts1\n1\t1,013\n2\t1,020\n", r"1,0\d\d.*decimal", {"decimal": "."}, [1013, 1020]),
    (
        "time;s1\n1;1.013\n2;998\n3;1.020\n",
        r"1\.0\d\d.*decimal",
        {"decimal": ","},
        [1013, 998, 1020],
    ),
    ("time,s1\n1,5\n2,-99.9\n3,6\n", r"missing = -99\.9", {"missing": -99.9}, [5, 6]),
    ("time,s1\n1,5\n2,999\n3,6\n", "genuine = 999", {"genuine": 999}, [5, 999, 6]),
    ("time,s1\n1,5\n2,-inf\n", "infinite", {"missing": "inf"}, [5]),
    ("time,s1\n1,5\n".encode("utf-16"), "encoding", {"encoding": "utf-16", "stations": None}, [5]),
    ("1,2\n3,4\n", "positions", {"shape": [1, 2], "stations": None}, [1, 2, 3, 4]),
]


@pytest.mark.parametrize(("text", "message", "keys", "expected"), AMBIGUOUS)
def test_an_ambiguity_names_its_place_and_the_key_that_settles_it(
    read, text, message, keys, expected
):
    with pytest.raises(InputError, match=message):
        read(text, keys.get("stations", STATIONS))
    assert read(text, **keys).values.ravel().tolist() == expected


def test_positions_with_no_headings_are_not_guessed(read):
    stations = "s1 48.4 -4.4\ns2 47.6 -2.7\n"
    with pytest.raises(InputError, match=r"stations\.csv.*position_columns"):
        read("s1,s2\n1,2\n", stations)
    field = read("s1,s2\n1,2\n", stations, position_columns=["station", "lat", "lon"])
    assert field.latitude.tolist() == [48.4, 47.6]


def test_fill_values_never_enter_a_mean_and_true_repeats_are_harmless(read):
    text = "station,time,t\ns1,1,5\ns1,1,-9999\ns1,2,6\ns1,2,6\n"
    assert read(text).values.ravel().tolist() == [5, 6]
    assert read(text, duplicates="mean").values.ravel().tolist() == [5, 6]


def test_an_interval_gathers_stations_that_keep_their_own_clocks(read):
    text = "station,time,t\ns1,2024-01-01 10:02,5\ns2,2024-01-01 10:07,6\n"
    assert read(text, interval=600).values.tolist() == [[5, 6]]


def test_a_decimal_comma_far_down_the_file_is_found(read):
    text = "time;s1\n" + "".join(f"{time};0\n" for time in range(300)) + "300;1,5\n"
    assert read(text).values[-1, 0] == 1.5


LONG = "station,time,t\n" + "".join(f"s1,{time},28{time}.15\n" for time in range(10))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("\n\n", "no rows"),
        ("time,s1,s2\n", "no rows"),
        ("Dear colleague,\nthe data will follow.\n", "no rows"),
        (b"\x89PNG\r\n\x1a\n\0\0", "nor in one of the formats"),
        (LONG[:-8], "2 cells on line 11"),
        (LONG[:-8].replace(",", " "), "2 cells on line 11"),
        (LONG[:-5], r"cut short \(line 11\)"),
        (LONG + 's1,11,"28', "cut short"),
        (LONG.replace("s1,4,284.15", "s1,4,284,15"), "4 cells on line 6"),
        (LONG.replace("s1,0,280.15", "s1,0,280,15"), "4 cells on line 2"),
        (LONG.replace("s1,0,280.15", "s1,0"), "2 cells on line 2"),
        (LONG.replace(".", ","), "headings on line 1"),
        ("time;s1\n1;1,5\n2;2.125\n3;2,5\n", r"2\.125.*line 3.*decimal"),
        (LONG.replace("s1,4,", "s1,,"), r"no time \(line 6\)"),
        (LONG.replace("s1", "other"), "none of them in positions"),
        ("time,s1\n13/01/2024,1\n01/14/2024,2\n", r"line 3.*day first"),
        ("time,s1\n2024-01-01,1\n2024-13-01,2\n", r"line 3.*cannot be read"),
        ("time,s1\n23:00,1\n00:00,2\n", r"line 3.*no date"),
    ],
)
def test_broken_tables_get_one_clear_message(read, text, message):
    with pytest.raises(InputError, match=rf"^data\.csv .*{message}"):
        read(text)


def test_one_station_cannot_have_two_positions(read):
    with pytest.raises(InputError, match="two positions"):
        read(LONG, STATIONS + "s1,0,0\n")


@pytest.mark.parametrize(
    ("dates", "keys"),
    [
        (["31012020", "01022020", "02022020"], {}),
        (["1312020", "2012020", "2022020"], {}),
        (["31012020", "1022020", "2022020"], {"time_format": "%d%m%Y"}),
        (["310120", "10220", "20220"], {"time_format": "%d%m%y"}),
    ],
)
def test_digits_that_end_in_the_year_are_dates(dates, keys, tmp_path):
    path = tmp_path / "wide.csv"
    path.write_text("date,A,B\n" + "".join(f"{date},{i},5\n" for i, date in enumerate(dates)))
    field = read_field(path, positions=[[0, 0], [1, 1]], **keys)
    assert field.values[:, 0].tolist() == [0, 1, 2]
    np.testing.assert_array_equal(field.times, np.datetime64("2020-01-31") + np.arange(3))


def test_hours_that_start_again_are_not_sorted(tmp_path):
    path = tmp_path / "wide.csv"
    path.write_text("hour,A,B\n22,1,2\n23,3,4\n0,5,6\n1,7,8\n")
    with pytest.raises(InputError, match=r'"0" \(line 4\), where the count starts again'):
        read_field(path, positions=[[0, 0], [1, 1]])
    path.write_text("hour,A,B\n3,1,2\n2,3,4\n1,5,6\n0,7,8\n")
    assert read_field(path, positions=[[0, 0], [1, 1]]).values[:, 0].tolist() == [7, 5, 3, 1]


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (3, 2, 1, 0), (2, 0, 3, 1)])
def test_a_block_of_headings_gives_the_row_that_names_the_stations(read, order):
    block = [
        ["code", *NAMES],
        ["height", "2", "2", "10"],
        ["unit", "K", "K", "K"],
        ["time", *(f"{name}-T-1h" for name in NAMES)],
    ]
    text = text_of([block[row] for row in order] + rows("wide")[1:])
    assert_clean(read(text))
    assert_clean(read(text, header=order.index(0) + 1))


def test_a_row_with_no_reading_needs_no_station_and_no_time(read):
    header, *body = rows("long")
    blank = [["", body[0][1], ""], ["s1", "", "NA"], ["", body[0][1], "-1"]]
    assert_clean(read(text_of([header, *body[:5], *blank, *body[5:]]), missing=-1))
    with pytest.raises(InputError, match=r"no station \(line 7\)"):
        read(text_of([header, *body[:5], blank[2], *body[5:]]))
