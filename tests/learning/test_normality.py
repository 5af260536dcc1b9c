import numpy as np
import pytest

from ensemble_sim.learning.priors.normality import looks_gaussian
from ensemble_sim.model.training import Training
from tests.learning.known_fields import one_spike, smooth_series

SMOOTH = smooth_series(2000, 60, correlation=0.5)
RANDOM = np.random.default_rng(1)
SIGNS, PHASES = RANDOM.choice([-1.0, 1.0], (2000, 1)), RANDOM.uniform(0, 7, (2000, 1))
FIELDS = {
    "gaussian": (290 + SMOOTH, True),
    "an empty node": (np.where(np.arange(60) == 7, np.nan, SMOOTH), True),
    "constant": (np.ones((20, 5)), True),
    "a few spikes": (sum(one_spike(2000, 144, seed) for seed in range(4)), False),
    "two regimes": (SMOOTH + 8 * SIGNS * (np.arange(60) < 3), False),
    "calm and stormy": (SMOOTH * (1.5 + SIGNS / 2), False),
    "a traveling wave": (np.sin(PHASES + np.arange(60) / 5) + SMOOTH / 10, False),
}


@pytest.mark.parametrize(("snapshots", "expected"), FIELDS.values(), ids=FIELDS)
def test_only_gaussian_fields_look_gaussian(snapshots, expected):
    assert looks_gaussian(Training.of(snapshots)) is expected
