"""Rules that hold for every trained decoder, on the same draws."""

import numpy as np
import pytest

import ensemble_sim as es

FIELDS = {
    "series": {"kind": "gaussian"},
    "hot spots": {"kind": "hotspots", "width": 20},
    "spikes": {"kind": "spikes", "count": 1},
}
DECODERS = ("wiener", {"kind": "mixture", "clusters": 16}, "kalman", "auto")


@pytest.mark.parametrize("field", FIELDS.values(), ids=FIELDS)
@pytest.mark.parametrize("kind", ["rademacher", "points", "pca"])
def test_more_power_or_slots_never_hurt_and_the_offset_is_never_much_better(field, kind):
    schemes = {str(i): {"kind": kind, "decoder": one} for i, one in enumerate(DECODERS)}
    schemes["offset"] = {"kind": kind, "decoder": lambda seen: seen.offset}

    def errors(slots, decibels):
        scenario = {
            "field": {**field, "train": 150},
            "network": {"grid": [4, 4]},
            "channel": {"noise_power": 1e-3 / 10 ** (decibels / 10)},
            "power": {"total": 1e-3},
            "schemes": schemes,
        }
        results = es.run({**scenario, "slots": slots, "trials": 1, "rounds": 40}, workers=1)
        return results.trials.set_index("scheme").mse

    weak, strong, many = errors(2, -10), errors(2, 20), errors(8, 20)
    assert np.all(weak <= 1.1 * weak["offset"])
    assert np.all(strong <= 1.05 * weak)
    assert np.all(many <= 1.05 * strong)
