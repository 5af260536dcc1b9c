"""How often each kind of 95% interval holds the true value.

A large pool of real trials stands in for the truth. Studies of a scenario's own size are drawn
from the pool, and the interval formulas are applied to each, as single kernels. Intervals for a
value that never varies are left out, since they cannot miss.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import ensemble_sim as es
from analysis.benchmarks.bench_cells import BLOCKS
from analysis.benchmarks.harness import Finding
from ensemble_sim.model.metric import NOT_NEGATIVE, SHARE, SIGNED
from ensemble_sim.study.results.intervals import column_intervals, mean_interval, slope_interval
from ensemble_sim.study.results.summary import Measured
from ensemble_sim.study.search.crossing import Probe, crossing, power_at

STUDIES = 2000  # drawn from each pool
EXACT = 1e-4  # an nmse below this in every trial is only where an exact recovery stopped
# Each scenario's pool: its trials, and at how many sweep points. Costly scenarios get less.
POOLS = {
    "analog-vs-digital": (60, 2),
    "blocks": (500, 1),
    "error-vs-slots": (200, 3),
    "error-vs-snr": (200, 3),
    "fading": (200, 7),
    "learned-projections": (500, 1),
    "lifetime": (30, 1),
    "paper-power-law": (200, 2),
    "phase-error": (200, 2),
    "phase-transition": (200, 30),
    "spikes": (1500, 1),
    "terrain": (60, 1),
}


def finding(name: str, shares: Iterable[float]) -> Finding:
    found = 100 * np.array(list(shares))
    spread = f"{len(found)} intervals, from {found.min():.0f}% to {found.max():.0f}%"
    note = spread if len(found) > 1 else ""
    return Finding(name, found.mean(), "%", at_least=92, at_most=99, note=note)


def share_covered(intervals: Iterable[tuple[float, float, float]], truth: float) -> float:
    return float(np.mean([low <= truth <= high for _, low, high in intervals]))


def independent_trials(name: str, rng: np.random.Generator) -> Iterator[Finding]:
    scenario = es.load(name)
    size, count = POOLS[name]
    points = scenario.sweep_points()
    shares = defaultdict(list)

    def add(kind: str, pool: pd.Series, bounds: tuple[float, float]) -> None:
        if pool.std() > 1e-6 * abs(pool.mean()):
            studies = rng.choice(pool.to_numpy(), (scenario.trials, STUDIES))
            found = zip(*column_intervals(studies, bounds), strict=True)
            shares[kind].append(share_covered(found, pool.mean()))

    for index in rng.choice(len(points), count, replace=False):
        trials = es.run(scenario.at(points[index]).replace({"trials": size}), workers=1).trials
        for _, rows in trials.groupby("scheme"):
            if rows["nmse"].max() > EXACT:
                add("mse", rows["mse"], NOT_NEGATIVE)
            for column in rows.columns.intersection(["energy", "lifetime"]):
                add(column, rows[column], NOT_NEGATIVE)
            if "met_goal" in rows:
                add("share that meets the goal", rows["met_goal"], SHARE)
        errors = trials.pivot(index="trial", columns="scheme", values="mse")
        for first, second in itertools.combinations(errors, 2):
            add("paired difference", errors[first] - errors[second], SIGNED)
    for kind, found in shares.items():
        yield finding(f"`{name}`, {scenario.trials} trials: {kind}", found)


def recordings(correlation: float, rng: np.random.Generator) -> Iterator[Finding]:
    """One long recording, cut into short ones. `sea-temperature` has 17 rounds and 5 trials."""
    nodes, train, rounds, trials = 16, 500, 5100, 2
    noise = rng.normal(size=(train + rounds + 200, nodes))
    values = lfilter([math.sqrt(1 - correlation**2)], [1, -correlation], noise, axis=0)[200:]
    schemes = {kind: {"kind": kind, "decoder": "wiener"} for kind in ("rademacher", "placed")}
    field = es.Field(values.cumsum(axis=1), np.arange(float(nodes)))
    scenario = es.load({"slots": 3, "trials": trials, "field": field, "schemes": schemes})
    played = es.run(scenario.replace({"field.train": train}), workers=1).rounds
    first, second = played["mse"].to_numpy().reshape(2, trials, rounds)
    for length in (17, 100):

        def covered(pool: np.ndarray, bounds: tuple[float, float], length: int = length) -> float:
            starts = range(0, rounds - length, 10)
            found = (mean_interval(pool[:, start : start + length], bounds) for start in starts)
            return share_covered(found, pool.mean())

        name = f"{length} rounds of a recording at ρ = {correlation}"
        yield finding(f"{name}: mse", [covered(pool, NOT_NEGATIVE) for pool in (first, second)])
        yield finding(f"{name}: paired difference", [covered(first - second, SIGNED)])


def searches(rng: np.random.Generator) -> Iterator[Finding]:
    """A search on Blocks at three densities, on five rungs about each answer."""
    densities, size = [256, 1024, 4096], 100
    scenario = es.load(BLOCKS).replace({"sweep.network.nodes": densities})
    required = es.run(scenario, workers=1).required
    target = scenario.search.target_mse

    def pool_at(row: pd.Series, changes: dict[str, float]) -> pd.DataFrame:
        alone = {"schemes": {"one": scenario.schemes[row["scheme"]]}, "search": None}
        plain = scenario.at({"network.nodes": row["nodes"]}).replace({**alone, "trials": size})
        return es.run(plain.replace(changes), workers=1).trials

    def probe(value: float, pool: pd.DataFrame, picks: np.ndarray) -> Probe:
        errors, radiated = (pool[name].to_numpy()[picks] for name in ("mse", "radiated_power"))
        measured = Measured({"power": radiated})
        return Probe(value, errors, mean_interval(errors, NOT_NEGATIVE), measured)

    powers, exponents = [], []
    for _, rows in required.groupby("scheme"):
        pools = []
        for _, row in rows.iterrows():
            rungs = row["budget"] * 10 ** (0.2 * (np.arange(-2, 3) + rng.uniform(-0.5, 0.5)))
            ladder = {watts: pool_at(row, {"power.total": watts}) for watts in rungs}
            pools.append((ladder, pool_at(row, {"channel.noise_power": 0.0})))
        studies = []
        for picks in (np.arange(size), *rng.integers(size, size=(300, scenario.trials))):
            amounts = []
            for ladder, noiseless in pools:
                probes = [probe(watts, pool, picks) for watts, pool in ladder.items()]
                budget = crossing(probes, target, probe(math.inf, noiseless, picks))
                amounts.append(power_at(budget, probes, "power"))
            needed = [amount.interval for amount in amounts]
            influences = [amount.influence for amount in amounts]
            log_powers = np.log([interval.mean for interval in needed])
            slope = slope_interval(np.log(densities), log_powers, influences)
            studies.append([*needed, slope])
        truth, *drawn = np.array(studies)
        shares = [share_covered(np.array(drawn)[:, i], truth[i, 0]) for i in range(len(truth))]
        powers += shares[:-1]
        exponents += shares[-1:]
    yield finding("A search on Blocks: required power", powers)
    yield finding("A search on Blocks: exponent", exponents)


def whole_searches() -> Iterator[Finding]:
    """Whole runs on many seeds, so that the error of interpolation counts too. With a linear
    decoder the error is floor + c/power, which gives the truth without a search."""
    densities, target = [256, 512, 1024], 0.8
    matched = {"kind": "matched", "basis": "haar", "decoder": "linear", "water_filling": False}
    scenario = es.load(BLOCKS).replace(
        {"schemes": {"matched": matched}, "sweep.network.nodes": densities, "trials": 10}
    )
    large = scenario.replace({"search": None, "trials": 3000})
    noisy = es.run(large, workers=1).summary()
    floor = es.run(large.replace({"channel.noise_power": 0.0}), workers=1).summary()["mse"]
    needed = noisy["radiated_power"] * (noisy["mse"] - floor) / (target - floor)
    slope = np.polyfit(np.log(densities), np.log(needed), 1)[0]
    runs = [es.run(scenario.replace({"seed": seed}), workers=1) for seed in range(100, 220)]
    ends = ["total", "total_low", "total_high"]
    shares = [
        share_covered((run.required[ends].iloc[index] for run in runs), truth)
        for index, truth in enumerate(needed)
    ]
    yield finding("`matched` with `linear`, whole searches: required power", shares)
    fitted = share_covered((run.exponents[ends].iloc[0] for run in runs), slope)
    yield finding("`matched` with `linear`, whole searches: exponent", [fitted])


def slopes_and_detection() -> Iterator[Finding]:
    """Whole runs on many seeds, against one run of many trials."""
    metrics = {
        "score": lambda truth, estimate, played: estimate.field[:8].max(),
        "event": lambda truth, estimate, played: truth[:8].any(),
    }
    table = {
        "field": {"kind": "spikes", "count": 5, "train": 0},
        "network": {"nodes": 64, "sensor_noise_variance": 0.01},
        "schemes": {kind: {"kind": kind, "decoder": "linear"} for kind in ("rademacher", "points")},
        "sweep": {"slots": [12, 24, 48]},
    }
    scenario = es.load(table | {"metrics": metrics, "goal": {"mse": 0.03}, "trials": 20})
    large = es.run(scenario.replace({"trials": 5000}), workers=1)
    runs = [es.run(scenario.replace({"seed": seed}), workers=1) for seed in range(1, 201)]
    for name, column, table_of in (
        ("slope of mse against slots", "slope", lambda run: run.slopes("mse")),
        ("area under a detection curve", "auc", lambda run: run.auc("score", "event")),
        ("paired difference of shares", "difference", lambda run: run.compare("met_goal")),
    ):
        ends = [column, f"{column}_low", f"{column}_high"]
        found = np.array([table_of(run)[ends] for run in runs])
        truths = enumerate(table_of(large)[column])
        yield finding(
            f"Spikes, 20 trials: {name}", [share_covered(found[:, i], t) for i, t in truths]
        )


def measure(data: Path | None) -> Iterator[Finding]:
    rng = np.random.default_rng(0)
    for correlation in (0.0, 0.9):
        yield from recordings(correlation, rng)
    yield from searches(rng)
    yield from whole_searches()
    yield from slopes_and_detection()
    for name in POOLS:
        yield from independent_trials(name, rng)
