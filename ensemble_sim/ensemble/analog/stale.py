"""What a node sends when it has missed the beacon: nothing, or the weights of an earlier seed."""

import copy
from typing import NamedTuple

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.operators.chips import Rademacher
from ensemble_sim.core.operators.mixed_chips import MixedRademacher
from ensemble_sim.core.operators.projection import Projection
from ensemble_sim.core.operators.spliced import Spliced
from ensemble_sim.ensemble.world import World
from ensemble_sim.model.protocols import Plan


class Missed(NamedTuple):
    """The chance that a node misses the news of its weights, and whether it then uses old ones."""

    chance: float = 0.0
    stale: bool = False

    @property
    def stale_odds(self) -> float:
        """The expected number of nodes with old weights for each node with the new ones."""
        return self.chance / (1 - self.chance) if self.stale else 0.0


class BeaconHistory:
    """The last beacon that each node has heard in a trial, and the weights that it gave the node.

    A built-in plan says whether its weights follow the seed, and if so can be asked for those of an
    old seed. A user's plan may not say. It is called only once a round, so its weights are kept.
    Rounds are counted as the plan counts them, without those that `every` skips.
    """

    def __init__(self, plan: Plan, world: World) -> None:
        self._plan, self._world, channel = plan, world, world.knowledge.channel
        chance = channel.beacon_miss_probability
        self._usual = Missed(chance, chance > 0 and channel.missed_beacon == "stale")
        self._last_heard = np.full(world.knowledge.nodes, -1)
        self._earlier: dict[int, Projection] = {}

    def missed(self, weights: Projection, round_index: int) -> Missed:
        """What missing this round's beacon does to a node.

        A missed beacon does no harm if the weights have not changed. It silences a node if there
        are no earlier weights to fall back on.
        """
        if self._usual.stale and self._plan.follows_seed == "first":  # any one beacon will do
            return Missed(self._usual.chance ** (round_index + 1), stale=True)
        if not self._usual.stale or self._plan.follows_seed:
            return self._usual
        before = self._earlier.get(round_index - 1)
        if self._plan.follows_seed is None:
            self._earlier[round_index] = copy.copy(weights)  # the copy holds no computed chips
            if before is None or self._plan.stages:  # there are no earlier weights to fall back on
                return Missed(self._usual.chance)
            if not _alike(before, weights):
                return self._usual
        return Missed()

    def hear(self, nodes: Array, round_index: int) -> None:
        """Record that these nodes heard this round's beacon, and forget weights that none holds."""
        if self._plan.follows_seed == "first":  # an earlier beacon is as good as this one
            nodes = nodes | (self._last_heard >= 0)
        elif not self._usual.stale:
            return
        self._last_heard[nodes] = round_index
        if self._earlier:
            in_use = {round_index, *np.unique(self._last_heard).tolist()}
            self._earlier = {index: old for index, old in self._earlier.items() if index in in_use}

    def listeners(self, weights: Projection) -> Array | bool:
        """Which nodes wake for the beacon: all but those that know that they have no weight."""
        if self._plan.follows_seed == "first":
            return (weights.column_peak() > 0) | (self._last_heard < 0)
        return self._plan.follows_seed is not False or weights.column_peak() > 0

    def can_send(self) -> Array | bool:
        """Which nodes have any weights. In a built-in scheme, all start with an old seed."""
        return bool(self._plan.follows_seed) or self._last_heard >= 0

    def weights_in_use(self, current: Projection, round_index: int, ready: Array) -> Projection:
        """The weights that the ready nodes send with, each from the last beacon that it heard."""
        ages = (round_index - self._last_heard) * ready
        parts, choice = [current], np.zeros(len(ages), np.intp)
        for age in np.flatnonzero(np.bincount(ages)[1:]) + 1:
            choice[ages == age] = len(parts)
            parts.append(self._weights_heard_in(round_index - int(age), round_index))
        if len(parts) == 1:
            return current
        plain = [part for part in parts if type(part) is Rademacher]
        if len(plain) < len(parts):
            return Spliced(parts, choice)
        stale, seeds = np.flatnonzero(choice), np.array([part.seed for part in plain], np.uint64)
        return MixedRademacher(plain[0], stale, seeds[choice[stale]])

    def _weights_heard_in(self, heard: int, round_index: int) -> Projection:
        if not self._plan.follows_seed:
            return copy.copy(self._earlier[heard])
        assert self._plan.weights is not None
        world, word = self._world, self._world.streams.word
        seed = world.beacon_seed(self._plan, heard) if heard >= 0 else word("earlier beacon")
        return self._plan.weights(seed, round_index)


def _alike(first: Projection, second: Projection) -> bool:
    """Whether two projections are equal, judged by one product."""
    probe = np.cos(np.arange(first.nodes, dtype=np.float64))
    return np.array_equal(copy.copy(first).forward(probe), second.forward(probe))
