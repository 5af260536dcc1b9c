"""`report_change`: a node stays silent while its reading is near the last one that it delivered."""

from dataclasses import replace

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.operators.points import Points
from ensemble_sim.ensemble.knowledge import Knowledge
from ensemble_sim.model.noise import Noise, Variance
from ensemble_sim.model.observation import Observation

# A node has stopped moving once it has been silent for so many of its last intervals.
_OVERDUE = 4


class LastDelivered:
    """Each node's last delivered reading, as the node and the fusion center remember it.

    `distance` is how far a reading must move to be sent again, in the field's units.
    """

    def __init__(self, nodes: int, distance: float) -> None:
        self._distance = distance
        self._readings = np.full(nodes, np.nan)  # at the nodes; NaN until one is delivered
        self._values = np.zeros(nodes)  # at the fusion center: quantized, and less the offset
        self._arrived = np.empty(0, np.intp)  # the nodes that delivered in this round
        self._waited = np.zeros(nodes)  # turns since a node delivered
        self._interval = np.zeros(nodes)  # turns between its last two deliveries; 0 if it had one

    @property
    def has_delivered(self) -> Array:
        return ~np.isnan(self._readings)

    def has_moved(self, readings: Array) -> Array:
        """A mask of the nodes that have a reading to send."""
        is_near = np.abs(readings - self._readings) < self._distance
        return ~is_near & ~np.isnan(readings)

    def forget(self, nodes: Array) -> None:
        """The silence of these nodes says nothing, since they are known to have left the tree."""
        self._readings[nodes] = np.nan

    def update(self, polled: Array, arrived: Array, readings: Array, values: Array) -> None:
        self._arrived = arrived
        self._waited += polled & ~np.isnan(self._readings)
        self._interval[arrived], self._waited[arrived] = self._waited[arrived], 0
        self._readings[arrived], self._values[arrived] = readings[arrived], values[arrived]

    def observation(
        self, knowledge: Knowledge, polled: Array, variance: Variance
    ) -> Observation | None:
        """The last value of each node whose turn it was. `variance` is that of a fresh value.

        A silent node that drifts is uniform within ± distance of that value, and one that stands
        still is at it. So the drift counts as noise only as far as the nodes keep reporting. A dead
        node and a lost packet are silent too, and the fusion center cannot tell them apart.
        """
        who = np.flatnonzero(polled & self.has_delivered)
        if not len(who):
            return None
        drift = np.full(len(polled), self._distance**2 / 3)
        drift[self._arrived] = 0.0
        # Smoothing a drift away takes neighbors that drift too, hence the square. With the share
        # itself, the error beside a moving front is 1.6 times that of holding the last values.
        moving = np.mean(self._waited[who] < _OVERDUE * self._interval[who])
        noise = Noise(by_node=variance + moving**2 * drift)
        seen = knowledge.observation(self._values[who], Points(who, len(polled)), noise)
        return replace(seen, held_variance=drift * polled)
