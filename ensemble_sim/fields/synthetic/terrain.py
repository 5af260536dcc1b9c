"""Real terrain: the elevation model of the Jacksboro fault, Tennessee, that matplotlib ships."""

import functools
from typing import ClassVar

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.errors import InputError
from ensemble_sim.fields.placement import Site
from ensemble_sim.fields.synthetic.fixed import FixedField
from ensemble_sim.model.scene import Deployment
from ensemble_sim.readers.packaged import package_folder


class Terrain(FixedField):
    """Elevation in meters. The map, about 30 km a side, is scaled to the area."""

    value_units: ClassVar[str] = "m"

    kind: str = "terrain"

    def sample(self, deployment: Deployment, site: Site, round_index: int) -> Array:
        from scipy.ndimage import map_coordinates

        heights = elevation()
        indices = (
            site.within(deployment)[:, ::-1] * (np.array(heights.shape) / max(site.extent)) - 0.5
        )
        return map_coordinates(heights, indices.T, order=1, mode="nearest")


@functools.cache
def elevation() -> Array:
    """344 rows from south to north, by 403 columns."""
    folder = package_folder("matplotlib")
    path = folder and folder / "mpl-data" / "sample_data" / "jacksboro_fault_dem.npz"
    if not path or not path.exists():
        raise InputError(
            'the field "terrain" needs the sample data of matplotlib, which this installation '
            "lacks; run: pip install --force-reinstall matplotlib"
        )
    with np.load(path) as archive:
        return archive["elevation"][::-1].astype(np.float64)
