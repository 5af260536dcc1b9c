"""The search for designs against the full ladder, the projected lifetime, and the limits.

The full ladder is what one would run without that search: a sweep over all nodes and slots around
a search for power, and then a second run for the costs. A digital scheme sweeps its budget instead.
"""

import functools
import statistics
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import ensemble_sim as es
from analysis.benchmarks.harness import Finding, side_by_side

IDEAL = {"channel": {"noise_power": 1e-12}}
OUTDOORS = {"noise_figure_db": 10.0, "path_loss_db": 50.0, "path_loss_exponent": 2.7}
SMOOTH = {"kind": "gaussian", "length": 40.0, "train": 0}
TRAINED = SMOOTH | {"train": 200}
# Each has a scheme, the most nodes, the target for the error over the area, and its other settings.
PROBLEMS: dict[str, tuple[Any, int, float, dict[str, Any]]] = {
    "terrain, matched, ideal radio": (
        {"kind": "matched", "decoder": "linear"},
        256,
        14_000,
        IDEAL | {"field": "terrain"},
    ),
    "gaussian, pca, pilots": (
        {"kind": "pca", "decoder": "wiener", "water_filling": True},
        128,
        0.2,
        {"field": TRAINED, "channel": {"noise_power": 1e-12, "sync": "pilots"}}
        | {"channel.coherence_rounds": 10},
    ),
    "gaussian, cell sums, CC2420": (
        {"kind": "cells", "chips": "none", "decoder": "wiener"},
        128,
        0.15,
        {"field": TRAINED, "channel": OUTDOORS, "radio.preset": "cc2420"},
    ),
    "gaussian, points, fading, longest life": (
        {"kind": "points", "decoder": "wiener"},
        128,
        0.2,
        {"field": TRAINED, "channel": OUTDOORS | {"fading": "rician", "antennas": 2}}
        | {"radio": {"preset": "nrf52840", "round_period": 1.0}}
        | {"search.objective": "projected_lifetime"},
    ),
    "blocks, chips in quadrature, least node power": (
        {"kind": "walsh", "decoder": "linear", "quadrature": True},
        128,
        1.5,
        IDEAL | {"field": "blocks", "search.objective": "peak_node_power"},
    ),
    "gaussian, chips that clip, no training": (
        "walsh",
        32,
        0.3,
        {"field": SMOOTH, "channel": {"noise_power": 1e-12, "peak_power": 1e-12}},
    ),
    "gaussian, tree, CC2420": (
        {"kind": "tree", "decoder": "wiener"},
        64,
        0.2,
        {"field": TRAINED, "channel": OUTDOORS, "radio.preset": "cc2420"},
    ),
}
DIGITAL_BUDGETS = [f"{dbm} dBm" for dbm in range(-30, 1, 3)]
REPEATS, LONG_RUN, LIFE = 40, 300, 1000
FADING = {"channel.fading": "rayleigh"}
PILOTS = {"channel.sync": "pilots", "channel.coherence_rounds": 50}
AMPLIFIER_ONLY = {"radio.preset": "ideal", "radio.sleep_power": 0, "field.time_correlation": 0.0}
LIVES: dict[str, tuple[Any, dict[str, Any]]] = {
    "a sum": ("rademacher", {}),
    "a sum, ideal radio": ("rademacher", AMPLIFIER_ONLY),
    "a sum, fading, pilots": ("cells", FADING | PILOTS),
    "a sum, power control": (
        "mean",
        FADING | {"power.control": "optimal", "channel.coherence_rounds": 15},
    ),
    "a sum, 4 antennas, no alignment": (
        "walsh",
        FADING | PILOTS | {"channel.sync": "none", "channel.antennas": 4},
    ),
    "a sum through a beam, ideal radio": ("walsh", AMPLIFIER_ONLY | {"channel.antennas": 4}),
    "a sum, missed beacons": ("matched", {"channel.beacon_miss_probability": 0.3}),
    "points": ("points", {}),
    "points, a long cycle": (
        "points",
        {"slots": 2, "radio.preset": "cc2420", "radio.sleep_power": 0},
    ),
    "points, quadrature, pilots, every 3": (
        {"kind": "points", "every": 3, "quadrature": True},
        PILOTS | {"warm_up": 5},
    ),
    "scheduled points": ("scheduled", {"field.train": 300, "slots": 4}),
    "a tree": ("tree", {"power.total": "-15 dBm"}),
    "a tree, 4 reporters": ({"kind": "tree", "reporters": 4}, {"power.total": "-15 dBm"}),
    "a tree, fading": ({"kind": "tree", "reporters": 30}, FADING | {"power.total": "-5 dBm"}),
    "a tree, changes only": ({"kind": "tree", "report_change": 0.5}, {"power.total": "-15 dBm"}),
    "tdma, 3 reporters": ({"kind": "tdma", "reporters": 3}, {}),
    "hybrid": ("hybrid", {"power.total": "-15 dBm"}),
}


def problem(name: str) -> es.Scenario:
    scheme, nodes, target, settings = PROBLEMS[name]
    plain = {"trials": 20, "slots": 4, "field": "terrain", "schemes": {"only": scheme}}
    network = {"nodes": 16, "sensor_noise_variance": 0.01}
    search = {"vary": ["nodes", "slots", "power"], "max_nodes": nodes, "target_mse": target}
    return es.load(plain | {"network": network, "search": search}).replace(settings)


def at_designs(scenario: es.Scenario, designs: Any, changes: Any = None) -> pd.DataFrame:
    """The summary of plain runs at rows of nodes, slots and budget."""
    slots = "slots" if scenario.schemes["only"].uses_slots else "schemes.only.reporters"
    rows = [[int(nodes), int(count), budget] for nodes, count, budget in designs]
    sweep = {f"network.nodes, {slots}, power.total": rows}
    plain = scenario.replace({"search": None, "sweep": sweep, **(changes or {})})
    return es.run(plain, workers=1).summary()


def full_ladder(scenario: es.Scenario) -> tuple[pd.DataFrame, int]:
    """The summary of every design that meets the target, and the trials that it took."""
    search = scenario.search
    powers = range(search.max_nodes.bit_length())
    sizes = [[2**nodes, 2**slots] for nodes in powers for slots in range(nodes + 1)]
    if not scenario.schemes["only"].uses_slots:
        table = at_designs(scenario, [[*size, each] for size in sizes for each in DIGITAL_BUDGETS])
        return table[table["map_mse"] <= search.level], table["trials"].sum()
    changes = {"search": {"target_mse": search.level}, "sweep": {"network.nodes, slots": sizes}}
    searched = es.run(scenario.replace(changes), workers=1)
    found = searched.required.query("status == 'found'")
    table = at_designs(scenario, found[["nodes", "slots", "budget"]].to_numpy())
    return table, searched.computed + table["trials"].sum()


def searches() -> Iterator[Finding]:
    gains, savings = [], []
    for name in PROBLEMS:
        scenario = problem(name)
        objective = scenario.search.objective or "energy"
        es.run(scenario.replace({"trials": 2, "search.max_nodes": 32, "seed": 9}), workers=1)
        start = time.process_time()
        results = es.run(scenario, workers=1)
        middle = time.process_time()
        ladder, trials = full_ladder(scenario)
        gains.append((time.process_time() - middle) / (middle - start))
        savings.append(trials / results.computed)
        costs, design = ladder[objective], results.designs[["nodes", "slots", "budget"]].to_numpy()
        ours, error = at_designs(scenario, design)[[objective, "map_mse"]].iloc[0]
        ratio = costs.max() / ours if objective == "projected_lifetime" else ours / costs.min()
        # A design that missed the target on the ladder's draws could look cheaper than it is.
        note = f"{design[0, 0]:.0f} nodes, {design[0, 1]:.0f} slots; "
        note += f"{error / scenario.search.level:.2f} of the target; {gains[-1]:.1f} times sooner"
        yield Finding(f"Cost over the full ladder's best: {name}", ratio, "×", None, 1.05, note)
    sooner, fewer = map(statistics.geometric_mean, (gains, savings))
    yield Finding("Sooner than the full ladder", sooner, "×", 4, note=f"{fewer:.1f}× fewer trials")


def honesty() -> Iterator[Finding]:
    """Searches from many seeds, each checked by a long run of its design on yet another seed."""
    scenario = problem("terrain, matched, ideal radio").replace(
        {"field": SMOOTH, "search.max_nodes": 16, "search.target_mse": 0.3}
    )
    repeated = pd.concat(
        es.run(scenario.replace({"seed": seed}), workers=1).designs for seed in range(REPEATS)
    )
    found = repeated.query("status == 'found'")
    designs = found[["nodes", "slots", "budget"]].to_numpy()
    # On one seed, the long runs would all have the same sampling error, of about 2%.
    truth = pd.concat(
        at_designs(scenario, [design], {"seed": REPEATS + index, "trials": LONG_RUN})
        for index, design in enumerate(designs)
    )
    note = f"{len(found)} designs from {REPEATS} seeds"
    for column in ("map_mse", "energy"):
        ends = (found[f"{column}_{end}"].to_numpy() for end in ("low", "high"))
        held = 100 * truth[column].between(*ends).mean()
        # A true 95% falls below 87.5% of 40 in one run of 70.
        yield Finding(f"Intervals that hold a long run's {column}", held, "%", 87.5, note=note)
    excess = truth["map_mse"] / 0.3
    note = f"{100 * (excess <= 1).mean():.0f}% meet it; at most {excess.max():.2f}"
    yield Finding("A long run's error over the target", excess.mean(), "×", note=note)


def lifetimes() -> Iterator[Finding]:
    """The projection from 20 rounds over the first death of a full run, on the same draws."""
    for name, (scheme, settings) in LIVES.items():
        table = {"slots": 8, "field": "gaussian", "schemes": {"only": scheme}, "rounds": 20}
        table |= {"network": {"nodes": 100}, "channel": OUTDOORS | {"shadowing_std_db": 3.0}}
        radio = {"preset": "nrf52840", "round_period": 1.0, "battery": 1e3, "sleep_power": 1e-7}
        scenario = es.load(table | {"radio": radio}).replace({"field.train": 0, **settings})
        # The batteries are sized to last about LIFE rounds.
        battery = 1e3 * LIFE / _last_round(scenario, 0)["projected_lifetime"]
        scenario, ratios = scenario.replace({"radio.battery": battery}), []
        for trial in range(3):
            full = es.simulate_rounds(scenario.replace({"rounds": 10 * LIFE}), trial=trial)
            death = next(filter(None, (played.metrics.get("first_death") for played in full)))
            ratios.append(_last_round(scenario, trial)["projected_lifetime"] / death)
        miss, note = 100 * (np.mean(ratios) - 1), f"trials: {np.round(ratios, 3).tolist()}"
        yield Finding(f"Projected life over the first death: {name}", miss, "%", -5, 5, note)


def _last_round(scenario: es.Scenario, trial: int) -> dict[str, float]:
    *_, last = es.simulate_rounds(scenario, trial=trial)
    return last.metrics


def limits() -> Iterator[Finding]:
    plain = {"slots": 64, "field": "gaussian", "schemes": {"only": "matched"}} | IDEAL
    for nodes, layout in (
        *((1024, layout) for layout in ("grid", "random", "clustered")),
        *((nodes, "grid") for nodes in (4096, 2**20)),
    ):
        scenario = plain | {"network": {"nodes": nodes, "layout": layout}}
        (seconds,) = side_by_side(functools.partial(es.limits, scenario), repeats=1)
        most = 1.0 if nodes == 1024 else None
        yield Finding(f"es.limits, {nodes:,} nodes, {layout}", seconds, "s", at_most=most)


def measure(data: Path | None) -> Iterator[Finding]:
    yield from searches()
    yield from honesty()
    yield from lifetimes()
    yield from limits()
