"""A bank of Kalman filters, each with another guess at how the field moves.

In every filter the field is a slow part plus a quick one, and each part is a first-order
autoregression in time. A part is held as smooth modes with a full covariance, plus an independent
rest at each node. The filters are weighted by how well they predicted recent samples (Magill,
"Optimal adaptive estimation of sampled stochastic processes", 1965). Each learns the field's size
by variance discounting (West and Harrison, "Bayesian forecasting and dynamic models", 1997), and
its covariances are in units of that size.

Arrays have the filters along their first axis, and then the two parts.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.learning.priors.dynamics import kalman_gain
from ensemble_sim.recovery.smoothing import Shift, Step
from ensemble_sim.recovery.tracking.modes import Modes
from ensemble_sim.recovery.tracking.slots import Slots

# The values below were tuned on five recorded temperature fields, the scorecard's series, and rough
# fields on which holding each node's last value does well. Within the stated ranges, the geometric
# mean of the error moves by under 2%.
#
# Each filter's quick part: its share of the variance, what it keeps of itself over a step, and the
# share of it that is rough. Last, the rough share of the slow part. Twelve filters did no better.
_FILTERS = np.array(
    [
        (1.0, 0.0, 0.02, 0.0),  # no memory, and smooth
        (1.0, 0.0, 1.0, 0.0),  # no memory, and white
        (0.5, 0.999, 1.0, 1.0),  # holds each node's last value
        (0.5, 0.99, 0.01, 0.2),
        (0.9, 0.9, 0.003, 0.2),
        (0.9, 0.6, 0.01, 0.2),
        (0.1, 0.999, 0.05, 0.2),
        (0.5, 0.95, 0.3, 0.2),
    ]
)
WHITE = 1  # the filter whose size is the samples' recent mean square
# A network with more filters × nodes gets only the first filters, which costs up to 5% in error.
_MOST_VALUES, _FEWEST_FILTERS = 2**20, 5
_SLOW = 0.9995  # what the slow part keeps over a step; 0.999 to 0.99999
# Broad patterns outlast fine ones. A mode whose variance v is above _BROAD fades at
# (_BROAD / v) ** _SLOWER times the rate of a node's rest. 0.05 and 1/3 did as well.
_BROAD, _SLOWER = 0.01, 0.2
_DISCOUNT = 0.95  # the power of a filter's old weight in its new one; 0.9 to 0.98
_SIZE_DISCOUNT = 0.8  # what the evidence on the size keeps in a round; 0.5 to 0.99
_FIRST_EVIDENCE = 2.0  # the samples that the declared size counts for; 2 to 8
_SWITCH = 1e-3  # a round's chance that another filter takes over; 1e-4 to 1e-2
_JUMP = 0.003  # its chance of a sudden change, for each filter with no memory; 0.001 to 0.01
# Until nodes send again, a rough field that stays cannot be told from one that is redrawn. So each
# round favors the filters with no memory by this factor, and they win a tie.
_BURDEN = 1.15
# One round sets a filter back by at most so many nats; 2 to 4. With no limit, one node at a sharp
# edge decides the weights, and the error is 1.6 times that of holding the last values.
_MOST_LEAD = 4.0
_LEAD_A_SAMPLE = 2.0  # nats that a memory may gain for each sample that it foresaw; 1 to 4
_LEAST_SIZE = 1e-3  # of the noise
_FLOOR = 1e-10  # of the field's size: the least noise, which keeps every covariance regular


@dataclass(frozen=True, eq=False)
class Motion:
    """The filters' models: what each part keeps over a step, and its variances in the long run."""

    modes: Modes
    keeps: Array  # filters × 2 × (each mode, and then a node's rest)
    by_mode: Array  # filters × 2 × modes
    by_node: Array  # filters × 2 × 1

    @classmethod
    def of(cls, modes: Modes) -> "Motion":
        nodes = modes.patterns.shape[1]
        quick, keeps, *rough = _FILTERS[: max(_MOST_VALUES // nodes, _FEWEST_FILTERS)].T
        shares = np.column_stack([1 - quick, quick])[..., None]
        white = shares * np.column_stack(rough[::-1])[..., None]
        smooth = shares - white
        by_mode = smooth * modes.variances + white / nodes * modes.whole
        by_node = smooth * modes.rest + white * (not modes.whole)
        keeps = np.column_stack([_SLOW * (keeps > 0), keeps])[..., None]
        rates = (_BROAD / np.append(modes.variances, 0).clip(_BROAD)) ** _SLOWER
        return cls(modes, keeps**rates, by_mode, by_node)


@dataclass(frozen=True, eq=False)
class Bank:
    """What the filters believe at `time`, about the field less its offset.

    While only sums have been heard, all nodes share one `rest_covariance`.
    """

    motion: Motion
    time: float
    state: Array  # filters × (2 · modes)
    covariance: Array
    rest: Array  # filters × 2 × nodes
    rest_covariance: Array  # filters × 2 × 2 × (nodes or 1)
    sizes: Array  # the variance that is each filter's unit
    evidence: float  # the number of samples that the sizes rest on
    weights: Array
    forgot: Array  # a mask of the filters that kept nothing of the round before

    @classmethod
    def start(cls, modes: Modes, time: float, size: float) -> "Bank":
        motion = Motion.of(modes)
        count, nodes = len(motion.keeps), modes.patterns.shape[1]
        variances = motion.by_mode.reshape(count, -1)
        return cls(
            motion,
            time,
            np.zeros_like(variances),
            variances[..., None] * np.eye(variances.shape[1]),
            np.zeros((count, 2, nodes)),
            motion.by_node[:, :, None] * np.eye(2)[..., None],
            np.full(count, size),
            _FIRST_EVIDENCE,
            np.full(count, 1 / count),
            np.ones(count, bool),
        )

    def keeps(self, time: float) -> Array:
        """What the modes and the rest of each part keep of themselves until then."""
        return self.motion.keeps ** abs(time - self.time)

    def at(self, time: float) -> "Bank":
        """The belief at a later time, with no new samples."""
        motion, keeps = self.motion, self.keeps(time)
        count, size = self.state.shape
        of_modes, of_rest = keeps[..., :-1].reshape(count, -1), keeps[..., -1:]
        covariance = self.covariance * of_modes[:, None]
        covariance *= of_modes[..., None]
        renewed = (1 - of_modes**2) * motion.by_mode.reshape(count, -1)
        covariance.reshape(count, -1)[:, :: size + 1] += renewed
        rest_covariance = self.rest_covariance * (of_rest * of_rest.mT)[..., None]
        rest_covariance.reshape(count, 4, -1)[:, ::3] += (1 - of_rest**2) * motion.by_node
        return replace(
            self,
            time=time,
            state=self.state * of_modes,
            covariance=covariance,
            rest=self.rest * of_rest,
            rest_covariance=rest_covariance,
            forgot=keeps.max(axis=(1, 2)) == 0,
        )

    def corrected(self, slots: Slots) -> "Bank":
        """The belief once these samples are in."""
        count, modes = len(self.sizes), slots.seen.shape[1]
        with_total = self.rest_covariance.sum(axis=2)  # each part's covariance with their sum
        rest_variance = with_total.sum(axis=1)
        noise = slots.noise / self.sizes[:, None] + _FLOOR * slots.lengths
        unseen = slots.variances(rest_variance) + noise
        innovation = slots.samples - _total(self.state) @ slots.seen.T
        if not self.motion.modes.whole:
            innovation -= slots.forward(self.rest.sum(axis=1))

        seen, fewer, variances, misfit, log_volume = _condensed(slots.seen, innovation, unseen)
        whiten, gain = kalman_gain(
            self.covariance, np.concatenate([seen, seen], axis=-1), variances
        )
        white = (whiten @ fewer[..., None]).mT
        step = (white @ gain)[:, 0]
        covariance = gain.mT @ -gain
        covariance += self.covariance
        misfit = misfit + np.square(white).sum(axis=(1, 2))
        log_volume = log_volume - np.log(whiten.diagonal(0, 1, 2)).sum(axis=1)

        rest, rest_covariance = self.rest, self.rest_covariance
        if not self.motion.modes.whole:
            # What the modes leave of the samples goes to the nodes. Rows that are not orthogonal
            # would overshoot, so the step has the length that is best along its direction.
            pulls = (innovation - _total(step) @ slots.seen.T) / unseen
            back = slots.backward(pulls)
            reach = np.vecdot(rest_variance * back, back) + np.vecdot(noise * pulls, pulls)
            length = (np.vecdot(unseen * pulls, pulls) + 1e-300) / (reach + 1e-300)
            rest = (length[:, None, None] * with_total) * back[:, None]
            rest += self.rest
            of_modes = covariance.reshape(count, 2, modes, 2, modes).sum(axis=(1, 3))
            leverage = np.sum(slots.seen @ of_modes * slots.seen, axis=2) / unseen
            precision = slots.by_node((1 - leverage).clip(0) / unseen) * length.clip(max=1)[:, None]
            precision = np.minimum(precision, 1 / (rest_variance + 1e-300))[:, None]
            lost = with_total[:, :, None] * (with_total * precision)[:, None]
            rest_covariance = rest_covariance - lost

        # The samples follow Student's t, since the size is uncertain.
        before, after = self.evidence, self.evidence + len(slots.samples)
        spread = before * self.sizes + misfit
        likelihood = (before * np.log(self.sizes) - after * np.log(spread)) / 2 - log_volume
        unit = self.sizes[WHITE] * slots.lengths + slots.noise
        foreseen = np.sum((slots.samples**2 - innovation**2) / unit, axis=1)
        # Readings that repeat exactly would shrink a size until no later change could revive it.
        least = _LEAST_SIZE * np.min(slots.noise / slots.lengths) + 1e-200
        return replace(
            self,
            state=self.state + step,
            covariance=covariance,
            rest=rest,
            rest_covariance=rest_covariance,
            sizes=np.maximum(spread / after, np.minimum(self.sizes, least)),
            evidence=_SIZE_DISCOUNT * after,
            weights=self._reweighted(likelihood, foreseen),
        )

    def _reweighted(self, likelihood: Array, foreseen: Array) -> Array:
        """`foreseen` is the samples' energy that each forecast removed, in usual samples."""
        prior = self.weights**_DISCOUNT * np.where(self.forgot, _BURDEN, 1.0)
        prior = prior / prior.sum() + _SWITCH / len(prior) + _JUMP * self.forgot
        if 0 < self.forgot.sum() < len(prior):
            # On a field with heavy tails, such as redrawn spikes, a filter can be the likeliest by
            # its size alone. So a memory leads only as far as its forecast was of use.
            leader = np.argmax(np.where(self.forgot, -np.inf, likelihood))
            allowed = likelihood[self.forgot].max() + _LEAD_A_SAMPLE * max(foreseen[leader], 0)
            likelihood = likelihood - ~self.forgot * max(likelihood[leader] - allowed, 0)
        # A sudden change must still show at once, so a filter is held only to those of its kind.
        kinds = self.forgot[:, None] == self.forgot
        best = np.where(kinds, likelihood, -np.inf).max(axis=1)
        likelihood = np.maximum(likelihood, best - _MOST_LEAD)
        weights = prior * np.exp(likelihood - likelihood.max())
        return np.maximum(weights / weights.sum(), 1e-100)  # so that each kind has a best filter

    def mean(self, keeps: Array | float = 1.0) -> Array:
        """The field, averaged over the filters, once each part is multiplied by `keeps`."""
        shares = self.weights[:, None, None] * keeps * np.ones_like(self.motion.keeps)
        shares = shares.reshape(2 * len(shares), -1)
        amounts = np.sum(shares[:, :-1] * self.state.reshape(len(shares), -1), axis=0)
        return self.motion.modes.field(amounts) + shares[:, -1] @ self.rest.reshape(len(shares), -1)

    def mean_with_memory(self) -> Array:
        """The field, averaged over only the filters that kept something of the round before."""
        return self.mean(~self.forgot[:, None, None] / (self.weights @ ~self.forgot))

    @property
    def chance_of_news(self) -> float:
        """The chance that the field has nothing to do with that of the round before."""
        return float(self.weights @ self.forgot)

    @property
    def rest_variance(self) -> float:
        return float(self.weights * self.sizes @ self.rest_covariance.sum(axis=(1, 2)).mean(axis=1))

    def share_kept(self, time: float) -> float:
        """The share of itself that the field's fine detail keeps until then."""
        shares = self.motion.by_mode.sum(axis=2) + self.motion.by_node[..., 0]
        return float(self.weights @ np.average(self.keeps(time)[..., -1], axis=1, weights=shares))

    def steps_from(self, before: "Bank") -> tuple[list[Step], float]:
        """The smoother's steps for the modes and for the nodes, and the unit of their covariances.

        They are those of the likeliest filter that has a memory, since all would take too much
        room.
        """
        best = int(np.argmax(self.weights * ~self.forgot))
        earlier, now = before._only(best), self._only(best)
        predicted, keeps = earlier.at(self.time), earlier.keeps(self.time)[0]
        kept = keeps[:, :-1].ravel(), keeps[:, -1]
        blocks = zip(kept, earlier._blocks(), predicted._blocks(), now._blocks(), strict=True)
        steps = []
        for shares, (_, old), (state, covariance), new in blocks:
            carried = old * shares[:, None]
            gain = np.linalg.solve(covariance + _FLOOR * np.eye(len(shares)), carried).mT
            correction = Shift(new.state - state, new.covariance - covariance)
            steps.append(Step(correction, (1 - self.chance_of_news) * gain))
        return steps, float(before.sizes[best])

    def _only(self, index: int) -> "Bank":
        """One filter's models and beliefs."""
        one, motion = slice(index, index + 1), self.motion
        return replace(
            self,
            motion=Motion(
                motion.modes, motion.keeps[one], motion.by_mode[one], motion.by_node[one]
            ),
            state=self.state[one],
            covariance=self.covariance[one],
            rest=self.rest[one],
            rest_covariance=self.rest_covariance[one],
        )

    def _blocks(self) -> tuple[Shift, Shift]:
        by_node = Shift(self.rest[0].T, np.moveaxis(self.rest_covariance[0], -1, 0))
        return Shift(self.state[0], self.covariance[0]), by_node

    @cached_property
    def variance(self) -> Array:
        """At each node. It includes what the filters disagree by about the modes."""
        amounts, shares = _total(self.state), self.weights * self.sizes
        amounts, modes = amounts - self.weights @ amounts, amounts.shape[1]
        covariance = shares @ self.covariance.reshape(len(shares), -1)
        covariance = covariance.reshape(2, modes, 2, modes).sum(axis=(0, 2))
        covariance += amounts.T * self.weights @ amounts
        rest = np.repeat(shares, 4) @ self.rest_covariance.reshape(4 * len(shares), -1)
        return (self.motion.modes.node_variances(covariance) + rest).clip(_FLOOR * shares.sum())


def _total(state: Array) -> Array:
    """The modes of the two parts together."""
    return state.reshape(len(state), 2, -1).sum(axis=1)


def _condensed(
    seen: Array, innovation: Array, variances: Array
) -> tuple[Array, Array, Array, Array | float, Array | float]:
    """The same evidence on the modes in at most one slot for each, with its noise's covariance.

    The last two values are what the slots that were dropped add to the squared misfit, and to half
    the log determinant of its covariance.
    """
    slots, modes = seen.shape
    if slots <= modes:
        return seen, innovation, variances[..., None] * np.eye(slots), 0.0, 0.0
    rows = (
        np.column_stack([seen, e]) / np.sqrt(v)[:, None]
        for e, v in zip(innovation, variances, strict=True)
    )
    gram = np.array([one.T @ one for one in rows])
    gram += np.eye(modes + 1) * (1e-13 * gram.diagonal(0, 1, 2)[:, None] + 1e-300)
    root = np.linalg.cholesky(gram).mT
    log_volume = np.log(variances).sum(axis=1) / 2
    return root[:, :-1, :-1], root[:, :-1, -1], np.eye(modes), root[:, -1, -1] ** 2, log_volume
