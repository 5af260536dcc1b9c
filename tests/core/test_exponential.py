import numpy as np

from ensemble_sim.core.compiled.exponential import exp32


def test_matches_the_exponential_over_the_range_of_float32():
    arguments = np.linspace(-87, 88, 3001, dtype=np.float32)
    found = np.array([exp32(x) for x in arguments])
    error = np.abs(found / np.exp(arguments.astype(float)) - 1)
    assert (error <= 2e-7 * (1 + np.abs(arguments))).all()


def test_is_exact_at_zero_and_never_subnormal():
    assert exp32(np.float32(0)) == 1
    assert [exp32(np.float32(x)) for x in (-88, -1e4, -np.inf)] == [0, 0, 0]
