"""How the time and memory of reading grow with the file.

The files are generated in the form and at the size of the three real sets, and at ten times that.
"""

import tempfile
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import netCDF4
import numpy as np
import pandas as pd
import xarray as xr

import ensemble_sim as es
from analysis.benchmarks.harness import Finding, side_by_side

Keys = dict[str, Any]
# Writes a file of some multiple of the usual size; returns read_field's keys.
Writer = Callable[[Path, int], Keys]


def temperatures(snapshots: int, nodes: int) -> np.ndarray:
    return np.random.default_rng(0).normal(280, 3, (snapshots, nodes)).round(1)


def write_positions(path: Path, names: Any) -> Path:
    places = np.random.default_rng(1).uniform((-5, 47), (-2, 49), (len(names), 2))
    stations = path.with_suffix(".stations")
    pd.DataFrame(places, pd.Index(names, name="station"), ["lon", "lat"]).to_csv(stations)
    return stations


def long_table(path: Path, scale: int) -> Keys:
    times = pd.date_range("2014-01-01", periods=744 * scale, freq="h").strftime("%Y%m%d%H%M%S")
    names = 22016001 + 1000 * np.arange(55)
    cells = np.char.mod("%.6f", temperatures(len(names), len(times)))
    cells[12::14] = "mq"
    index = pd.MultiIndex.from_product([names, times], names=["numer_sta", "date"])
    pd.Series(cells.ravel(), index, name="t").to_csv(path)
    return {"positions": write_positions(path, names), "missing": "mq"}


def bare_matrix(path: Path, scale: int) -> Keys:
    values = temperatures(1461 * scale, 328) - 220
    values[:, np.arange(328) % 12 < 7] = -9999
    np.savetxt(path, values, "%d")
    return {"positions": write_positions(path, range(328)), "missing": -9999}


def wide_table(path: Path, scale: int) -> Keys:
    times = pd.date_range("2014-01-01", periods=1461 * scale, freq="h", name="time")
    names = [f"station {number}" for number in range(328)]
    frame = pd.DataFrame(temperatures(len(times), len(names)), times, names)
    frame.iloc[:1461].to_csv(path, sep=";", decimal=",", date_format="%d.%m.%Y %H:%M")
    header, *rows = path.read_text().splitlines()
    stamps = times.strftime("%d.%m.%Y %H:%M")
    lines = (stamp + rows[row % 1461][len(stamp) :] for row, stamp in enumerate(stamps))
    path.write_text("\n".join([header, *lines, ""]))
    return {"positions": write_positions(path, names)}


def file_for_each_station(path: Path, scale: int) -> Keys:
    times = pd.date_range("2014-01-01", periods=744, freq="h", name="time")
    path.mkdir()
    for station, values in enumerate(temperatures(55 * scale, len(times))):
        pd.Series(values, times, name="t").to_csv(path / f"node_{station}.csv")
    return {"positions": write_positions(path, range(55 * scale))}


def parquet_folder(path: Path, scale: int) -> Keys:
    times = pd.date_range("2014-01-01", periods=744 * scale, freq="h", tz="Europe/Paris")
    index = pd.MultiIndex.from_product([range(55), times], names=["station", "time"])
    frame = pd.DataFrame({"t": temperatures(55, len(times)).ravel()}, index).reset_index()
    frame.to_parquet(path, partition_cols=["station"])
    return {"positions": write_positions(path, range(55))}


def netcdf_grid(path: Path, scale: int) -> Keys:
    coordinates = {
        "time": pd.date_range("2019-03-01", periods=744 * scale, freq="h"),
        "latitude": np.linspace(58, 50, 33),
        "longitude": np.linspace(-10, 2, 49),
    }
    values = temperatures(744 * scale, 33 * 49).astype("float32").reshape(-1, 33, 49)
    xr.DataArray(values, coordinates, name="t2m").to_netcdf(path)
    return {}


WRITERS: dict[str, Writer] = {
    "long table": long_table,
    "bare matrix": bare_matrix,
    "wide table, decimal commas": wide_table,
    "a file for each station": file_for_each_station,
    "partitioned Parquet": parquet_folder,
    "NetCDF grid": netcdf_grid,
}


def peak_bytes(job: Callable[[], object]) -> int:
    tracemalloc.start()
    try:
        job()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def measure_format(name: str, write: Writer, folder: Path) -> Iterator[Finding]:
    jobs = []
    for scale in (1, 10):
        path = folder / f"{name} {scale}.data"
        jobs.append(partial(es.read_field, path, **write(path, scale)))
    size = sum(file.stat().st_size for file in (path, *path.rglob("*")) if file.is_file())
    small, large = side_by_side(*jobs, repeats=3)
    # In proportion, with room for a larger file's falling out of the processor's cache.
    note = f"{size / 1e6:.1f} MB in {large:.2f} s"
    yield Finding(f"{name}: time at ten times the size", large / small, "×", at_most=13, note=note)
    small, large = map(peak_bytes, jobs)
    note = f"peak {large / size:.1f} times the file"
    yield Finding(
        f"{name}: memory at ten times the size", large / small, "×", at_most=11, note=note
    )


def measure_against_pandas(path: Path) -> Finding:
    """pandas is told the layout, and checks nothing."""
    keys = long_table(path, 10)

    def by_hand() -> pd.DataFrame:
        frame = pd.read_csv(path, na_values="mq")
        return frame.pivot(index="date", columns="numer_sta", values="t")

    ours, theirs = side_by_side(partial(es.read_field, path, **keys), by_hand, repeats=3)
    return Finding("long table: time against read_csv and pivot", ours / theirs, "×")


def measure_refusal(path: Path) -> Finding:
    with netCDF4.Dataset(path, "w") as file:
        for name in ("time", "y", "x"):
            file.createDimension(name, 10_000)
        file.createVariable("t", "f4", ("time", "y", "x"), zlib=True)

    def refuse() -> None:
        try:
            es.read_field(path)
        except es.InputError:
            return
        raise AssertionError("a file past the limit was read")

    return Finding("refusing 10¹² values", side_by_side(refuse)[0], "s", at_most=0.1)


def measure(data: Path | None) -> Iterator[Finding]:
    with tempfile.TemporaryDirectory() as folder:
        for name, write in WRITERS.items():
            yield from measure_format(name, write, Path(folder))
        yield measure_against_pandas(Path(folder) / "long.csv")
        yield measure_refusal(Path(folder) / "huge.nc")
