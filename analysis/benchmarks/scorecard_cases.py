"""The cases of the scorecard: a few hundred studies of one scheme each, drawn from a seed."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.random import Generator

import ensemble_sim as es

Table = dict[str, Any]

UNTRAINED_CASES, TRAINED_CASES, SERIES_CASES = 330, 70, 99
LARGE_SIDES = (256, 256, 256, 256, 512, 512, 1024, 1024)  # of grids; lines get their squares
# None of these pictures is in the denoiser's training set.
PHOTOGRAPHS = ("camera", "coins", "moon", "brick", "text", "horse", "shepp_logan_phantom")
LINES = ("blocks", "bumps", "doppler", "heavisine")
PLANES = ("spikes", "hotspots", "gaussian", "compressible", "front", "terrain", "photograph")
FAMILIES = ("gaussian", "hotspots", "moving hotspots", "spikes", "sparse events", "compressible")
# Fields through time, with no training. The last three are recordings, so nothing tells the decoder
# how they move.
SERIES = (
    "correlated",
    "moving spots",
    "moving front",
    "held spikes",
    "held spots",
    "held gaussian",
)
SERIES += ("wandering nodes", "independent", "sudden change")
SERIES_ROUNDS = 30
# Each scheme's share of the cases. The last two are rows that a user might write.
UNTRAINED_SCHEMES = {"rademacher": 4, "walsh": 3, "cells": 4, "matched": 4, "points": 4}
UNTRAINED_SCHEMES |= {"tdma": 1, "tree": 1, "hybrid": 1, "mean": 1, "stack": 1, "matrix": 1}
TRAINED_SCHEMES = ("rademacher", "pca", "points", "placed", "matched", "cells", "ica", "uca")
TRAINED_SCHEMES += ("walsh", "tdma")
DIGITAL = ("tdma", "tree", "hybrid")
IMPAIRMENTS: tuple[Table, ...] = (
    {"channel.phase_error_std": 0.5},
    {"channel.fading": "rayleigh"},
    {"channel.frequency_offset_std": 30.0},
    {"channel.beacon_miss_probability": 0.05},
    {"channel.timing_error": 0.1},
    {"channel.adc_bits": 6},
    {"channel.fading": "rayleigh", "power.control": "full"},
    {"channel.shadowing_std_db": 6.0, "power.control": "full"},
)


@dataclass(frozen=True)
class Case:
    """A scenario of one scheme. Unless `noise_is_stated`, the decoder is told no noise variance."""

    scheme: str
    field: str
    description: str
    scenario: Table
    changes: Table
    trials: int
    trained: bool = False
    noise_is_stated: bool = True


def draw_cases(seed: int, data: Path | None) -> list[Case]:
    """The same cases for the same seed. The test fields in `data` add further ones."""
    streams = (np.random.default_rng([seed, index]) for index in range(10**6))
    schemes = [name for name, share in UNTRAINED_SCHEMES.items() for _ in range(share)]
    cases = [_untrained(next(streams), schemes[i % len(schemes)]) for i in range(UNTRAINED_CASES)]
    for index, side in enumerate(LARGE_SIDES):
        scheme = ("walsh", "cells", "matched", "points")[(index + seed) % 4]
        cases.append(_large(next(streams), scheme, side))
    for index in range(TRAINED_CASES):
        cases.append(_trained(next(streams), TRAINED_SCHEMES[index % len(TRAINED_SCHEMES)]))
    if data and (data / "decoding").is_dir():
        cases += _test_fields(streams, np.load(data / "decoding" / "fields.npz"))
    for index in range(SERIES_CASES):
        draw = np.random.default_rng([seed, 10**6 + index])
        cases.append(_series(draw, schemes[index * 7 % len(schemes)], SERIES[index % len(SERIES)]))
    return cases


def _untrained(draw: Generator, scheme: str) -> Case:
    most = 1024 if scheme in (*DIGITAL, "stack", "matrix") else 16_384
    nodes = _log_uniform(draw, 16, most) if draw.random() < 0.3 else _log_uniform(draw, 200, most)
    name = str(draw.choice(LINES if draw.random() < 0.3 else PLANES))
    layout = str(draw.choice(["grid", "random", "clustered"], p=[0.6, 0.25, 0.15]))
    field, network = _field(draw, name, nodes), {"nodes": nodes, "layout": layout}
    if layout == "grid" and name in PLANES:
        rows = max(round(nodes**0.5 * draw.uniform(0.7, 1)), 2)
        shape = (rows, nodes // rows)
        nodes, network = shape[0] * shape[1], {"grid": list(shape)}
        if name in ("photograph", "terrain", "front") and draw.random() < 0.4:
            field = _masked(draw, field, shape)
            nodes, network, layout = int(np.isfinite(field).sum()), {}, "mask"
    # Most studies compress, so most cases have from 3% to half as many slots as nodes.
    slots = _log_uniform(draw, *((1, nodes) if draw.random() < 0.35 else (nodes / 30, nodes / 2)))
    slots = nodes if draw.random() < 0.05 else max(slots, 1)
    return _case(draw, scheme, name, layout, field, network, nodes, min(slots, 2048))


def _large(draw: Generator, scheme: str, side: int) -> Case:
    name = str(draw.choice(["blocks", "heavisine", "terrain", "front", "hotspots"]))
    nodes = side**2
    network = {"nodes": nodes} if name in LINES else {"grid": [side, side]}
    slots = _log_uniform(draw, 100, nodes / 10 if scheme == "walsh" else 2000)
    return _case(draw, scheme, name, "grid", _field(draw, name, nodes), network, nodes, slots)


def _trained(draw: Generator, scheme: str) -> Case:
    name = str(draw.choice(FAMILIES))
    side = _log_uniform(draw, 4, 8 if scheme == "uca" else 20)
    nodes, train = side**2, _log_uniform(draw, 60, 300 if scheme == "uca" else 1000)
    layout = str(draw.choice(["grid", "random"]))
    network: Table = {"nodes": nodes, "layout": layout, "placement_seed": 1}
    if name == "sparse events":
        field, network, layout = _sparse_events(draw, side, train), {}, "grid"
    elif name == "moving hotspots":
        field = {"kind": "hotspots", "velocity": draw.uniform(1, 5), "train": train}
    else:
        field = _field(draw, name, nodes) | {"train": train}
    slots = _log_uniform(draw, 1, min(nodes / 2, 8 if scheme == "uca" else 64))
    return _case(draw, scheme, name, layout, field, network, nodes, slots, trained=True)


def _series(draw: Generator, scheme: str, name: str) -> Case:
    side = _log_uniform(draw, 5, 24 if scheme in (*DIGITAL, "stack", "matrix") else 48)
    nodes, layout = side**2, str(draw.choice(["grid", "random"]))
    network: Table = {"nodes": nodes, "layout": layout}
    kinds = {"spots": "hotspots", "spikes": "spikes"}
    field = _field(draw, kinds.get(name.split()[-1], "gaussian"), nodes)
    if name == "correlated":
        field["time_correlation"] = 1 - 10 ** draw.uniform(-2.5, -0.3)
    elif name.startswith("moving"):
        field = {"kind": "front"} if name == "moving front" else field
        field["velocity"] = 10 ** draw.uniform(-1, 0.3)
    elif name.startswith("held"):
        field["hold"] = int(draw.choice([3, 10, 30]))
    else:
        field, network = {"values": recorded_series(draw, name, network), "train": 0}, {}
    slots = _log_uniform(draw, max(nodes / 50, 2), nodes / 3)
    case = _case(draw, scheme, name, layout, field, network, nodes, slots)
    scenario = case.scenario | {"rounds": SERIES_ROUNDS}
    return replace(case, scenario=scenario, trials=1, noise_is_stated=True)


def recorded_series(draw: Generator, name: str, network: Table, rounds: int = SERIES_ROUNDS) -> Any:
    """Independent snapshots; a slow field that is replaced halfway; or one whose nodes wander."""

    def drawn(field: Table) -> tuple[Any, Any]:
        study = {"slots": 1, "rounds": rounds, "field": field, "schemes": {"a": "walsh"}}
        study |= {"seed": int(draw.integers(2**31)), "network": network | {"placement_seed": 1}}
        played = list(es.simulate_rounds(study))
        return np.array([one.truth for one in played]), played[0].deployment

    kind = str(draw.choice(["gaussian", "hotspots", "spikes"])) if name == "independent" else ""
    field = _field(draw, kind or "gaussian", network["nodes"])
    if field["kind"] == "gaussian":
        field["time_correlation"] = 0.0 if kind else 0.99
    values, layout = drawn(field)
    if name == "sudden change":
        values[rounds // 2 :] = drawn(field)[0][rounds // 2 :]
    if name == "wandering nodes":
        values += draw.normal(0, 1, layout.nodes) + draw.normal(0, 0.05, values.shape).cumsum(
            axis=0
        )
    return es.Field(values, layout.positions, shape=layout.shape)


def _test_fields(streams: Iterator[Generator], fields: Any) -> Iterator[Case]:
    for name in fields.files:
        for scheme in ("rademacher", "matched", "points"):
            draw, field = next(streams), fields[name].astype(float)
            slots = _log_uniform(draw, field.size / 20, field.size / 4)
            field = (field - field.mean()) / field.std()
            yield _case(draw, scheme, "test fields", "grid", field, {}, field.size, slots)


def _case(
    draw: Generator,
    scheme: str,
    name: str,
    layout: str,
    field: Any,
    network: Table,
    nodes: int,
    slots: int,
    trained: bool = False,
) -> Case:
    """Add the noise and the impairments to a field and its nodes."""
    decibels = int(draw.integers(-10, 41))
    changes: Table = {"channel.noise_power": 1.0, "power.total": 10 ** (decibels / 10)}
    notes = [f"{nodes:,} nodes ({layout})", f"{slots:,} slots", f"{decibels} dB"]
    if draw.random() < 0.1:
        changes["channel.noise_power"], notes[-1] = 0.0, "no channel noise"
    if draw.random() < 0.5:
        # The terrain's variance is about 25,000 m², and that of the other fields about 1.
        share = 10 ** draw.uniform(-3, -1)
        size = 25_000 if name == "terrain" and isinstance(field, dict) else 1
        changes["network.sensor_noise_variance"] = share * size
        notes.append(f"sensor noise {share:.1g}")
    impairment: Table = {}
    if draw.random() < 0.3 and scheme not in DIGITAL:
        impairment = IMPAIRMENTS[draw.integers(len(IMPAIRMENTS))]
        changes |= impairment
        if "power.control" in impairment:
            changes["power.per_node"] = changes.pop("power.total") / nodes
        notes += [f"{key.split('.')[1]} {value}" for key, value in impairment.items()]
    if scheme == "mean":  # the default offset of a fixed field would be the answer
        field = (field if isinstance(field, dict) else {"values": field}) | {"offset": 0.0}
    flaws = ("network.sensor_noise_variance" in changes) + len(impairment)
    # Nothing tells a lone user's decoder the field's size, so it is not tried on drowned rounds.
    stated = trained or decibels < 10 or slots < 20 or flaws > 1 or draw.random() < 0.75
    notes += [] if stated else ["noise not stated"]
    scenario = {
        "seed": int(draw.integers(2**31)),
        "slots": slots,
        "rounds": 12 if trained else 1,
        "field": field,
        "network": network,
        "schemes": {"only": {"stack": _stack, "matrix": _matrix}.get(scheme, scheme)},
    }
    trials = 2 if trained else 4 if nodes < 500 else 2 if nodes < 3000 else 1
    return Case(scheme, name, ", ".join(notes), scenario, changes, trials, trained, stated)


def _field(draw: Generator, name: str, nodes: int) -> Table:
    if name == "photograph":
        return {"function": _photograph(str(draw.choice(PHOTOGRAPHS)), nodes)}
    families: dict[str, Table] = {
        "spikes": {"count": _log_uniform(draw, 1, max(min(nodes / 30, 30), 2))},
        "hotspots": {"count": int(draw.integers(1, 6)), "width": draw.uniform(3, 12)},
        "gaussian": {
            "length": draw.uniform(8, 40),
            "smoothness": float(draw.choice([0.5, 1.5, 2.5])),
        },
        "compressible": {"alpha": draw.uniform(0.5, 1.5), "shuffle": bool(draw.random() < 0.25)},
    }
    return {"kind": name} | (families[name] | {"train": 0} if name in families else {})


def _photograph(name: str, nodes: int) -> Callable[..., Any]:
    """A picture of unit variance over the default area, blurred to the spacing of the nodes."""

    def brightness(x: Any, y: Any) -> Any:
        from scipy.ndimage import map_coordinates
        from skimage import data, transform

        side = round(nodes**0.5)
        image = transform.resize(getattr(data, name)().astype(float), (side, side))
        image = (image - image.mean()) / image.std()
        return map_coordinates(image, np.array([y, x]) * side / 100 - 0.5, order=1, mode="nearest")

    return brightness


def _masked(draw: Generator, field: Table, shape: tuple[int, int]) -> Any:
    """The field on a grid, at unit variance, with a round lake and a corner left out."""
    study = {
        "slots": 1,
        "field": field,
        "network": {"grid": list(shape)},
        "schemes": {"a": "walsh"},
    }
    values = es.simulate(study).truth.reshape(shape)
    y, x = np.indices(shape) / np.reshape(shape, (2, 1, 1))
    lake = np.hypot(x - draw.uniform(0.3, 0.7), y - draw.uniform(0.3, 0.7)) < draw.uniform(0.1, 0.3)
    return np.where(lake | (x + y < 0.4), np.nan, (values - values.mean()) / values.std())


def _sparse_events(draw: Generator, side: int, train: int) -> Table:
    """A recording of a quiet background, with a brief event at one node in each snapshot."""
    values = draw.normal(0, 0.01, (train + 24, side**2))
    values[np.arange(len(values)), draw.integers(side**2, size=len(values))] += 5
    return {"values": values.reshape(-1, side, side), "train": train}


def _stack(seed: int, briefing: es.Briefing) -> es.Projection:
    """The coarsest cosines, and then chips."""
    nodes, half = briefing.deployment.nodes, briefing.slots // 2
    chips = es.Rademacher(seed, nodes, briefing.slots - half)
    cosines = es.make_basis("dct", briefing.deployment)
    return es.Stack([es.BasisRows(cosines, half), chips]) if half else chips


def _matrix(seed: int, briefing: es.Briefing) -> Any:
    """Gaussian weights, whose size differs from node to node."""
    nodes = briefing.deployment.nodes
    sizes = np.random.default_rng(0).lognormal(0, 0.5, nodes) / nodes**0.5
    return np.random.default_rng(seed).standard_normal((briefing.slots, nodes)) * sizes


def _log_uniform(draw: Generator, low: float, high: float) -> int:
    return round(float(np.exp(draw.uniform(np.log(low), np.log(max(high, low))))))
