import pandas as pd
import pytest

from ensemble_sim.scenario.bundled import bundled
from tests.reference.record import FIGURES, FILE, reference_trials


@pytest.mark.parametrize("name", bundled())
def test_numbers_change_only_with_the_model_version(name):
    recorded = pd.read_csv(FILE).query("scenario == @name").reset_index(drop=True)
    now = reference_trials(name)
    # An exact recovery leaves only float32 rounding, which differs between processors.
    for table in (recorded, now):
        table.loc[table["nmse"] < 1e-8, ["mse", "nmse"]] = 0.0
    assert now[FIGURES].notna().all(axis=None)
    pd.testing.assert_frame_equal(now, recorded, check_dtype=False, rtol=1e-4, atol=0)
