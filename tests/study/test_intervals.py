import numpy as np
import pytest
from scipy.signal import lfilter

from ensemble_sim.study.results.intervals import mean_interval


@pytest.mark.parametrize("correlation", [0.0, 0.8])
def test_the_block_bootstrap_covers_the_mean_of_a_shared_recording(correlation):
    rng = np.random.default_rng(1)
    covered, widths = [], []
    for _ in range(300):
        series = lfilter([1], [1, -correlation], rng.normal(size=320))[100:]
        mean, width = mean_interval(series + 0.5 * rng.normal(size=(5, 220)))
        covered.append(abs(mean) <= width)
        widths.append(width)
    assert 0.9 <= np.mean(covered) <= 0.99
    exact = 1.96 * np.sqrt(((1 - correlation) ** -2 + 0.05) / 220)
    assert np.mean(widths) == pytest.approx(exact, rel=0.25)


def test_one_value_has_no_interval_and_equal_values_an_empty_one():
    assert np.isnan(mean_interval(np.array([2.0]))[1])
    assert mean_interval(np.array([0.1, np.nan, 0.1, 0.1])) == (0.1, 0.0)
