"""Approximate message passing in one basis, with no threshold to choose.

This is the decoder `amp`. `passing` has the iteration and its sources.
"""

from functools import partial
from typing import Literal

from ensemble_sim.core.bases.named import BasisName, check_basis, make_basis
from ensemble_sim.model.observation import Estimate, Observation
from ensemble_sim.model.protocols import Briefing, Sampling
from ensemble_sim.model.settings import setting
from ensemble_sim.recovery.amp.denoisers.blend import uncentered
from ensemble_sim.recovery.amp.denoisers.in_basis import InBasis
from ensemble_sim.recovery.amp.denoisers.sparse import Sparse
from ensemble_sim.recovery.amp.noise_estimate import estimate_sensor_noise
from ensemble_sim.recovery.amp.passing import Denoiser, MessagePassing
from ensemble_sim.recovery.amp.problem import Problem
from ensemble_sim.recovery.base import DecoderSettings
from ensemble_sim.recovery.steps import reduce_solve_lift


class Amp(DecoderSettings):
    """Shrinks each band of a basis under a prior that it learns from the samples.

    It assumes that each slot mixes many nodes. On point samples and smooth rows, `auto` does
    better.
    """

    kind: Literal["amp"] = "amp"
    basis: BasisName | None = setting(
        None, 'Where the field is compressible; if unset, "haar" on a line and "dct" on a plane.'
    )
    iterations: int = setting(100, "The most iterations.", gt=0, le=100_000)
    tolerance: float = setting(
        0.03, "Stop once iterations lower the error by less than this share.", ge=0, lt=1
    )

    def __call__(self, observation: Observation, /) -> Estimate:
        basis = self.basis or ("dct" if observation.layout.positions.shape[1] == 2 else "haar")
        return reduce_solve_lift(observation, partial(self.decode_in, basis=basis))

    def decode_in(self, observation: Observation, basis: str) -> Estimate:
        """Decode, and go on under the sensor noise that this reveals, if any was not stated."""
        problem = Problem(observation)
        if problem.is_flat:
            return Estimate(problem.field(), chosen=basis)
        denoise = _denoiser(basis, problem)
        passing = MessagePassing(problem, denoise).run(self.iterations, self.tolerance)
        if sensor_noise := estimate_sensor_noise(problem, passing.best, flat=basis == "pixel"):
            passing = MessagePassing(
                problem, denoise, start=passing.best, learned_noise=sensor_noise
            )
            passing.run(self.iterations, self.tolerance)
        return passing.result(basis)

    def check(self, briefing: Briefing, sampling: Sampling) -> None:
        if self.basis:
            check_basis(self.basis, briefing.deployment)


def _denoiser(basis: str, problem: Problem) -> Denoiser:
    if basis != "pixel":
        return InBasis(make_basis(basis, problem.layout))
    return uncentered(Sparse(), problem.uneven_offset)
