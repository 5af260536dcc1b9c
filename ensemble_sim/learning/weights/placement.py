"""Sensor placement: choosing the nodes whose readings say most about the whole field.

`pivoted_qr` is the method of Manohar, Brunton, Kutz and Brunton, "Data-driven sparse sensor
placement for reconstruction" (2018). `least_error` minimizes the trace of the posterior covariance,
which is Bayesian A-optimal design, by greedy selection and then exchanges of one sensor at a time
(Fedorov, "Theory of optimal experiments", 1972). Both return node indices, one for each slot.
"""

import numpy as np
import scipy.linalg

from ensemble_sim.core.arrays import Array
from ensemble_sim.learning.priors.gaussian import GaussianPrior

# The most passes of exchanges. They lower the greedy set's error by up to a fifth.
_PASSES = 6
# The multiplications that all passes together may spend, in a fraction of a second. A pass takes
# sensors × nodes × (rank + sensors), so a large problem gets fewer, and at last the greedy set.
_EXCHANGE_WORK = 5e8


def pivoted_qr(prior: GaussianPrior, count: int) -> Array:
    """The nodes that column-pivoted QR picks from the first `count` principal components.

    If there are more sensors than components, QR runs again on the nodes that are left. If there
    are more sensors than nodes, the nodes repeat.
    """
    modes = prior.components[:count]
    remaining, chosen = np.arange(len(prior.mean)), np.zeros(0, dtype=np.intp)
    while len(modes) and len(remaining) and len(chosen) < count:
        pivots = scipy.linalg.qr(modes[:, remaining], mode="r", pivoting=True)[1][: len(modes)]
        chosen, remaining = np.r_[chosen, remaining[pivots]], np.delete(remaining, pivots)
    return np.resize(np.r_[chosen, remaining], count)


def least_error(
    prior: GaussianPrior, count: int, costs: Array, sensor_noise_variance: float | Array, snr: float
) -> Array:
    """The `count` sensors that make the Wiener decoder's expected error small. Nodes may repeat.

    Sensors are added greedily, and then each in turn is exchanged for the best available. A small
    problem also starts from the QR pivots.

    `costs` (nodes,) are the readings' mean squares, and `snr` is a linear ratio. At a fixed power,
    louder sensors must send with less gain, so a slot's noise variance is their mean cost over
    `snr`.
    """
    nodes = len(costs)
    if count > nodes and (np.isinf(snr) or count > 2 * nodes):
        # There are slots for every node. The spare ones repeat nodes, the most useful first.
        return np.resize(_greedy(prior, nodes, sensor_noise_variance, 0.0).chosen, count)
    if count == nodes and np.isinf(snr):
        return np.arange(nodes)
    greedy = _greedy(prior, count, sensor_noise_variance, costs.mean() / snr).chosen
    passes = int(_EXCHANGE_WORK / (count * nodes * (len(prior.loadings) + count)))
    if not passes:
        return np.array(greedy)

    def exchanged(chosen: list[int]) -> tuple[float, list[int]]:
        best = -np.inf, chosen
        for passes_left in range(min(passes, _PASSES), -1, -1):
            sensors = _Sensors(prior, count, sensor_noise_variance, costs[chosen].mean() / snr)
            for node in chosen:
                sensors.add(node)
            if (explained := sensors.explained()) <= best[0]:
                break
            best = explained, chosen
            # The error that each node would add as a sensor, by raising the noise in every slot.
            noise_penalties = costs * sensors.harm_of_noise() / (count * snr)
            for _ in range(count if passes_left else 0):
                sensors.drop_first()
                sensors.add(int(np.argmax(sensors.benefits() - noise_penalties)))
            chosen = sensors.chosen
        return best

    starts = [greedy, pivoted_qr(prior, count).tolist()] if passes >= _PASSES else [greedy]
    return np.array(max(map(exchanged, starts))[1])


def _greedy(
    prior: GaussianPrior, count: int, sensor_noise: float | Array, slot_noise: float
) -> "_Sensors":
    sensors = _Sensors(prior, count, sensor_noise, slot_noise)
    for _ in range(count):
        benefits = sensors.benefits()
        if not slot_noise:
            benefits[sensors.chosen] = -np.inf
        sensors.add(int(np.argmax(benefits)))
    return sensors


class _Sensors:
    """The posterior covariance given up to `most` sensors, which can be added and dropped.

    An update takes O(nodes · (rank + sensors)). Each node is weighted, both as a sensor and in the
    error, by the share of rounds in which it has a reading. Noises are variances.
    """

    def __init__(
        self, prior: GaussianPrior, most: int, sensor_noise: float | Array, slot_noise: float
    ) -> None:
        self.prior, self.sensor_noise = prior, np.broadcast_to(sensor_noise, len(prior.mean))
        # A little extra noise keeps rounding error from dominating when the samples are exact.
        self.slot_noise = slot_noise + 1e-8 * prior.node_variances.mean()
        self.present = 1 - prior.gap_rates
        self.chosen: list[int] = []
        # The samples are whitened: mixed so that they are independent with unit variance. Each
        # whitened sample has a row of three parts: its covariance with the field at each node, its
        # covariance with each node's noisy reading, and its weights on the raw samples.
        self._rows = np.zeros((most, 2 * len(self.present) + most))
        # For each node's reading, given the sensors so far: its variance, and the sum of its
        # squared covariances with the field at all nodes.
        self._variances = prior.node_variances + sensor_noise
        self._squared_covariances = prior.squared_covariances.copy()

    def benefits(self) -> Array:
        """The squared error that one more sample of each node would remove."""
        sample_variances = np.maximum(self._variances, 0.0) + self.slot_noise
        return self.present * self._squared_covariances / sample_variances

    def explained(self) -> float:
        """The expected squared error that the sensors remove, summed over the nodes.

        What a sensor alone contributes is lost in the rounds in which it has no reading.
        """
        field, _, sample_weights = self._parts()
        unique_shares = (
            np.square(sample_weights.T @ field)
            @ self.present
            / np.square(sample_weights).sum(axis=0)
        )
        lost_to_gaps = unique_shares @ (1 - self.present[self.chosen])
        return np.square(field).sum(axis=0) @ self.present - lost_to_gaps

    def harm_of_noise(self) -> float:
        """The derivative of the squared error with respect to a slot's noise variance."""
        field, _, sample_weights = self._parts()
        return np.square(sample_weights.T @ field).sum(axis=0) @ self.present

    def add(self, node: int) -> None:
        count, nodes = len(self.chosen), len(self.present)
        row = -self._parts()[1][:, node] @ self._rows[:count]
        row[: 2 * nodes] += np.tile(self.prior.rows(node), 2)
        row[nodes + node] += self.sensor_noise[node]
        row[2 * nodes + count] = 1.0
        row /= np.sqrt(max(self._variances[node], 0.0) + self.slot_noise)
        self._update(row, 1.0)
        self._rows[count] = row
        self.chosen.append(node)

    def drop_first(self) -> None:
        """Remove the sensor that was added first."""
        # A Householder reflection keeps the samples white, and moves all that the first sensor
        # contributes into the last row, which can then be dropped.
        rows, first = self._rows[: len(self.chosen)], 2 * len(self.present)
        reflector = rows[:, first] / np.linalg.norm(rows[:, first])
        reflector[-1] += np.copysign(1.0, reflector[-1])
        rows -= np.outer(reflector, reflector @ rows / abs(reflector[-1]))
        rows[:, first:-1] = rows[:, first + 1 :]
        rows[:, -1] = 0.0
        del self.chosen[0]
        self._update(rows[-1], -1.0)

    def _update(self, row: Array, sign: float) -> None:
        """Condition on the whitened sample `row` (sign 1), or undo that (sign −1).

        The row must not be among those in use.
        """
        field, readings, _ = self._parts()
        with_field, with_readings = row[: 2 * len(self.present)].reshape(2, -1)
        counted = with_field * self.present
        shared = self.prior.times(counted) - (field @ counted) @ readings
        self._squared_covariances -= (
            sign * with_readings * (2 * shared - with_readings * (counted @ with_field))
        )
        self._variances -= sign * with_readings**2

    def _parts(self) -> list[Array]:
        """The three parts of the rows in use."""
        count, nodes = len(self.chosen), len(self.present)
        return np.hsplit(self._rows[:count, : 2 * nodes + count], [nodes, 2 * nodes])
