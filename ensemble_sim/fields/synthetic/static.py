"""Fields that are one fixed function of position, the same in every round."""

import itertools
from abc import abstractmethod
from collections.abc import Callable
from typing import ClassVar

from ensemble_sim.core.arrays import Array
from ensemble_sim.fields.base import FieldSettings, Outline
from ensemble_sim.fields.network import Network
from ensemble_sim.fields.placement import Site
from ensemble_sim.fields.side_information import summarized
from ensemble_sim.model.scene import Deployment, FieldPower, Scene
from ensemble_sim.model.streams import Streams


class StaticField(FieldSettings):
    """A grid gives every trial the same scene; a random layout is redrawn for each."""

    default_offset: ClassVar[float | None] = None  # None is the mean over the nodes
    value_units: ClassVar[str] = ""

    @abstractmethod
    def sample(self, deployment: Deployment, site: Site) -> Array:
        """The field at each node."""

    def site(self, network: Network) -> Site:
        return Site.area(network)

    def outline(self, network: Network) -> Outline:
        nodes = self.site(network).nodes
        return Outline(nodes, 80.0 * nodes, self.value_units)

    def stage(self, network: Network, seed: int) -> Callable[[int], Scene]:
        site = self.site(network)

        def scene(trial: int) -> Scene:
            deployment = site.deploy(Streams(seed, trial))
            values = self.sample(deployment, site)
            known = summarized(self, values, self.default_offset)
            power = FieldPower.of([values], known.offset)
            return Scene(
                deployment,
                known,
                lambda: (values.copy() for _ in itertools.count()),
                lambda _: power,
            )

        if site.varies:
            return scene
        shared = scene(0)
        return lambda trial: shared
