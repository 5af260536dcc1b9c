"""Nodes that take turns to send, in an order that follows from a seed or was downloaded."""

import functools
import math

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.operators.points import Points
from ensemble_sim.core.operators.projection import Projection
from ensemble_sim.core.operators.sparse_rows import SparseRows


class Turns:
    """A plan's weights: `count` nodes send in a round, with `together` of them in each slot.

    Each round goes on where the last one stopped. The order is the same in every pass, so no node
    sends twice before every node has sent once. It does not depend on `count`, so the points of a
    sweep or a search share their draws.
    """

    def __init__(self, nodes: int, count: int, together: int = 1) -> None:
        self.nodes, self.count, self.together = nodes, count, together
        # One order is the trial's. The other is that of the nodes which have yet to hear its seed.
        self.order = functools.lru_cache(2)(
            lambda seed: np.random.default_rng(seed).permutation(nodes)
        )

    @property
    def passes(self) -> int:
        """The passes through all nodes, after which the rounds repeat."""
        return self.count // math.gcd(self.nodes, self.count)

    def senders(self, seed: int, round_index: int) -> Array:
        return self.order(seed)[(round_index * self.count + np.arange(self.count)) % self.nodes]

    def weights_of(self, senders: Array) -> Projection:
        if self.together == 1:
            return Points(senders, self.nodes)
        return SparseRows.of_senders(senders.reshape(-1, self.together), self.nodes)

    def __call__(self, seed: int, round_index: int) -> Projection:
        return self.weights_of(self.senders(seed, round_index))

    def mean_costs(self, seed: int, by_place: Array) -> Array:
        """Each node's mean cost a round, if each place among a round's senders has that cost."""
        # Over a cycle a node has the places that are a whole number of strides from its first.
        stride, costs = math.gcd(self.nodes, self.count), np.empty(self.nodes)
        costs[self.order(seed)] = np.resize(by_place.reshape(-1, stride).mean(axis=0), self.nodes)
        return costs * (self.count / self.nodes)


class Rota:
    """A plan's weights, with the methods of `Turns`. `table` is rounds × slots, and repeats."""

    def __init__(self, nodes: int, table: Array) -> None:
        self.nodes, self.count, self._table = nodes, table.shape[1], table

    def senders(self, seed: int, round_index: int) -> Array:
        return self._table[round_index % len(self._table)]

    def __call__(self, seed: int, round_index: int) -> Projection:
        return Points(self.senders(seed, round_index), self.nodes)

    def mean_costs(self, seed: int, by_place: Array) -> Array:
        rounds = len(self._table)
        return np.bincount(self._table.ravel(), np.tile(by_place, rounds), self.nodes) / rounds
