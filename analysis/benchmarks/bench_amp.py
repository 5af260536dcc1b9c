"""The speed of `amp` against sparse solvers tuned on the truth, at their error or lower."""

from collections.abc import Iterator
from pathlib import Path

import ensemble_sim as es
from analysis.benchmarks.harness import Finding
from analysis.benchmarks.peers.cases import Case, Score
from analysis.benchmarks.peers.sparse import fista, sparse_peers

# Side: the speed-up wanted, and how many bases OMP and MCP try (the Lasso tries all).
SIZES = {32: (10, 4), 64: (25, 2), 128: (50, 1)}


def measure(data: Path | None) -> Iterator[Finding]:
    for side, (wanted, bases) in SIZES.items():
        for name in ("terrain", "rocket") if side < 128 else ("terrain",):
            case = Case(name, side)
            peers = sparse_peers(case, bases)
            yield from _compare(case, peers, wanted, 5 if side >= 64 else None)
    for name in ("terrain", "rocket"):
        case = Case(name, 256, es.Walsh)
        case.name += ", Walsh"
        yield from _compare(case, [fista(case)], 25, None)


def _compare(
    case: Case, peers: list[Score], wanted: float, alone: float | None
) -> Iterator[Finding]:
    """`amp` takes the best peer's basis. It is timed with its default settings, which see no truth
    and go on to a lower error, and again stopped at the first iteration below the peer's error."""
    best = min(peers, key=lambda peer: peer.mse)
    decoder = {"kind": "amp", "basis": best.basis}
    settled = case.ours(decoder)
    for iterations in range(1, 30):
        matched = case.ours({**decoder, "iterations": iterations})
        if matched.mse <= best.mse:
            break
    for how, ours in (("default settings", settled), ("stopped at the peer's mse", matched)):
        speed = best.seconds / ours.seconds if ours.mse <= best.mse else 0.0
        note = f"mse {best.mse / ours.mse:.2g} times lower than {best}"
        yield Finding(f"{case.name}, {how}", speed, "×", wanted, note=note)
        if best.build and alone:
            speed *= best.solve / best.seconds
            yield Finding("The same, against the solve alone", speed, "×", alone)
