"""Fields with nothing random in them: a function of position, and perhaps of the round."""

import functools
import itertools
from abc import abstractmethod
from collections.abc import Callable
from typing import ClassVar

from ensemble_sim.core.arrays import Array
from ensemble_sim.fields.area import in_turn, points_within
from ensemble_sim.fields.base import FieldSettings, Outline
from ensemble_sim.fields.moments import Moments
from ensemble_sim.fields.network import Network
from ensemble_sim.fields.placement import Site
from ensemble_sim.fields.side_information import declared
from ensemble_sim.model.scene import Area, Deployment, Scene, Truth
from ensemble_sim.model.streams import Streams


class ComputedField(FieldSettings):
    """A field that can be worked out anywhere in its site, so that any placement will do."""

    default_offset: ClassVar[float | None] = None  # None is the field's mean

    def site(self, network: Network) -> Site:
        return Site.area(network)

    @property
    def evolves(self) -> bool:
        """Whether what is expected of a snapshot depends on the round's index."""
        return False

    def area(self, site: Site, deployment: Deployment, streams: Streams) -> Area | None:
        """One trial's reference points, with their truth."""
        positions = site.corner + points_within(site.extent, streams)
        points = Deployment(positions, fusion_center=deployment.fusion_center)
        truth = self.truth_at(points, deployment, site, streams)
        return truth and Area(positions, truth)

    @abstractmethod
    def truth_at(
        self, points: Deployment, deployment: Deployment, site: Site, streams: Streams
    ) -> Truth | None:
        """The field that `deployment` reads in this trial, at other points; None if it has none."""


class FixedField(ComputedField):
    """Trials that have the same nodes see the same snapshots."""

    value_units: ClassVar[str] = ""

    @abstractmethod
    def sample(self, deployment: Deployment, site: Site, round_index: int) -> Array:
        """The field at each node."""

    def truth_at(
        self, points: Deployment, deployment: Deployment, site: Site, streams: Streams
    ) -> Truth | None:
        if not self.evolves:
            return in_turn(itertools.repeat(self.sample(points, site, 0)))
        return in_turn(self.sample(points, site, index) for index in itertools.count())

    def outline(self, network: Network) -> Outline:
        site = self.site(network)
        return Outline(site.nodes, self.value_units, notes=site.notes)

    def stage(self, network: Network, seed: int, rounds: int) -> Callable[[int], Scene]:
        site = self.site(network)

        @functools.lru_cache(maxsize=1)
        def scene(trial: int) -> Scene:
            deployment = site.deploy(Streams(seed, trial))
            values = None if self.evolves else self.sample(deployment, site, 0)

            def at(round_index: int) -> Array:
                if values is None:
                    return self.sample(deployment, site, round_index)
                return values.copy()

            over = functools.cache(lambda indices: Moments.of(map(at, indices)))

            def moments(rounds: int, every: int = 1) -> Moments:
                return over(range(0, rounds if self.evolves else 1, every))

            known = declared(self, site.nodes, moments(rounds), self.default_offset)
            power = functools.cache(lambda *trial: moments(*trial).power(known.offset))
            area = functools.partial(self.area, site, deployment)
            return Scene(
                deployment,
                known,
                lambda: map(at, itertools.count()),
                power,
                area,
                float,
                self.evolves,
            )

        return scene if site.varies else lambda trial: scene(0)
