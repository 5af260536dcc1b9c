"""The limits at each sweep point of a scenario."""

import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ensemble_sim.core.arrays import Array
from ensemble_sim.model.scene import Deployment
from ensemble_sim.radio.propagation import uplink_path_loss
from ensemble_sim.scenario.files import Source, load
from ensemble_sim.study.cases import Case, cases_of
from ensemble_sim.study.limits.formulas import LIMITS, limits_of
from ensemble_sim.study.limits.scope import objections
from ensemble_sim.study.limits.spectrum import (
    FieldSpectrum,
    deployment_of,
    is_placed_anew,
    spectrum_of,
)
from ensemble_sim.study.storage.manifest import manifest_of

# Where each trial places its nodes anew, a limit is the mean over the trials' placements. The rest
# are left out once its standard error is under 1%. Two placements could agree so well by chance.
_PRECISION, _FEWEST_PLACEMENTS = 0.01, 3


class CaseLimits(NamedTuple):
    """The limits that hold for one scheme at one sweep point, and why the others do not."""

    values: dict[str, float]
    objections: dict[str, str]
    is_exact: bool


def limits(scenario: Source) -> pd.DataFrame:
    """Find the errors that no analog scheme can go below, at each sweep point. No trial is run.

    They bound the expected `mse` of a scheme that reads once a round and decodes each round alone.

    Parameters
    ----------
    scenario : str, path, dict or Scenario
        Anything that `load` takes.

    Returns
    -------
    pandas.DataFrame
        A row for each sweep point, with the swept keys and these columns.

        - `cooperative` holds even if nodes share their readings or get feedback.
        - `distributed` holds if each node knows only its own reading.
        - `linear` is the error of the best weights with the best linear decoder. It is the only
          one for a field that is not "gaussian", and then comes from the training snapshots. A
          recording's later snapshots may be calmer than those, and so have less error.
        - `approximate` is true in that case, above 4,096 nodes, and where each trial places its
          nodes anew. A limit is then the mean over the trials' placements.
        - `note` says why a limit is empty, or which schemes it does not hold for.

        Where schemes set their own slots or quadrature, a limit is the lowest of theirs.

    Examples
    --------
    >>> import ensemble_sim as es
    >>> scenario = {
    ...     "slots": 16,
    ...     "field": "gaussian",
    ...     "network": {"nodes": 256, "sensor_noise_variance": 0.01},
    ...     "channel": {"noise_power": "-15 dBm"},
    ...     "schemes": {"a": "matched"},
    ... }
    >>> es.limits(scenario)[["cooperative", "distributed", "linear"]].round(3).values.tolist()
    [[0.061, 0.078, 0.183]]
    """
    scenario = load(scenario)
    cases, rows = cases_of(scenario), []
    found = zip(manifest_of(scenario, cases)["cases"], limits_by_case(cases), strict=True)
    for point, pairs in itertools.groupby(found, lambda pair: pair[0]["point"]):
        described, each = zip(*pairs, strict=True)
        row: dict[str, Any] = {"point": point, **described[0]["values"]}
        row |= {size: max(case[size] for case in described) for size in ("nodes", "slots")}
        for name in LIMITS:
            row[name] = np.fmin.reduce([one.values.get(name, math.nan) for one in each])
        row["approximate"] = not all(one.is_exact for one in each)
        rows.append(row | {"note": explained([one.objections for one in each])})
    return pd.DataFrame(rows)


def explained(objections: list[dict[str, str]]) -> str:
    """Each reason once, with the limits that it rules out."""
    limits_by_reason: dict[str, set[str]] = {}
    for name, reason in (item for each in objections for item in each.items()):
        limits_by_reason.setdefault(reason, set()).add(name)
    return "; ".join(
        f"no {' or '.join(sorted(names)) + ' ' if len(names) < len(LIMITS) else ''}limit is known "
        f"where {reason}"
        for reason, names in limits_by_reason.items()
    )


def limits_by_case(cases: list[Case]) -> Iterator[CaseLimits]:
    spectra: dict[tuple[str, int], FieldSpectrum] = {}

    def spectrum(case: Case, trial: int) -> FieldSpectrum:
        if (key := (case.stage_key, trial)) not in spectra:
            spectra[key] = spectrum_of(case, trial)
        return spectra[key]

    for case in cases:
        deployment = deployment_of(case, 0)
        reasons = objections(case, deployment)
        if len(reasons) < len(LIMITS) and case.slots > (most := spectrum(case, 0).most_slots):
            reason = f"so many nodes, in this layout and field, have over {most} slots"
            reasons = dict.fromkeys(LIMITS, reason)
        if len(reasons) == len(LIMITS):
            yield CaseLimits({}, reasons, True)
            continue
        placements = case.scenario.trials if is_placed_anew(case) else 1
        found = np.empty((0, len(LIMITS)))
        while len(found) < placements and not _is_precise(found):
            eigenvalues = spectrum(case, len(found)).eigenvalues
            found = np.vstack([found, _limits_for(case, deployment, eigenvalues)])
        means = zip(LIMITS, found.mean(axis=0).tolist(), strict=True)
        values = {name: value for name, value in means if name not in reasons}
        yield CaseLimits(values, reasons, spectrum(case, 0).is_exact)


def _is_precise(found: Array) -> bool:
    """Whether further placements would hardly move the mean. `found` is placements × limits."""
    if len(found) < _FEWEST_PLACEMENTS:
        return False
    errors = found.std(axis=0, ddof=1) / math.sqrt(len(found))
    return bool((errors <= _PRECISION * found.mean(axis=0)).all())


def _limits_for(case: Case, deployment: Deployment, eigenvalues: Array) -> list[float]:
    scenario, nodes = case.scenario, deployment.nodes
    channel = scenario.schemes[case.scheme].own_channel(scenario.channel)
    noise_at_nodes = channel.noise_power * np.max(uplink_path_loss(channel, deployment))
    snr = scenario.power.total_watts(nodes) / noise_at_nodes if noise_at_nodes else math.inf
    # A receiver that keeps both parts of a slot has twice the rows, each with half the power.
    parts = 2 if channel.quadrature or channel.sync == "none" else 1
    noise = np.max(deployment.each("noise_variance", scenario.network.sensor_noise_variance))
    return list(
        limits_of(eigenvalues, nodes, float(noise), parts * case.slots, snr / parts).values()
    )
