"""The first round of a study's first trial, kept as plain arrays for the figures."""

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.ensemble.simulation import Round
from ensemble_sim.model.observation import Estimate
from ensemble_sim.model.scene import Deployment

_KEPT_EVENTS = 2000


def example_of(deployment: Deployment, played: Round, estimate: Estimate) -> dict[str, Array]:
    events = (played.trace or [])[:_KEPT_EVENTS]
    arrays = {
        "positions": deployment.positions.astype(np.float32),
        "shape": deployment.shape,
        "cells": deployment.cells,
        "fusion_center": deployment.fusion_center,
        "truth": played.truth,
        "estimate": estimate.field,
        "std": estimate.std,
        "node_energy": played.node_energy.astype(np.float32),
        "parents": played.parents,
        "event_names": [event.name for event in events],
        "event_times": [event.time for event in events],
        "event_durations": [event.duration for event in events],
    }
    return {name: np.asarray(value) for name, value in arrays.items() if value is not None}
