"""The rows of an array of antennas, in the plainer forms that the decoders know.

A few senders in a slot are told apart, and become point samples. Many are heard through beams.
"""

from dataclasses import replace

import numpy as np

from ensemble_sim.core.operators.at_antennas import AtAntennas
from ensemble_sim.core.operators.paired import in_parts
from ensemble_sim.core.operators.points import Points
from ensemble_sim.model.observation import Observation

# Separating a sender from the others amplifies its noise, and correlates it with theirs. Point
# samples decoded better with up to 1.5 senders an antenna, which amplifies it this much, and worse
# from 1.75 on.
_MOST_AMPLIFIED = 4.0
_RIDGE = 1e-12  # keeps senders that cannot be told apart from making the matrix singular


def with_antennas_decorrelated(observation: Observation) -> Observation:
    """The antennas' rows as those of uncorrelated beams. Other rows stay as they are.

    Message passing can then take chips as they are, with no matrix to factor.
    """
    rows, noise = observation.projections, observation.noise
    if not isinstance(rows, AtAntennas):
        return observation
    rows_of_beams, beams = rows.in_beams()
    by_row = np.broadcast_to(noise.by_slot, rows.slots).reshape(-1, beams.shape[1], 2)
    samples = np.ascontiguousarray(observation.centered, float).view(complex)
    variances = np.repeat(by_row.mean(axis=2) @ np.abs(beams.T) ** 2, 2)
    return replace(
        observation,
        centered=in_parts(samples.reshape(len(by_row), -1) @ beams.T),
        projections=rows_of_beams,
        channel_noise_variance=variances if noise.slot_is_known else None,
    )


def with_senders_separated(observation: Observation) -> Observation:
    """Each slot's senders by least squares (zero forcing). Other rows stay as they are."""
    rows, noise = observation.projections, observation.noise
    rows, gains = rows.before_gains or (rows, None)
    if not isinstance(rows, AtAntennas) or not (few := rows.few_senders()):
        return observation
    senders, blocks = few
    if gains is not None:
        blocks *= gains[senders][:, np.newaxis]
    lengths = np.linalg.norm(blocks, axis=1)
    heard = lengths > 0
    blocks /= np.where(heard, lengths, 1.0)[:, np.newaxis]
    transposed, identity = blocks.transpose(0, 2, 1), np.eye(senders.shape[1])
    inverses = np.linalg.inv(transposed @ blocks + _RIDGE * identity)
    amplified = np.einsum("jss->js", inverses)
    if not heard.any() or np.median(amplified[heard]) > _MOST_AMPLIFIED:
        return observation
    heard &= amplified < _RIDGE**-0.5
    unmixing, shape = inverses @ transposed, (len(senders), -1)
    samples = np.einsum("jsr,jr->js", unmixing, observation.centered.reshape(shape))
    by_row = np.broadcast_to(noise.by_slot, rows.slots).reshape(shape)
    variances = np.einsum("jsr,jr->js", unmixing**2, by_row)
    return replace(
        observation,
        centered=samples[heard],
        projections=Points(senders[heard], rows.nodes, lengths[heard]),
        channel_noise_variance=variances[heard] if noise.slot_is_known else None,
    )
