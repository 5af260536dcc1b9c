"""Cutting a large line or grid into tiles, so that a denoiser's memory stays bounded."""

import itertools
import math
from collections.abc import Iterator

Slices = tuple[slice, ...]

# Larger tiles have fewer seams, and no longer fit the processor's cache.
TILE_CELLS = 2**18
# Each tile is seen with this many cells around it. More hide the seams better, and repeat work.
_MARGIN = 24


def tiles(shape: tuple[int, ...]) -> Iterator[tuple[Slices, Slices, Slices]]:
    """For each tile: its cells, those with the margin, and its own cells among those."""
    longest = round(TILE_CELLS ** (1 / len(shape)))
    for parts in itertools.product(*(_parts(side, longest) for side in shape)):
        own, seen, inner = zip(*parts, strict=True)
        yield own, seen, inner


def _parts(side: int, longest: int) -> Iterator[tuple[slice, slice, slice]]:
    # Tiles start at multiples of 8, where the network's coarsest positions do on the whole grid.
    size = 8 * math.ceil(side / math.ceil(side / longest) / 8)
    for first in range(0, side, size):
        start, last = max(first - _MARGIN, 0), first + size
        yield slice(first, last), slice(start, last + _MARGIN), slice(first - start, last - start)
