"""Draw the diagram of a round for docs/model.md.

python -m analysis.round_diagram
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Circle, Rectangle

import ensemble_sim as es

OUT = Path(__file__).parents[1] / "docs" / "round.png"
INK, BLUE, ORANGE, GRAY = "#222222", "#0072B2", "#D55E00", "#EEEEEE"
READINGS = np.array([0.9, 0.5, -0.7])  # less their offsets
ROWS = (4.6, 3.4, 2.2)  # the height at which each node is drawn
SLOTS = 8


def label(ax: Axes, x: float, y: float, text: str, **style: object) -> None:
    ax.text(x, y, text, **{"ha": "center", "va": "center", "color": INK, **style})


def box(ax: Axes, x: float, y: float, width: float, text: str, height: float = 0.8) -> None:
    """A labeled box, whose left side is at x and whose middle is at the height y."""
    ax.add_patch(Rectangle((x, y - height / 2), width, height, facecolor=GRAY, edgecolor=INK))
    label(ax, x + width / 2, y, text)


def arrow(ax: Axes, start: tuple[float, float], end: tuple[float, float], color: str = INK) -> None:
    style = {"arrowstyle": "-|>", "color": color, "shrinkA": 0, "shrinkB": 0}
    ax.annotate("", end, start, arrowprops=style)


def signal(ax: Axes, x: float, y: float, values: np.ndarray) -> None:
    """One bar for each slot."""
    ax.bar(x + 0.2 * np.arange(SLOTS), 0.42 * values, 0.17, y, align="edge", color=BLUE)
    ax.plot([x - 0.05, x + 0.2 * SLOTS], [y, y], color=INK, linewidth=0.5)


def draw_signals(ax: Axes) -> None:
    sent = es.Rademacher(seed=3, nodes=len(ROWS), slots=SLOTS).chips() * READINGS
    for name, y, values in zip(("1", "2", "n"), ROWS, sent.T, strict=True):
        box(ax, 0.2, y, 1.7, f"node {name}\nreads $x_{name}$")
        signal(ax, 2.15, y, values)
        arrow(ax, (3.9, y), (4.85, 3.4 + (y - 3.4) / 5))
    label(ax, 1.05, 2.8, "⋮")
    label(ax, 2.95, 1.35, "sends $\\alpha\\,w_{ji}\\,(x_i - m_i)$\nin slot $j$")
    ax.add_patch(Circle((5.2, 3.4), 0.35, facecolor="white", edgecolor=INK))
    label(ax, 5.2, 3.4, "+", fontsize=16)
    label(ax, 5.2, 4.75, "noise")
    arrow(ax, (5.2, 4.5), (5.2, 3.75))
    label(ax, 5.2, 1.35, "the air adds\nthem up")
    arrow(ax, (5.55, 3.4), (6.0, 3.4))
    signal(ax, 6.1, 3.4, sent.sum(axis=1))
    label(ax, 6.9, 1.35, "$k$ noisy sums")
    arrow(ax, (7.8, 3.4), (8.5, 3.4))


def draw_fusion_center(ax: Axes) -> None:
    ax.add_patch(Rectangle((8.25, 2.2), 4.4, 2.4, fill=False, edgecolor=INK, linestyle="--"))
    label(ax, 10.45, 4.25, "fusion center")
    box(ax, 8.5, 3.4, 1.7, "receiver")
    arrow(ax, (10.2, 3.4), (10.7, 3.4))
    box(ax, 10.7, 3.4, 1.7, "decoder")
    label(ax, 9.35, 2.65, "undoes the gain", fontsize=8.5)
    arrow(ax, (11.55, 3.0), (11.55, 1.75))
    label(ax, 11.55, 1.35, "estimate of the\nfield at every node")
    ax.plot([10.45, 10.45, 1.05], [4.6, 5.55, 5.55], color=ORANGE, linewidth=1)
    arrow(ax, (1.05, 5.55), (1.05, 5.0), ORANGE)
    beacon = "beacon to all nodes: a seed, from which each derives its weights $w_{ji}$"
    label(ax, 5.75, 5.85, beacon, color=ORANGE)


def draw_timeline(ax: Axes) -> None:
    steps = {"download (once)": 2.5, "beacon": 1.5, "read": 1.1, "burst of $k$ slots": 3.9}
    x = 0.2
    for name, width in {**steps, "sleep": 2.3}.items():
        box(ax, x, 0.2, width, name, height=0.55)
        x += width
    arrow(ax, (x, 0.2), (x + 0.45, 0.2))
    label(ax, x + 0.55, 0.2, "time", ha="left")


def main() -> None:
    figure = plt.figure(figsize=(8.0, 4.0))
    ax = figure.add_axes((0, 0, 1, 1), xlim=(0, 13), ylim=(-0.3, 6.2))
    ax.set_axis_off()
    draw_signals(ax)
    draw_fusion_center(ax)
    draw_timeline(ax)
    figure.savefig(OUT, dpi=110)


if __name__ == "__main__":
    main()
