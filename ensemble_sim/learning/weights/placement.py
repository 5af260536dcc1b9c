"""Choosing the nodes whose readings say most about the whole field."""

import numpy as np
import scipy.linalg

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.operators.points import Points
from ensemble_sim.learning.priors.gaussian import GaussianPrior

_PASSES = 6  # of exchanges, from each start
_RANDOM_STARTS = 4
_EXCHANGE_WORK = 5e8  # sensors × nodes × (rank + sensors), over all passes


class PlacedPoints(Points):
    """Point samples that stay the same from round to round and from trial to trial."""


def pivoted_qr(prior: GaussianPrior, count: int) -> Array:
    """The pivots of the first `count` principal components.

    Sensors beyond the components' number take further pivots among the nodes that are left, and
    beyond the nodes' number they repeat.
    """
    modes = prior.components[:count]
    left, chosen = np.arange(len(prior.mean)), np.zeros(0, dtype=np.intp)
    while len(modes) and len(left) and len(chosen) < count:
        pivots = scipy.linalg.qr(modes[:, left], mode="r", pivoting=True)[1][: len(modes)]
        chosen, left = np.r_[chosen, left[pivots]], np.delete(left, pivots)
    return np.resize(np.r_[chosen, left], count)


def least_error(
    prior: GaussianPrior, count: int, costs: Array, sensor_noise_variance: float, snr: float
) -> Array:
    """Sensors that make the Wiener decoder's expected error small. A node may be picked again.

    They are added greedily, then each in turn is exchanged for the best there is; a small problem
    also starts from the QR pivots and from random sets. `costs` are the readings' mean squares:
    at a fixed power a slot's noise is the sensors' mean cost over `snr`.
    """
    nodes = len(costs)
    if count > nodes and (np.isinf(snr) or count > 2 * nodes):
        # Every node is heard. The slots left over go round again, the most useful nodes first.
        return np.resize(_greedy(prior, nodes, sensor_noise_variance, 0.0).chosen, count)
    if count == nodes and np.isinf(snr):
        return np.arange(nodes)
    greedy = _greedy(prior, count, sensor_noise_variance, costs.mean() / snr).chosen
    passes = int(_EXCHANGE_WORK / (count * nodes * (len(prior.loadings) + count)))
    if not passes:
        return np.array(greedy)

    def exchanged(chosen: list[int]) -> tuple[float, list[int]]:
        best = -np.inf, chosen
        for left in range(min(passes, _PASSES), -1, -1):
            sensors = _Sensors(prior, count, sensor_noise_variance, costs[chosen].mean() / snr)
            for node in chosen:
                sensors.add(node)
            if (explained := sensors.explained()) <= best[0]:
                break
            best = explained, chosen
            prices = costs * sensors.harm_of_noise() / (count * snr)
            for _ in range(count if left else 0):
                sensors.drop_first()
                sensors.add(int(np.argmax(sensors.benefits() - prices)))
            chosen = sensors.chosen
        return best

    random = np.random.default_rng(0)
    starts = [greedy, pivoted_qr(prior, count).tolist()]
    starts += [np.resize(random.permutation(nodes), count).tolist() for _ in range(_RANDOM_STARTS)]
    return np.array(max(map(exchanged, starts[: 1 + passes // _PASSES]))[1])


def _greedy(prior: GaussianPrior, count: int, sensor_noise: float, slot_noise: float) -> "_Sensors":
    sensors = _Sensors(prior, count, sensor_noise, slot_noise)
    for _ in range(count):
        benefits = sensors.benefits()
        if not slot_noise:
            benefits[sensors.chosen] = -np.inf
        sensors.add(int(np.argmax(benefits)))
    return sensors


class _Sensors:
    """The posterior covariance given some sensors, updated in O(nodes · (rank + sensors)).

    A node counts, as a sensor and in the error, by the share of rounds in which it has a reading.
    """

    def __init__(
        self, prior: GaussianPrior, most: int, sensor_noise: float, slot_noise: float
    ) -> None:
        self.prior, self.sensor_noise = prior, sensor_noise
        self.slot_noise = slot_noise + 1e-8 * prior.node_variances.mean()  # outweighs rounding
        self.present = 1 - prior.gap_rates
        self.chosen: list[int] = []
        # A row for each whitened sample: its covariance with the field, its covariance with the
        # readings, and its weights on the raw samples.
        self._rows = np.zeros((most, 2 * len(self.present) + most))
        # For each node's reading: its variance, and its squared covariance with the whole field.
        self._variances = prior.node_variances + sensor_noise
        self._reach = prior.reach.copy()

    def benefits(self) -> Array:
        """The squared error that one more sample of each node would remove."""
        return self.present * self._reach / (np.maximum(self._variances, 0.0) + self.slot_noise)

    def explained(self) -> float:
        """The squared error that the sensors remove, less what each one's gaps give back."""
        field, _, mixes = self._parts()
        own = np.square(mixes.T @ field) @ self.present / np.square(mixes).sum(axis=0)
        return np.square(field).sum(axis=0) @ self.present - own @ (1 - self.present[self.chosen])

    def harm_of_noise(self) -> float:
        """The slope of the squared error against the noise variance of a slot."""
        field, _, mixes = self._parts()
        return np.square(mixes.T @ field).sum(axis=0) @ self.present

    def add(self, node: int) -> None:
        count, nodes = len(self.chosen), len(self.present)
        row = -self._parts()[1][:, node] @ self._rows[:count]
        row[: 2 * nodes] += np.tile(self.prior.rows(node), 2)
        row[nodes + node] += self.sensor_noise
        row[2 * nodes + count] = 1.0
        row /= np.sqrt(max(self._variances[node], 0.0) + self.slot_noise)
        self._account(row, 1.0)
        self._rows[count] = row
        self.chosen.append(node)

    def drop_first(self) -> None:
        # A reflection gathers all that the first sensor contributes into the last row.
        rows, first = self._rows[: len(self.chosen)], 2 * len(self.present)
        mirror = rows[:, first] / np.linalg.norm(rows[:, first])
        mirror[-1] += np.copysign(1.0, mirror[-1])
        rows -= np.outer(mirror, mirror @ rows / abs(mirror[-1]))
        rows[:, first:-1] = rows[:, first + 1 :]
        rows[:, -1] = 0.0
        del self.chosen[0]
        self._account(rows[-1], -1.0)

    def _account(self, row: Array, sign: float) -> None:
        """Condition on one more whitened sample than the rows in use, or undo that."""
        field, readings, _ = self._parts()
        with_field, with_readings = row[: 2 * len(self.present)].reshape(2, -1)
        counted = with_field * self.present
        shared = self.prior.times(counted) - (field @ counted) @ readings
        self._reach -= sign * with_readings * (2 * shared - with_readings * (counted @ with_field))
        self._variances -= sign * with_readings**2

    def _parts(self) -> list[Array]:
        count, nodes = len(self.chosen), len(self.present)
        return np.hsplit(self._rows[:count, : 2 * nodes + count], [nodes, 2 * nodes])
