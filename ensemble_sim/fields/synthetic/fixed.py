"""Fields with nothing random in them: a function of position, and perhaps of the round."""

import functools
import itertools
from abc import abstractmethod
from collections.abc import Callable
from typing import ClassVar

from ensemble_sim.core.arrays import Array
from ensemble_sim.fields.base import FieldSettings, Outline
from ensemble_sim.fields.moments import Moments
from ensemble_sim.fields.network import Network
from ensemble_sim.fields.placement import Site
from ensemble_sim.fields.side_information import declared
from ensemble_sim.model.scene import Deployment, Scene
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


class FixedField(ComputedField):
    """Trials that have the same nodes see the same snapshots."""

    value_units: ClassVar[str] = ""

    @abstractmethod
    def sample(self, deployment: Deployment, site: Site, round_index: int) -> Array:
        """The field at each node."""

    def outline(self, network: Network) -> Outline:
        site = self.site(network)
        return Outline(site.nodes, 120.0 * site.nodes, self.value_units, notes=site.notes)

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

            over = functools.cache(lambda count: Moments.of(map(at, range(count))))

            def moments(rounds: int) -> Moments:
                return over(rounds if self.evolves else 1)

            known = declared(self, site.nodes, moments(rounds), self.default_offset)
            power = functools.cache(lambda rounds: moments(rounds).power(known.offset))
            return Scene(deployment, known, lambda: map(at, itertools.count()), power)

        return scene if site.varies else lambda trial: scene(0)
