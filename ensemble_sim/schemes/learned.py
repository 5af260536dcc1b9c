"""Weights learned from training snapshots: UCA, PCA and ICA, under the energy budget."""

import math
from abc import abstractmethod
from typing import Any, Self

import pydantic

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.errors import InputError
from ensemble_sim.learning.priors.gaussian import gaussian_prior
from ensemble_sim.learning.weights.budget import EnergyBudget
from ensemble_sim.learning.weights.components import independent_rows, principal_rows
from ensemble_sim.learning.weights.tracking import best_cycle_length, tracking_weights
from ensemble_sim.learning.weights.uca import UCA
from ensemble_sim.learning.weights.uca_search import UcaOptions
from ensemble_sim.model.protocols import Briefing, Plan
from ensemble_sim.model.settings import setting
from ensemble_sim.model.training import Training
from ensemble_sim.schemes.downloaded import Downloaded


class Learned(Downloaded):
    """The training snapshots give the rows their directions, and the budget gives their power."""

    water_filling: bool | None = setting(
        None, "Share power unevenly among slots; if unset, when held-out snapshots gain by it."
    )

    @abstractmethod
    def directions(self, training: Training, count: int, budget: EnergyBudget, seed: int) -> Array:
        """`count` rows of any scale, whose outputs are uncorrelated."""

    def check(self, briefing: Briefing) -> None:
        self._training(briefing)

    def plan(self, briefing: Briefing) -> Plan:
        training = self._training(briefing)
        count, budget = self._rows_and_budget(briefing)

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
        return [
            budget.share(rows, gaussian_prior(training, count), self.water_filling is not False)
        ]

    def _rows_and_budget(self, briefing: Briefing) -> tuple[int, EnergyBudget]:
        count = min(briefing.slots, self._training(briefing).nodes)
        # Rows that are sent more than once gather the energy of all their slots.
        snr = briefing.snr * briefing.slots / count
        noise = briefing.sensor_noise_variance
        return count, EnergyBudget(briefing.reading_mean_square, noise, snr)

    def _training(self, briefing: Briefing) -> Training:
        if briefing.known.training is None:
            raise InputError(
                f'"{self.kind}" learns from training snapshots, and there are none; set '
                "field.train on a field with many snapshots (spikes, hotspots, gaussian or a file)"
            )
        return briefing.known.training


class Pca(Learned):
    """The principal components, or for tracking a cycle of sets that complement each other.

    Each set of a cycle measures what the Kalman filter is least sure of in its round. That does not
    depend on the readings, so all sets are downloaded once. An unset `cycle` is doubled for as long
    as that lowers the expected error by 1%.

    Water-filling moves power to the slots that remove the most error, and may silence the others.
    That is best for a linear decoder, but a nonlinear one may need those slots. If there are more
    slots than nodes, rows are repeated and share their energy. Both hold for `ica` and `uca` too.
    """

    kind: str = "pca"
    cycle: int | None = setting(
        None,
        "Weight sets used in turn; if unset, as many as lower a Kalman filter's expected error.",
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

    def variants(self, briefing: Briefing, tracked_rounds: int) -> list[dict[str, Any]]:
        if self.cycle_length > 1:
            return [{}]
        if self.cycle or self.water_filling is False or tracked_rounds == 1:
            return super().variants(briefing, tracked_rounds)
        count, budget = self._rows_and_budget(briefing)
        length = best_cycle_length(self._training(briefing), count, budget, tracked_rounds)
        return [{"cycle": length}]

    def directions(self, training: Training, count: int, budget: EnergyBudget, seed: int) -> Array:
        return principal_rows(gaussian_prior(training, count), count)

    def sets(self, training: Training, count: int, budget: EnergyBudget, seed: int) -> list[Array]:
        if self.cycle_length == 1 or count >= len(gaussian_prior(training, count).components):
            return super().sets(training, count, budget, seed)
        return list(tracking_weights(training, count, self.cycle_length, budget))


class Ica(Learned):
    """Independent components of the leading principal subspace, by FastICA.

    Independent components have no order to pick by, so only as many principal components are
    unmixed as there are slots.
    """

    kind: str = "ica"

    def directions(self, training: Training, count: int, budget: EnergyBudget, seed: int) -> Array:
        return training.remember(
            ("ica rows", count, seed),
            lambda: independent_rows(gaussian_prior(training, count), count, seed),
        )


class Uca(Learned, UcaOptions):
    """Uncertain components, learned for this channel's noise and these nodes' energy costs.

    At a fixed power, weight on a node with large readings brings more channel noise, so the rows
    are held to an energy budget and not to unit length. They gain over `pca` only with a nonlinear
    decoder, such as `mixture` or `map`. `help(es.UCA)` gives the method.
    """

    kind: str = "uca"

    def directions(self, training: Training, count: int, budget: EnergyBudget, seed: int) -> Array:
        # The directions barely move within 3 dB, so nearby powers of a search share one fit.
        budget = budget.rounded()
        options = self.model_dump(include=set(UcaOptions.model_fields))

        def fit() -> Array:
            noise_std, node_scale = budget.noise_metric()
            return UCA(count, noise_std, seed, **options).fit(training, node_scale).weights

        return training.remember(("uca rows", *options.items(), count, budget.key, seed), fit)
