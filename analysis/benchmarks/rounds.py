"""The scenario on which rounds are timed, without any decoding."""

from typing import Any

import numpy as np

import ensemble_sim as es


def timing_scenario(
    nodes: int, slots: int, scheme: str = "rademacher", changes: dict[str, Any] | None = None
) -> es.Scenario:
    """White readings of unit RMS, scattered over a square of 500 m around the fusion center.

    The field is held in memory, so that drawing it is no part of the time. `changes` are dotted
    keys, as `Scenario.replace` takes them.
    """
    random = np.random.default_rng(0)
    positions, values = random.uniform(-250, 250, (nodes, 2)), random.standard_normal(nodes)
    field = es.Field(values / np.sqrt(np.mean(values**2)), positions)
    scenario = {
        "slots": slots,
        "field": {"values": field, "offset": 0.0, "rms": 1.0},
        "network": {"sensor_noise_variance": 0.05, "fusion_center": [0.0, 0.0]},
        "channel": {"noise_power": 3e-14},
        "schemes": {scheme: {"kind": scheme, "decoder": "amp"}},
    }
    return es.load(scenario).replace(changes or {})
