"""What a caller can set: the axes, the size, the style, the scales and the lines of theory."""

import io
import pickle
import shutil
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.colors import to_hex

import ensemble_sim as es
from tests.small import small

SWEEP = {"sweep.slots": [4, 16, 64], "sweep.power.total": ["-80 dBm", "-60 dBm"]}
ONE_PANEL = {"where": {"power.total": "-60 dBm"}}
TERRAIN = {"field.kind": "terrain", "network.grid": [8, 8]}


@pytest.fixture(scope="module")
def swept():
    return es.run(small(SWEEP), workers=1)


def recording(days=12):
    dates = np.datetime64("2020-03-01") + np.arange(days)
    rng = np.random.default_rng(0)
    field = es.Field(rng.normal(size=(days, 16)), rng.uniform(0, 50, (16, 2)), times=dates)
    return small({"field": field, "network": {}, "slots": 8, "trials": 2}), dates


def test_it_draws_into_the_callers_axes_and_keeps_what_is_there(swept):
    figure, (left, right) = plt.subplots(1, 2)
    right.plot([4, 64], [1e3, 1e3], label="mine")
    assert swept.plot("error", ax=right, labels={"chips": "$A$"}, **ONE_PANEL) is figure
    assert plt.get_fignums() == [figure.number]
    assert not left.lines
    assert [t.get_text() for t in right.get_legend().get_texts()] == ["mine", "$A$", "points"]
    assert right.get_ylim()[1] >= 1e3
    right.plot([4], [1e5])
    assert right.get_ylim()[1] >= 1e5


@pytest.mark.parametrize(
    ("kind", "options", "panels"),
    [
        ("error", {}, 2),
        ("heatmap", {}, 2),
        ("fields", {"show": "error", "where": {"scheme": "points"}}, 1),
        ("topology", {}, 2),
        ("timeline", {}, 2),
    ],
)
def test_each_kind_takes_axes_for_its_panels(swept, kind, options, panels):
    figure, axes = plt.subplots(1, panels, squeeze=False)
    assert swept.plot(kind, ax=axes, **options) is figure
    assert all(one.has_data() for one in axes.flat)
    with pytest.raises(es.InputError, match=f"has {panels} panels, and ax has 3"):
        swept.plot(kind, ax=plt.subplots(3)[1], **options)


def test_it_follows_the_callers_style_and_leaves_it_alone(swept):
    style = {
        "figure.figsize": (3.4, 2.1),
        "font.size": 7,
        "lines.linewidth": 3,
        "axes.prop_cycle": plt.cycler(color=["#111111", "#999999"]),
    }
    with plt.style.context(style):
        before = dict(plt.rcParams)
        figure = swept.plot("error", **ONE_PANEL)
        assert dict(plt.rcParams) == before
    (axes,) = figure.axes
    assert figure.get_size_inches().tolist() == [3.4, 2.1]
    assert axes.xaxis.label.get_fontsize() == 7
    assert [to_hex(line.get_color()) for line in axes.lines] == ["#111111", "#999999"]
    assert axes.lines[0].get_linewidth() == 3
    assert axes.spines["top"].get_visible()


@pytest.mark.parametrize("kind", ["error", "heatmap", "fields"])
def test_everything_fits_one_column(swept, kind):
    figure = swept.plot(kind, figsize=(3.5, 3.5))
    figure.draw_without_rendering()
    drawn = figure.get_tightbbox()
    assert figure.get_size_inches().tolist() == [3.5, 3.5]
    assert 0 <= drawn.x0 < drawn.x1 <= 3.5


def test_a_searchs_panels_are_stacked_in_one_column_and_their_slopes_hold_in_dbm():
    search = {"sweep.network.nodes": [32, 64, 128], "search.target_mse": 0.01, "trials": 6}
    search["metric"] = "mse"
    scenario = small(search | {"slots": 128, "schemes": {"walsh": {"kind": "walsh"}}})
    results = es.run(scenario.replace({"schemes.walsh.decoder": "linear"}), workers=1)
    figure = results.plot(figsize=(3.5, 6), power_unit="dBm")
    figure.draw_without_rendering()
    assert min(axes.get_position().width for axes in figure.axes) > 0.6
    points, fitted, law = figure.axes[1].lines[:3]
    np.testing.assert_allclose(
        points.get_ydata(), 10 * np.log10(results.required["peak_node"] * 1e3)
    )
    for line, exponent in ((fitted, results.exponents["peak_node"].item()), (law, -1)):
        slope = np.polyfit(10 * np.log10(line.get_xdata()), line.get_ydata(), 1)[0]
        assert slope == pytest.approx(exponent)


def test_scales_labels_and_theory(swept):
    theory = {"1/k": lambda k: 8 / k, "floor": 0.5, "measured": ([4, 64], [3, 2])}
    options = {"xscale": "linear", "yscale": "log", "ylabel": "MSE", "ylim": (0.1, 99)}
    figure = swept.plot("error", theory=theory, title="T", **options, **ONE_PANEL)
    (axes,) = figure.axes
    assert {key: getattr(axes, f"get_{key}")() for key in options} == options
    assert axes.get_title() == "T"
    law, floor, measured = axes.lines[2:]
    np.testing.assert_allclose(law.get_xydata().prod(axis=1), 8)
    assert law.get_xdata()[[0, -1]].tolist() == [4, 64]
    assert (list(floor.get_ydata()), list(measured.get_ydata())) == ([0.5, 0.5], [3, 2])
    assert [t.get_text() for t in figure.legends[0].get_texts()] == ["chips", "points", *theory]


def test_errors_that_span_a_decade_are_on_a_logarithmic_axis_and_decibels_are_not():
    results = es.run(small({"slots": 64, "sweep.power.total": ["-110 dBm", "-40 dBm"]}), workers=1)
    scales = [results.plot(y=y).axes[0].get_yscale() for y in ("mse", "channel_snr_db")]
    assert scales == ["log", "linear"]


def test_a_scheme_keeps_its_look_and_differs_from_the_others_in_gray(swept):
    def looks(**where):
        lines = swept.plot("error", where=where).axes[0].lines
        return [(line.get_color(), line.get_marker(), line.get_linestyle()) for line in lines]

    chips, points = looks()
    assert all(ours != theirs for ours, theirs in zip(chips, points, strict=True))
    assert looks(scheme=["points"]) == [points]


def test_only_a_figure_that_was_asked_for_stays_open(tmp_path, swept):
    es.run(small(), out=tmp_path, workers=1)
    with pytest.raises(es.InputError):
        swept.plot("time")
    assert (tmp_path / "fields.png").exists()
    assert plt.get_fignums() == []
    assert [swept.plot().number] == plt.get_fignums()


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("error", {"wher": {}}, 'did you mean "where"'),
        ("error", {"yscale": "logg"}, 'did you mean "log"'),
        ("error", {"labels": {"chip": "A"}}, 'did you mean "chips"'),
        ("error", {"theory": {"a": "b"}}, "must be a function of x"),
        ("error", {"figsize": 3.5}, "a width and a height"),
        ("error", {"ax": "left"}, "give matplotlib axes"),
        ("error", {"power_unit": "mW"}, '"W" or "dBm"'),
        ("fields", {"yscale": "log"}, 'has no option "yscale"'),
        ("fields", {"round": 1}, "from 0 to 0"),
        ("fields", {"trial": 4}, "no finished trial 4"),
        ("fields", {"show": "errors"}, 'did you mean "error"'),
    ],
)
def test_a_wrong_option_says_why(swept, kind, options, message):
    with pytest.raises(es.InputError, match=message):
        swept.plot(kind, **options)


def test_a_recording_shows_its_dates(tmp_path):
    scenario, dates = recording()
    es.run(scenario, out=tmp_path, workers=1, figures=False)
    results = es.open_results(tmp_path)
    (axes,) = results.plot("time").axes
    np.testing.assert_array_equal(axes.lines[0].get_xdata(), dates[8:])
    assert results.plot("fields").get_suptitle() == "2020-03-09"
    assert results.plot("time", x="round").axes[0].lines[0].get_xdata().tolist() == [0, 1, 2, 3]


def test_fields_shows_any_round_of_any_trial_as_it_was_scored(tmp_path):
    changes = {"field": {"kind": "gaussian", "train": 0}, "network.grid": [8, 8], "rounds": 3}
    changes |= {"smoothing_lag": 1, "schemes": {"points": "points"}}
    es.run(small(changes | {"sweep.slots": [8, 24]}), out=tmp_path, workers=1, figures=False)
    results = es.open_results(tmp_path)
    where = {"slots": 8, "scheme": "points"}
    figure = results.plot("fields", round=-2, trial=2, where=where, show="error")
    row = results.rounds.query("slots == 8 and scheme == 'points' and trial == 2 and round == 1")
    assert (figure.axes[0].images[0].get_array() ** 2).mean() == pytest.approx(row["mse"].item())

    results.rounds["mse"] *= 1.01
    with pytest.raises(es.InputError, match="has changed"):
        results.plot("fields", round=1)


def test_a_round_with_python_objects_is_played_again_only_from_the_run(tmp_path):
    scenario = small({"field": lambda x, y, t: x + 10 * t, "network.grid": [8, 8], "rounds": 2})
    results = es.run(scenario, out=tmp_path, workers=1, figures=False)
    first, second = (results.plot("fields", round=r).axes[0].images[0].get_array() for r in (0, 1))
    np.testing.assert_allclose(second - first, 10, rtol=1e-6)
    for stored in (es.open_results(tmp_path), pickle.loads(pickle.dumps(results))):
        with pytest.raises(es.InputError, match="draw from the results of"):
            stored.plot("fields", round=1)


@pytest.mark.parametrize("figsize", [None, (3.5, 5)])
def test_fields_fills_every_cell_of_its_grid(figsize):
    results = es.run(small(TERRAIN | {"schemes.points.decoder": "kriging", "trials": 1}))
    maps = [axes for axes in results.plot("fields", figsize=figsize).axes if axes.images]
    cells = sum(len(a.get_subplotspec().rowspan) * len(a.get_subplotspec().colspan) for a in maps)
    assert cells == np.prod(maps[0].get_gridspec().get_geometry())
    alone = results.plot("fields", where={"scheme": "points"})
    assert "error bar, 1σ (m)" in [axes.get_ylabel() for axes in alone.axes]


def test_the_results_of_release_0_1_still_draw(tmp_path):
    shutil.copy(Path(__file__).parents[1] / "study/format-1/results.sqlite", tmp_path)
    results = es.open_results(tmp_path)
    for kind in ("required", "error", "time", "fields", "energy", "topology", "timeline"):
        figure = results.plot(kind)
        assert figure.axes[0].has_data()
    results.plot().savefig(io.BytesIO())
    assert "What reaches the target" in results._repr_html_()
    with pytest.raises(es.InputError, match="another release"):
        results.plot("fields", round=1)
