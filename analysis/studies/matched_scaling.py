"""Bajwa, Haupt, Sayeed and Nowak's scaling law for matched projections of a compressible field.

With n^(1/(2α+1)) slots at a fixed total power, the error falls as n^(−2α/(2α+1)).
"""

from matplotlib.figure import Figure

import ensemble_sim as es

SCENARIO = {
    "network": {"sensor_noise_variance": 0.5},
    "channel": {"noise_power": "0.5 mW"},
    "schemes": {"matched": {"kind": "matched", "basis": "dct", "decoder": "linear"}},
}


def study(nodes: tuple = (2**9, 2**12, 2**15, 2**18), trials: int = 40, **options: object) -> tuple:
    figure, slopes = Figure(layout="constrained"), {}
    ax = figure.subplots(subplot_kw={"xlabel": "nodes", "ylabel": "mean squared error"})
    for alpha in (0.5, 1.0):
        field = {"kind": "compressible", "alpha": alpha, "train": 0}
        sweep = {"network.nodes, slots": [[n, round(n ** (1 / (2 * alpha + 1)))] for n in nodes]}
        results = es.run(SCENARIO | {"field": field, "sweep": sweep, "trials": trials}, **options)
        slopes[alpha] = results.slopes("mse", x="nodes")["slope"].item()
        mse, law = results.summary()["mse"].to_numpy(), -2 * alpha / (2 * alpha + 1)
        (dots,) = ax.loglog(nodes, mse, "o", label=f"α = {alpha:g}: slope {slopes[alpha]:.3f}")
        line = [mse[-1] * (n / nodes[-1]) ** law for n in nodes]
        ax.loglog(nodes, line, "--", color=dots.get_color(), label=f"the law: {law:.3f}")
    ax.legend()
    return slopes, figure


if __name__ == "__main__":
    study(progress=True)[1].savefig("matched-scaling.png")
