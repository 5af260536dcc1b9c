"""Removing the noise from point samples of a sparse field, such as a few spikes on a level floor.

No sample of such a field predicts another, so holding samples back cannot show that it is sparse.
The samples themselves can: nearly all lie within the known noise of one level.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.model.observation import Estimate, Observation
from ensemble_sim.recovery.amp.denoisers.shrinkage import shrink
from ensemble_sim.recovery.amp.held_back import split_noise, usable_slots

# Fewer samples than this cannot show how many of them are spikes.
_FEWEST_SAMPLES = 40
# Shrinking is tried only if it expects to leave under this share of the noise. A higher share finds
# smaller gains, and decodes more fields a second time.
_NOISE_LEFT = 0.25
# Noise below this share of the largest sample is not worth removing, and would overflow float32.
_FAINTEST = 1e-10


def sparse_or(decode: Callable[[Observation], Estimate], observation: Observation) -> Estimate:
    """`decode`'s estimate, with the samples shrunk toward their median if that proves better.

    Both decode a noisier copy of the samples, and a second copy with independent noise judges them.
    """
    estimate, noise = decode(observation), observation.noise
    if not (noise.node_is_known or noise.slot_is_known):
        return estimate
    samples = usable_slots(observation, estimate.field - observation.offset)
    if samples.projections.slots < _FEWEST_SAMPLES:
        return estimate
    if np.min(samples.noise.by_slot) <= (_FAINTEST * np.abs(samples.centered).max()) ** 2:
        return estimate
    shrunk, noise_left = _shrunk(samples)
    if noise_left > _NOISE_LEFT:
        return estimate

    seen, copy = split_noise(samples)
    rival = seen.projections.forward(decode(seen).field - seen.offset)
    misses = (np.array([_shrunk(seen)[0], rival]) - copy.centered) ** 2 / copy.noise.by_slot
    lead = misses[1] - misses[0]
    if lead.mean() <= lead.std() / np.sqrt(len(lead)):
        return estimate
    # The copies judged only the sampled nodes, so the others keep their estimate.
    field, nodes = estimate.field.copy(), samples.projections.sampled_nodes
    field[nodes] = np.broadcast_to(observation.offset, len(field))[nodes] + shrunk
    return replace(estimate, field=field, chosen=f"{estimate.chosen}+pixel")


def _shrunk(samples: Observation) -> tuple[Array, float]:
    """The samples' posterior means, and the share of the noise's variance that they still hold."""
    level, deviations = np.median(samples.centered), np.sqrt(samples.noise.by_slot)
    scores = ((samples.centered - level) / deviations).astype(np.float32)
    kept, (divergence,) = shrink(scores, np.zeros(len(scores), np.int32), 1, 1.0)
    return samples.centered - (scores - kept) * deviations, divergence / len(scores)
