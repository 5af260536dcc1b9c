import io

import numpy as np
import pandas as pd
import pytest

import ensemble_sim as es
from tests.small import small

GRID = {"sweep.slots": [8, 16, 24], "sweep.power.total": ["-80 dBm", "-60 dBm"], "goal.mse": 4.5}


@pytest.fixture(scope="module")
def swept():
    return es.run(small(GRID), workers=1)


def test_curves_draw_the_summary_with_units(swept):
    figure = swept.plot("error", x="power.total", where={"slots": 16})
    (axes,) = figure.axes
    expected = swept.summary().query("slots == 16 and scheme == 'chips'")
    np.testing.assert_allclose(axes.lines[0].get_xydata(), np.c_[[-80, -60], expected["mse"]])
    assert (axes.get_xlabel(), axes.get_xscale()) == ("total power (dBm)", "linear")
    (axes,) = swept.plot("error", x="power.total", where={"slots": 16}, power_unit="W").axes
    np.testing.assert_allclose(axes.lines[0].get_xydata(), expected[["power.total", "mse"]])
    assert (axes.get_xlabel(), axes.get_xscale()) == ("total power (W)", "log")


def test_a_heat_map_draws_the_share_of_trials_under_an_error(swept):
    drawn = swept.plot("success").axes[1].images[0].get_array()
    points = swept.trials.query("scheme == 'points'").assign(met=lambda rows: rows["mse"] <= 4.5)
    np.testing.assert_allclose(drawn, points.pivot_table("met", "power.total", "slots"))
    assert 0 < drawn.mean() < 1


def test_a_map_puts_each_node_at_its_position():
    ramp = {"kind": "function", "function": lambda x, y: x + 10 * y}
    results = es.run(small({"field": ramp, "network.grid": [4, 8], "trials": 1}))
    image = results.plot("fields").axes[0].images[0]
    assert image.get_extent() == pytest.approx([0, 100, 0, 50])
    assert image.get_array()[0, -1] == pytest.approx(93.75 + 62.5)
    assert image.origin == "lower"


@pytest.mark.parametrize("kind", ["fields", "time", "energy", "topology", "timeline", "error"])
def test_each_figure_of_a_radio_study_saves(kind):
    changes = {"field.kind": "terrain", "network.layout": "random", "radio.preset": "cc2420"}
    tree = {"kind": "tree", "decoder": "linear"}
    scenario = small(
        {**changes, "rounds": 2, "trials": 2, "schemes.tree": tree, "power.total": 1e-3}
    )
    es.run(scenario, workers=1).plot(kind).savefig(pdf := io.BytesIO(), format="pdf")
    assert pdf.getvalue().startswith(b"%PDF")
    assert b"/Type3" not in pdf.getvalue()


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("heat", {}, 'did you mean "heatmap"'),
        ("required", {}, r"needs a finished \[search\]"),
        ("time", {}, "set rounds"),
        ("error", {"x": "slot"}, 'did you mean "slots"'),
        ("error", {"where": {"slots": 9}}, "no row has slots = 9"),
    ],
)
def test_a_figure_that_cannot_be_drawn_says_why(swept, kind, options, message):
    with pytest.raises(es.InputError, match=message):
        swept.plot(kind, **options)


def band_of(axes):
    """The lower and upper edge of the first band, from left to right."""
    corners = pd.DataFrame(axes.collections[0].get_paths()[0].vertices, columns=["x", "y"])
    return corners.groupby("x")["y"].agg(["min", "max"]).to_numpy()


def test_a_band_is_the_tables_interval_even_far_below_the_mean():
    results = es.run(small({"trials": 2, "sweep.slots": [8, 16, 24]}), workers=1)
    for y in ("mse", "snr_db", "converged"):
        ends = results.summary().query("scheme == 'chips'")[[f"{y}_low", f"{y}_high"]]
        (axes,) = results.plot("error", y=y).axes
        np.testing.assert_allclose(band_of(axes), ends)
        assert axes.get_ylim()[0] <= ends.min(axis=None)


def test_a_band_that_reaches_zero_runs_off_a_logarithmic_axis():
    results = es.run(small({"trials": 2, "sweep.slots": [8, 16], "schemes.points": None}))
    results._summary[["mse", "mse_low", "mse_high"]] = [[1, 0.01, 2], [1e-3, 0, np.inf]]
    (axes,) = results.plot("error").axes
    (first, second), (bottom, top) = band_of(axes), axes.get_ylim()
    assert first.tolist() == [0.01, 2]
    assert second[0] < bottom < 1e-3
    assert second[1] > top > 2


def test_the_band_over_time_is_each_rounds_interval():
    results = es.run(small({"rounds": 3, "trials": 5}), workers=1)
    first_rounds = es.run(small({"trials": 5}), workers=1).summary().iloc[0]
    for y in ("mse", "converged"):
        band = band_of(results.plot("time", y=y).axes[0])
        assert band[0] == pytest.approx(first_rounds[[f"{y}_low", f"{y}_high"]].tolist())


def test_a_sweep_of_grids_is_drawn_and_fitted_against_their_nodes():
    grids = {"field": "terrain", "sweep.network.grid": [[2, 3], [4, 6], [10, 10]], "trials": 2}
    results = es.run(small(grids | {"sweep.slots": [4, 5]}))
    axes = results.plot("error").axes[0]
    assert (axes.get_xlabel(), axes.lines[0].get_xdata().tolist()) == ("nodes", [6, 24, 100])
    ticks = results.plot("heatmap").axes[0].get_xticklabels()
    assert [tick.get_text() for tick in ticks] == ["6", "24", "100"]
    assert results.slopes().equals(results.slopes(x="nodes"))
    turned = es.run(small(grids | {"sweep.network.grid": [[2, 8], [4, 4]]}))
    assert turned.plot("error").axes[0].get_xlabel() == "grid"


def test_lines_of_theory_differ_in_color_and_in_dashes(swept):
    lines = swept.plot("error", theory={"a": 1, "b": 2, "c": 3}).axes[0].lines
    assert len({line.get_color() for line in lines}) == 5
    assert len({line.get_linestyle() for line in lines[2:]}) == 3


def test_the_map_of_energy_shows_the_senders_though_nearly_all_of_it_is_sleep():
    radio = {"preset": "nrf52840", "round_period": "1 h"}
    changes = {"field.kind": "terrain", "radio": radio, "rounds": 2, "trials": 1}
    figure = es.run(small(changes | {"schemes.chips": None}), workers=1).plot("topology")
    nodes = figure.axes[0].collections[0]
    assert np.ptp(nodes.norm(nodes.get_array())) == pytest.approx(1)
