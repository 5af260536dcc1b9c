"""A leak may start at a random time and place, and drifts. Is it found, how soon, and where?"""

import numpy as np
from matplotlib.figure import Figure

import ensemble_sim as es


def leak(x: np.ndarray, y: np.ndarray, t: int, rng: np.random.Generator) -> np.ndarray:
    leaks, age, (east, north) = rng.random() < 0.5, t - rng.integers(6), rng.uniform(15, 65, 2)
    return (leaks and age >= 0) * np.exp(-((x - east - 2 * age) ** 2 + (y - north) ** 2) / 50)


def study(snr_db: tuple = (-60, -10, 0), changes: dict | None = None, **options: object) -> tuple:
    metrics = {"leak": lambda truth, *_: truth.any(), "score": lambda _, e, __: e.field.max()}
    scenario = {"slots": 16, "rounds": 10, "trials": 200, "network": {"nodes": 256}, "field": leak}
    scenario["metrics"] = metrics | {"miss": "peak_distance"}
    scenario["schemes"] = {"projections": "rademacher", "points": "points"}
    scenario["sweep"] = {"channel.noise_power": [1e-3 / 10 ** (db / 10) for db in snr_db]}
    results = es.run(es.load(scenario).replace(changes or {}), **options)
    figure = Figure((12, 3.6), layout="constrained")
    curve, delay, miss = figure.subplots(1, 3)
    curves = results.roc("score", "leak", above=0).groupby(["channel.noise_power", "scheme"])
    for (noise, scheme), rows in results.rounds.groupby(["channel.noise_power", "scheme"]):
        name = f"{scheme}, {10 * np.log10(1e-3 / noise):.0f} dB"
        curve.plot("false_alarm", "detection", data=curves.get_group((noise, scheme)))
        quiet, leaking = rows[rows["leak"] == 0], rows[rows["leak"] == 1]
        silent = leaking["score"] <= quiet["score"].quantile(0.99)  # 1% of quiet rounds alarm
        delay.barh(name, silent.groupby(leaking["trial"]).apply(lambda s: s.cummin().sum()).mean())
        miss.barh(name, leaking["miss"].mean())
    curve.set(xlabel="share of quiet trials that alarm", ylabel="share of leaks found")
    delay.set(xlabel="mean rounds to an alarm or the trial's end")
    miss.set(xlabel="mean distance to the leak (m)", yticks=[])
    return results.auc("score", "leak", above=0), figure


if __name__ == "__main__":
    study(progress=True)[1].savefig("drifting-leak.png")
