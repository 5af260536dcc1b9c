import os

import pytest

# Tests run side by side, so each keeps to one thread. This must come before NumPy loads.
for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ.setdefault(variable, "1")

from hypothesis import settings  # noqa: E402

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=30)
settings.load_profile("seeded")


@pytest.fixture
def quick_calibration(monkeypatch):
    """Calibrate gains on few draws, for tests that do not measure the radiated power."""
    monkeypatch.setattr("ensemble_sim.study.calibration.MOST_DRAWS", 32)
    monkeypatch.setattr("ensemble_sim.study.calibration._found", {})
