import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

import ensemble_sim as es
from ensemble_sim.study.results.detection import detection_tables
from tests.small import small


@pytest.fixture(scope="module")
def results():
    metrics = {
        "score": lambda truth, estimate, played: estimate.field[:8].max().round(1),
        "event": lambda truth, estimate, played: truth[:8].any(),
    }
    field = {"kind": "spikes", "count": 5, "train": 0, "amplitude": 1.0}
    return es.run(small({"field": field, "metrics": metrics, "trials": 15, "rounds": 4}), workers=1)


def test_the_curve_counts_the_alarms_and_its_area_matches_scikit_learn(results):
    rows = results.rounds.query("scheme == 'chips'")
    curve = results.roc("score", "event", per="round").query("scheme == 'chips'")
    assert curve["threshold"].tolist() == [np.inf, *sorted(set(rows["score"]), reverse=True)]
    alarms = pd.DataFrame(rows[["score"]].to_numpy() >= curve["threshold"].to_numpy())
    expected = alarms.groupby(rows["event"].to_numpy()).mean()
    np.testing.assert_allclose(curve[["false_alarm", "detection"]].T, expected, 0, 1e-12)
    area = results.auc("score", "event", per="round").iloc[0]
    assert area["auc"] == pytest.approx(roc_auc_score(rows["event"], rows["score"]))
    assert area["events"] + area["non_events"] == 60

    (axes,) = results.plot("roc", score="score", label="event", per="round").axes
    np.testing.assert_allclose(axes.lines[1].get_xydata(), curve[["false_alarm", "detection"]])
    ends = f"[{area['auc_low']:.2f}, {area['auc_high']:.2f}]"
    assert axes.get_legend().get_texts()[0].get_text().endswith(ends)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"score": "scor", "label": "event"}, 'score: .*did you mean "score"'),
        ({"score": "score", "label": "event"}, 'label: "event" must be 0 or 1'),
        ({"score": "score", "label": "outage"}, "some trials as events and some as not"),
        ({"score": "score", "label": "event", "per": "node"}, "per: must be"),
        ({}, "needs score= and label="),
    ],
)
def test_a_curve_that_cannot_be_made_says_why(results, options, message):
    with pytest.raises(es.InputError, match=message):
        results.plot("roc", **options)


@pytest.mark.parametrize(
    ("separation", "trials", "rounds", "kept"),
    [
        (0.0, 20, 1, 0.0),
        (1.0, 40, 1, 0.0),
        (2.5, 40, 1, 0.0),
        (1.0, 15, 10, 0.7),
        (1.0, 15, 10, 0.0),
    ],
)
def test_the_areas_interval_covers_the_closed_form(separation, trials, rounds, kept):
    # A trial keeps the share `kept` of its noise, and with it its label, in all its rounds.
    rng, studies = np.random.default_rng(0), 400
    shape = (studies, trials, rounds)
    lasting = (studies, trials, 1)
    events = np.broadcast_to(rng.random(lasting if kept else shape) < 0.5, shape)
    noise = kept**0.5 * rng.normal(size=lasting) + (1 - kept) ** 0.5 * rng.normal(size=shape)
    study, trial, _ = (index.ravel() for index in np.indices(shape))
    scores = (noise + separation * events).ravel()
    table = pd.DataFrame(
        {"scheme": study, "trial": trial, "score": scores, "event": events.ravel()}
    )
    manifest = {"swept": {}, "cases": []}
    _, areas = detection_tables(table, table, manifest, "score", "event", "round", None)
    truth = stats.norm.cdf(separation / 2**0.5)
    assert 0.92 <= np.mean((areas["auc_low"] <= truth) & (truth <= areas["auc_high"])) <= 0.99
