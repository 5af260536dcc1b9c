"""A known recording, written in random layouts, reads back with the same values and places."""

import numpy as np
import pandas as pd
import pytest

from ensemble_sim import read_field

START, STEP = pd.Timestamp("2024-03-12 22:00"), 3600


def spell_times(seconds, random):
    """A heading, the times spelled one way, and any key that this way needs."""
    unix = int(START.timestamp()) + seconds
    moments = START + pd.to_timedelta(seconds, "s")
    choices = [
        ("time", moments.strftime("%Y-%m-%dT%H:%M:%SZ"), {}),
        ("Date", moments.strftime("%d.%m.%Y %H:%M:%S"), {"day_first": True}),
        ("time", (moments + pd.Timedelta("1h")).strftime("%Y-%m-%d %H:%M:%S CET"), {}),
        ("date", moments.strftime("%Y%m%d%H%M%S"), {}),
        ("timestamp", unix * 1000 ** int(random.integers(4)), {}),
        ("time_ms", seconds * 1000, {}),
        ("time (min)", seconds / 60, {}),
        ("time", 25569 + unix / 86400, {"time_unit": "d"}),
    ]
    return choices[random.integers(len(choices))]


def save(frame, path, random, separator, decimal):
    """With the rows in any order, and with or without the row counter that pandas or R adds."""
    frame = frame.sample(frac=1, random_state=random)
    if random.random() < 0.5:
        frame.index = np.arange(len(frame)) + random.integers(2)
    frame.to_csv(path, sep=separator, decimal=decimal, index=bool(random.random() < 0.5))


@pytest.mark.parametrize("seed", range(150))
def test_a_recording_survives_any_layout(seed, tmp_path):
    random = np.random.default_rng(seed)
    snapshots, nodes = random.integers(4, 9), random.integers(3, 12)
    values = random.normal(20, 3, (snapshots, nodes)).round(2)
    values[random.integers(snapshots), random.integers(nodes)] = np.nan
    places = random.uniform(0, 500, (nodes, 2)).round(1)
    numbers = random.permutation(nodes) + random.choice([0, 1, 100])
    names = np.char.add(random.choice(["", "s", "Mote "]), numbers.astype(str))
    marks = [(",", "."), (";", ","), ("\t", "."), ("|", ".")][random.integers(4)]
    station = str(random.choice(["station", "Mote", "NODE_ID", "tag"]))

    located = pd.DataFrame({station: names, "x": places[:, 0], "y": places[:, 1]})
    save(located, tmp_path / "positions.csv", random, *marks)

    is_long, has_own_clocks = random.random(2) < 0.6
    lags = random.integers(STEP, size=nodes) * (is_long and has_own_clocks)
    seconds = (STEP * np.arange(snapshots)[:, None] + lags).ravel()
    heading, times, keys = spell_times(seconds, random)
    if is_long:
        frame = pd.DataFrame({station: np.tile(names, snapshots), heading: times})
        frame["temp"] = values.ravel()
    else:
        frame = pd.DataFrame(values, columns=names).assign(**{heading: times[::nodes]})
    frame = frame[random.permutation(frame.columns)]

    folder = tmp_path / "logs"
    folder.mkdir()
    split = random.choice(["whole", "by station" if is_long else "whole", "by rows", "joined"])
    if split == "by station":
        columns = [station] * int(random.integers(2))  # the file's name may be all that names it
        parts = {name: part.drop(columns=columns) for name, part in frame.groupby(station)}
    else:
        count = 1 if split == "whole" else 2
        parts = {f"part{index}": frame.iloc[index::count] for index in range(count)}
    for name, part in parts.items():
        save(part, folder / f"log_{name}.csv", np.random.default_rng(seed), *marks)
    path = folder
    if split == "joined":
        path = tmp_path / "joined.csv"
        path.write_text("# next file\n".join(file.read_text() for file in folder.iterdir()))

    field = read_field(path, positions=tmp_path / "positions.csv", interval=STEP, **keys)
    order = [names.tolist().index(name) for name in field.names]
    assert len(order) == nodes
    np.testing.assert_array_equal(field.values, values[:, order])
    np.testing.assert_array_equal(field.positions, places[order])
