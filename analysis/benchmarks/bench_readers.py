"""Reading tables against pandas.read_csv, and how time and memory grow with the file.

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
# Writes a file of some multiple of the usual size; returns read_field's keys and read_csv's.
Writer = Callable[[Path, int], tuple[Keys, Keys | None]]


def temperatures(snapshots: int, nodes: int) -> np.ndarray:
    return np.random.default_rng(0).normal(280, 3, (snapshots, nodes)).round(1)


def write_positions(path: Path, names: Any) -> Path:
    places = np.random.default_rng(1).uniform((-5, 47), (-2, 49), (len(names), 2))
    stations = path.with_suffix(".stations")
    pd.DataFrame(places, pd.Index(names, name="station"), ["lon", "lat"]).to_csv(stations)
    return stations


def long_table(path: Path, scale: int) -> tuple[Keys, Keys]:
    times = pd.date_range("2014-01-01", periods=744 * scale, freq="h").strftime("%Y%m%d%H%M%S")
    names = 22016001 + 1000 * np.arange(55)
    cells = np.char.mod("%.6f", temperatures(len(names), len(times)))
    cells[12::14] = "mq"
    index = pd.MultiIndex.from_product([names, times], names=["numer_sta", "date"])
    pd.Series(cells.ravel(), index, name="t").to_csv(path)
    return {"positions": write_positions(path, names), "missing": "mq"}, {"na_values": "mq"}


def bare_matrix(path: Path, scale: int) -> tuple[Keys, Keys]:
    values = temperatures(1461 * scale, 328) - 220
    values[:, np.arange(328) % 12 < 7] = -9999
    np.savetxt(path, values, "%d")
    keys = {"positions": write_positions(path, range(328)), "missing": -9999}
    return keys, {"sep": r"\s+", "header": None}


def wide_table(path: Path, scale: int) -> tuple[Keys, Keys]:
    times = pd.date_range("2014-01-01", periods=1461 * scale, freq="h", name="time")
    names = [f"station {number}" for number in range(328)]
    frame = pd.DataFrame(temperatures(len(times), len(names)), times, names)
    frame.iloc[:1461].to_csv(path, sep=";", decimal=",", date_format="%d.%m.%Y %H:%M")
    header, *rows = path.read_text().splitlines()
    stamps = times.strftime("%d.%m.%Y %H:%M")
    lines = (stamp + rows[row % 1461][len(stamp) :] for row, stamp in enumerate(stamps))
    path.write_text("\n".join([header, *lines, ""]))
    return {"positions": write_positions(path, names)}, {"sep": ";", "decimal": ","}


def netcdf_grid(path: Path, scale: int) -> tuple[Keys, None]:
    coordinates = {
        "time": pd.date_range("2019-03-01", periods=744 * scale, freq="h"),
        "latitude": np.linspace(58, 50, 33),
        "longitude": np.linspace(-10, 2, 49),
    }
    values = temperatures(744 * scale, 33 * 49).astype("float32").reshape(-1, 33, 49)
    xr.DataArray(values, coordinates, name="t2m").to_netcdf(path)
    return {}, None


WRITERS: dict[str, Writer] = {
    "long table": long_table,
    "bare matrix": bare_matrix,
    "wide table, decimal commas": wide_table,
    "NetCDF grid": netcdf_grid,
}


def peak_bytes(job: Callable[[], object]) -> int:
    tracemalloc.start()
    try:
        job()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def against_pandas(name: str, path: Path, keys: Keys, options: Keys) -> Finding:
    """pandas reads both files, told how, and neither parses the dates nor joins the two."""
    ours, theirs = side_by_side(
        lambda: es.read_field(path, **keys),
        lambda: (pd.read_csv(path, **options), pd.read_csv(keys["positions"])),
        repeats=3,
    )
    note = f"{path.stat().st_size / 1e6:.1f} MB in {ours * 1e3:.0f} ms"
    return Finding(f"{name}: time over read_csv's", ours / theirs, "×", at_most=2, note=note)


def measure_format(name: str, write: Writer, folder: Path) -> Iterator[Finding]:
    jobs = []
    for scale in (1, 10):
        path = folder / f"{name} {scale}.data"
        keys, options = write(path, scale)
        jobs.append(partial(es.read_field, path, **keys))
        if options is not None:
            yield against_pandas(f"{name}, size ×{scale}", path, keys, options)
    small, large = side_by_side(*jobs, repeats=3)
    # In proportion, with room for a larger file's falling out of the processor's cache.
    yield Finding(f"{name}: time at ten times the size", large / small, "×", at_most=13)
    small, large = map(peak_bytes, jobs)
    note = f"peak {large / path.stat().st_size:.1f} times the file"
    yield Finding(
        f"{name}: memory at ten times the size", large / small, "×", at_most=11, note=note
    )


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
        yield measure_refusal(Path(folder) / "huge.nc")
    if data:
        keys = {"positions": data / "molene/stations.csv", "missing": "mq"}
        yield against_pandas("Molene", data / "molene/readings.csv", keys, {"na_values": "mq"})
        keys = {"positions": data / "noaa_tmax/Stationinfo.dat", "missing": -9999}
        options = {"sep": r"\s+", "header": None}
        yield against_pandas("NOAA", data / "noaa_tmax/Tmax_1990.dat", keys, options)
