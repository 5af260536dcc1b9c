import pickle

import numpy as np
import pytest
import scipy.linalg

from ensemble_sim.core.compiled import register_lookup
from ensemble_sim.core.compiled.hadamard import hadamard
from ensemble_sim.core.errors import InputError
from ensemble_sim.core.operators.chips import Rademacher
from ensemble_sim.core.operators.walsh import Walsh


def philox_chips(seed, nodes, slots):
    slot = np.arange(slots, dtype=np.uint64)
    columns = []
    for address in range(nodes):
        stream = np.random.Philox(key=np.array([seed, address], np.uint64))
        words = stream.random_raw(slots // 64 + 1)
        columns.append(1 - 2 * (words[slot // 64] >> slot % 64 & 1).astype(int))
    return np.column_stack(columns)


@pytest.mark.parametrize("seed", [0, 1, 2**63 + 5, 2**64 - 1])
@pytest.mark.parametrize("slots", [1, 63, 64, 65, 130, 256, 600])
def test_rademacher_chips_are_numpys_philox_stream(seed, slots):
    assert np.array_equal(Rademacher(seed, 9, slots).chips(), philox_chips(seed, 9, slots))


def test_bits_are_laid_out_as_documented():
    projections = Rademacher(3, 5, 70)
    set_bits = (
        projections.bits[np.arange(128) // 64] >> np.arange(128, dtype="u8")[:, None] % 64 & 1
    )
    assert np.array_equal(set_bits[:70], philox_chips(3, 5, 70) < 0)
    assert not set_bits[70:].any()


@pytest.mark.parametrize(("nodes", "slots"), [(1, 5), (16, 16), (25, 10), (25, 100)])
def test_walsh_chips_follow_their_definition(nodes, slots):
    walsh = Walsh(11, nodes, slots)
    size = walsh.size
    assert size // 2 < nodes <= size
    signs = philox_chips(11, nodes, slots)[np.arange(slots) // size]
    assert np.array_equal(walsh.chips(), signs * scipy.linalg.hadamard(size)[walsh.rows, :nodes])
    for block in np.split(walsh.rows, range(size, slots, size)):
        assert len(set(block)) == len(block)


def test_walsh_rows_are_drawn_evenly():
    counts = np.bincount(np.concatenate([Walsh(seed, 8, 3).rows for seed in range(800)]))
    assert np.abs(counts - 300).max() < 55  # four standard deviations


@pytest.mark.parametrize("kind", [Rademacher, Walsh])
def test_more_slots_leave_the_earlier_chips_alone(kind):
    assert np.array_equal(kind(5, 40, 200).chips()[:30], kind(5, 40, 30).chips())


@pytest.mark.parametrize("power", [*range(12), 16, 17, 18])
def test_hadamard_transform(power):
    values = np.random.default_rng(power).normal(size=(2, 2**power))
    left, right = (scipy.linalg.hadamard(2**p, float) for p in (power // 2, power - power // 2))
    expected = (left @ values.reshape(2, len(left), -1) @ right).reshape(2, -1)
    assert np.allclose(hadamard(values), expected, atol=1e-9)


@pytest.mark.parametrize(("kind", "nodes", "slots"), [(Rademacher, 30011, 3001), (Walsh, 2**21, 9)])
def test_results_do_not_depend_on_the_number_of_threads(kind, nodes, slots, monkeypatch):
    values = np.random.default_rng(0).normal(size=nodes).astype(np.float32)

    def products(threads):
        monkeypatch.setenv("NUMBA_NUM_THREADS", threads)
        projections = kind(1, nodes, slots)
        samples = projections @ values
        return samples, projections.T @ samples, Rademacher(1, 4096, 701).gram()

    for one, several in zip(products("1"), products("3"), strict=True):
        assert np.array_equal(one, several)


def test_operators_with_one_seed_share_their_chips():
    first, second = Rademacher(1, 100, 100), Rademacher(1, 100, 100)
    assert first.bits is second.bits
    assert not first.bits.flags.writeable


@pytest.mark.parametrize("kind", [Rademacher, Walsh])
def test_an_operator_survives_pickling(kind):
    projections, values = kind(1, 20, 9), np.arange(20.0)
    expected = projections @ values
    assert np.array_equal(pickle.loads(pickle.dumps(projections)) @ values, expected)


@pytest.mark.parametrize("kind", [Rademacher, Walsh])
@pytest.mark.parametrize(
    ("key", "value"),
    [("seed", -1), ("seed", 2**64), ("seed", None), ("nodes", 0), ("nodes", 8.0), ("slots", True)],
)
def test_bad_arguments_are_named(kind, key, value):
    with pytest.raises(InputError, match=key):
        kind(**{"seed": 0, "nodes": 8, "slots": 4, key: value})


def test_too_many_stored_chips_are_refused():
    with pytest.raises(InputError, match="Walsh"):
        Rademacher(0, 2**24, 2**20)


@pytest.mark.parametrize("lanes", [(), *zip(register_lookup.usable_lanes())])
def test_every_float32_kernel_that_this_processor_can_run_is_right(lanes, monkeypatch):
    for module in ("operators.chips", "compiled.register_lookup"):
        monkeypatch.setattr(f"ensemble_sim.core.{module}.usable_lanes", lambda: lanes)
    projections, rng = Rademacher(2, 3001, 203), np.random.default_rng(0)
    matrix = projections.toarray()
    values, samples = (rng.normal(1, 1, size).astype(np.float32) for size in (3001, 203))
    assert np.allclose(projections.forward(values, 70, 199), matrix[70:199] @ values, atol=3e-5)
    assert np.allclose(projections.backward(samples), samples @ matrix, atol=3e-5)
