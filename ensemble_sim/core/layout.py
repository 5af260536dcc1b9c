"""Where the nodes lie in space, which is what bases and decoders need to know of a network."""

from dataclasses import dataclass

import numpy as np

from ensemble_sim.core.arrays import Array

# Larger networks are refused. At this size, one float64 for each node takes half a gigabyte, and a
# trial holds dozens of such arrays. So it is about the most that a large workstation can run.
MAX_NODES = 2**26


@dataclass(frozen=True, eq=False)
class Layout:
    """The positions of the nodes: on a line, a grid, a masked grid, or scattered.

    Parameters
    ----------
    positions : ndarray of shape (nodes, dimensions)
        Each node's coordinates, x first. In a simulation they are in meters.
    shape : tuple of int, optional
        The grid's (rows, columns), or (nodes,) for an evenly spaced line. The nodes of a grid are
        in row-major order. Leave it out for scattered nodes.
    cells : ndarray of int, of shape (nodes,), optional
        For a masked grid, on which only some cells hold a node: each node's flat index into
        `shape`, in ascending order.

    Examples
    --------
    >>> import numpy as np
    >>> import ensemble_sim as es
    >>> scattered = es.Layout(np.random.default_rng(0).random((100, 2)))
    >>> scattered.nodes, scattered.is_full_grid
    (100, False)

    A grid of 2 × 2 cells, whose last cell holds no node:

    >>> positions = np.array([[0.0, 0.0], [1.0, 0.0], [0.0, 1.0]])
    >>> es.Layout(positions, shape=(2, 2), cells=np.array([0, 1, 2])).is_full_grid
    False
    """

    positions: Array
    shape: tuple[int, ...] | None = None
    cells: Array | None = None

    @property
    def nodes(self) -> int:
        """The number of nodes."""
        return len(self.positions)

    @property
    def is_full_grid(self) -> bool:
        """Whether the nodes fill every cell of a grid or of an evenly spaced line."""
        return self.shape is not None and self.cells is None


def grid_positions(shape: tuple[int, ...], spacing: float = 1.0) -> Array:
    """The cell centers as cells × dimensions, in row-major order. x runs along the last axis."""
    return (np.indices(shape)[::-1].reshape(len(shape), -1).T + 0.5) * spacing
