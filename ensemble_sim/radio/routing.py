"""Who forwards to whom: the routing tree of a digital network."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.model.scene import Deployment
from ensemble_sim.radio.links import Link
from ensemble_sim.radio.propagation import path_loss, shadowing

FUSION_CENTER = -1
NO_ROUTE = -2

_NEIGHBORS = 6  # of each kind in a node's table: the nearest, and the nearest one hop closer
_LUCKIEST_SHADOW = -4.0  # standard deviations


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
        sizes = (self.depths > 0).astype(np.int64)
        for level in self.levels[:-1]:
            np.add.at(sizes, self.parents[level], sizes[level])
        return sizes


class Router:
    """`uplink_loss` is each node's loss to the fusion center, and `bits` the longest packet."""

    def __init__(
        self, link: Link, bits: int, deployment: Deployment, uplink_loss: Array | float, seed: int
    ) -> None:
        self.link = link
        self.bits = bits
        self.seed = seed
        self.positions = deployment.planar
        self.uplink_loss = np.broadcast_to(uplink_loss, deployment.nodes)
        self.tolerable_loss = link.tolerable_loss(bits)
        self.link_range = (link.settings.link_range or math.inf) * (1 + 1e-12)
        self.uplink_distance = np.hypot(*(self.positions - deployment.fusion_center).T)
        self.in_reach = self._usable(self.uplink_distance, self.uplink_loss)

    def star(self, working: Array) -> Routes:
        """Straight to the fusion center, or not at all."""
        routed = working & self.in_reach
        parents = np.where(routed, FUSION_CENTER, NO_ROUTE)
        return Routes(parents, routed.astype(np.int64), self.uplink_loss)

    def tree(self, working: Array) -> Routes:
        """The least-cost paths over the links in the nodes' neighbor tables."""
        import networkx as nx

        graph = nx.DiGraph()
        graph.add_node(FUSION_CENTER)
        for parents, children, distances, losses in self._neighbor_links(working):
            # Of equal routes, the one with the shorter hops wins.
            costs = self.link.cost(losses, self.bits) * (1 + 1e-6 * distances / (distances + 100))
            graph.add_weighted_edges_from(
                zip(parents.tolist(), children.tolist(), costs.tolist(), strict=True)
            )
        before, outward = nx.dijkstra_predecessor_and_distance(graph, FUSION_CENTER)

        parent_of = [NO_ROUTE] * len(working)
        depth_of = [0] * (len(working) + 1)  # the last is the fusion center's
        for node in sorted(outward, key=outward.__getitem__)[1:]:
            parent_of[node] = before[node][0]
            depth_of[node] = depth_of[parent_of[node]] + 1
        parents, losses = np.array(parent_of), self.uplink_loss.copy()
        relayed = np.flatnonzero(parents >= 0)
        distances = np.hypot(*(self.positions[relayed] - self.positions[parents[relayed]]).T)
        losses[relayed] = self._loss(relayed, parents[relayed], distances)
        return Routes(parents, np.array(depth_of[:-1]), losses)

    def _neighbor_links(self, working: Array) -> Iterator[tuple[Array, Array, Array, Array]]:
        """Parents, children, distances and losses. The tree grows outward a ring at a time, so the
        work stays near n·log n even where every node hears thousands of others."""
        ring = np.flatnonzero(working & self.in_reach)
        yield (
            np.full(len(ring), FUSION_CENTER),
            ring,
            self.uplink_distance[ring],
            self.uplink_loss[ring],
        )
        waiting, reach = working & ~self.in_reach, self._reach()
        x, y = self.positions.T.copy()
        while len(ring) and waiting.any():
            near = waiting & (x >= x[ring].min() - reach) & (x <= x[ring].max() + reach)
            near &= (y >= y[ring].min() - reach) & (y <= y[ring].max() + reach)
            yield (links := self._nearest(ring, np.flatnonzero(near), reach))
            ring = np.unique(links[1])
            waiting[ring] = False
        if len(everyone := np.flatnonzero(working)):
            yield self._nearest(everyone, everyone, reach)

    def _nearest(
        self, parents: Array, children: Array, reach: float
    ) -> tuple[Array, Array, Array, Array]:
        from scipy.spatial import KDTree

        distances, found = KDTree(self.positions[parents]).query(
            self.positions[children], _NEIGHBORS, distance_upper_bound=reach
        )
        rows, columns = np.nonzero(found < len(parents))
        parents, children = parents[found[rows, columns]], children[rows]
        distances = distances[rows, columns]
        losses = self._loss(children, parents, distances)
        kept = self._usable(distances, losses) & (parents != children)
        return parents[kept], children[kept], distances[kept], losses[kept]

    def _usable(self, distances: Array, losses: Array) -> Array:
        return (losses <= self.tolerable_loss) & (distances <= self.link_range)

    def _reach(self) -> float:
        """Meters beyond which no link is worth a look."""
        channel = self.link.channel
        if not channel.path_loss_exponent:
            return self.link_range
        least = path_loss(channel, np.ones(1)) * shadowing(channel, np.array(_LUCKIEST_SHADOW))
        with np.errstate(over="ignore"):
            reach = (self.tolerable_loss / least[0]) ** (1 / channel.path_loss_exponent)
        return min(max(reach, 1.0) * (1 + 1e-12), self.link_range)

    def _loss(self, first: Array, second: Array, distances: Array) -> Array:
        """A pair's shadowing is a hash of it: the same both ways, and in every rebuilt tree."""
        from scipy import special

        losses = path_loss(self.link.channel, distances)
        if not self.link.channel.shadowing_std_db:
            return losses
        pair = (np.minimum(first, second) << 32 | np.maximum(first, second)).astype(np.uint64)
        word = pair * np.uint64(0x9E3779B97F4A7C15) + np.uint64(self.seed)  # SplitMix64
        word = (word ^ word >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
        word = (word ^ word >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
        uniform = ((word >> np.uint64(12)) + 0.5) / 2**52
        return losses * shadowing(self.link.channel, special.ndtri(uniform))
