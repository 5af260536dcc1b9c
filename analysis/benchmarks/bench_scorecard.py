"""The default decoder on a few hundred varied cases, beside an earlier release.

A branch or a constant of a decoder stays only if it gains here. Tune on TUNING_SEED, by setting
SCORECARD_SEED to it, and report from the default seed, on which nothing is tuned.
"""

import functools
import os
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import gmean

import ensemble_sim as es
from analysis.benchmarks.harness import Finding, fresh_process
from analysis.benchmarks.scorecard_cases import Case, draw_cases

TUNING_SEED, REPORTING_SEED = 1, 2
# Added to every normalized error, so that two exact recoveries tie whatever their rounding.
EXACT = 1e-6

cases_of = functools.cache(draw_cases)


def measure(data: Path | None, release: Path | None = None) -> Iterator[Finding]:
    seed = int(os.environ.get("SCORECARD_SEED", REPORTING_SEED))
    cases = cases_of(seed, data)
    with fresh_process() as ours, fresh_process(release) as theirs:
        pools = [ours, theirs] if release else [ours]
        # The first runs compile the kernels and load the libraries.
        for pool in pools:
            for index in range(0, len(cases), 7):
                pool.submit(score_of, seed, data, index).result()
        scores = np.array(
            [
                [pool.submit(score_of, seed, data, index).result() for pool in pools]
                for index in range(len(cases))
            ]
        )
    yield Finding(f"{len(cases)} cases of seed {seed}: nmse", gmean(scores[:, 0, 0]))
    yield Finding("Time for a case", gmean(scores[:, 0, 1]) * 1e3, "ms")
    if release:
        yield from comparison(cases, scores[:, 0] / scores[:, 1])


def comparison(cases: list[Case], ratios: np.ndarray) -> Iterator[Finding]:
    """Geometric means of the ratios of error and of time (cases × 2), and the ten worst cases."""
    table = pd.DataFrame(ratios, columns=["error", "time"]).join(pd.DataFrame(map(vars, cases)))
    table["training"] = np.where(table["trained"], "with training", "without training")
    yield Finding("Error over the release's", gmean(table["error"]), "×", at_most=1)
    yield Finding("Time over the release's", gmean(table["time"]), "×", at_most=0.8)
    for column in ("training", "scheme", "field"):
        for name, group in table.groupby(column):
            note = f"{len(group)} cases, time {gmean(group['time']):.2f} ×"
            yield Finding(f"Error, {name}", gmean(group["error"]), "×", at_most=1.1, note=note)
    for case in table.nlargest(10, "error").itertuples():
        name = f"Case {case.Index}: {case.scheme} on {case.field} {case.training}"
        yield Finding(name, case.error, "×", note=case.description)


def score_of(seed: int, data: Path | None, index: int) -> tuple[float, float]:
    """A case's normalized error, and its processor seconds.

    Without training those are the decoder's alone. With it they are the whole trials', since
    choosing a decoder and learning weights are part of playing them.
    """
    warnings.simplefilter("ignore")  # the notes on masks and on sparse events
    case = cases_of(seed, data)[index]
    scenario = es.load(case.scenario).replace(case.changes)
    error = variance = decoding = 0.0
    start = time.process_time()
    for trial in range(case.trials):
        estimate = None
        for played in es.simulate_rounds(scenario, trial=trial):
            before = time.process_time()
            stated = case.noise_is_stated or played.observation is None
            estimate = played.reconstruct(previous=estimate) if stated else _unstated(played)
            decoding += time.process_time() - before
            error += np.mean((estimate.field - played.truth) ** 2)
            variance += played.truth.var()
    return error / variance + EXACT, time.process_time() - start if case.trained else decoding


def _unstated(played: es.Simulated) -> es.Estimate:
    """Decode as someone would who has only the samples, the rows and the nodes' places."""
    seen, layout = played.observation, played.deployment
    where: dict[str, Any] = {"positions": layout.positions}
    if layout.is_full_grid:
        where = {"shape": layout.shape}
    elif layout.shape:
        where = {
            "mask": np.isin(np.arange(np.prod(layout.shape)), layout.cells).reshape(layout.shape)
        }
    return es.reconstruct(seen.samples, seen.projections, **where)
