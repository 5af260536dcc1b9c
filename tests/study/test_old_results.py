"""Folders that earlier releases wrote open whole.

Each archive in stored/ is the output folder of a small study, run by the release in its name.
Never write one again: it stands for the results that users hold.
"""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import ensemble_sim as es
from ensemble_sim.study.results.figures.kinds import draw, fitting_kinds

ONE_SWEEP = {"error", "heatmap", "success", "time", "fields", "energy", "topology", "timeline"}
FIGURES = {
    "0.1-sweep": ONE_SWEEP,
    "0.1-recording": {"time", "fields"},
    "0.2-sweep": ONE_SWEEP | {"metrics"},
    "0.2-search": {"required", "error", "fields"},
    "0.2-recording": {"time", "fields"},
}


@pytest.fixture(params=FIGURES)
def folder(request, tmp_path):
    shutil.unpack_archive(Path(__file__).parent / f"stored/{request.param}.zip", tmp_path / "out")
    return (tmp_path / "out").rename(tmp_path / request.param)


def test_the_tables_are_those_that_the_release_wrote(folder):
    stored = (folder / "results.sqlite").read_bytes()
    results = es.open_results(folder)
    assert results.versions[0]["ensemble-sim"].startswith(folder.name[:3])
    for path in folder.glob("*.csv"):
        written = pd.read_csv(path).dropna(axis=1, how="all")
        if path.stem == "comparisons":
            ours = results.compare(*dict.fromkeys(written.get("metric", ["mse"])))
        else:
            ours = results.summary() if path.stem == "summary" else getattr(results, path.stem)
        if folder.name.startswith("0.1"):  # which found its intervals in another way
            written = written.loc[:, ~written.columns.str.endswith(("_low", "_high"))]
        names = ["scheme", *written.select_dtypes("number")]
        pd.testing.assert_frame_equal(ours[names], written[names], check_dtype=False, atol=0)
    assert "chips" in results._repr_html_()
    assert (folder / "results.sqlite").read_bytes() == stored


def test_every_figure_draws(folder):
    results = es.open_results(folder)
    assert set(fitting_kinds(results)) == FIGURES[folder.name]
    for kind in FIGURES[folder.name]:
        assert draw(results, kind, {}).axes[0].has_data()
