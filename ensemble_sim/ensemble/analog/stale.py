"""Nodes that missed a beacon, and send with the weights of an earlier seed."""

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.operators.chips import Rademacher
from ensemble_sim.core.operators.mixed_chips import MixedRademacher
from ensemble_sim.core.operators.projection import Projection
from ensemble_sim.core.operators.spliced import Spliced
from ensemble_sim.model.protocols import Plan
from ensemble_sim.model.streams import Streams


def follows_seed(plan: Plan) -> bool:
    """Whether the weights depend on the beacon's seed at all."""
    first = plan.weights(1, 0)
    others = (plan.weights(seed, 0) for seed in range(2, 17))
    if first.chip_size:  # chips differ at once, and making sixteen sets of them would be slow
        return getattr(next(others), "seed", None) != getattr(first, "seed", None)
    probe = np.cos(np.arange(first.nodes, dtype=np.float64))
    answer = first.forward(probe)
    return any(not np.array_equal(answer, other.forward(probe)) for other in others)


def with_stale_seeds(
    current: Projection, plan: Plan, streams: Streams, round_index: int, ages: Array
) -> Projection:
    """The weights in use when node i last heard a beacon `ages[i]` rounds ago."""
    parts, choice = [current], np.zeros(len(ages), np.intp)
    for age in np.flatnonzero(np.bincount(ages)[1:]) + 1:
        heard = round_index - int(age)
        seed = streams.word("beacon", heard) if heard >= 0 else streams.word("earlier beacon")
        choice[ages == age] = len(parts)
        parts.append(plan.weights(seed, round_index))
    if len(parts) == 1:
        return current
    plain = [part for part in parts if type(part) is Rademacher]
    if len(plain) < len(parts):
        return Spliced(parts, choice)
    stale, seeds = np.flatnonzero(choice), np.array([part.seed for part in plain], np.uint64)
    return MixedRademacher(plain[0], stale, seeds[choice[stale]])
