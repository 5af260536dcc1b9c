"""The fields and samples that every solver is handed, and what is recorded of a solver."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

import ensemble_sim as es
from analysis.benchmarks.harness import side_by_side

Result = TypeVar("Result")

# A peer is timed at its cheapest setting that comes this near its lowest error.
NEAR_BEST = 1.03


@dataclass(frozen=True)
class Score:
    name: str
    mse: float  # the lowest that any setting reached
    solve: float  # seconds
    build: float = 0.0  # seconds to make the dictionary from the chips
    basis: str = ""

    @property
    def seconds(self) -> float:
        return self.solve + self.build

    def __str__(self) -> str:
        basis = f" ({self.basis})" if self.basis else ""
        return f"{self.name}{basis} {self.mse:.3g} in {self.seconds:.3g} s"


class Case:
    """A square field of zero mean and unit variance, seen through a quarter as many slots."""

    def __init__(self, name: str, side: int) -> None:
        self.name = f"{name} {side}×{side}"
        self.shape, nodes = (side, side), side**2
        field = _terrain(side) if name == "terrain" else _photograph(name, side)
        self.truth = ((field - field.mean()) / field.std()).ravel()
        self.chips = es.Rademacher(seed=side, nodes=nodes, slots=nodes // 4)
        self.samples = (self.chips @ self.truth).astype(np.float32)

    @cached_property
    def matrix(self) -> np.ndarray:
        """In float32, where the peers are quickest. They are not charged for making it."""
        return self.chips.chips() * np.float32(self.chips.nodes**-0.5)

    def mse(self, estimate: np.ndarray) -> float:
        return float(np.mean((estimate.ravel() - self.truth) ** 2))

    def ours(self, decoder: Any, repeats: int = 3) -> Score:
        """Our decoder through the public function, told nothing of the noise."""

        def decode() -> Any:
            return es.reconstruct(self.samples, self.chips, shape=self.shape, decoder=decoder)

        estimate = decode()
        seconds = side_by_side(decode, repeats=repeats, warm=False)[0]
        return Score(estimate.chosen, self.mse(estimate.field), seconds)


def timed(job: Callable[[], Result]) -> tuple[Result, float]:
    """A job's result and processor time; the best of three if it is short."""
    start = time.process_time()
    result = job()
    seconds = time.process_time() - start
    if seconds < 0.2:
        seconds = min(seconds, *side_by_side(job, repeats=2, warm=False))
    return result, seconds


def cheapest_near_best(errors: list[float]) -> int:
    """The index of the first error near the lowest. Later settings on a path take longer."""
    return next(i for i, error in enumerate(errors) if error <= NEAR_BEST * min(errors))


def quickest_to_settle(runs: dict[Any, list[float]]) -> tuple[float, int, Any]:
    """The lowest error of any run, and the iterations and setting at which to time the solver.

    `runs` holds each setting's error after each iteration. Of the settings that end near the best
    final error, this picks the one that first gets there and stays.
    """
    final = min(errors[-1] for errors in runs.values())

    def iterations_to_settle(errors: list[float]) -> int:
        far = (i for i, error in enumerate(errors) if abs(error / final - 1) > NEAR_BEST - 1)
        return max(far, default=-1) + 2

    settled = [
        (iterations_to_settle(errors), setting)
        for setting, errors in runs.items()
        if errors[-1] <= NEAR_BEST * final
    ]
    return min(map(min, runs.values())), *min(settled)


def _terrain(side: int) -> np.ndarray:
    scenario = {
        "slots": 1,
        "field": "terrain",
        "network": {"grid": [side, side]},
        "schemes": {"points": "points"},
    }
    return es.simulate(scenario).truth.reshape(side, side)


def _photograph(name: str, side: int) -> np.ndarray:
    from skimage import color, data, transform

    image = getattr(data, name)()
    gray = color.rgb2gray(image) if image.ndim == 3 else image.astype(float)
    return transform.resize(gray, (side, side), anti_aliasing=True)
