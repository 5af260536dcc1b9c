"""A map of values at the nodes."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from numpy.polynomial.polynomial import polygrid2d, polyvander2d

from ensemble_sim.core.arrays import Array, extents
from ensemble_sim.core.layout import Layout

# A map wider than this many meters is labeled in kilometers.
_KILOMETERS_FROM = 5000.0
# The nodes to which a grid's cell corners are fitted. More would check the fit in more places, and
# take longer.
_FITTED_NODES = 500
# The least height over width of a map. A thinner strip is stretched, which distorts it but keeps it
# legible.
_THINNEST = 0.15


def map_scale(layout: Layout) -> tuple[float, str]:
    """The unit of the map's axes, as its length in meters and its name."""
    return (1000.0, "km") if extents(layout.positions).max() > _KILOMETERS_FROM else (1.0, "m")


def is_line(layout: Layout) -> bool:
    return layout.positions.shape[1] == 1


def paint(axes: Axes, layout: Layout, values: Array, **colors: Any) -> Any:
    """Draw `values` (nodes,) as a map, and return the artist for a color bar.

    A grid becomes an image, a grid bent by a map projection becomes a mesh, and any other layout
    becomes dots. `colors` are matplotlib's arguments, such as `cmap` and `norm`.
    """
    places = layout.positions / map_scale(layout)[0]
    axes.set_aspect("equal" if map_aspect(layout) > _THINNEST else "auto")
    axes.grid(False)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(3))
    if layout.shape and len(layout.shape) == 2 and min(layout.shape) > 1:
        cells = np.arange(layout.nodes) if layout.cells is None else layout.cells
        image = np.full(layout.shape, np.nan)
        image.flat[cells] = values
        if corners := _cell_corners(places, cells, layout.shape):
            x, y = corners
            bend = max(np.ptp(x, axis=0).max() / np.ptp(x), np.ptp(y, axis=1).max() / np.ptp(y))
            if bend > 1e-4:
                return axes.pcolormesh(x, y, image, rasterized=True, **colors)
            extent = (x[0, 0], x[0, -1], y[0, 0], y[-1, 0])
            axes.set(xlim=sorted(extent[:2]), ylim=sorted(extent[2:]))
            return axes.imshow(
                image,
                aspect=axes.get_aspect(),
                origin="lower",
                extent=extent,
                interpolation="none",
                **colors,
            )
    axes.set_facecolor("0.9")  # so that a pale dot shows, and so does the map's edge
    # The dots cover about a third of the panel, whatever its size. Their area is in points².
    panel = (min(axes.bbox.size) * 72 / axes.figure.dpi) ** 2
    size = float(np.clip(0.3 * panel / layout.nodes, 0.5, 45))
    return axes.scatter(
        places[:, 0], places[:, 1], size, values, linewidths=0, rasterized=True, **colors
    )


def _cell_corners(places: Array, cells: Array, shape: tuple[int, ...]) -> list[Array] | None:
    """The x and the y of every cell corner, each (rows + 1) × (columns + 1).

    Masked cells have no position, so a cubic in row and column is fitted to the nodes. Returns None
    if the nodes do not determine it, or if it misses one by more than a cell.
    """
    sample = np.random.default_rng(0).permutation(len(cells))[:_FITTED_NODES]
    rows, columns = np.unravel_index(cells[sample], shape)
    degrees = [min(3, len(np.unique(index)) - 1) for index in (rows, columns)]
    terms = polyvander2d((rows + 0.5) / shape[0], (columns + 0.5) / shape[1], degrees)
    fit, _, rank, _ = np.linalg.lstsq(terms, places[sample])
    cell = extents(places).max() / max(shape)
    if min(degrees) < 1 or rank < len(fit) or np.abs(terms @ fit - places[sample]).max() > cell:
        return None
    along_rows, along_columns = (np.linspace(0, 1, side + 1) for side in shape)
    return [
        polygrid2d(along_rows, along_columns, each.reshape(degrees[0] + 1, -1)) for each in fit.T
    ]


def map_aspect(layout: Layout) -> float:
    """The height of a map over its width."""
    width, height = extents(layout.positions)[:2].tolist()
    return float(np.clip(height / width if width else 1.0, _THINNEST, 1.5))


def label_map(axes: Axes, layout: Layout) -> None:
    unit = map_scale(layout)[1]
    axes.set(xlabel=f"x ({unit})", ylabel=f"y ({unit})")
