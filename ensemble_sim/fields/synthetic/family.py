"""Random families of fields, which give training snapshots and fresh ones in each trial.

Whatever is known in advance, from the offset to the transmit gain, describes the whole family and
comes from random streams of its own. So none of it can give away what a trial drew.
"""

import functools
import itertools
import math
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.errors import InputError
from ensemble_sim.fields.base import Outline
from ensemble_sim.fields.moments import Moments
from ensemble_sim.fields.network import Network
from ensemble_sim.fields.placement import Site
from ensemble_sim.fields.side_information import declared, learned
from ensemble_sim.fields.synthetic.fixed import ComputedField
from ensemble_sim.model.scene import Deployment, FieldPower, Scene, SideInformation, Truth
from ensemble_sim.model.settings import setting
from ensemble_sim.model.streams import Streams
from ensemble_sim.model.training import Training

# Draws one trial from the generator alone, and yields a new array for each of the given rounds.
# Only a family that evolves looks at their indices.
Sampler = Callable[[np.random.Generator, Iterable[int]], Iterator[Array]]

# The default training set. A larger one teaches more, and takes longer to draw and to learn from.
_USUAL_SNAPSHOTS = 2000
_USUAL_VALUES = 2**23  # 64 MB
_FEWEST_SNAPSHOTS = 100  # fewer teach less than the family's own mean and variance
# One long series of a slow field holds few independent snapshots. So a family with a memory trains
# on runs of so many, each from another trial. Longer runs show more of how it moves, and fewer of
# the states that it can be in.
_RUN_LENGTH = 10
_STEPS_BETWEEN_RUNS = 2**20  # so long that a tracker carries nothing from one run to the next
_GOLDEN_RATIO = (1 + math.sqrt(5)) / 2


class RandomField(ComputedField):
    """Trials that have the same nodes share their training snapshots, and so what is learned."""

    train: int | None = setting(
        None,
        "Training snapshots; 0 for none. By default 2,000, fewer above 4,194 nodes, and none "
        "above 83,886.",
        ge=0,
    )
    hold: int = setting(1, "Rounds for which each snapshot is kept.", "rounds", gt=0, le=10**9)

    @abstractmethod
    def sampler(self, deployment: Deployment, site: Site) -> Sampler: ...

    def held(self, sampler: Sampler, streams: Streams, source: str = "field") -> Iterator[Array]:
        """A trial's snapshots, one for each round."""
        for snapshot in sampler(streams.generator(source), itertools.count(0, self.hold)):
            yield from (snapshot.copy() for _ in range(self.hold - 1))
            yield snapshot

    def truth_at(
        self, points: Deployment, deployment: Deployment, site: Site, streams: Streams
    ) -> Truth | None:
        return None

    def moments(self, deployment: Deployment, site: Site) -> Moments | None:
        """The family's moments in closed form, or None to have them estimated from draws."""
        return None

    @property
    def has_memory(self) -> bool:
        """Whether a new snapshot follows from the one before."""
        return self.evolves

    @property
    def learns_offsets(self) -> bool:
        """Whether, given training snapshots, each node's offset is its mean over them."""
        return True

    def training_count(self, nodes: int) -> int:
        if self.train == 1:
            raise InputError("field.train = 1 is too few snapshots to learn from; use more, or 0")
        if self.train is not None:
            return self.train
        affordable = min(_USUAL_SNAPSHOTS, _USUAL_VALUES // nodes)
        return affordable if affordable >= _FEWEST_SNAPSHOTS else 0

    def outline(self, network: Network) -> Outline:
        site = self.site(network)
        count = self.training_count(site.nodes)
        shares_training = count > 0 and not site.varies
        return Outline(
            site.nodes,
            notes=site.notes,
            shares_training=shares_training,
            training_snapshots=count,
        )

    def stage(self, network: Network, seed: int, rounds: int) -> Callable[[int], Scene]:
        site = self.site(network)

        @functools.lru_cache(maxsize=1)
        def placed(trial: int) -> _PlacedFamily:
            return _PlacedFamily(self, site, Streams(seed, trial), rounds)

        return lambda trial: placed(trial if site.varies else 0).scene(Streams(seed, trial))


class _PlacedFamily:
    """A family at one set of nodes: all that the trials with those nodes have in common."""

    def __init__(self, field: RandomField, site: Site, streams: Streams, rounds: int) -> None:
        self.field, self.site, self.streams, self.rounds = field, site, streams, rounds
        self.deployment = site.deploy(streams)
        self.sampler = field.sampler(self.deployment, site)
        self.moments = self._moments_over(rounds)
        self.known = self._side_information()
        self._powers = {(rounds, 1): self.moments.power(self.known.offset)}

    def scene(self, streams: Streams) -> Scene:
        hold = self.field.hold
        snapshots = functools.partial(self.field.held, self.sampler, streams)

        def power(rounds: int, every: int = 1) -> FieldPower:
            key = (rounds, every) if self.field.evolves else (self.rounds, 1)
            if key not in self._powers:
                self._powers[key] = self._moments_over(*key).power(self.known.offset)
            return self._powers[key]

        area = functools.partial(self.field.area, self.site, self.deployment)
        # The field's clock stands still while a snapshot is held, so a tracker keeps what it knows.
        is_series = hold > 1 or self.field.has_memory
        return Scene(
            self.deployment,
            self.known,
            snapshots,
            power,
            area,
            lambda i: float(i // hold),
            is_series,
        )

    def _moments_over(self, rounds: int, every: int = 1) -> Moments:
        if (exact := self.field.moments(self.deployment, self.site)) is not None:
            return exact
        random, hold = self.streams.generator("family moments"), self.field.hold
        # Multiples of the golden ratio cover the rounds evenly, however many of them are taken.
        turns = math.ceil(rounds / every)
        indices = (every * int(draw * _GOLDEN_RATIO % 1 * turns) for draw in itertools.count())
        return Moments.estimated(next(self.sampler(random, [i - i % hold])) for i in indices)

    def _side_information(self) -> SideInformation:
        field, training = self.field, self._training()
        if training and field.learns_offsets:
            return learned(field, training)
        return declared(
            field, self.site.nodes, self.moments, field.default_offset, training, of_family=True
        )

    def _training(self) -> Training | None:
        field, nodes = self.field, self.site.nodes
        if not (count := field.training_count(nodes)):
            return None
        runs = self._training_runs(count) if field.has_memory else [range(count)]
        times = np.arange(count) + _STEPS_BETWEEN_RUNS * np.repeat(
            np.arange(len(runs)), list(map(len, runs))
        )

        # `draw` must not hold `self`, or the training would outlive its trial in a cycle.
        sampler, streams = self.sampler, self.streams

        def draw() -> Array:
            random = streams.generator("training")
            snapshots = (snapshot for run in runs for snapshot in sampler(random, run))
            return np.fromiter(snapshots, (float, nodes), count)

        sequential = field.hold > 1 or (field.has_memory and len(runs) < count)
        return Training(draw, count, nodes, sequential, times, faultless=True)

    def _training_runs(self, count: int) -> list[range]:
        """Stretches of a trial's rounds, `count` rounds in all, in which each is equally likely."""
        random, runs = self.streams.generator("training rounds"), []
        fresh = range(0, self.rounds, self.field.hold)
        while count:
            first = _RUN_LENGTH * int(random.integers(math.ceil(len(fresh) / _RUN_LENGTH)))
            runs.append(fresh[first : first + min(_RUN_LENGTH, count)])
            count -= len(runs[-1])
        return runs
