"""Antennas: the beam against its semidefinite bound, and a round against Sionna's channel."""

import importlib.util
import tracemalloc
from collections.abc import Callable, Iterator
from pathlib import Path

import cvxpy as cp
import numpy as np

import ensemble_sim as es
from analysis.benchmarks.harness import Finding, side_by_side

# No public name gives a beam for channels of one's own.
from ensemble_sim.radio.beam import best_beam


def measure(data: Path | None) -> Iterator[Finding]:
    generator = np.random.default_rng(0)
    small = [_rayleigh(generator, 8, 20) for _ in range(50)]
    large = _rayleigh(generator, 64, 10_000)
    for each_limited in (False, True):
        yield from _beams(small, large, each_limited)
    yield from _rounds()
    yield _spikes()


def _rayleigh(generator: np.random.Generator, antennas: int, nodes: int) -> np.ndarray:
    return generator.normal(0.0, 0.5**0.5, (antennas, 2 * nodes)).view(complex)


def _cost(fades: np.ndarray, each_limited: bool) -> float:
    powers = np.abs(best_beam(fades, 1.0, each_limited).conj() @ fades) ** -2
    return powers.max() if each_limited else powers.sum()


def _bound(fades: np.ndarray, each_limited: bool) -> float:
    """The least cost if b·bᴴ may be any positive semidefinite matrix of unit trace."""
    outer = cp.Variable((len(fades), len(fades)), hermitian=True)
    gains = cp.real(cp.diag(fades.conj().T @ outer @ fades))
    limits = [outer >> 0, cp.real(cp.trace(outer)) == 1]
    if each_limited:
        return 1 / cp.Problem(cp.Maximize(cp.min(gains)), limits).solve()
    return cp.Problem(cp.Minimize(cp.sum(cp.inv_pos(gains))), limits).solve()


def _beams(small: list[np.ndarray], large: np.ndarray, each_limited: bool) -> Iterator[Finding]:
    name = "Beam under limits for each node" if each_limited else "Beam under a total budget"
    gaps = [10 * np.log10(_cost(h, each_limited) / _bound(h, each_limited)) for h in small]
    note = f"20 nodes, 8 antennas; the worst of {len(gaps)} is {max(gaps):.2f} dB"
    yield Finding(f"{name}: gap to the bound", np.mean(gaps), "dB", at_most=1, note=note)
    jobs = (lambda f=f: [f(h, each_limited) for h in small[:10]] for f in (_cost, _bound))
    ours, theirs = side_by_side(*jobs, repeats=3)
    note = f"{ours * 100:.2g} ms against {theirs * 100:.2g} ms, with no rounding of the relaxation"
    yield Finding(f"{name}: speed over cvxpy", theirs / ours, "×", at_least=5, note=note)
    (seconds,) = side_by_side(lambda: _cost(large, each_limited), repeats=2)
    yield Finding(f"{name}: 10,000 nodes, 64 antennas", seconds, "s", at_most=1)


def _unaligned(antennas: int, noise_power: float = 1e-5) -> es.Scenario:
    channel = {"fading": "rayleigh", "sync": "none", "noise_power": noise_power}
    table = {"slots": 1000, "field": "terrain", "network": {"nodes": 10_000}}
    return es.load(
        table | {"channel": channel | {"antennas": antennas}, "schemes": {"a": "rademacher"}}
    )


def _rounds() -> Iterator[Finding]:
    """A whole round, from deriving the chips to the observation, against the product alone."""
    played = es.simulate(_unaligned(16, 0.0))
    # With no impairment, one antenna's samples show the chips and the transmit gain.
    plain = es.simulate(_unaligned(1, 0.0).replace({"channel": {}}))
    seen = plain.observation
    sent = seen.projections.toarray() * (played.readings - seen.offset) + 0j
    sent *= np.linalg.norm(plain.received) / np.linalg.norm(seen.centered)
    gains = played.gains.T.copy()
    error = np.abs(sent @ gains - played.received).max() / np.abs(played.received).max()
    yield Finding("Samples against NumPy's for the same gains", error, at_most=1e-12)

    scenarios = {count: _unaligned(count) for count in (16, 64, 256)}
    jobs = [lambda one=one: es.simulate(one) for one in scenarios.values()]
    product, *times = side_by_side(lambda: sent @ gains, *jobs)
    note = f"{times[0] * 1e3:.3g} ms against {product * 1e3:.3g} ms"
    name = "10,000 nodes, 1,000 slots, 16 antennas: a round over one complex product"
    yield Finding(name, times[0] / product, "×", at_most=2, note=note)
    if importlib.util.find_spec("sionna"):
        yield from _beside_sionna(sent, played, jobs[0])
    peaks = []
    for job in jobs:
        tracemalloc.start()
        job()
        peaks.append(tracemalloc.get_traced_memory()[1] / 1e6)
        tracemalloc.stop()
    for name, sizes, unit in (("Time", np.multiply(times, 1e3), "ms"), ("Memory", peaks, "MB")):
        note = ", ".join(f"{size:.0f} {unit}" for size in sizes) + " for 16, 64 and 256"
        yield Finding(f"{name} for 16 times the antennas", sizes[2] / sizes[0], "×", note=note)


def _beside_sionna(
    sent: np.ndarray, played: es.Simulated, our_round: Callable[[], object]
) -> Iterator[Finding]:
    """Sionna is handed the signals and the gains, and only applies them and adds the noise."""
    import torch
    from sionna.phy.channel import ApplyFlatFadingChannel

    torch.set_num_threads(1)
    channel = ApplyFlatFadingChannel(precision="double")
    signals, gains = torch.from_numpy(sent), torch.from_numpy(played.gains)
    error = np.abs(channel(signals, gains).numpy() - played.received).max()
    name = "Samples against Sionna's for the same gains"
    yield Finding(name, error / np.abs(played.received).max(), at_most=1e-12)
    # Its noise power is that of both parts together.
    ours, theirs = side_by_side(our_round, lambda: channel(signals, gains, 2e-5))
    note = f"{ours * 1e3:.3g} ms against {theirs * 1e3:.3g} ms"
    yield Finding("The same round: speed over Sionna", theirs / ours, "×", at_least=5, note=note)


def _spikes() -> Finding:
    point = {"field": {"kind": "spikes", "count": 8, "train": 0}, "channel.antennas": 16}
    changes = {"sweep": {}, "trials": 100, "schemes": {"a": {"kind": "rademacher", "sync": "none"}}}
    errors = es.run(es.load("antennas").replace(changes | point), workers=1).trials.nmse
    note = f"100 trials at 20 dB; the worst is {errors.max():.2g}"
    return Finding("8 spikes, 16 slots, 16 antennas: nmse", errors.mean(), at_most=0.02, note=note)
