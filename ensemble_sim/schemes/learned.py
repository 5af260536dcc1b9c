"""Weights learned from training snapshots: UCA, PCA and ICA, under the energy budget."""

import math
from abc import abstractmethod
from typing import Any, Self

import pydantic

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.errors import InputError
from ensemble_sim.learning.priors.gaussian import gaussian_prior, prior_bytes
from ensemble_sim.learning.weights.budget import EnergyBudget
from ensemble_sim.learning.weights.components import independent_rows, principal_rows
from ensemble_sim.learning.weights.tracking import tracking_weights
from ensemble_sim.learning.weights.uca import UCA
from ensemble_sim.learning.weights.uca_search import UcaOptions
from ensemble_sim.model.protocols import Briefing, Plan
from ensemble_sim.model.settings import setting
from ensemble_sim.model.training import Training
from ensemble_sim.schemes.downloaded import Downloaded

# The lengths of cycle to try, until longer ones stop lowering the error. Each costs more download.
_CYCLES = (2, 4, 8, 16, 32, 64)


class Learned(Downloaded):
    """The training snapshots give the rows their directions, and the budget gives their power."""

    water_filling: bool | None = setting(
        None, "Share power unevenly among slots; if unset, when held-out snapshots gain by it."
    )

    @abstractmethod
    def directions(self, training: Training, count: int, budget: EnergyBudget, seed: int) -> Array:
        """`count` rows of any scale, whose outputs are uncorrelated."""

    def bytes_needed(self, nodes: int, slots: int) -> float:
        # Making the rows orthogonal and sharing the power take several copies of the weights.
        return 8 * super().bytes_needed(nodes, slots)

    def learning_bytes(self, nodes: int, snapshots: int) -> float:
        return prior_bytes(nodes, snapshots)

    def check(self, briefing: Briefing) -> None:
        self._training(briefing)

    def plan(self, briefing: Briefing) -> Plan:
        training = self._training(briefing)
        count = min(briefing.slots, training.nodes)
        # Rows that are sent more than once gather the energy of all their slots.
        snr = briefing.snr * briefing.slots / count
        budget = EnergyBudget(briefing.reading_mean_square, briefing.sensor_noise_variance, snr)

        def learn() -> Plan:
            return self.download(self.sets(training, count, budget, briefing.seed), briefing.slots)

        own_keys = self.model_dump_json(exclude={"decoder"})
        return training.remember((own_keys, briefing.slots, budget.key, briefing.seed), learn)

    def variants(self, briefing: Briefing, tracked_rounds: int) -> list[dict[str, Any]]:
        if self.water_filling is None and math.isfinite(briefing.snr):
            return [{"water_filling": True}, {"water_filling": False}]
        return [{}]

    def sets(self, training: Training, count: int, budget: EnergyBudget, seed: int) -> list[Array]:
        """The weights of each round in a cycle."""
        rows = self.directions(training, count, budget, seed)
        return [budget.share(rows, gaussian_prior(training), self.water_filling is not False)]

    def _training(self, briefing: Briefing) -> Training:
        if briefing.known.training is None:
            raise InputError(
                f'"{self.kind}" learns from training snapshots, and there are none; set '
                "field.train on a field with many snapshots (spikes, hotspots, gaussian or a file)"
            )
        return briefing.known.training


class Pca(Learned):
    """The principal components, or for tracking a cycle of sets that complement each other."""

    kind: str = "pca"
    cycle: int | None = setting(
        None,
        "Weight sets used in turn; if unset, chosen on held-out snapshots when tracking.",
        ge=1,
        le=64,
    )

    @pydantic.model_validator(mode="after")
    def _check_cycle(self) -> Self:
        if self.water_filling is False and self.cycle_length > 1:
            raise ValueError("a cycle is always water-filled; set cycle = 1 or unset water_filling")
        return self

    @property
    def cycle_length(self) -> int:
        return self.cycle or 1

    def cycle_bytes(self, nodes: int, slots: int, rounds: int) -> float:
        sets = self.cycle_length - 1
        if self.cycle is None and getattr(self.decoder, "kind", None) in ("auto", "kalman"):
            # Every cycle that is tried is kept, and the best is then learned again.
            tried = [cycle for cycle in _CYCLES if cycle < 2 * rounds]
            sets = sum(tried) + max(tried, default=0)
        return 16.0 * nodes * slots * sets  # two float64 copies: as designed, and as sent

    def variants(self, briefing: Briefing, tracked_rounds: int) -> list[dict[str, Any]]:
        if self.cycle_length > 1:
            return [{}]
        if self.cycle or self.water_filling is False or tracked_rounds == 1:
            return super().variants(briefing, tracked_rounds)
        # Sets that no round of a trial would use are not worth their download.
        return [{"cycle": cycle} for cycle in (1, *_CYCLES) if cycle < 2 * tracked_rounds]

    def directions(self, training: Training, count: int, budget: EnergyBudget, seed: int) -> Array:
        return principal_rows(gaussian_prior(training), count)

    def sets(self, training: Training, count: int, budget: EnergyBudget, seed: int) -> list[Array]:
        if self.cycle_length == 1 or count >= len(gaussian_prior(training).components):
            return super().sets(training, count, budget, seed)
        channel = budget.mean_square, budget.sensor_noise_variance, budget.snr
        return list(tracking_weights(training, count, self.cycle_length, *channel))


class Ica(Learned):
    """Independent components of the leading principal subspace, by FastICA."""

    kind: str = "ica"

    def directions(self, training: Training, count: int, budget: EnergyBudget, seed: int) -> Array:
        return training.remember(
            ("ica rows", count, seed),
            lambda: independent_rows(gaussian_prior(training), count, seed),
        )


class Uca(Learned, UcaOptions):
    """Uncertain components, learned for this channel's noise and these nodes' energy costs."""

    kind: str = "uca"

    def learning_bytes(self, nodes: int, snapshots: int) -> float:
        pairs = min(snapshots, self.batch_size) ** 2
        return super().learning_bytes(nodes, snapshots) + 32.0 * pairs

    def directions(self, training: Training, count: int, budget: EnergyBudget, seed: int) -> Array:
        # The directions barely move within 3 dB, so nearby powers of a search share one fit.
        budget = budget.rounded()
        options = self.model_dump(include=set(UcaOptions.model_fields))

        def fit() -> Array:
            noise_std, node_scale = budget.noise_metric()
            return UCA(count, noise_std, seed, **options).fit(training, node_scale).weights

        return training.remember(("uca rows", *options.items(), count, budget.key, seed), fit)
