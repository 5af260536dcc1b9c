"""SPAMS' OMP, skglm's MCP and celer's Lasso, each at its best basis and weight."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from analysis.benchmarks.peers.cases import (
    NEAR_BEST,
    Case,
    Score,
    cheapest_near_best,
    timed,
)
from analysis.benchmarks.peers.transforms import BASES, Transform

# The Lasso's penalty weights, as shares of the least one that sets every coefficient to zero.
_WEIGHTS = 0.5 ** np.arange(2, 15)


@dataclass(frozen=True)
class LassoPath:
    """The best weight for ½‖y − Aθ‖² + weight·‖θ‖₁ in one basis."""

    transform: Transform
    mse: float
    weight: float
    largest_weight: float  # the least weight that sets every coefficient to zero


def lasso_paths(case: Case) -> list[LassoPath]:
    """Tunes every basis, the best first. The problem is convex, so any solver will do for that,
    and one on the packed chips is by far the quickest."""
    return sorted((_lasso_path(case, Transform(b, case.shape)) for b in BASES), key=lambda p: p.mse)


def _lasso_path(case: Case, transform: Transform) -> LassoPath:
    def descent(coefficients: np.ndarray) -> np.ndarray:
        residual = case.samples - case.chips @ transform.synthesize(coefficients)
        return transform.analyze(case.chips.T @ residual)

    step = 1 / _largest_gain(case)
    current, errors = np.zeros(len(case.truth), np.float32), []
    largest = float(np.abs(descent(current)).max())
    weights = largest * _WEIGHTS
    for weight in weights:
        ahead = current
        for count in range(200):
            moved = ahead + step * descent(ahead)
            moved = np.sign(moved) * np.maximum(np.abs(moved) - float(step * weight), 0)
            change, current = moved - current, moved
            ahead = current + count / (count + 3) * change
            if count > 8 and np.abs(change).max() < 0.3 * step * weight:
                break
        errors.append(case.mse(transform.synthesize(current)))
        if _has_leveled_off(errors):
            break
    pick = cheapest_near_best(errors)
    return LassoPath(transform, min(errors), float(weights[pick]), largest)


def _largest_gain(case: Case) -> float:
    """The squared norm of the matrix, from the upper edge of the Marchenko-Pastur law."""
    slots, nodes = case.chips.shape
    return 1.02 * (1 + (slots / nodes) ** 0.5) ** 2


def _has_leveled_off(errors: list[float]) -> bool:
    return len(errors) > 3 and errors[-1] > 0.98 * errors[-3]


class Dictionary:
    """The chips times a basis, laid out by columns, as all three dense solvers want it."""

    def __init__(self, case: Case, transform: Transform) -> None:
        self.case, self.transform = case, transform
        matrix = case.matrix
        rows, self.build = timed(lambda: transform.analyze(matrix))
        self.columns = np.asfortranarray(rows)  # this copy is not counted in the peer's time

    def mse(self, coefficients: np.ndarray) -> float:
        return self.case.mse(self.transform.synthesize(coefficients))

    def score(self, name: str, tuned_mse: float, solve: Callable[[], np.ndarray]) -> Score:
        coefficients, seconds = timed(solve)
        mse = min(tuned_mse, self.mse(coefficients))
        return Score(name, mse, seconds, self.build, self.transform.name)


def sparse_peers(case: Case, bases: int = len(BASES)) -> list[Score]:
    """OMP, MCP and Lasso. The first two try the `bases` bases that serve the Lasso best."""
    paths = lasso_paths(case)
    scores: dict[str, Score] = {}
    for path in paths[:bases]:
        dictionary = Dictionary(case, path.transform)
        with warnings.catch_warnings(action="ignore"):
            found = [_omp(dictionary), _mcp(dictionary, path)]
            if path is paths[0]:
                found.append(_lasso(dictionary, path))
        for score in found:
            scores[score.name] = min(score, scores.get(score.name, score), key=lambda s: s.mse)
    return list(scores.values())


def _lasso(dictionary: Dictionary, path: LassoPath) -> Score:
    from celer import Lasso

    samples = dictionary.case.samples
    model = Lasso(path.weight / len(samples), fit_intercept=False, tol=1e-3)
    return dictionary.score(
        "celer Lasso", path.mse, lambda: model.fit(dictionary.columns, samples).coef_
    )


def _omp(dictionary: Dictionary) -> Score:
    import spams

    lengths = np.linalg.norm(dictionary.columns, axis=0)
    atoms, samples = dictionary.columns / lengths, dictionary.case.samples[:, np.newaxis]
    options = {"eps": 1e-12, "numThreads": 1}
    most = max(len(samples) // 12, 40)
    while True:
        path = spams.omp(samples, atoms, L=most, return_reg_path=True, **options)[1]
        counts = np.unique(np.geomspace(1, most, 60).round().astype(int))
        errors = [dictionary.mse(path[:, count - 1] / lengths) for count in counts]
        if counts[np.argmin(errors)] < 0.9 * most or 2 * most > len(samples):
            break
        most *= 2
    count = int(counts[cheapest_near_best(errors)])
    return dictionary.score(
        "SPAMS OMP",
        min(errors),
        lambda: spams.omp(samples, atoms, L=count, **options).toarray()[:, 0] / lengths,
    )


def _mcp(dictionary: Dictionary, path: LassoPath) -> Score:
    """A concave penalty does best along a path of falling weights, so that path is its solve."""
    from skglm import MCPRegression

    samples, (slots, nodes) = dictionary.case.samples, dictionary.columns.shape

    def follow(concavity: float, weights: np.ndarray) -> Iterator[np.ndarray]:
        # Its gamma is in units of the columns' mean square, which is 1 / nodes.
        model = MCPRegression(gamma=concavity * nodes, fit_intercept=False, warm_start=True)
        for weight in weights:
            model.set_params(alpha=weight / slots, tol=0.05 * weight / slots)
            yield model.fit(dictionary.columns, samples).coef_

    ladder = path.largest_weight * 0.7 ** np.arange(3, 30)
    tuned = []
    for concavity in (3.0, 10.0):
        errors: list[float] = []
        for coefficients in follow(concavity, ladder):
            errors.append(dictionary.mse(coefficients))
            if errors[-1] > NEAR_BEST * min(errors) or _has_leveled_off(errors):
                break
        tuned.append((min(errors), concavity, cheapest_near_best(errors)))
    mse, concavity, last = min(tuned)
    shortcut = ladder[last::-2][:3][::-1]
    return dictionary.score("skglm MCP", mse, lambda: [*follow(concavity, shortcut)][-1])
