"""Time zones in columns and in keys, and changes of the clocks."""

import numpy as np
import pandas as pd
import pytest

from ensemble_sim import InputError, read_field

PLACES = {"A": [0, 0], "B": [10, 0]}


def zoned(east, west, heading="timezone", time="time"):
    """Both stations read 0, 1 and 2 at 15:00, 16:00 and 17:00 UTC."""
    rows = [
        (station, f"2022-02-14 {15 + step + ahead:02}:00", zone, step)
        for step in range(3)
        for station, zone, ahead in (("A", east, -5), ("B", west, -7))
    ]
    return pd.DataFrame(rows, columns=["station", time, heading, "temp"])


@pytest.mark.parametrize(
    ("east", "west", "heading"),
    [
        ("EST", "MST", "tz_cd"),
        ("est", "mst", "clock"),
        ("America/New_York", "America/Denver", "zone"),
        ("-05:00", "UTC-7", "Time Zone"),
        (-5, -7.0, "utc_offset"),
    ],
)
def test_a_column_of_zones_is_applied(east, west, heading):
    field = read_field(zoned(east, west, heading), positions=PLACES)
    assert field.values.tolist() == [[0, 0], [1, 1], [2, 2]]
    assert str(field.times[0]) == "2022-02-14T15:00:00"


def test_zones_beside_a_spreadsheets_serial_dates_are_not_ignored():
    frame = zoned("EST", "MST").assign(time=44606 + np.arange(6) // 2 / 24)
    with pytest.raises(InputError, match="its zone cannot shift"):
        read_field(frame, positions=PLACES)


def test_an_unknown_zone_is_a_question():
    with pytest.raises(InputError, match=r"row 1.*zone_offsets = \{ CST"):
        read_field(zoned("EST", "CST"), positions=PLACES)
    assert (
        read_field(zoned("EST", "CST"), positions=PLACES, zone_offsets={"CST": -7}).snapshots == 3
    )


@pytest.mark.parametrize(
    ("heading", "time"),
    [("time", "2022-02-14 15:00Z"), ("time_utc", "2022-02-14 15:00"), ("date", "2022-02-14")],
)
def test_zones_leave_alone_what_is_in_utc_already_or_is_only_a_date(heading, time):
    frame = zoned("EST", "MST", time=heading)[:2].assign(**{heading: time})
    times = read_field(frame, positions=PLACES).times
    np.testing.assert_array_equal(times, [np.datetime64(time.removesuffix("Z"))])


@pytest.mark.parametrize("start", ["2021-03-25", "2021-10-28"])
@pytest.mark.parametrize(("step", "interval"), [("D", 86400), ("6h", 21600)])
@pytest.mark.parametrize("spell", [lambda times: times, lambda times: times.astype(str)])
def test_readings_by_the_local_clock_keep_their_steps_when_it_changes(start, step, interval, spell):
    local = pd.date_range(start, periods=20, freq=step)
    frame = pd.DataFrame(
        {"time": spell(local.tz_localize("Europe/Dublin")), "A": range(20), "B": 1}
    )
    field = read_field(frame, positions=PLACES, interval=interval)
    assert field.values[:, 0].tolist() == list(range(20))
    np.testing.assert_array_equal(field.times, local)


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("is_long", [False, True])
def test_the_hour_that_comes_twice_is_named_and_a_zone_settles_it(order, is_long):
    utc = pd.date_range("2021-11-07 04:00", periods=10, freq="30min")
    local = utc.tz_localize("UTC").tz_convert("America/New_York").tz_localize(None)
    frame = pd.DataFrame({"time": local, "A": range(10), "B": range(10, 20)})[::order]
    frame = frame.melt("time", var_name="station") if is_long else frame.reset_index(drop=True)
    with pytest.raises(InputError, match=r"change of the clocks.*time_zone"):
        read_field(frame, positions=PLACES)
    field = read_field(frame, positions=PLACES, time_zone="America/New_York")
    assert field.values.T.ravel().tolist() == list(range(20))
    np.testing.assert_array_equal(field.times, utc)


def test_a_time_that_the_clocks_skipped_is_refused():
    frame = pd.DataFrame({"time": ["2021-03-28 01:30", "2021-03-28 02:30"], "A": [1, 2]})
    with pytest.raises(InputError, match=r"02:30.*skipped"):
        read_field(frame, positions=PLACES, time_zone="Europe/Rome")
