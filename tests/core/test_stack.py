import numpy as np
import pytest

import ensemble_sim as es

LINE = es.Layout(np.arange(24.0)[:, None])


def parts():
    return [
        es.BasisRows(es.make_basis("haar", LINE), 5),
        es.Rademacher(1, 24, 7),
        es.Points([3, 3, 20], 24),
        np.random.default_rng(0).normal(size=(2, 24)),
    ]


@pytest.mark.parametrize(("start", "stop"), [(0, None), (3, 13), (5, 12), (6, 6), (16, 99)])
def test_a_stack_agrees_with_its_matrix(start, stop):
    scales, rng = [2, 1, -0.5, 3], np.random.default_rng(1)
    stack = es.Stack(parts(), scales)
    matrix = np.vstack(
        [scale * (part @ np.eye(24)) for part, scale in zip(parts(), scales, strict=True)]
    )
    values, samples, run = rng.normal(size=24), rng.normal(size=17), matrix[start:stop]
    subset = stack.subset(samples > 0).subset([1, 0, 4])
    kept = matrix[samples > 0][[1, 0, 4]]
    for ours, expected in [
        (stack.toarray(start, stop), run),
        (stack.forward(values, start, stop), run @ values),
        (stack.T @ samples, samples @ matrix),
        (stack.column_energy(start, stop), (run**2).sum(axis=0)),
        (stack.active_slots(start, stop), (np.abs(run) > 1e-14).sum(axis=0)),
        (stack.column_peak(), (matrix**2).max(axis=0)),
        (stack.row_variance(np.ones(24)), (matrix**2).sum(axis=1)),
        (subset @ values, kept @ values),
        (subset.T @ samples[:3], samples[:3] @ kept),
        (subset.row_variance(np.ones(24)), (kept**2).sum(axis=1)),
    ]:
        np.testing.assert_allclose(ours, expected, atol=1e-10)
    assert stack.forward(values.astype(np.float32)).dtype == np.float32


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: es.Stack([]), "same nodes"),
        (lambda: es.Stack([es.Walsh(0, 8, 2), es.Walsh(0, 9, 2)]), r"\[8, 9\]"),
        (lambda: es.Stack([np.ones(8)]), "slots × nodes"),
        (lambda: es.Stack(parts(), [1, 2]), "scales must be 4"),
        (lambda: es.BasisRows(es.make_basis("dct", LINE), [24]), "from 0 to 23"),
        (lambda: es.BasisRows(es.make_basis("dct", LINE), 0), "above 0"),
        (lambda: es.BasisRows(es.make_basis("dct", LINE), 3, [1, np.nan, 1]), "scales"),
    ],
)
def test_bad_rows_are_explained(make, reason):
    with pytest.raises(es.InputError, match=reason):
        make()
