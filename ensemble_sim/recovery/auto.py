"""The default decoder, which picks its method from the rows and training that it is handed."""

from dataclasses import replace
from typing import Literal

from ensemble_sim.model.observation import Estimate, Observation
from ensemble_sim.model.protocols import Decoder
from ensemble_sim.model.settings import setting
from ensemble_sim.recovery.base import DecoderSettings
from ensemble_sim.recovery.untrained import untrained


class Auto(DecoderSettings):
    """Chooses by validation snapshots where there are any, and otherwise by held-back slots.

    Without training, rows that mix the nodes at random get message passing, whose priors are
    blended by Stein's unbiased estimate of their error. Other rows get a first estimate: `kriging`
    for point samples, `band shrinkage` for cosines or wavelets, and else a `power law`. Each prior
    then refines that, and they are mixed as best predicts the held-back slots. `chosen` names
    whatever holds a tenth of the mix. It is `constant` for a level field or one lost in noise,
    `linear` if the iteration ran away, and `tracked` for a round that draws on earlier ones.

    With training, the last fifth of the snapshots, at most 400, is held out, and the scheme is
    played on 16 to 64 of them. A rival replaces `kalman` if it halves the error. It replaces
    `wiener` if it lowers the error by 3% (`mixture`) or 10% (the untrained decoder). The winner
    then learns from all snapshots. Training goes unused if snapshots × nodes is above 2²⁵, or slots
    × nodes × (slots + rank) above 2³⁴. Name a trained decoder to use it anyway.
    """

    kind: Literal["auto"] = "auto"
    track: bool | None = setting(
        None,
        "Whether a round's estimate draws on the rounds before. If unset it does, except on a "
        "field that never changes or is drawn anew in each round.",
    )

    @property
    def needs_validation(self) -> bool:
        return True

    @property
    def smooths(self) -> bool:
        return self.track is not False

    def __call__(self, observation: Observation, /) -> Estimate:
        """A study makes the choice beforehand, so with training this serves `reconstruct`."""
        if (training := observation.training) is None:
            return Settled(track=self.track)(observation)
        from ensemble_sim.recovery.trained.selection import best_decoder
        from ensemble_sim.recovery.trained.validation import chosen_once, validation_like

        def choose() -> Decoder:
            return best_decoder(
                training,
                observation.projections.slots,
                lambda holdout, _: validation_like(observation, holdout),
                Settled(track=False),
            )[1]

        return Settled.on(chosen_once(observation, "decoder", choose))(observation)


class Settled(DecoderSettings):
    """What `auto` settled on: a trained decoder, or with None the untrained one."""

    kind: Literal["auto"] = "auto"
    trained: DecoderSettings | None = None
    track: bool | None = None

    @classmethod
    def on(cls, decoder: Decoder) -> "Settled":
        return decoder if isinstance(decoder, cls) else cls.model_validate({"trained": decoder})

    def __call__(self, observation: Observation, /) -> Estimate:
        if self.trained is not None:
            return replace(self.trained(observation), chosen=self.trained.kind)
        if observation.is_series if self.track is None else self.track:
            from ensemble_sim.recovery.tracking.follow import follow

            return follow(observation)
        return untrained(replace(observation, training=None, memory=None))
