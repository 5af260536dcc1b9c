"""A scenario's own metrics, from the table that states them to every place that uses a column."""

import tomllib
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import ensemble_sim as es
from ensemble_sim.study.results import report
from tests.small import TOML, small

EVERY_NODE = {"schemes.chips": None, "slots": 64, "trials": 20}


def miss(truth, estimate, played):
    return abs(truth.max() - estimate.field.max())


def squared(truth, estimate, played):
    return np.mean((truth - estimate.field) ** 2)


def run(changes, **options):
    return es.run(small(changes), **{"workers": 1, "figures": False, **options})


def test_a_metric_gets_the_round_that_simulate_gives():
    def spread(truth, estimate, played):
        return played.received.std() * played.deployment.nodes + played.reconstruct().field[0]

    changes = {"metrics.miss": miss, "metrics.Spread": spread}
    row = run(changes).trials.query("scheme == 'chips' and trial == 2").iloc[0]
    one = es.simulate(small(changes), "chips", trial=2)
    assert row["miss"] == pytest.approx(miss(one.truth, one.reconstruct(), one))
    assert row["Spread"] == pytest.approx(spread(one.truth, one.reconstruct(), one))


def test_a_metric_that_works_in_place_changes_no_other_number():
    def careless(truth, estimate, played):
        truth -= 5
        estimate.field[:] = 0
        return 0.5

    table = run({"rounds": 2, "metrics": [careless, squared]}).trials
    np.testing.assert_allclose(table["squared"], table["mse"])
    assert table["mse"].tolist() == run({"rounds": 2}).trials["mse"].tolist()


def test_built_in_metrics_by_name_in_a_file(tmp_path):
    values = np.array([[1.0, 4.0, np.nan, 4.0, 0.0]])
    guess = np.array([2.0, 1.0, 9.0, 3.0, 5.0])
    text = 'metrics = ["mse_of_mean", "max_error", "peak_distance"]\n' + TOML
    text = text.replace('kind = "blocks"', 'kind = "blocks"\noffset = 0.0')
    changes = {"field": es.Field(values, [0, 10, 20, 30, 45]), "network.nodes": None, "slots": 2}
    scenario = es.load(tomllib.loads(text)).replace(changes)
    changes = {"field.offset": 0.0, "schemes.points.decoder": lambda seen: guess}
    row = es.run(scenario.replace(changes), workers=1).trials.iloc[-1]
    assert row[["mse_of_mean", "max_error", "peak_distance"]].tolist() == [0.25, 5, 15]

    es.run(tomllib.loads(text), out=tmp_path, workers=1)
    assert es.run(tmp_path / "scenario.toml", out=tmp_path, figures=False).computed == 0
    assert (tmp_path / "metrics.png").exists()
    compared = pd.read_csv(tmp_path / "comparisons.csv")["metric"]
    assert compared.tolist() == ["mse", "mse_of_mean", "max_error", "peak_distance"]


@pytest.mark.parametrize(
    ("how", "expected"),
    [("mean", 2), ("sum", 4), ("max", 3), ("min", 1), ("last", 1), (np.nanargmin, 2)],
)
def test_a_metric_states_how_its_rounds_combine(how, expected):
    def count(truth, estimate, played):
        return [3, np.nan, 1][int(played.field_time) - first]

    first = int(es.simulate(small(), "chips").field_time)
    results = run({"rounds": 3, "metrics.count": {"function": count, "over_rounds": how}})
    assert results.trials["count"].tolist() == [expected] * 8
    np.testing.assert_array_equal(results.rounds["count"][:3], [3, np.nan, 1])


@pytest.mark.parametrize("recorded", [False, True])
def test_a_copy_of_the_mse_is_treated_as_the_mse_everywhere(recorded):
    copy = {"function": squared, "unit": "field²", "bounds": [0, np.inf]}
    scenario = small({"metrics.copy": copy, "sweep.slots": [48, 64], "rounds": 6})
    if recorded:
        values = np.random.default_rng(0).normal(size=(6, 64))
        scenario = scenario.replace({"field": es.Field(values, np.arange(64.0), units="K")})
        scenario = scenario.replace({"field.train": 0})
    target = 0.5 if recorded else 1.5
    own, usual = (
        es.run(scenario.replace({"goal": aim, "search": aim}), workers=1)
        for aim in ({"metric": "copy", "target": target}, {"target": target})
    )
    assert "found" in set(own.required["status"])
    for end in ("", "_low", "_high"):
        np.testing.assert_allclose(own.summary()[f"copy{end}"], own.summary()[f"mse{end}"])
        np.testing.assert_allclose(own.required[f"total{end}"], usual.required[f"total{end}"])
        np.testing.assert_allclose(own.search[f"copy{end}"], usual.search[f"mse{end}"])
    for table in (es.Results.compare, es.Results.slopes):
        copied, original = (table(own, name).select_dtypes("number") for name in ("copy", "mse"))
        pd.testing.assert_frame_equal(copied, original)
    pd.testing.assert_frame_equal(*(r.trials[["met_goal", "lifetime"]] for r in (own, usual)))
    label = "copy (K²)" if recorded else "copy"
    for kind in ("error", "time"):
        assert own.plot(kind, y="copy").axes[0].get_ylabel() == label


def test_the_error_of_the_mean_is_refused_where_the_offset_gives_it_away():
    changes = {"field.kind": "terrain", "metrics.level": "mse_of_mean", "trials": 1}
    with pytest.raises(es.InputError, match=r"metrics\.level: .*set field\.offset"):
        run(changes)
    assert run({**changes, "field.offset": 0.0}).trials["level"].gt(0).all()


def test_a_yes_or_no_is_a_share_and_its_difference_is_never_certain():
    results = run({"trials": 20, "metrics.found": lambda truth, estimate, played: True})
    wilson = stats.binomtest(20, 20).proportion_ci(method="wilson")
    assert results.summary()["found_low"][0] == pytest.approx(wilson.low)
    pair = results.compare("found").iloc[0]
    assert pair["difference"] == 0
    assert pair["difference_high"] == pytest.approx(1.96 * 2**0.5 / 22, rel=1e-3)
    headings = list(next(report.sections(results)).cells)
    assert "found" in headings


def test_a_search_and_a_goal_can_aim_at_a_metric_that_should_be_high():
    def quality(truth, estimate, played):
        return 1 - squared(truth, estimate, played)

    aim = {"metric": "quality", "target": 0.99}
    stated = {"function": quality, "better": "higher"}
    own = run({**EVERY_NODE, "metrics.quality": stated, "search": aim, "goal": aim})
    usual = run({**EVERY_NODE, "search.target_mse": 0.01, "goal.mse": 0.01})
    assert own.required["total"][0] == pytest.approx(usual.required["total"][0], rel=1e-6, abs=0)
    assert own.required["floor"][0] == pytest.approx(1)
    assert (own.search["quality_low"] < own.search["quality"]).all()
    assert own.trials["met_goal"].tolist() == usual.trials["met_goal"].tolist()


@pytest.mark.parametrize(("metric", "target"), [("snr_db", 20.0), ("met_goal", 0.5)])
def test_a_search_can_aim_at_a_built_in_column(metric, target):
    scenario = small({**EVERY_NODE, "goal.mse": 0.05, "search.target_mse": 1.0})
    scenario = scenario.replace({"search.metric": metric, "search.target": target})
    found = es.run(scenario, workers=1).required.iloc[0]
    around = {"search": None, "sweep.power.total": found["budget"] * np.array([0.9, 1.1])}
    below, above = es.run(scenario.replace(around), workers=1).summary()[metric]
    assert below < target <= above
    assert found["budget_low"] < found["budget"] < found["budget_high"]


def test_a_search_says_so_if_its_metric_never_has_a_value():
    results = run({**EVERY_NODE, "trials": 2, "search": {"metric": "hops", "target": 1}})
    assert 'no trial has a "hops"' in results.required["status"][0]


def test_workers_give_the_same_numbers_and_a_run_resumes(tmp_path):
    changes = {"metrics": {"miss": lambda truth, estimate, played: estimate.field.max()}}
    with ProcessPoolExecutor(1) as pool:
        stored = run(changes, out=tmp_path, executor=pool)
    pd.testing.assert_frame_equal(stored.trials, run(changes).trials)
    relabeled = run({**changes, "metrics.miss.unit": "m", "trials": 5}, out=tmp_path)
    assert relabeled.computed == 2
    assert es.open_results(tmp_path).plot("metrics").axes[0].get_ylabel() == "miss (m)"
    with pytest.raises(es.InputError, match=r"metrics\.miss\.function was"):
        run({"metrics.miss": miss, "trials": 5}, out=tmp_path)


def test_a_metric_that_changed_out_of_sight_is_not_resumed(tmp_path):
    (scale := tmp_path / "scale.txt").write_text("1")
    changes = {"metrics.scaled": lambda truth, estimate, played: float(scale.read_text())}
    run(changes, out=tmp_path / "out")
    scale.write_text("2")
    with pytest.raises(es.InputError, match="had scaled 1 and now gives 2"):
        run(changes, out=tmp_path / "out")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"metrics.worst": "max_eror"}, r'metrics\.worst: .*did you mean "max_error"'),
        ({"metrics.worst": 3}, r"metrics\.worst: must be a function"),
        ({"metrics.worst": {"unit": "m"}}, r"metrics\.worst: needs a function"),
        ({"metrics.a": lambda truth, estimate: 0}, r"metrics\.a: .*three arguments"),
        ({"metrics.a": miss, "metrics.a.over_rounds": "means"}, r"metrics\.a\.over_rounds: "),
        ({"metrics.a": miss, "metrics.a.bounds": [1, 0]}, r"metrics\.a\.bounds: "),
        ({"metrics.a": miss, "metrics.a.units": "m"}, r'metrics\.a\.units: .*"unit"'),
        ({"metrics.mse": miss}, r"metrics\.mse: .*already a column"),
        ({"metrics.power": miss}, r"metrics\.power: .*taken for a key"),
        ({"metrics.a": miss, "metrics.a_low": miss}, r"metrics\.a_low: .*interval"),
        ({"metrics": [lambda a, b, c: 0]}, "metrics: each entry of a list needs a name"),
        (
            {"search": {"metric": "mis", "target": 1}, "metrics.miss": miss},
            r'search\.metric: .*"miss"',
        ),
        ({"search": {"metric": "nmse", "target_mse": 1}}, "search: target_mse is for the mse"),
        ({"search": {"target": 1, "target_mse": 1}}, "search: .*keep one"),
        ({"search": {"vary": "slots"}}, "search: target_mse is required"),
        ({"goal": {"metric": "met_goal", "target": 1}}, r"goal\.metric: "),
    ],
)
def test_a_faulty_metric_is_refused_by_its_key(changes, message):
    with pytest.raises(es.InputError, match=message):
        run(changes)


@pytest.mark.parametrize(
    ("metric", "message"),
    [
        (lambda truth, estimate, played: truth, "must return one real number.* not 64 values"),
        (lambda truth, estimate, played: None, "must return one real number.* not NoneType"),
        (lambda truth, estimate, played: truth - estimate, "raised TypeError"),
        ({"function": lambda *_: -1, "bounds": [0, 1]}, "gave -1, outside its bounds"),
    ],
)
def test_a_metric_that_fails_fails_its_trial_by_name(metric, message):
    assert run({"metrics.mine": metric}).trials["error"].str.match(f"metrics.mine: {message}").all()


def test_a_decoders_detail_may_not_take_a_metrics_name():
    def decoder(seen):
        return es.Estimate(seen.offset, details={"miss": 0})

    failures = run({"metrics.miss": miss, "schemes.points.decoder": decoder}).failures
    assert failures["error"].str.contains("clashes with metrics.miss").tolist() == [True] * 4


def test_a_flat_truth_has_no_peak_and_meets_no_goal():
    changes = {"field": {"kind": "hotspots", "onset": 8, "train": 0}, "power.total": 1e-20}
    changes |= {"metrics": ["peak_distance"], "goal": {"metric": "peak_distance", "target": 15}}
    results = run(changes | {"rounds": 10})
    assert (results.rounds["peak_distance"].isna() == (results.rounds["round"] < 8)).all()
    assert results.trials["met_goal"].mean() < 0.5
    assert run(changes | {"rounds": 8}).trials[["peak_distance", "met_goal"]].isna().all(axis=None)
    # Reading a flat image between its cells leaves rounding errors, which are no peaks.
    flat = {"field": np.full((7, 9), 0.1), "network.layout": "random", "field.rms": 1.0}
    assert run(changes | flat).trials["peak_distance"].isna().all()


@pytest.mark.parametrize("blank", [np.ma.masked, np.ma.masked_all(1), np.ma.array(0.0, mask=True)])
def test_a_masked_value_is_nan_wherever_a_user_gives_one(blank):
    metrics = {"a": lambda *_: blank, "b": {"function": miss, "over_rounds": lambda _: blank}}
    changes = {"metrics": metrics, "goal": {"metric": "a", "target": 1.0}, "schemes.chips": None}
    changes["schemes.points.decoder"] = lambda seen: es.Estimate(seen.offset, details={"c": blank})
    results = run(changes)
    assert results.failures.empty
    assert results.trials[["a", "b", "c", "met_goal"]].isna().all(axis=None)
