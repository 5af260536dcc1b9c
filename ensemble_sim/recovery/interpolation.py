"""Carrying an estimate from the nodes to other places, by one rule that sees no truth.

The rule is kriging about the estimate's mean, from each place's nearest nodes. Its Matérn
covariance has the estimate's own variance. The smoothness, the length and the share of white noise
are those that best predict some of the nodes from their neighbors (Rasmussen and Williams,
"Gaussian processes for machine learning", 2006, section 5.4.2).

The decoder `kriging` fits more freely, but takes longer than a whole trial may. Here the covariance
comes from a ladder, so the weights for each rung are worked out once and serve every round.
"""

import functools
import math
from weakref import WeakKeyDictionary

import cachetools
import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.layout import Layout
from ensemble_sim.core.nearest import NearestPoints
from ensemble_sim.core.regression import Regressions
from ensemble_sim.fields.synthetic.matern import variogram_table

Rung = tuple[int, int, int]  # steps up in smoothness, down in length, and down in noise

# These were chosen on 590 cases: ten fields, 4 to 4,096 nodes, three layouts and three levels of
# noise. The figures are changes in the geometric mean of the error.
_NEIGHBORS = 12  # 16 gave 2% less, in nearly twice the time
_PROBES = 128  # nodes that are predicted from their neighbors; 256 gave the same
_SMOOTHNESSES = (0.5, 1.5, 4.0, 16.0)  # the first two alone gave 2% more
_LONGEST, _LENGTH_STEP = 2.0, 1.5  # in spans of the nodes; half the one, or steps of 2, 1% more
_NOISIEST, _NOISE_STEP = 4.0, 4.0  # over the smooth part's variance; steps of 8 gave 1% more
_START: Rung = (1, 4, 3)
# A smoother field with a shorter length looks much the same, so that is a move too.
_MOVES = ((1, 0, 0), (0, 1, 0), (0, 0, 1), (1, 1, 0))
# A move must lower the deviance by this, or a handful of nodes would be overfitted. 0 gave 2% more.
_LEAST_GAIN = 0.5
# To few nodes, detail between them looks like noise, and smoothing it away loses what they read. So
# the deviance gains this times the noise's share of the variance. 0 gave 1.5% more.
_NOISE_PENALTY = 16.0
_SAME_PLACE = 1e-9  # in spacings of the nodes: the rounding error of a position


class Interpolation:
    """Gives the values at `places` (count × dimensions) from those at the nodes of `layout`.

    At a node it gives that node's value, and far from all nodes their mean.
    """

    def __init__(self, layout: Layout, places: Array) -> None:
        self._probes = probes = _probes_of(layout)
        nodes = probes.nearest
        # A table of nodes may give a y, although the recording that they read lies on a line.
        places = np.pad(places, ((0, 0), (0, nodes.points.shape[1] - places.shape[1])))
        self._neighbors = nodes.to(places, _NEIGHBORS).astype(np.intp)
        away = nodes.points[self._neighbors[:, 0]] - places
        self._at_node = np.einsum("pd,pd->p", away, away) <= (_SAME_PLACE * nodes.spacing) ** 2
        regressions = Regressions(nodes.points, self._neighbors, places)
        self._weights = functools.lru_cache(maxsize=16)(
            lambda rung: regressions.solve(*probes.covariance(rung))[0]
        )

    def __call__(self, values: Array) -> Array:
        mean = values.mean()
        centered = values - mean
        std = math.sqrt(centered @ centered / len(values))
        if not std:
            return np.full(len(self._neighbors), mean)
        weights = self._weights(self._probes.best_rung(centered, std))
        found = mean + np.einsum("pn,pn->p", weights, centered[self._neighbors])
        # Two close nodes on either side of a jump suggest a slope that must not be followed far.
        found = found.clip(values.min() - std, values.max() + std)
        return np.where(self._at_node, values[self._neighbors[:, 0]], found)


class _Probes:
    """Some of the nodes, each with its neighbors, on which the covariances are tried."""

    def __init__(self, positions: Array) -> None:
        self.nearest = NearestPoints(positions)
        nodes = len(positions)
        self._nodes = np.random.default_rng(0).choice(nodes, min(nodes, _PROBES), replace=False)
        places = self.nearest.points[self._nodes]
        near = self.nearest.to(places, _NEIGHBORS + 1).astype(np.intp)
        # A node is its own nearest, unless another shares its place.
        self._neighbors = np.where(near == self._nodes[:, None], near[:, :1], near)[:, 1:].copy()
        self._regressions = Regressions(self.nearest.points, self._neighbors, places)
        self._solved: dict[Rung, tuple[Array, Array, float]] = {}

    def covariance(self, rung: Rung) -> tuple[Array, float, float]:
        """The variogram, the length and the noise, as `Regressions.solve` takes them."""
        return (
            variogram_table(_SMOOTHNESSES[rung[0]]),
            _LONGEST * (self.nearest.span or 1.0) / _LENGTH_STEP ** rung[1],
            _NOISIEST / _NOISE_STEP ** rung[2],
        )

    def best_rung(self, centered: Array, std: float) -> Rung:
        """Walk the ladder for as long as the probes are predicted better."""
        own, near = (centered[nodes] / std for nodes in (self._nodes, self._neighbors))

        @functools.cache
        def deviance(rung: Rung) -> float:
            if min(rung) < 0 or rung[0] >= len(_SMOOTHNESSES):
                return math.inf
            weights, precisions, constant = self._solve(rung)
            errors = own - np.einsum("pn,pn->p", weights, near)
            return float(errors**2 @ precisions) + constant

        here = _START
        while True:
            a, b, c = here
            around = ((a + i * s, b + j * s, c + k * s) for i, j, k in _MOVES for s in (1, -1))
            best = min(around, key=deviance)
            if not deviance(best) < deviance(here) - _LEAST_GAIN:
                return here
            here = best

    def _solve(self, rung: Rung) -> tuple[Array, Array, float]:
        if rung not in self._solved:
            table, length, noise = self.covariance(rung)
            weights, variances = self._regressions.solve(table, length, noise)
            variances = (variances + noise) / (1 + noise)
            constant = np.log(variances).sum() + _NOISE_PENALTY * noise / (1 + noise)
            self._solved[rung] = weights, 1 / variances, float(constant)
        return self._solved[rung]


@cachetools.cached(WeakKeyDictionary(), key=lambda layout: layout)
def _probes_of(layout: Layout) -> _Probes:
    """Trials that have the same nodes share the work that depends only on where those are."""
    return _Probes(layout.positions)
