"""The tables that the command prints and a notebook shows."""

import math
from pathlib import Path

import nbformat
import numpy as np
import pytest
from nbclient import NotebookClient

import ensemble_sim as es
from ensemble_sim.study.results import report
from ensemble_sim.study.results.units import quantity, with_prefix
from tests.small import small

ROOT = str(Path(__file__).parents[2])


def means(changes):
    return next(report.sections(es.run(small(changes), workers=1)))


@pytest.mark.parametrize(
    ("joules", "text"),
    [(1.64e-11, "16.4 pJ"), (9.999e-10, "1 nJ"), (0.0, "0 J"), (2e3, "2 kJ"), (1e-30, "1e-30 J")],
)
def test_energy_has_a_prefix(joules, text):
    assert with_prefix(joules, "J") == text


@pytest.mark.parametrize(("joules", "text"), [(0.9999, "1 J"), (0.9994, "999 mJ")])
def test_a_design_is_rounded_before_it_gets_its_prefix(joules, text):
    assert quantity([joules], "J") == text


def test_the_table_names_the_winner_and_its_factor():
    twin = {"kind": "points", "decoder": "linear"}
    changes = {"field.kind": "terrain", "trials": 8, "schemes.twin": twin}
    results = es.run(small(changes | {"schemes.chips.kind": "matched"}), workers=1)
    mse = results.summary().set_index("scheme")["mse"]
    section = next(report.sections(results))
    factor = f"{mse['points'] / mse['chips']:.2g}"
    assert section.cells["mse vs. best"].tolist()[:2] == ["best", f"{factor}× higher"]
    assert section.cells["rms error (m)"][0] == f"{math.sqrt(mse['chips']):.3g}"
    assert section.remarks[0].startswith(f"chips has the lowest mse, {factor} times lower than")


def test_equal_schemes_are_not_told_apart_and_one_trial_decides_nothing():
    same = {"schemes.chips": {"kind": "points", "decoder": "linear"}}
    assert set(means(same).cells["mse vs. best"]) == {"not told apart"}
    assert means(same).remarks[0] == "chips and points share the lowest mse."
    assert "too few trials" in means({"trials": 1}).remarks[0]


def test_a_lifetime_that_the_rounds_cut_short_is_marked_as_a_lower_bound():
    days = {"rounds": 3, "radio.round_period": "1 day"}
    outlived, missed = means(days | {"goal.mse": 1e6}), means(days | {"goal.mse": 1e-9})
    assert set(outlived.cells["lifetime"]) == {"≥ 3 days"}
    assert set(missed.cells["lifetime"]) == {"0 s"}
    assert "marked ≥" in outlived.remarks[0]
    assert "marked ≥" not in " ".join(missed.remarks)


def test_a_metric_for_which_higher_is_better_ranks_the_other_way():
    sent = {"function": lambda truth, estimate, played: played.metrics["transmissions"]}
    for better, winner in (("higher", "chips has the highest"), ("lower", "points has the lowest")):
        section = means({"metrics.sent": sent | {"better": better}, "sweep.slots": [8, 16]})
        assert section.remarks[1] == f"{winner} sent at 2 of 2 sweep points."


def test_a_study_of_the_mean_is_judged_by_its_own_metric():
    scenario = es.load("power-control").replace({"trials": 2, "rounds": 2})
    cells = next(report.sections(es.run(scenario, workers=1))).cells
    assert list(cells)[:4] == ["scheme", "power.per_node", "mse_of_mean", "mse_of_mean vs. best"]
    assert cells["power.per_node"].unique().tolist() == ["0 dBm", "10 dBm", "20 dBm"]


def test_the_summary_leads_with_the_answer_and_loses_no_column():
    results = es.run(small({"sweep.slots": [8, 16], "metrics": ["max_error"]}), workers=1)
    summary = results.summary()
    leading = [name for name in summary if not name.endswith(("_low", "_high"))]
    assert leading[:7] == ["scheme", "slots", "mse", "max_error", "energy", "trials", "failed"]
    assert set(results.trials) - set(summary) <= {"trial", "error", "chosen"}
    constant = [summary[name].nunique(dropna=False) == 1 for name in leading[7:]]
    assert constant == sorted(constant)


def test_a_swept_key_that_is_left_unset_is_shown_so_in_a_notebook():
    assert "unset" in small({"sweep": {"channel.adc_bits": [None, 4]}})._repr_html_()


def test_users_names_stay_text_in_a_notebook():
    scenario = small({"schemes.<b>x": {"kind": "matched", "decoder": "linear"}})
    for shown in (scenario, es.run(scenario, workers=1)):
        assert "&lt;b&gt;x" in shown._repr_html_()
        assert "<b>x" not in shown._repr_html_()


def test_a_notebook_shows_tables_a_bar_and_each_figure_once(monkeypatch):
    monkeypatch.delenv("MPLBACKEND", raising=False)  # or the kernel would not draw inline
    cells = [
        "import ensemble_sim as es\nfrom tests.small import small\nscenario = small()\nscenario",
        "results = es.run(scenario, progress=True, workers=1)\nresults",
        "results.plot('error')",
        "figure = results.plot('error')",
        "import matplotlib.pyplot as plt\n_ = plt.plot([1, 2])",
    ]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    NotebookClient(notebook, timeout=200, resources={"metadata": {"path": ROOT}}).execute()
    outputs = [cell.outputs for cell in notebook.cells]
    said = "".join(output.get("text", "") for cell in outputs for output in cell)
    assert "warn" not in said.lower()
    scenario, run, *figures = ([o["data"] for o in cell if "data" in o] for cell in outputs)
    assert "(-70 dBm)" in scenario[0]["text/html"]
    assert [shown["text/plain"] for shown in run[:-1]] == ["8 of 8 trials"]
    assert "mse vs. best" in run[-1]["text/html"]
    assert [["image/png" in shown for shown in cell] for cell in figures] == [[True]] * 3


def verdict_on(errors, recording=False):
    """The sentence for two schemes, a and b, whose errors in each trial or round are given."""
    count = len(errors["a"])
    values = np.random.default_rng(0).normal(size=(count, 64))
    size = {"field": {"values": values, "shape": [8, 8], "train": 0}, "network": {}, "trials": 1}
    schemes = {name: {"kind": "points", "decoder": "linear"} for name in errors}
    results = es.run(small((size if recording else {"trials": count}) | {"schemes": schemes}))
    if recording:
        results.rounds["mse"] = np.concatenate(list(errors.values()))
    results.trials["mse"] = np.reshape(list(errors.values()), (len(results.trials), -1)).mean(1)
    return next(report.sections(results)).remarks[0]


def test_a_scheme_that_is_always_far_lower_wins_though_the_other_has_bursts():
    low = np.random.default_rng(1).uniform(1, 2, 60)
    high = low * np.where((np.arange(60) > 20) & (np.arange(60) < 26), 1000, 10)
    assert verdict_on({"a": low, "b": high}, recording=True).endswith("times lower than b.")


@pytest.mark.parametrize(
    "errors",
    [
        {"a": np.arange(1.0, 21), "b": np.arange(1.0, 21) * (1 + 1e-9)},
        {"a": np.full(20, 1e-30), "b": np.full(20, 3e-16)},
        {"a": np.full(20, 1e-6), "b": np.append(np.full(18, 1e-6), [1.0, 1.0])},
    ],
    ids=["the last digits", "two exact recoveries", "rare failures"],
)
def test_rounding_and_luck_win_nothing(errors):
    assert verdict_on(errors).endswith("cannot be told apart from b.")


def test_an_exact_recovery_wins_by_a_difference_and_not_by_a_factor():
    errors = {"a": np.full(4, 1e-30), "b": np.array([1.9, 2, 2, 2.1])}
    assert verdict_on(errors) == "a has the lowest mse, 2 lower than b."
