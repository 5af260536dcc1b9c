"""Each prior's estimate from any rows, for one choice of the slots that it may see."""

from dataclasses import replace

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.model.observation import Observation
from ensemble_sim.recovery.amp.priors import families
from ensemble_sim.recovery.amp.problem import Problem
from ensemble_sim.recovery.amp.resolution import Coarse, coarsened
from ensemble_sim.recovery.amp.splitting import Splitting

# Dense lines and grids are decoded on this many cells a slot. More place an edge better, and are
# slower.
_CELLS_A_SLOT_ON_A_LINE, _CELLS_A_SLOT = 8, 16
# A denoiser's noise level starts at this multiple of the mean squared miss on held-back slots, and
# falls by _DECAY a step. It ends at that miss times _LAST_LEVEL times the slots a node. A higher
# start and a slower fall sharpen edges better, in more steps. A lower end keeps more noise.
_FIRST_LEVEL, _DECAY, _LAST_LEVEL = 2.0, 0.8, 0.5
_MOST_STEPS = 80
_LEAST_LEVEL = 1e-10  # of the field's variance; float32 resolves no less


class Candidates:
    """The priors that suit an observation's layout, each plugged into `Splitting`.

    All fields here are changes from the offset, at the nodes. `first` is the linear estimate.
    `names` lists the priors. `strongest` marks those that describe the most kinds of field, and
    `flat` those that take the field to be exactly level in most places.
    """

    def __init__(self, observation: Observation, first: Array) -> None:
        slots = observation.projections.slots
        is_line = observation.layout.positions.shape[1] == 1
        cells = slots * (_CELLS_A_SLOT_ON_A_LINE if is_line else _CELLS_A_SLOT)
        self._grid = coarsened(observation, cells) or Coarse(observation)
        self._cells = self._grid.observation
        # On cells, the sensors' noise counts as noise of the slots.
        self._sensor_noise = self._cells.noise.by_slot - observation.noise.by_slot
        self._share = min(slots / self._cells.layout.nodes, 1.0)
        self._scale = float(first.std())
        found = families(Problem(self._cells, self._scale), divergences=False)
        priors = [(name, each) for each in found for name in each.quick | each.costly]
        self._makers = {name: (each.quick | each.costly)[name] for name, each in priors}
        self.names = [name for name, _ in priors]
        self.flat = np.array([each.flat for _, each in priors])
        costly = np.array([name in each.costly for name, each in priors]) & ~self.flat
        self.strongest: Array = costly if costly.any() else ~self.flat
        self._levels: dict[str, list[float]] = {}

    def estimates(self, names: list[str], seen: Observation, held: Array, start: Array) -> Array:
        """The named priors' fields (names × nodes), from the slots of `seen` that are not `held`.

        `seen` has the rows of the whole observation. A prior's first run must hold slots back: its
        misses on those set the noise levels, which its later runs repeat.
        """
        noise = seen.noise.by_slot + self._sensor_noise
        cells = replace(self._cells, centered=seen.centered, channel_noise_variance=noise)
        problem = Problem(cells.subset(~held) if held.any() else cells, self._scale)
        begin = cells.offset + self._grid.to_cells(start)
        fields = np.empty((len(names), len(start)))
        for index, name in enumerate(names):
            run = Splitting(problem, self._makers[name](), begin)
            if name in self._levels:
                for level in self._levels[name]:
                    run.step(level)
            else:
                self._levels[name] = self._anneal(run, cells.subset(held))
            fields[index] = self._grid.to_nodes(run.field() - cells.offset)
        return fields

    def _anneal(self, run: Splitting, held: Observation) -> list[float]:
        """Lower the noise level until it suits the error that the held-back slots still show."""
        lengths = held.projections.row_variance(np.ones(held.layout.nodes))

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
