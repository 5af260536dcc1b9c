"""The default decoder, which picks its method from the rows and training that it is handed."""

from dataclasses import replace
from functools import partial
from typing import Literal

from ensemble_sim.core.operators.projection import Projection
from ensemble_sim.model.observation import Estimate, Observation
from ensemble_sim.model.protocols import Decoder
from ensemble_sim.recovery.amp.balancing import decode_either_way
from ensemble_sim.recovery.amp.coarse_to_fine import decode_blind
from ensemble_sim.recovery.amp.decoder import Amp
from ensemble_sim.recovery.amp.held_back import favors_smooth_fields
from ensemble_sim.recovery.amp.refinement import refine
from ensemble_sim.recovery.amp.rows import lacks_structure
from ensemble_sim.recovery.base import DecoderSettings
from ensemble_sim.recovery.cells import through_cells, through_occupied_cells
from ensemble_sim.recovery.credibility import credible
from ensemble_sim.recovery.few_slots import from_few_slots
from ensemble_sim.recovery.kriging.decoder import Kriging
from ensemble_sim.recovery.linear import shrink_bands
from ensemble_sim.recovery.sparse_samples import sparse_or

_MOST_FACTORING_WORK = 2**34  # multiplications, which take about a second


class Auto(DecoderSettings):
    """Chooses by validation snapshots where there are any, and otherwise by held-back slots."""

    kind: Literal["auto"] = "auto"

    @property
    def needs_validation(self) -> bool:
        return True

    def __call__(self, observation: Observation, /) -> Estimate:
        """A study makes the choice beforehand, so with training this serves `reconstruct`."""
        if (training := observation.training) is None:
            return untrained(observation)
        from ensemble_sim.recovery.trained.selection import best_decoder
        from ensemble_sim.recovery.trained.validation import chosen_once, validation_like

        def choose() -> Decoder:
            return best_decoder(
                training,
                observation.projections.slots,
                lambda holdout, _: validation_like(observation, holdout),
                Settled(),
            )[1]

        return Settled.on(chosen_once(observation, "decoder", choose))(observation)

    def learning_bytes(self, nodes: int, snapshots: int) -> float:
        from ensemble_sim.recovery.trained.selection import selection_learning_bytes

        return selection_learning_bytes(nodes, snapshots)

    def bytes_needed(self, nodes: int, slots: int) -> float:
        from ensemble_sim.recovery.trained.selection import selection_bytes

        return 500.0 * (nodes + slots) + 100e6 + selection_bytes(nodes, slots)


class Settled(DecoderSettings):
    """What `auto` settled on: a trained decoder, or with None the untrained one."""

    kind: Literal["auto"] = "auto"
    trained: DecoderSettings | None = None

    @classmethod
    def on(cls, decoder: Decoder) -> "Settled":
        return decoder if isinstance(decoder, cls) else cls.model_validate({"trained": decoder})

    def __call__(self, observation: Observation, /) -> Estimate:
        if self.trained is None:
            return untrained(replace(observation, training=None, memory=None))
        return replace(self.trained(observation), chosen=self.trained.kind)


def _worth_factoring(weights: Projection) -> bool:
    """Whether to decode known gains exactly, which treats the weights as any dense matrix.

    That costs time, and loses what the decoders know of cells and of basis functions.
    """
    structured = weights.shared_by_cells is not None or weights.basis_functions is not None
    return not structured and weights.slots**2 * weights.nodes <= _MOST_FACTORING_WORK


def untrained(observation: Observation) -> Estimate:
    """The best estimate that uses no training data."""
    projections = observation.projections
    if projections.before_gains is not None and not _worth_factoring(projections.before_gains[0]):
        return untrained(observation.with_gains_as_noise())
    if projections.shared_by_cells is not None:
        on_occupied = through_occupied_cells(untrained, observation)
        return on_occupied or through_cells(untrained, observation)
    return from_few_slots(observation) or credible(observation, _strongest(observation))


def _strongest(observation: Observation) -> Estimate:
    """Message passing for rows that mix the nodes at random, and else a refined estimate."""
    projections = observation.projections
    if projections.sampled_nodes is not None:
        return sparse_or(partial(refine, linear=Kriging().interpolate), observation)
    if projections.basis_functions is not None:
        return refine(observation, shrink_bands)
    if lacks_structure(projections) or (
        not projections.chip_size and favors_smooth_fields(observation)
    ):
        return refine(observation, decode_blind)
    return decode_either_way(observation, decode_blind, partial(Amp().decode_in, basis="pixel"))
