"""Draw the figures of docs/gallery.md: a small one for each bundled scenario.

python analysis/gallery.py [NAME ...] [--results DIR] [--no-run] [--workers N] [--trials N]
"""

import argparse
import io
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
from matplotlib.figure import Figure
from PIL import Image

import ensemble_sim as es

GALLERY = Path(__file__).parents[1] / "docs" / "gallery"
MOST_BYTES = 40_000
SIZE = (4.8, 3.3)  # inches

# The arguments of `results.plot` for each scenario.
FIGURES: dict[str, dict[str, Any]] = {
    "terrain": {"kind": "fields", "show": ["truth", "estimate"], "figsize": (7.2, 1.9)},
    "blocks": {"kind": "fields", "show": ["truth", "estimate"]},
    "spikes": {"kind": "fields", "show": ["truth", "estimate"], "figsize": (7.2, 2.1)},
    "error-vs-slots": {"kind": "error"},
    "error-vs-snr": {"kind": "error"},
    "phase-transition": {"kind": "success"},
    "power-vs-density": {"kind": "required", "y": "total", "figsize": (4.8, 4.4)},
    "paper-power-law": {"kind": "error"},
    "fading": {"kind": "error"},
    "phase-error": {"kind": "error"},
    "power-control": {"kind": "metrics"},
    "antennas": {"kind": "error", "x": "channel.antennas", "y": "nmse", "figsize": (7.2, 5.0)},
    "analog-vs-digital": {"kind": "energy", "figsize": (7.2, 3.3)},
    "lifetime": {"kind": "error", "x": "scheme", "y": "lifetime", "figsize": (7.2, 2.6)},
    "tracking": {"kind": "error", "x": "energy_per_round"},
    "design": {"kind": "designs"},
    "learned-projections": {"kind": "error"},
    "sea-temperature": {"kind": "time", "where": {"slots": 4}},
}


def small_png(figure: Figure) -> bytes:
    """The figure as a PNG, with as many colors as fit the size limit."""
    figure.savefig(full := io.BytesIO(), format="png", dpi=110)
    image = Image.open(full).convert("RGB")
    for colors in (256, 128, 64, 32):
        reduced = image.quantize(colors, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE)
        reduced.save(png := io.BytesIO(), format="png", optimize=True)
        if png.tell() < MOST_BYTES:
            return png.getvalue()
    raise ValueError(f"the figure takes {png.tell():,} bytes even in {colors} colors")


def results_of(name: str, options: argparse.Namespace) -> es.Results:
    folder = options.results and options.results / name
    if options.no_run:
        return es.open_results(folder)
    scenario = es.load(name)
    if options.trials:
        scenario = scenario.replace({"trials": min(options.trials, scenario.trials)})
    return es.run(scenario, out=folder, workers=options.workers, figures=False, progress=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="NAME", help="scenarios; all if none is named")
    parser.add_argument(
        "--results",
        type=Path,
        metavar="DIR",
        help="keep each scenario's results in DIR/NAME, and compute only what is missing there",
    )
    parser.add_argument("--no-run", action="store_true", help="draw what --results holds, as it is")
    parser.add_argument("--workers", type=int, metavar="N", help="local processes")
    parser.add_argument("--trials", type=int, metavar="N", help="at most this many, for a check")
    parser.add_argument("--out", type=Path, metavar="DIR", default=GALLERY, help="for the figures")
    options = parser.parse_args()
    if options.no_run and not options.results:
        parser.error("--no-run needs --results")
    if unknown := set(options.names) - set(FIGURES):
        parser.error(f"there is no figure for {', '.join(sorted(unknown))}")
    options.out.mkdir(parents=True, exist_ok=True)
    for name in options.names or FIGURES:
        results = results_of(name, options)
        if len(results.failures):
            raise SystemExit(f"{name}: {results.failures['error'].iloc[0]}")
        figure = results.plot(**{"figsize": SIZE} | FIGURES[name])
        size = (options.out / f"{name}.png").write_bytes(small_png(figure))
        plt.close(figure)
        print(f"{name}: {size / 1000:.0f} kB", flush=True)


if __name__ == "__main__":
    main()
