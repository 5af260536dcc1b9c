"""Random fields that are zero at all but a few nodes."""

from collections.abc import Iterable, Iterator

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.errors import InputError
from ensemble_sim.fields.base import Outline
from ensemble_sim.fields.moments import Moments
from ensemble_sim.fields.network import Network
from ensemble_sim.fields.placement import Site
from ensemble_sim.fields.synthetic.amplitudes import AMPLITUDE, Amplitude, RandomAmplitudes
from ensemble_sim.fields.synthetic.family import Sampler
from ensemble_sim.model.scene import Deployment
from ensemble_sim.model.settings import setting


class Spikes(RandomAmplitudes):
    """Zero but at a few nodes."""

    kind: str = "spikes"
    count: int = setting(12, "Nodes that are not zero.", gt=0)
    amplitude: Amplitude = setting(5.0, AMPLITUDE, "field")

    def outline(self, network: Network) -> Outline:
        outline = super().outline(network)
        if self.count > outline.nodes:
            raise InputError(
                f"field.count = {self.count} spikes do not fit on {outline.nodes} nodes; "
                "lower field.count or add nodes"
            )
        return outline

    def sampler(self, deployment: Deployment, site: Site) -> Sampler:
        def snapshots(random: np.random.Generator, rounds: Iterable[int]) -> Iterator[Array]:
            for _ in rounds:
                values = np.zeros(site.nodes)
                places = random.choice(site.nodes, self.count, replace=False)
                values[places] = random.uniform(*self.heights, self.count)
                yield values

        return snapshots

    def moments(self, deployment: Deployment, site: Site) -> Moments:
        mean, mean_square = (self.count / site.nodes * moment for moment in self.height_moments)
        return Moments(mean, max(mean_square - mean**2, 0.0), self._range(overlap=1))

    @property
    def learns_offsets(self) -> bool:
        # All nodes are alike, and an offset of zero keeps what they send sparse.
        return False
