"""Distilled sensing against fixed chips on spikes, with its feedback paid for."""

from collections.abc import Generator
from typing import Any

import numpy as np

import ensemble_sim as es


class Distilled:
    """Half the slots go to all nodes, and the rest to the nodes that look largest so far."""

    def plan(self, briefing: es.Briefing) -> es.Plan:
        nodes, slots = briefing.deployment.nodes, briefing.slots

        def stages(seed: int, *_: Any) -> Generator[es.Stage, Any, None]:
            chips = es.Rademacher(seed, nodes, slots).toarray()
            seen = yield es.Stage(chips[: slots // 2])
            for rows, count in zip(np.array_split(chips[slots // 2 :], 2), (4, 16), strict=True):
                sizes = es.reconstruct(seen.samples, seen.projections, decoder="linear").field
                kept = sizes >= np.sort(sizes)[-nodes // count]
                seen = yield es.Stage(rows * kept, feedback_bits=nodes)  # one bit a node

        return es.Plan(stages=stages)


CHANGES = {"field.count": 4, "network": {"nodes": 256}, "slots": 64, "trials": 100}
CHANGES |= {"channel.noise_power": "-90 dBm", "radio.receive_power": "0.01 pW"}
CHANGES |= {"schemes": {"fixed": "rademacher", "distilled": Distilled()}}
CHANGES |= {"sweep.power.total": [f"{dbm} dBm" for dbm in range(-96, -71, 4)]}
STUDY = es.load("spikes").replace(CHANGES)

if __name__ == "__main__":
    results = es.run(STUDY, progress=True)
    print(results.summary()[["scheme", "radiated_power", "mse", "energy", "latency"]])
    results.plot("error", x="radiated_power").savefig("distilled-sensing.png")
