"""Trying decoders on the end of the training data, under conditions like an observation's."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.gaussians import principal_axes
from ensemble_sim.core.layout import Layout
from ensemble_sim.core.operators.chips import Chips
from ensemble_sim.core.operators.points import Points
from ensemble_sim.core.operators.projection import Dense, Drawn, Projection
from ensemble_sim.learning.priors.gaussian import gaussian_prior
from ensemble_sim.learning.weights.placement import PlacedPoints
from ensemble_sim.model.observation import Estimate, Observation
from ensemble_sim.model.training import Training
from ensemble_sim.recovery.trained.measurement import fingerprint

FEWEST_SNAPSHOTS = 10
_HELD_SHARE = 5  # one snapshot in this many
_MOST_HELD, _FEWEST_HELD = 200, 16
_WORK = 2**22  # slots × nodes × held-out snapshots
_DRAWS = 4  # of a random operator
_LEARNED_SHARE = 0.75  # by chance, under half of a matrix lies along the later snapshots' patterns


@dataclass(frozen=True)
class Conditions:
    """An observation without what changes from trial to trial.

    Random operators give way to fixed draws of their kind, and noise is rounded to a power of
    two. A trial of a decoder depends on nothing but the compared fields and the training set, so
    it may be remembered under them, whichever trial came first.
    """

    operator: tuple[object, ...]
    offset: bytes
    sensor_noise: float | None
    channel_noise: float | None
    draws: Callable[[], list[Projection]] = field(compare=False)
    layout: Layout = field(compare=False)
    mean_square: Array | None = field(compare=False)

    @classmethod
    def of(cls, observation: Observation) -> "Conditions":
        projections, nodes = observation.projections, observation.projections.nodes
        sensor, channel = observation.sensor_noise_variance, observation.channel_noise_variance
        noise = float(np.median(observation.noise.by_slot))
        operator: tuple[object, ...]
        if isinstance(projections, Chips):
            operator = kind, slots = type(projections), projections.slots

            def draws() -> list[Projection]:
                return [kind(seed, nodes, slots) for seed in range(_DRAWS)]

        elif isinstance(projections, Drawn):
            draw = projections.draw
            operator = (Drawn, fingerprint(draw(0)).tobytes())

            def draws() -> list[Projection]:
                return [draw(seed) for seed in range(_DRAWS)]

        elif isinstance(projections, Points) and not isinstance(projections, PlacedPoints):
            heard = len(np.unique(projections.indices))
            count = nodes if heard > 0.95 * nodes else min(nodes, round(_rounded(heard, steps=3)))
            operator, noise = (Points, count), noise * heard / projections.slots

            def draws() -> list[Projection]:
                orders = (np.random.default_rng(seed).permutation(nodes) for seed in range(_DRAWS))
                return [Points(order[:count], nodes) for order in orders]

        else:
            operator = (type(projections), fingerprint(projections).tobytes())

            def draws() -> list[Projection]:
                return [projections]

        return cls(
            operator,
            observation.offset.astype(np.float64).tobytes(),
            None if sensor is None else _rounded(float(np.mean(sensor))),
            None if channel is None else _rounded(noise),
            draws,
            observation.layout,
            observation.mean_square,
        )


def _rounded(value: float, steps: int = 1) -> float:
    """The nearest of `steps` levels an octave."""
    return 2 ** (round(steps * math.log2(value)) / steps) if value > 0 else 0.0


class Validation:
    """The last snapshots of a training set, sampled as `conditions` say. Decoders learn from the
    snapshots before them, or from the last `most` of those."""

    def __init__(self, training: Training, conditions: Conditions, most: int | None = None) -> None:
        held = min(training.count // _HELD_SHARE, _MOST_HELD)
        first = max(0, training.count - held - (most or training.count))
        self.earlier = training.remember(
            ("earlier snapshots", first),
            lambda: Training.of(training.snapshots[first:-held], training.sequential),
        )
        self._conditions = conditions
        self._draws = [
            _unlearned(drawn, self.earlier, training.snapshots[-held:])
            for drawn in conditions.draws()
        ]
        affordable = max(_FEWEST_HELD, _WORK // math.prod(self._draws[0].shape))
        self._later = training.snapshots[-held:][:affordable]

    def errors(self, decoder: Callable[[Observation], Estimate]) -> Iterator[float]:
        """The mean squared error on each snapshot in turn. All decoders meet the same noise."""
        conditions, memory = self._conditions, None
        offset = np.frombuffer(conditions.offset).copy()
        sensor, channel = conditions.sensor_noise, conditions.channel_noise
        random = np.random.default_rng(0)
        for index, truth in enumerate(self._later):
            projections = self._draws[index % len(self._draws)]
            read = ~np.isnan(truth)
            sent = truth - offset + random.normal(0, math.sqrt(sensor or 0), len(truth))
            samples = projections.forward(np.where(read, sent, 0.0))
            samples = samples + random.normal(0, math.sqrt(channel or 0), len(samples))
            estimate = decoder(
                Observation(
                    samples,
                    projections,
                    conditions.layout,
                    offset,
                    sensor,
                    channel,
                    self.earlier,
                    memory=memory,
                    mean_square=conditions.mean_square,
                )
            )
            memory = estimate.memory
            yield float(np.square(estimate.field - truth)[read].sum() / max(read.sum(), 1))


def _unlearned(weights: Projection, earlier: Training, later: Array) -> Projection:
    """Weights without what they learned from the validation snapshots.

    With fewer snapshots than nodes, learned weights hold patterns that only the later snapshots
    have. No new snapshot will match them so well, and it would flatter the untrained decoders.
    """
    if weights.matrix is None or earlier.count + 2 * len(later) > earlier.nodes:
        return weights
    prior = gaussian_prior(earlier)

    def unfamiliar(rows: Array) -> Array:
        return rows - rows @ prior.components.T @ prior.components

    novel = principal_axes(unfamiliar(np.nan_to_num(later - prior.mean)), len(later))[1]
    rest = unfamiliar(weights.matrix)
    if np.square(rest @ novel.T).sum() <= _LEARNED_SHARE * np.square(rest).sum():
        return weights
    return Dense(weights.matrix - rest)


def can_validate(training: Training) -> bool:
    """Whether there are snapshots enough, with readings, on both sides of the split."""
    if training.count < FEWEST_SNAPSHOTS:
        return False
    return training.remember("can validate", lambda: _has_readings(training))


def _has_readings(training: Training) -> bool:
    read = np.isfinite(training.snapshots).sum(axis=1) > 0
    held = min(training.count // _HELD_SHARE, _MOST_HELD)
    return bool(read[:-held].sum() >= 2 and read[-held:].any())
