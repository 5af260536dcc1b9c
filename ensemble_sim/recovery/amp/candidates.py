"""Each prior's estimate from any rows, for one choice of the slots that it may see."""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.model.observation import Observation
from ensemble_sim.recovery.amp.priors import priors_for
from ensemble_sim.recovery.amp.problem import Problem
from ensemble_sim.recovery.amp.resolution import coarsened
from ensemble_sim.recovery.amp.splitting import Splitting
from ensemble_sim.recovery.sampled_nodes import with_distinct_rows
from ensemble_sim.recovery.slot_noise import squared_lengths
from ensemble_sim.recovery.steps import Reduced, Solve

# Dense lines and grids are decoded on this many cells a slot. Neither 6 nor 24 gains on the
# scorecard.
_CELLS_A_SLOT = 12
# A denoiser's noise level starts at this multiple of the mean squared miss on held-back slots, and
# falls by _DECAY a step. It ends at that miss times _LAST_LEVEL times the slots a node. A decay of
# 0.7 saves a quarter of the time on the scorecard, and costs 1.4% of error. Halving or doubling
# either level gains nothing.
_FIRST_LEVEL, _DECAY, _LAST_LEVEL = 2.0, 0.8, 0.5
_MOST_STEPS = 80  # in which the level falls by eight orders of magnitude
_LEAST_LEVEL = 1e-10  # of the field's variance; float32 resolves no less


class Candidates:
    """The priors that suit an observation's layout, each plugged into `Splitting`, and any rivals.

    All fields here are changes from the offset, at the nodes. `first` is the first estimate.
    """

    def __init__(self, observation: Observation, first: Array, rivals: Sequence[Solve]) -> None:
        self._observation, self._rivals = observation, rivals
        slots = observation.projections.slots
        self._grid = coarsened(observation, _CELLS_A_SLOT * slots) or Reduced(observation)
        self._cells = self._grid.observation
        self._share = min(slots / self._cells.layout.nodes, 1.0)
        self._scale = float(first.std())
        self._priors, self._setting = priors_for(
            Problem(self._cells, self._scale), divergences=False
        )
        self.names = [prior.name for prior in self._priors] + [""] * len(rivals)
        self._levels: dict[str, list[float]] = {}

    def estimates(self, chosen: Array, held: Array, start: Array) -> Array:
        """The fields of the candidates in the mask `chosen`, from the slots that are not `held`.

        A prior's first run must hold slots back: its misses on those set the noise levels, which
        its later runs repeat.
        """
        cells = self._cells
        seen = with_distinct_rows(cells.subset(~held) if held.any() else cells)
        problem = Problem(seen, self._scale)
        begin = cells.offset + self._grid.from_nodes(start)
        fields = []
        for prior in compress(self._priors, chosen):
            run = Splitting(problem, prior.make(self._setting), begin)
            if prior.name in self._levels:
                for level in self._levels[prior.name]:
                    run.step(level)
            else:
                self._levels[prior.name] = self._anneal(run, cells.subset(held))
            fields.append(self._grid.to_nodes(run.field() - cells.offset))
        for index, solve in enumerate(self._rivals, len(self._priors)):
            if chosen[index]:
                estimate = solve(self._observation.subset(~held))
                self.names[index] = estimate.chosen
                fields.append(estimate.field - self._observation.offset)
        return np.array(fields)

    def _anneal(self, run: Splitting, held: Observation) -> list[float]:
        """Lower the noise level until it suits the error that the held-back slots still show."""
        lengths = squared_lengths(held.projections)

        def mean_square_miss() -> float:
            misses = held.centered - held.projections.forward(run.field() - held.offset)
            return float(np.mean(misses**2 / lengths))

        least, last_level = _LEAST_LEVEL * self._scale**2, _LAST_LEVEL * self._share
        miss = mean_square_miss()
        levels = [max(_FIRST_LEVEL * miss, least)]
        while True:
            run.step(levels[-1])
            level = levels[-1] * _DECAY
            if level < last_level * miss:
                miss = min(mean_square_miss(), miss)
            if level < max(last_level * miss, least) or len(levels) == _MOST_STEPS:
                return levels
            levels.append(level)
