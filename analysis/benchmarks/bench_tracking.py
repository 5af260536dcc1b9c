"""Following a field through time: with no training, with hindsight, and with scheduled senders.

With no training, a recording is played for up to 200 rounds from its last 30%, eight times over.
The rivals are an earlier release's default, and polling in turn while holding the last values.
"""

import itertools
import time
import tracemalloc
import warnings
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import gmean

import ensemble_sim as es
from analysis.benchmarks.bench_real_fields import SETS, hold_last_values, table_of, trials_of
from analysis.benchmarks.harness import Finding, fresh_process
from analysis.benchmarks.scorecard_cases import recorded_series

# The bound on memory is measured here, and no public name gives it.
from ensemble_sim.study.cases import cases_of
from ensemble_sim.study.sizes import trial_needs

OTHER_SETS = {"metr_la_speed": 16, "beijing_pm25": 5, "poland_pm10": 10}  # with their slots
KINDS = ("points", "rademacher")
GAINS = {("points", None): 4, ("rademacher", None): 6, ("points", 20): 3.5, ("rademacher", 20): 4.5}
# Schemes, with the nodes on a side of the grid, and the slots.
TIMED = [(kind, 32, slots) for kind in KINDS for slots in (8, 100)]
TIMED += [(kind, 128, 400) for kind in (*KINDS, "walsh", "cells", "matched")]
TIMED += [("points", 256, 1024), ("cells", 1024, 256)]
FRONT = {"kind": "front", "velocity": 0.3}
SLOW = {"kind": "gaussian", "length": 40.0, "time_correlation": 0.99, "train": 0}
CHANGING = [FRONT, SLOW, SLOW | {"train": 300}, {"kind": "hotspots", "velocity": 0.5, "train": 0}]
CHANGING += [{"kind": "spikes", "count": 4, "hold": 10, "train": 0}]


def measure(data: Path | None, release: Path | None = None) -> Iterator[Finding]:
    warnings.simplefilter("ignore")  # the notes on the recordings
    if data and release:
        yield from untrained(data, release)
        yield from trained(data, release)
    else:
        yield Finding("Real fields measured", 0, note="skipped: pass --data and --release")
    yield from independent_and_sudden()
    yield from reported_changes()
    yield from speed()
    yield from memory()


def untrained(data: Path, release: Path) -> Iterator[Finding]:
    names = [*SETS, *OTHER_SETS]
    for decibels in (None, 20):
        ours = [_untrained_errors(data, name, decibels, True) for name in names]
        with fresh_process(release) as pool:
            theirs = [pool.submit(_untrained_errors, data, n, decibels).result() for n in names]
        noise = f"{decibels} dB" if decibels else "no noise"
        for kind in KINDS:
            gains = [old[kind][0] / new[kind][0] for old, new in zip(theirs, ours, strict=True)]
            yield _mean(f"{kind}, {noise}, five sets", gains[:5], GAINS[kind, decibels])
            yield _mean(f"{kind}, {noise}, three other sets", gains[5:], 1.3)
        shares = [100 * one[kind][1] for one in ours for kind in KINDS]
        yield Finding(f"90% bars cover at least, {noise}", min(shares), "%", at_least=80)
        yield Finding(f"90% bars cover at most, {noise}", max(shares), "%", at_most=97)
        if not decibels:
            ratios = [one["points"][0] / one["hold"][0] for one in ours]
            label = "points over holding the last values, at worst"
            yield Finding(label, max(ratios), "×", at_most=1.1, note=_listed(ratios))
            errors = [one[kind][0] for one in ours for kind in KINDS]
            smoothed = [_untrained_errors(data, name, None, lag="all") for name in names]
            after = [one[kind][0] for one in smoothed for kind in KINDS]
            yield _mean('smoothing_lag = "all" with no training', np.divide(errors, after), None)


def _untrained_errors(
    data: Path, name: str, decibels: float | None, with_hold: bool = False, lag: Any = 0
) -> dict[str, list[float]]:
    """Each scheme's mse and coverage."""
    warnings.simplefilter("ignore")
    if name in OTHER_SETS:
        arrays = np.load(data / "more" / f"{name}.npz")
        field, slots = es.Field(arrays["values"], arrays["positions"]), OTHER_SETS[name]
    else:
        table = table_of(name, data)
        keys = {key: value for key, value in table["field"].items() if key != "kind"}
        field, slots = es.read_field(keys.pop("path"), **keys), table["slots"]
    played = slice(first := int(0.7 * field.snapshots), first + 200)
    times = None if field.times is None else field.times[played]
    hold = {"hold": {"kind": "points", "decoder": hold_last_values}} if with_hold else {}
    study = {
        "seed": 2,
        "trials": 8,
        "slots": slots,
        "field": {"values": replace(field, values=field.values[played], times=times), "train": 0},
        "channel": {"noise_power": 0.0 if decibels is None else 1.0},
        "power": {"total": 10 ** ((decibels or 0) / 10)},
        "schemes": {kind: kind for kind in KINDS} | hold,
    }
    return _errors(study | ({"smoothing_lag": lag} if lag else {}))


def trained(data: Path, release: Path) -> Iterator[Finding]:
    def studies(*kinds: str) -> list[dict[str, Any]]:
        return [table_of(name, data) | {"schemes": {k: k for k in kinds}} for name in SETS]

    ours = [_errors(study) for study in studies(*KINDS, "scheduled")]
    smoothed = [_errors(study | {"smoothing_lag": "all"}) for study in studies(*KINDS)]
    with fresh_process(release) as pool:
        theirs = list(pool.map(_errors, studies(*KINDS, "placed")))
    for kind in KINDS:
        for label, rival in (("the release", theirs), ("no lag", ours)):
            gains = [old[kind][0] / new[kind][0] for old, new in zip(rival, smoothed, strict=True)]
            yield _mean(
                f'{kind} with training and smoothing_lag = "all", against {label}', gains, 1.7
            )
    for label, rival, kind, target in (
        ("the release's placed", theirs, "placed", 3),
        ("the release's points", theirs, "points", 1.4),
        ("points that take turns", ours, "points", None),
    ):
        gains = [old[kind][0] / new["scheduled"][0] for old, new in zip(rival, ours, strict=True)]
        yield _mean(f"scheduled against {label}", gains, target)


def _errors(study: dict[str, Any]) -> dict[str, list[float]]:
    warnings.simplefilter("ignore")
    means = trials_of(study).reindex(columns=["scheme", "mse", "coverage"]).groupby("scheme").mean()
    return {str(scheme): row.tolist() for scheme, row in means.iterrows()}


def independent_and_sudden() -> Iterator[Finding]:
    """These are recordings, so the decoder must find out how they move."""
    alone, after = [], []
    for seed, (kind, slots) in enumerate((k, s) for k in KINDS for s in (5, 16, 64) for _ in "123"):
        for name, ratios, scored in (("independent", alone, 0), ("sudden change", after, 22)):
            field = recorded_series(np.random.default_rng([2, seed]), name, {"nodes": 256}, 40)
            study = _study({"values": field, "train": 0}, kind, slots) | {"rounds": 40}
            (tracked, _), (untracked, _) = (_played(study, track) for track in (None, False))
            last = scored + 4 if scored else None
            ratios.append(tracked[scored:last].mean() / untracked[scored:last].mean())
    for label, ratios, bound in (
        ("Independent snapshots", alone, 1.05),
        ("Rounds 3 to 6 after a sudden change", after, 1.0),
    ):
        note = f"geometric mean {gmean(ratios):.2f} over {len(ratios)} cases"
        label += ": over decoding alone, at worst"
        yield Finding(label, max(ratios), "×", at_most=bound, note=note)


def reported_changes() -> Iterator[Finding]:
    """The default decoder under `report_change`, against holding each node's last report."""
    ratios = []
    for field, distance, reporters, noise in itertools.product(
        CHANGING, (0.05, 0.3, 1.0), (None, 20), (0.0, 0.01)
    ):
        tdma = {"kind": "tdma", "report_change": distance, "reporters": reporters}
        study = {"seed": 2, "trials": 2, "slots": 1, "rounds": 30, "field": field}
        study |= {"network": {"nodes": 100, "sensor_noise_variance": noise}}
        errors = _errors(
            study | {"schemes": {"auto": tdma, "hold": tdma | {"decoder": hold_last_values}}}
        )
        ratios.append(errors["auto"][0] / errors["hold"][0])
    note = f"geometric mean over {len(ratios)} cases, and {max(ratios):.2f} at worst"
    yield Finding("report_change: over holding the last reports", gmean(ratios), "×", None, 1, note)


def speed() -> Iterator[Finding]:
    """A round is played and decoded. The first two are left out, since they prepare the rest."""
    for kind, side, slots in TIMED:
        study = _study(FRONT, kind, slots)
        study |= {"network": {"grid": [side, side]}, "rounds": 18}
        yield _time_ratio(f"{kind}, {side**2:,} nodes, {slots:,} slots", study, 3)
    for kind, slots in ((kind, slots) for kind in KINDS for slots in (8, 100)):
        family = {"kind": "gaussian", "time_correlation": 0.0, "train": 0}
        study = _study(family, kind, slots) | {"network": {"grid": [32, 32]}, "rounds": 100}
        values = np.array([played.truth for played in es.simulate_rounds(study)])
        recording = study | {"field": {"values": values.reshape(-1, 32, 32), "train": 0}}
        yield _time_ratio(f"independent recording, {kind}, {slots} slots", recording, 1.2)
    seconds = _played(_on_grid(32, 2000) | {"field": SLOW}, None)[1]
    later = np.median(seconds[-200:]) / np.median(seconds[10:210])
    yield Finding("Time of round 2,000 over that of round 100", later, "×", at_most=1.2)
    small, large = (_played(_on_grid(side, 12), None)[1][2:].mean() for side in (256, 1024))
    yield Finding("Time of 16 times the nodes", large / small, "×", None, 16, f"{large:.2f} s")


def _time_ratio(label: str, study: dict[str, Any], bound: float) -> Finding:
    """Each round counts with the quicker of two runs, since the machine may be busy."""
    runs = [[_played(study, track)[1][2:] for track in (None, False)] for _ in range(2)]
    tracked, untracked = np.min(runs, axis=0).mean(axis=1)
    label, note = f"Time tracked over untracked: {label}", f"{1e3 * tracked:,.1f} ms"
    return Finding(label, tracked / untracked, "×", at_most=bound, note=note)


def memory() -> Iterator[Finding]:
    short, long, large = (_peak(_on_grid(*sizes)) for sizes in ((256, 5), (256, 20), (1024, 5)))
    yield Finding("Peak memory of 20 rounds over that of 5", long / short, "×", at_most=1.1)
    note = f"{large / 1024**2:,.0f} bytes a node"
    yield Finding("Peak memory of 16 times the nodes", large / short, "×", at_most=16, note=note)
    shares = []
    for kind, side, train in itertools.product((*KINDS, "tree"), (8, 24), (0, 200)):
        study = _study(SLOW | {"train": train}, kind, 8) | {"network": {"grid": [side, side]}}
        smoothed = study | {"rounds": 200 if train else 40, "smoothing_lag": "all"}
        needs = trial_needs(cases_of(es.load(smoothed))[0])
        (bound,) = (need.size for need in needs if need.keys == "smoothing_lag")
        shares.append((_peak(smoothed) - _peak(smoothed | {"smoothing_lag": 0})) / bound)
    label = "Memory of the rounds that wait over its estimate, at most"
    yield Finding(label, max(shares), "×", at_most=1, note=_listed(shares))


def _peak(study: dict[str, Any]) -> int:
    tracemalloc.start()
    _errors(study | {"trials": 1})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def _on_grid(side: int, rounds: int) -> dict[str, Any]:
    return _study(FRONT, "points", 16) | {"network": {"grid": [side, side]}, "rounds": rounds}


def _study(field: dict[str, Any], kind: str, slots: int) -> dict[str, Any]:
    """At 30 dB."""
    return {
        "seed": 2,
        "slots": slots,
        "field": field,
        "channel": {"noise_power": 1e-3},
        "power": {"total": 1.0},
        "schemes": {"only": kind},
    }


def _played(study: dict[str, Any], track: bool | None) -> np.ndarray:
    """Each round's mse, and its processor seconds."""
    decoder, estimate, rounds = {"kind": "auto", "track": track}, None, []
    start = time.process_time()
    for played in es.simulate_rounds(study):
        estimate = played.reconstruct(decoder, estimate)
        rounds.append((np.mean((estimate.field - played.truth) ** 2), time.process_time() - start))
        start = time.process_time()
    return np.transpose(rounds)


def _mean(label: str, gains: Any, target: float | None) -> Finding:
    return Finding(label, gmean(gains), "× lower", at_least=target, note=_listed(gains))


def _listed(values: Any) -> str:
    return ", ".join(f"{value:.3g}" for value in values)
