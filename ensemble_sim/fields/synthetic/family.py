"""Random families of fields, which give training snapshots and fresh ones in each trial."""

import functools
import itertools
from abc import abstractmethod
from collections.abc import Callable, Iterator

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.errors import InputError
from ensemble_sim.fields.base import FieldSettings, Outline
from ensemble_sim.fields.network import Network
from ensemble_sim.fields.placement import Site
from ensemble_sim.fields.side_information import learned
from ensemble_sim.model.scene import Deployment, FieldPower, Scene, SideInformation
from ensemble_sim.model.settings import setting
from ensemble_sim.model.streams import Streams
from ensemble_sim.model.training import Training

# Yields snapshots without end, each a new array, drawing on nothing but the generator.
Sampler = Callable[[np.random.Generator], Iterator[Array]]

_USUAL_SNAPSHOTS = 2000
_FEWEST_SNAPSHOTS = 100  # fewer teach less than the family's own mean and variance
_USUAL_VALUES = 2**23


class RandomField(FieldSettings):
    """With training snapshots all trials share one placement, so that weights are learned once."""

    train: int | None = setting(
        None,
        "Training snapshots; 0 for none. By default 2,000, fewer above 4,194 nodes, and none "
        "above 83,886.",
        ge=0,
    )

    @abstractmethod
    def sampler(self, deployment: Deployment, site: Site) -> Sampler: ...

    @abstractmethod
    def population(self, site: Site, training: Training | None) -> SideInformation:
        """The scalars that describe the whole family."""

    @abstractmethod
    def moments(self, deployment: Deployment, site: Site) -> tuple[Array | float, Array | float]:
        """The mean and the variance of the field at each node, over the whole family."""

    @property
    def sequential(self) -> bool:
        """Whether a snapshot depends on the one before."""
        return False

    def known(self, site: Site, training: Training | None) -> SideInformation:
        return learned(self, training) if training else self.population(site, None)

    def training_count(self, nodes: int) -> int:
        if self.train == 1:
            raise InputError("field.train = 1 is too few snapshots to learn from; use more, or 0")
        if self.train is not None:
            return self.train
        affordable = min(_USUAL_SNAPSHOTS, _USUAL_VALUES // nodes)
        return affordable if affordable >= _FEWEST_SNAPSHOTS else 0

    def outline(self, network: Network) -> Outline:
        nodes = Site.area(network).nodes
        count = self.training_count(nodes)
        return Outline(nodes, nodes * (150.0 + 26.0 * count), shares_training=count > 0)

    def stage(self, network: Network, seed: int) -> Callable[[int], Scene]:
        site = Site.area(network)
        count = self.training_count(site.nodes)

        @functools.lru_cache(maxsize=1)
        def placed(trial: int) -> tuple[Deployment, Sampler, tuple[Array | float, Array | float]]:
            deployment = site.deploy(Streams(seed, trial))
            return deployment, self.sampler(deployment, site), self.moments(deployment, site)

        def draw_training() -> Array:
            snapshots = placed(0)[1](Streams(seed).generator("training"))
            return np.fromiter(itertools.islice(snapshots, count), (float, site.nodes), count)

        training = Training(draw_training, count, site.nodes, self.sequential) if count else None
        known = self.known(site, training)

        def scene(trial: int) -> Scene:
            deployment, sampler, (mean, variance) = placed(
                trial if site.is_random and not count else 0
            )
            streams = Streams(seed, trial)
            power = FieldPower(variance + (mean - known.offset) ** 2)
            return Scene(
                deployment, known, lambda: sampler(streams.generator("field")), lambda _: power
            )

        return scene
