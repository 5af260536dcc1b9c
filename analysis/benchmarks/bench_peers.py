"""`auto`, which is told nothing, against the best of five peers tuned on the truth."""

from collections.abc import Iterator
from pathlib import Path
from statistics import geometric_mean

from analysis.benchmarks.harness import Finding
from analysis.benchmarks.peers.cases import Case
from analysis.benchmarks.peers.sparse import sparse_peers
from analysis.benchmarks.peers.variation import total_variation

# Field, side and sensor noise variance. The decoder's constants were set on the first group.
DEVELOPED_ON = [
    (name, 64, 0.0)
    for name in ("terrain", "camera", "astronaut", "brick", "text", "gravel", "hubble_deep_field")
]
FRESH = [
    ("colorwheel", 64, 0.01),
    ("immunohistochemistry", 64, 0.01),
    ("motorcycle", 80, 0.0),
    ("retina", 96, 0.0),
]


def measure(data: Path | None) -> Iterator[Finding]:
    for group, fields in (("fields it was developed on", DEVELOPED_ON), ("fresh fields", FRESH)):
        gains, speeds = [], []
        for name, side, noise in fields:
            case = Case(name, side, noise=noise)
            peers = [*sparse_peers(case, bases=2), total_variation(case)]
            best, ours = min(peers, key=lambda peer: peer.mse), case.ours("auto")
            gains.append(best.mse / ours.mse)
            note = f"auto: {ours}; " + "; ".join(map(str, peers))
            yield Finding(f"{case.name}: best peer's mse over auto's", gains[-1], "×", 1, note=note)
            note = f"{best.name}; its solve alone: {best.solve / ours.seconds:.3g} ×"
            speeds.append(best.seconds / ours.seconds)
            yield Finding(f"{case.name}: its time over auto's", speeds[-1], "×", 1, note=note)
        yield Finding(f"Geometric mean of the mse ratio, {group}", geometric_mean(gains), "×", 1.3)
        yield Finding(f"Geometric mean of the time ratio, {group}", geometric_mean(speeds), "×", 1)
