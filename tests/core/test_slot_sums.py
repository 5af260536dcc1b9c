import numpy as np
from scipy import stats

from ensemble_sim.ensemble.analog.slot_sums import fill_normals
from tests.ensemble.oracle import slot_normal, threefry


def normals(key, slot, count):
    out = np.empty(count, np.float32)
    fill_normals(np.uint64(key), slot, out[: count // 2], out[count // 2 :])
    return out


def test_reference_generator_gives_the_published_answer():
    assert threefry(0, 0, 0, rounds=20) == (0x6B200159, 0x99BA4EFE)


def test_normals_equal_box_muller_in_double_precision():
    key = 0xDEADBEEF12345678
    exact = [slot_normal(key, node, 2000, 77) for node in range(2000)]
    np.testing.assert_allclose(normals(key, 77, 2000), exact, atol=3e-6)


def test_normals_are_gaussian_and_independent_across_slots_and_nodes():
    draws = np.array([normals(5, slot, 1000) for slot in range(200)], np.float64)
    assert stats.kstest(draws.ravel(), "norm").pvalue > 0.01
    for shift in ((1, 0), (0, 1), (0, 500)):
        assert abs(np.mean(draws * np.roll(draws, shift, (0, 1)))) < 4 * (2 / draws.size) ** 0.5
