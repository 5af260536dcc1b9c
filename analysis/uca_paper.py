"""Redraw the experiments of Weiss, Chang and Freeman's "Learning compressed sensing".

    python -m analysis.uca_paper [cross] [one-sparse] [patches-8] [patches-4] [patches-15]

Each writes a figure and prints its numbers. The photographs need scikit-image.
"""

import argparse
import functools
from collections.abc import Callable, Sequence
from pathlib import Path

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

import ensemble_sim as es
from analysis.uca_signals import cross, one_sparse, patches, principal, random_orthonormal

METHODS = ("UCA", "PCA", "Random")
MARKERS = "os^"
STYLE = ["tableau-colorblind10", {"font.size": 9, "axes.titlesize": 9, "savefig.dpi": 150}]
# Random projections are averaged over this many matrices, and each score over this many noisy
# draws. More of either smooth the curves, and take longer.
RANDOM_MATRICES = 5
DRAWS = 5000
# The paper does not give its pixels' scale. These suit gray levels from 0 to 1.
PATCH_NOISE_STDS = (0.01, 0.05)


def learn(signals: np.ndarray, count: int, noise_std: float) -> np.ndarray:
    """UCA's weights at a fixed kernel width. Left to choose the width, it may return PCA's."""
    return es.UCA(count, noise_std, kernel_width=2 * noise_std).fit(signals).weights


def draw_cross() -> Figure:
    signals, noise_std = cross(), 0.05
    figure = Figure((8.4, 4.0), layout="constrained")
    grid = figure.subplots(2, 2, sharex=True, height_ratios=(3, 1))
    rivals = {"UCA": learn(signals, 1, noise_std), "PCA": principal(signals, 1)}
    colors = np.where(signals[:, 1] == 0, "gray", "black")
    for (name, weights), (plane, line), color in zip(
        rivals.items(), grid.T, ("C0", "C1"), strict=True
    ):
        correct = es.correct_decoding_probability(weights, signals, noise_std)
        print(f"  {name}: {correct:.3f} decoded correctly")
        plane.axline((0, 0), tuple(weights[0]), color=color, zorder=0)
        plane.scatter(*signals.T, c=colors)
        plane.set(title=f"{name}: {correct:.0%} decoded correctly", xlabel="x₁", ylabel="x₂")
        plane.set(aspect="equal", ylim=(-1.8, 1.8))
        line.scatter(signals @ weights[0], signals[:, 1] != 0, c=colors, marker="|", s=150)
        line.set(xlabel="projection", ylim=(-0.7, 1.7))
        line.set_yticks((0, 1), ("long arm", "short arm"))
    return figure


def draw_set(
    signals: np.ndarray,
    counts: Sequence[int],
    noise_stds: Sequence[float],
    pca: np.ndarray,
    colors: np.ndarray,
) -> Figure:
    """Above, the signals seen through two projections. Below, correct decodings for each level of
    noise, and the variance captured at the last."""
    nodes = signals.shape[1]
    figure = Figure((9.9, 6.2), layout="constrained")
    scatters, curves = figure.subplots(2, 3)

    @functools.cache
    def matrices(name: str, count: int, noise_std: float) -> list[np.ndarray]:
        if name == "Random":
            return [random_orthonormal(count, nodes, seed) for seed in range(RANDOM_MATRICES)]
        return [pca[:count] if name == "PCA" else learn(signals, count, noise_std)]

    def plot(
        axes: Axes, title: str, noise_std: float, score: Callable[[np.ndarray], float]
    ) -> None:
        print(f"  {title}, at {list(counts)} projections")
        for index, name in enumerate(METHODS):
            scores = [np.mean([score(w) for w in matrices(name, p, noise_std)]) for p in counts]
            print(f"    {name:7}", *(f"{value:.3f}" for value in scores))
            axes.plot(
                counts, scores, MARKERS[index] + ("--" if name == "PCA" else "-"), markersize=4
            )
        axes.set(title=title, xlabel="projections", xticks=counts, ylim=(0, 1.02))

    centered = signals - signals.mean(axis=0)
    views = [centered @ matrices(name, 2, noise_stds[-1])[0].T for name in METHODS]
    limit = 1.05 * np.abs(views).max()
    for axes, name, view in zip(scatters, METHODS, views, strict=True):
        axes.scatter(*view.T, c=colors, s=3, linewidths=0, rasterized=True)
        axes.set(title=name, xlim=(-limit, limit), ylim=(-limit, limit), aspect="equal")
        axes.set(xlabel="first projection", ylabel="second projection")
    for axes, noise_std in zip(curves, noise_stds, strict=False):
        correct = functools.partial(
            es.correct_decoding_probability, signals=signals, noise_std=noise_std, draws=DRAWS
        )
        plot(axes, f"Decoded correctly, σ² = {noise_std**2:.2g}", noise_std, correct)
    total = np.square(centered).sum()
    plot(
        curves[2],
        "Share of the variance captured",
        noise_stds[-1],
        lambda weights: np.square(centered @ weights.T).sum() / total,
    )
    figure.legend(curves[0].lines, METHODS, loc="outside lower center", ncols=3, frameon=False)
    return figure


def draw_one_sparse() -> Figure:
    signals = one_sparse()
    by_pixel = np.array([f"C{pixel}" for pixel in np.abs(signals).argmax(axis=1)])
    # Every direction has the same variance; as in the paper, PCA takes the pixels.
    return draw_set(signals, (1, 2, 3, 4, 6, 8, 12), (0.05**0.5, 0.5**0.5), np.eye(16), by_pixel)


def draw_patches(count: int, side: int) -> Figure:
    signals, counts = patches(count, side), (1, 2, 4, 8, 12 if side == 4 else 16)
    figure = draw_set(signals, counts, PATCH_NOISE_STDS, principal(signals, 16), np.array(["gray"]))
    figure.suptitle(f"{count:,} patches of {side}×{side}")
    return figure


EXPERIMENTS: dict[str, Callable[[], Figure]] = {
    "cross": draw_cross,
    "one-sparse": draw_one_sparse,
    "patches-8": functools.partial(draw_patches, 7200, 8),
    "patches-4": functools.partial(draw_patches, 1000, 4),
    "patches-15": functools.partial(draw_patches, 10_000, 15),
}


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m analysis.uca_paper", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(EXPERIMENTS)}; all by default")
    parser.add_argument("--out", type=Path, default=Path("results/uca-paper"))
    options = parser.parse_args(arguments)
    if unknown := set(options.names) - set(EXPERIMENTS):
        parser.error(f"no experiment named {', '.join(sorted(unknown))}")
    options.out.mkdir(parents=True, exist_ok=True)
    for name in options.names or EXPERIMENTS:
        print(path := options.out / f"{name}.png")
        with matplotlib.style.context(STYLE):
            EXPERIMENTS[name]().savefig(path)


if __name__ == "__main__":
    main()
