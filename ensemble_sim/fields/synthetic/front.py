"""A front: a sharp, winding edge between two levels, on a gentle background."""

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.fields.placement import Site
from ensemble_sim.fields.synthetic.fixed import FixedField
from ensemble_sim.model.scene import Deployment
from ensemble_sim.model.settings import setting


class Front(FixedField):
    """tanh(sharpness·(y − 0.5 − 0.2·sin 7x)) + 0.5·sin(3x + 2y), where x and y run from 0 to 1
    across the area. The edge may move along y."""

    kind: str = "front"
    sharpness: float = setting(80.0, "The area's height over the edge's half-width.", gt=0)
    velocity: float = setting(0.0, "How far the edge moves along y each round.", "m")

    @property
    def evolves(self) -> bool:
        return self.velocity != 0

    def sample(self, deployment: Deployment, site: Site, round_index: int) -> Array:
        x, y = (site.within(deployment) / site.extent).T
        edge = 0.5 + 0.2 * np.sin(7 * x) + self.velocity * round_index / site.extent[1]
        return np.tanh(self.sharpness * (y - edge)) + 0.5 * np.sin(3 * x + 2 * y)
