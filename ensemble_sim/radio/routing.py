"""Who forwards to whom: the routing tree of a digital network.

Each node keeps a short table of neighbors, and Dijkstra's algorithm finds the cheapest path from
every node to the fusion center over the links in those tables.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.model.scene import Deployment
from ensemble_sim.radio.adaptation import Adaptation
from ensemble_sim.radio.propagation import own_gains, path_loss, shadowing

FUSION_CENTER = -1
NO_ROUTE = -2

# A node's table holds its nearest nodes, and the nearest that are one hop closer to the fusion
# center. Longer tables find more of the long links that shadowing favors, and take more time.
_NEAREST = 32
_NEAREST_INWARD = 6
# No link is looked for beyond the range that shadowing of this many standard deviations allows.
_LUCKIEST_SHADOW = -4.0


@dataclass(frozen=True, eq=False)
class Routes:
    """Each node's parent, hops from the fusion center (0 with no route), and link's loss."""

    parents: Array
    depths: Array
    losses: Array

    @cached_property
    def levels(self) -> list[Array]:
        """The nodes of each depth, deepest first, with the children of one parent together."""
        order = np.lexsort((self.parents, -self.depths))
        order = order[self.depths[order] > 0]
        return (
            np.split(order, np.flatnonzero(np.diff(self.depths[order])) + 1) if len(order) else []
        )

    @cached_property
    def subtree_sizes(self) -> Array:
        return self.subtree_counts(self.depths > 0)

    def subtree_counts(self, marked: Array) -> Array:
        """How many of the marked nodes are in each node's subtree, itself included."""
        sizes = marked.astype(np.int64)
        for level in self.levels[:-1]:
            np.add.at(sizes, self.parents[level], sizes[level])
        return sizes


class Router:
    """`uplink_loss` is each node's loss to the fusion center, and `bits` the longest packet."""

    def __init__(
        self,
        adaptation: Adaptation,
        bits: int,
        deployment: Deployment,
        uplink_loss: Array | float,
        seed: int,
    ) -> None:
        self.adaptation = adaptation
        self.link = link = adaptation.link
        self.bits = bits
        self.seed = seed
        self.positions = deployment.planar
        self.gains = np.broadcast_to(own_gains(deployment), deployment.nodes)
        self.best_link_gain = float(self.gains.max()) ** 2
        self.uplink_loss = np.broadcast_to(uplink_loss, deployment.nodes)
        # The most loss that a hop can stand at a few of the rates, from the fastest to the slowest.
        rates = link.rates[:: max(1, len(link.rates) // 2)]
        self.hop_losses = sorted({link.tolerable_loss(bits, rate) for rate in rates})
        self.tolerable_loss = self.hop_losses[-1]
        self.link_range = (link.settings.link_range or math.inf) * (1 + 1e-12)
        self.uplink_distance = np.hypot(*(self.positions - deployment.fusion_center).T)
        self.in_reach = self._usable(self.uplink_distance, self.uplink_loss, self.tolerable_loss)

    def star(self, working: Array) -> Routes:
        """Straight to the fusion center, or not at all."""
        routed = working & self.in_reach
        parents = np.where(routed, FUSION_CENTER, NO_ROUTE)
        return Routes(parents, routed.astype(np.int64), self.uplink_loss)

    def tree(self, working: Array) -> Routes:
        """The least-cost paths over the links in the nodes' neighbor tables."""
        from scipy.sparse import csgraph, csr_array

        count = len(working)  # also the fusion center's place in the graph
        batches = zip(*self._neighbor_links(working), strict=True)
        parents, children, distances, losses = map(np.concatenate, batches)
        costs = self.adaptation.cost(losses, parents != FUSION_CENTER, self.bits)
        # Of equal routes, the one with the shorter hops wins.
        costs *= 1 + 1e-6 * distances / (distances + 100)
        parents[parents == FUSION_CENTER] = count
        # A sparse matrix would add up the costs of a link that is listed twice.
        _, once = np.unique(parents * count + children, return_index=True)
        graph = csr_array((costs[once], (parents[once], children[once])), (count + 1, count + 1))
        before = csgraph.dijkstra(graph, indices=count, return_predecessors=True)[1]
        routed = np.flatnonzero(before >= 0)
        tree = csr_array((np.ones(len(routed)), (before[routed], routed)), graph.shape)
        depths = np.nan_to_num(csgraph.dijkstra(tree, indices=count), posinf=0.0)

        parents, losses = np.full(count, NO_ROUTE), self.uplink_loss.copy()
        parents[routed] = np.where(before[routed] == count, FUSION_CENTER, before[routed])
        relayed = np.flatnonzero(parents >= 0)
        distances = np.hypot(*(self.positions[relayed] - self.positions[parents[relayed]]).T)
        losses[relayed] = self._loss(relayed, parents[relayed], distances)
        return Routes(parents, depths[:-1].astype(np.int64), losses)

    def _neighbor_links(self, working: Array) -> Iterator[tuple[Array, Array, Array, Array]]:
        """Batches of the links in the nodes' tables: parents, children, distances and losses."""
        direct = np.flatnonzero(working & self.in_reach)
        yield (
            np.full(len(direct), FUSION_CENTER),
            direct,
            self.uplink_distance[direct],
            self.uplink_loss[direct],
        )
        for most_loss in self.hop_losses:
            yield from self._inward_links(working, most_loss)
        if len(everyone := np.flatnonzero(working)):
            yield self._nearest(everyone, everyone, self.tolerable_loss, _NEAREST)

    def _inward_links(
        self, working: Array, most_loss: float
    ) -> Iterator[tuple[Array, Array, Array, Array]]:
        """Links to nodes that are one hop closer to the fusion center, by hops of up to this loss.

        The search grows outward a ring at a time, so the work stays near n·log n even where every
        node hears thousands of others.
        """
        direct = self._usable(self.uplink_distance, self.uplink_loss, most_loss)
        ring, waiting = np.flatnonzero(working & direct), working & ~direct
        reach = self._reach(most_loss)
        x, y = self.positions.T.copy()
        while len(ring) and waiting.any():
            near = waiting & (x >= x[ring].min() - reach) & (x <= x[ring].max() + reach)
            near &= (y >= y[ring].min() - reach) & (y <= y[ring].max() + reach)
            yield (links := self._nearest(ring, np.flatnonzero(near), most_loss, _NEAREST_INWARD))
            ring = np.unique(links[1])
            waiting[ring] = False

    def _nearest(
        self, parents: Array, children: Array, most_loss: float, count: int
    ) -> tuple[Array, Array, Array, Array]:
        from scipy.spatial import KDTree

        distances, found = KDTree(self.positions[parents]).query(
            self.positions[children], count, distance_upper_bound=self._reach(most_loss)
        )
        rows, columns = np.nonzero(found < len(parents))
        parents, children = parents[found[rows, columns]], children[rows]
        distances = distances[rows, columns]
        losses = self._loss(children, parents, distances)
        kept = self._usable(distances, losses, most_loss) & (parents != children)
        return parents[kept], children[kept], distances[kept], losses[kept]

    def _usable(self, distances: Array, losses: Array, most_loss: float) -> Array:
        return (losses <= most_loss) & (distances <= self.link_range)

    def _reach(self, most_loss: float) -> float:
        """Meters beyond which no link is worth a look."""
        channel = self.link.channel
        if not channel.path_loss_exponent:
            return self.link_range
        least = path_loss(channel, np.ones(1)) * shadowing(channel, np.array(_LUCKIEST_SHADOW))
        with np.errstate(over="ignore"):
            reach = (most_loss * self.best_link_gain / least[0]) ** (1 / channel.path_loss_exponent)
        return min(max(reach, 1.0) * (1 + 1e-12), self.link_range)

    def _loss(self, first: Array, second: Array, distances: Array) -> Array:
        """A pair's shadowing is a hash of it: the same both ways, and in every rebuilt tree."""
        from scipy import special

        losses = path_loss(self.link.channel, distances) / (self.gains[first] * self.gains[second])
        if not self.link.channel.shadowing_std_db:
            return losses
        pair = (np.minimum(first, second) << 32 | np.maximum(first, second)).astype(np.uint64)
        word = pair * np.uint64(0x9E3779B97F4A7C15) + np.uint64(self.seed)  # SplitMix64
        word = (word ^ word >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
        word = (word ^ word >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
        uniform = ((word >> np.uint64(12)) + 0.5) / 2**52
        return losses * shadowing(self.link.channel, special.ndtri(uniform))
