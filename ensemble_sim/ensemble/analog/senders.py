"""Which nodes send in which slots, found without holding all the weights as a matrix."""

from collections.abc import Iterator

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.operators.projection import Projection, blocks


def transmissions(weights: Projection, start: int, stop: int) -> Iterator[tuple[Array, Array]]:
    """The node and the slot, counted from `start`, of each weight of a run that is not zero.

    They come for one block of slots after another, and within a block by node and then by slot.
    """
    if weights.nonzeros is not None:
        who, when = weights.nonzeros
        if (start, stop) != (0, weights.slots):
            within = (when >= start) & (when < stop)
            who, when = who[within], when[within] - start
        yield who, when
    elif weights.sampled_nodes is not None:
        order = np.argsort(who := weights.sampled_nodes[start:stop], kind="stable")
        yield who[order], order
    else:
        for first, block in blocks(weights, start, stop):
            who, when = np.nonzero(block.T)
            yield who, when + (first - start)


def sharing_nodes(weights: Projection) -> Array:
    """A mask of the nodes that send in some slot together with another."""
    slots, sharing = weights.active_slots(), np.zeros(weights.nodes, bool)
    senders = np.count_nonzero(slots)
    if senders > 1 and slots.max() == weights.slots:  # one node meets all the others
        return slots > 0
    for who, when in transmissions(weights, 0, weights.slots):
        sharing[who[(np.bincount(when) > 1)[when]]] = True
        if np.count_nonzero(sharing) == senders:
            break
    return sharing
