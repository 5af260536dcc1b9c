"""What a dense ensemble gains over the best sparse grid whose nodes send one at a time."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import ensemble_sim as es
from analysis.benchmarks.harness import Finding

STUDY = es.load("power-vs-density").replace({"trials": 100, "sweep": None, "metric": "map_mse"})
GRIDS, DENSE = (36, 49, 64, 144, 256), 65_536


def measure(data: Path | None) -> Iterator[Finding]:
    rivals = {n: _energy("points", {"network.nodes": n, "slots": n}) for n in GRIDS}
    nodes = min((n for n in GRIDS if rivals[n][0] > 0), key=lambda n: rivals[n][0])
    least, note = rivals[nodes]
    yield Finding(f"Slots × SNR of the best grid, which has {nodes} nodes", least, note=note)
    for scheme in (name for name in STUDY.schemes if name.startswith(("shared", "sums"))):
        energy, note = _energy(scheme, {"network.nodes": DENSE})
        name = f"That over the energy of {scheme} on {DENSE:,} nodes"
        yield Finding(name, least / energy, "×", note=note)


def _energy(scheme: str, changes: dict[str, Any]) -> tuple[float, str]:
    """The slots × SNR that meets the target, or NaN, and that as text with its interval."""
    scenario = STUDY.replace(changes | {"schemes": {scheme: STUDY.schemes[scheme]}})
    found = es.run(scenario, workers=1).required.iloc[0][["total", "total_low", "total_high"]]
    energy, low, high = found * scenario.slots / scenario.channel.noise_power
    return energy, f"{energy:.3g} [{low:.3g}, {high:.3g}]"
