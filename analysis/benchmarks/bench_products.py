"""Products with chips against NumPy's dense ones, and the bases against their libraries."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pywt

import ensemble_sim as es
from analysis.benchmarks.harness import Finding, side_by_side
from ensemble_sim.core.compiled.register_lookup import usable_lanes


def measure(data: Path | None) -> Iterator[Finding]:
    yield from _products(16384, 4096, np.float32, 20 if 16 in usable_lanes() else 6.5)
    yield from _products(1024, 256, np.float32, 1)
    yield from _products(10000, 1000, np.float64, None)
    yield _generation(10000, 1000)
    yield _gram(4096, 1024)
    for name, shape in [("haar", (1024,)), ("haar", (1024, 1024)), ("db4", (256, 256))]:
        yield _wavelets(name, shape)


def _finding(name: str, ours: float, theirs: float, peer: str, wanted: float | None) -> Finding:
    note = f"{ours * 1e3:.3g} ms against {peer}'s {theirs * 1e3:.3g} ms"
    return Finding(name, theirs / ours, "×", at_least=wanted, note=note)


def _products(nodes: int, slots: int, dtype: type, wanted: float | None) -> Iterator[Finding]:
    projections = es.Rademacher(seed=1, nodes=nodes, slots=slots)
    dense = projections.chips().astype(dtype)
    dense *= nodes**-0.5
    for name, ours, theirs in [
        ("forward", projections, dense),
        ("adjoint", projections.T, dense.T),
    ]:
        vector = np.random.default_rng(0).normal(size=ours.shape[1]).astype(dtype)
        np.testing.assert_allclose(ours @ vector, theirs @ vector, atol=1e-4)
        jobs = (lambda matrix=matrix, v=vector: matrix @ v for matrix in (ours, theirs))
        label = f"{np.dtype(dtype)} {name} product, {nodes:,} nodes × {slots:,} slots"
        yield _finding(label, *side_by_side(*jobs, repeats=9), "NumPy", wanted)


def _generation(nodes: int, slots: int) -> Finding:
    def numpy_streams() -> list[np.ndarray]:
        return [
            np.random.Philox(key=[1, node]).random_raw(-(-slots // 64)) for node in range(nodes)
        ]

    times = side_by_side(lambda: es.Rademacher(1, nodes, slots).bits, numpy_streams, repeats=3)
    return _finding(f"Deriving chips, {nodes:,} nodes × {slots:,} slots", *times, "NumPy", None)


def _gram(nodes: int, slots: int) -> Finding:
    projections = es.Rademacher(seed=1, nodes=nodes, slots=slots)
    dense = projections.toarray().astype(np.float32)
    times = side_by_side(projections.gram, lambda: dense @ dense.T, repeats=3)
    return _finding(f"Gram matrix, {nodes:,} nodes × {slots:,} slots", *times, "NumPy", None)


def _wavelets(name: str, shape: tuple[int, ...]) -> Finding:
    basis = es.make_basis(name, es.Layout(np.argwhere(np.ones(shape))[:, ::-1], shape))
    field = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    transform = pywt.wavedec if len(shape) == 1 else pywt.wavedec2
    times = side_by_side(
        lambda: basis.analyze(field.ravel()), lambda: transform(field, name, "periodization")
    )
    return _finding(f"{name} transform, {' × '.join(map(str, shape))}", *times, "PyWavelets", None)
