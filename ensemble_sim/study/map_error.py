"""`map_mse`: the mean squared error at reference points that cover the whole area."""

import math

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.model.scene import Scene
from ensemble_sim.model.streams import Streams
from ensemble_sim.recovery.interpolation import Interpolation


class MapError:
    """Scores one trial. It must be called once for each round in order, since a field moves on."""

    def __init__(self, scene: Scene, streams: Streams) -> None:
        self._area = scene.area(streams)
        if self._area:
            self._carry = Interpolation(scene.deployment, self._area.positions)

    def __call__(self, truth: Array, estimate: Array, mse: float) -> float:
        """All three are at the nodes. A reference point with a gap is left out."""
        if self._area is None or (at_points := self._area.truth(truth)) is None:
            self._area = None
            return mse
        errors = (self._carry(estimate) - at_points)[~np.isnan(at_points)]
        return float(errors @ errors) / len(errors) if len(errors) else math.nan
