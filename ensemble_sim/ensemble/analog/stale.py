"""What a node sends when it has missed the beacon: nothing, or the weights of an earlier seed."""

import copy

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.operators.chips import Rademacher
from ensemble_sim.core.operators.mixed_chips import MixedRademacher
from ensemble_sim.core.operators.projection import Projection
from ensemble_sim.core.operators.spliced import Spliced
from ensemble_sim.model.protocols import Plan
from ensemble_sim.model.streams import Streams
from ensemble_sim.radio.channel import Channel


class BeaconHistory:
    """The last beacon that each node has heard in a trial, and the weights that it gave the node.

    A built-in plan says whether its weights follow the seed, and if so can be asked for those of an
    old seed. A user's plan may not say. It is called only once a round, so its weights are kept.
    """

    def __init__(self, plan: Plan, streams: Streams, nodes: int) -> None:
        self._plan, self._streams = plan, streams
        self._last_heard = np.full(nodes, -1)
        self._earlier: dict[int, Projection] = {}

    def channel_for(self, channel: Channel, weights: Projection, round_index: int) -> Channel:
        """The channel as it acts on these weights in this round.

        A missed beacon does no harm if the weights have not changed. It silences a node if there
        are no earlier weights to fall back on.
        """
        if not channel.stale_probability or self._plan.follows_seed:
            return channel
        before = self._earlier.get(round_index - 1)
        if self._plan.follows_seed is None:
            self._earlier[round_index] = copy.copy(weights)  # the copy holds no computed chips
            if before is None or self._plan.stages:  # there are no earlier weights to fall back on
                return channel.model_copy(update={"missed_beacon": "silent"})
            if not _alike(before, weights):
                return channel
        return channel.model_copy(update={"beacon_miss_probability": 0.0})

    def hear(self, nodes: Array, round_index: int) -> None:
        """Record that these nodes heard this round's beacon, and forget weights that none holds."""
        self._last_heard[nodes] = round_index
        if self._earlier:
            in_use = {round_index, *np.unique(self._last_heard).tolist()}
            self._earlier = {index: old for index, old in self._earlier.items() if index in in_use}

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
        word = self._streams.word
        seed = word("beacon", heard) if heard >= 0 else word("earlier beacon")
        return self._plan.weights(seed, round_index)


def _alike(first: Projection, second: Projection) -> bool:
    """Whether two projections are equal, judged by one product."""
    probe = np.cos(np.arange(first.nodes, dtype=np.float64))
    return np.array_equal(copy.copy(first).forward(probe), second.forward(probe))
