"""What impairments cost at 10,000 nodes × 1,000 slots, and the time of a digital tree's round."""

import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

import ensemble_sim as es
from analysis.benchmarks.harness import Finding, side_by_side
from analysis.benchmarks.rounds import timing_scenario

NODES, SLOTS = 10_000, 1_000
LOSS = {"path_loss_db": 55.0, "path_loss_exponent": 2.4, "shadowing_std_db": 4.0}

# Impairments that a node holds for the whole round, and then those that change in every slot.
HELD: dict[str, dict[str, Any]] = {
    "Phase error": {"phase_error_std": 0.3},
    "Timing error": {"timing_error": 0.2},
    "Path loss and shadowing": LOSS,
    "Rayleigh fading": {"fading": "rayleigh"},
    "Rician fading, estimated": {"fading": "rician", "estimation_error": 0.05},
    "Peak-power limit": {"peak_power": 4e-7},
    "Missed beacons, silent": {"beacon_miss_probability": 0.05},
    "Missed beacons, stale": {"beacon_miss_probability": 0.05, "missed_beacon": "stale"},
    "Failure of 5% of the nodes during the burst": {"failure_rate": 3.2},
    "ADC": {"adc_bits": 8, "adc_range": 4.0},
    "Pilots": {"pilot_slots": 4},
    "Phases aligned by pilots": {"sync": "pilots", "coherence_rounds": 100},
    "CC2420 and its battery": {"radio.preset": "cc2420"},
}
VARYING: dict[str, dict[str, Any]] = {
    "Frequency offset": {"frequency_offset_std": 10.0},
    "Frequency offset and linewidth": {"frequency_offset_std": 10.0, "linewidth": 5.0},
    "Sensor noise each slot": {"network.sensor_noise": "slot"},
}


def _scenario(changes: dict[str, Any], scheme: str = "rademacher", scale: int = 1) -> es.Scenario:
    """Keys without a dot in `changes` are the channel's."""
    dotted = {key if "." in key else f"channel.{key}": value for key, value in changes.items()}
    return timing_scenario(scale * NODES, scale * SLOTS, scheme, dotted)


def _round(
    changes: dict[str, Any], scheme: str = "rademacher", scale: int = 1
) -> Callable[[], object]:
    """A job that sets up a trial and plays its one round."""
    return functools.partial(es.simulate, _scenario(changes, scheme, scale))


def _trial(scheme: str, radio: str, sync: str) -> Callable[[], object]:
    """A job that plays and decodes one round of a million nodes, whose field is drawn already."""
    scenario = es.load(
        {
            "slots": 64,
            "field": "terrain",
            "network": {"grid": [1024, 1024]},
            "channel": {"noise_power": 1e-4, "sync": sync, "coherence_rounds": 100},
            "radio": {"preset": radio},
            "schemes": {scheme: scheme},
        }
    )
    return lambda: es.simulate(scenario).reconstruct()


def _over_ideal(name: str, changes: dict[str, Any]) -> Finding:
    """The set-up of an ideal trial is taken off both times, since it would flatter their ratio."""
    set_up_only = functools.partial(es.simulate_rounds, _scenario({}))
    set_up, ideal, impaired = side_by_side(set_up_only, _round({}), _round(changes))
    ideal, impaired = ideal - set_up, impaired - set_up
    note = f"{impaired * 1e3:.2f} ms against {ideal * 1e3:.2f} ms"
    return Finding(f"{name}, over the ideal round", impaired / ideal, "×", at_most=2, note=note)


def _numpy_round(changes: dict[str, Any]) -> np.ndarray:
    """The same sum in float32, on blocks of slots that stay in the cache, with our own chips."""
    generator, chips = np.random.default_rng(0), es.Rademacher(1, NODES, SLOTS)
    values, offsets, phases = generator.standard_normal((3, NODES), np.float32)
    offsets *= np.float32(1e-3)
    received, energy = np.empty(SLOTS, np.float32), np.zeros(NODES, np.float32)
    for start in range(0, SLOTS, 64):
        signs = chips.chips(start, start + 64)
        for first in range(0, len(signs), 8):
            rows = signs[first : first + 8]
            if "network.sensor_noise" in changes:
                block = generator.standard_normal(rows.shape, np.float32)
                block *= np.float32(0.2)
                block += values
                energy += np.einsum("ji,ji->i", block, block)
                gains = np.ones(NODES, np.float32)
            else:
                block = np.multiply.outer(np.arange(1, len(rows) + 1, dtype=np.float32), offsets)
                if "linewidth" in changes:
                    steps = generator.standard_normal(rows.shape, np.float32)
                    steps *= np.float32(0.02)
                    for row in range(1, len(rows)):  # quicker than cumsum down a short axis
                        steps[row] += steps[row - 1]
                    block += steps
                block += phases
                phases, gains = block[-1].copy(), values
                np.cos(block, out=block)
            block *= rows
            received[start + first : start + first + len(rows)] = block @ gains
    return received


def measure(data: Path | None) -> Iterator[Finding]:
    for name, changes in HELD.items():
        yield _over_ideal(name, changes)
    together = {key: value for changes in HELD.values() for key, value in changes.items()}
    yield _over_ideal(f"All {len(HELD)} at once", together)

    together["failure_rate"] = 1e-3
    small, large = side_by_side(*(_round(together, "walsh", scale) for scale in (1, 8)))
    name = "All of them on Walsh chips: time for 8 times the nodes and the slots"
    yield Finding(name, large / small, "×", at_most=16, note="a matrix would take 64 times")

    for scheme, radio in (("cells", "ideal"), ("cells", "cc2420"), ("matched", "ideal")):
        free, aligned = side_by_side(*(_trial(scheme, radio, s) for s in ("ideal", "pilots")))
        name = f"A million nodes with pilots, over free alignment ({scheme}, {radio} radio)"
        note = f"{aligned:.3f} s against {free:.3f} s"
        yield Finding(name, aligned / free, "×", at_most=2, note=note)

    for name, changes in VARYING.items():
        ours, theirs = side_by_side(
            _round(changes), functools.partial(_numpy_round, changes), repeats=3
        )
        note = f"{ours * 1e3:.1f} ms against {theirs * 1e3:.1f} ms"
        yield Finding(f"{name}, against float32 NumPy", theirs / ours, "×", at_least=3, note=note)

    for radio in ("ideal", "cc2420"):
        job = _round({"radio.preset": radio, **LOSS}, "tree")
        (seconds,) = side_by_side(job, repeats=2)
        name = f"Tree round of 10,000 nodes, routing included ({radio} radio)"
        yield Finding(name, seconds, "s", at_most=1)
