"""`auto` and `amp`, which are told nothing, against four sparse solvers tuned on the truth."""

from collections.abc import Iterator
from pathlib import Path

from analysis.benchmarks.harness import Finding
from analysis.benchmarks.peers.cases import Case
from analysis.benchmarks.peers.sparse import sparse_peers
from analysis.benchmarks.peers.variation import total_variation

FIELDS = ("terrain", "camera", "brick")
SIDE = 64


def measure(data: Path | None) -> Iterator[Finding]:
    for name in FIELDS:
        case = Case(name, SIDE)
        peers = [*sparse_peers(case, bases=2), total_variation(case)]
        best = min(peers, key=lambda peer: peer.mse)
        for decoder, least in (("auto", 1), ("amp", None)):
            ours = case.ours(decoder)
            title = f"{case.name}: the best peer's mse over `{decoder}`'s"
            note = f"{best}, {best.seconds / ours.seconds:.2g} times as long"
            yield Finding(title, best.mse / ours.mse, "×", least, note=note)
