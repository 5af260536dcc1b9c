"""Detection curves: how well a score tells rounds or trials with an event from those without.

The area under the curve is the chance that an event scores above a non-event, with ties counted
as half. Its variance is that of DeLong, DeLong and Clarke-Pearson (Biometrics, 1988), summed over
each trial's rounds as in Obuchowski (Biometrics, 1997), since those are not independent.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.errors import InputError
from ensemble_sim.model.catalog import suggest
from ensemble_sim.study.results.intervals import (
    NORMAL_QUANTILE,
    UNKNOWN,
    Interval,
    mean_interval,
    wilson,
)
from ensemble_sim.study.results.reading import case_labels, keys_apart_from
from ensemble_sim.study.results.summary import with_ends
from ensemble_sim.study.storage.manifest import Manifest


@dataclass(frozen=True)
class _Scored:
    """The rows of one curve. `draws` numbers the trial of each and, on a recording, its round."""

    scores: Array
    events: Array
    draws: tuple[Array, ...]


def detection_tables(
    trials: pd.DataFrame,
    rounds: pd.DataFrame,
    manifest: Manifest,
    score: str,
    label: str,
    per: str,
    above: float | None,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The curves, with a row for each threshold, and their areas, with a row for each curve."""
    if per not in ("trial", "round"):
        raise InputError(f'per: must be "trial" or "round", not {per!r}')
    table = rounds if per == "round" and len(rounds) else trials
    curves, areas = [], []
    for names, scored in _groups(table, manifest, score, label, above):
        counts = {"events": scored.events.sum(), "non_events": (~scored.events).sum()}
        if all(counts.values()):
            curves.append(pd.DataFrame(names | _curve(scored.scores, scored.events)))
        areas.append(names | counts | with_ends("auc", area_interval(scored)))
    if not curves:
        raise InputError(
            f'label: a curve needs "{label}" to mark some {per}s as events and some as not'
        )
    return pd.concat(curves, ignore_index=True), pd.DataFrame(areas)


def _groups(
    table: pd.DataFrame, manifest: Manifest, score: str, label: str, above: float | None
) -> Iterator[tuple[dict[str, Any], _Scored]]:
    """A curve for each scheme and sweep point. A swept key as the label joins its points."""
    numeric = [name for name in table if pd.api.types.is_numeric_dtype(table[name])]
    for option, name in (("score", score), ("label", label)):
        if name not in numeric:
            raise InputError(f'{option}: no column "{name}" has numbers; {suggest(name, numeric)}')
    table = table.dropna(subset=[score, label])
    if above is None and not table[label].isin([0, 1]).all():
        raise InputError(
            f'label: "{label}" must be 0 or 1. Give above= to count greater values as events, or '
            'for a label that changes within a trial set per="round" or over_rounds = "max"'
        )
    keys = list(manifest["swept"])
    if label in keys:
        keys = keys_apart_from(case_labels(manifest), keys, [label])
    on_recording = "round" in table and any(c["shares_snapshots"] for c in manifest["cases"])
    for values, rows in table.groupby(["scheme", *keys], sort=False):
        draws = ("trial", "round") if on_recording else ("trial",)
        scored = _Scored(
            rows[score].to_numpy(float),
            rows[label].to_numpy(float) > (above or 0.0),
            tuple(np.unique(rows[name], return_inverse=True)[1] for name in draws),
        )
        yield dict(zip(["scheme", *keys], values, strict=True)), scored


def _curve(scores: Array, events: Array) -> dict[str, Array]:
    """An alarm is raised by a score at or above the threshold. The first row raises none."""
    from sklearn.metrics import roc_curve

    # It is given the scores' ranks, since it refuses an infinite score.
    levels, ranks = np.unique(scores, return_inverse=True)
    false_alarm, detection, _ = roc_curve(events, ranks, drop_intermediate=False)
    thresholds = np.append(math.inf, levels[::-1])
    return {"threshold": thresholds, "false_alarm": false_alarm, "detection": detection}


def _share_below(values: Array, others: Array) -> Array:
    """For each value, the share of `others` that are below it, with ties counted as half."""
    ordered = np.sort(others)
    ranks = np.searchsorted(ordered, values, "left") + np.searchsorted(ordered, values, "right")
    return ranks / (2 * len(others))


def area_interval(scored: _Scored) -> Interval:
    """The area under the curve, with Wilson's interval for a share that is as well known."""
    events = scored.events
    with_event, without = scored.scores[events], scored.scores[~events]
    if not len(with_event) or not len(without):
        return UNKNOWN
    wins, losses = _share_below(with_event, without), 1 - _share_below(without, with_event)
    area = float(wins.mean())
    shares = np.zeros(len(events))
    shares[events], shares[~events] = (wins - area) / len(wins), (losses - area) / len(losses)
    by_draw = np.zeros([index.max() + 1 for index in scored.draws])
    np.add.at(by_draw, scored.draws, shares)
    _, low, high = mean_interval(by_draw * by_draw.size)
    if math.isnan(low):
        return UNKNOWN._replace(mean=area)
    # Scores that hardly overlap understate their variance, so it is at least Hanley and McNeil's
    # (Radiology, 1982), made symmetric in the two groups. Where they do not overlap at all, nothing
    # shows whether a trial's rounds are independent, and each trial counts once.
    m, n = len(with_event), len(without)
    if area in (0.0, 1.0):
        m, n = (len(np.unique(scored.draws[0][side])) for side in (events, ~events))
    overlap = (1 - area) / (2 - area) + area / (1 + area)
    count = m * n / (1 + ((m + n) / 2 - 1) * overlap)
    if high > low and 0 < area < 1:
        count = min(count, area * (1 - area) * (2 * NORMAL_QUANTILE / (high - low)) ** 2)
    return Interval(area, *map(float, wilson(np.asarray(area), np.asarray(count))))
