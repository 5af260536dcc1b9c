"""What a run and `Results.save` may replace in a folder."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import ensemble_sim as es
from ensemble_sim.core import files
from ensemble_sim.study.results.figures.style import look
from tests.small import small

FORMAT_1 = Path(__file__).parent / "format-1"


def run(out, changes=None, figures=False):
    return es.run(small(changes), out=out, workers=1, figures=figures)


def names(folder):
    return {path.name for path in folder.glob("[!.]*")}


def test_a_run_keeps_an_edited_file_and_one_of_the_users(tmp_path):
    run(tmp_path)
    edited = (tmp_path / "scenario.toml").read_text() + "# my notes\n"
    (tmp_path / "scenario.toml").write_text(edited)
    (tmp_path / "fields.png").write_text("my picture")
    with pytest.warns(UserWarning, match="is left as it is") as said:
        run(tmp_path, {"trials": 5}, figures=True)
    assert [str(each.message).split()[-1] for each in said] == ["scenario-2.toml", "fields-2.png"]
    assert (tmp_path / "scenario.toml").read_text() == edited
    assert (tmp_path / "fields.png").read_text() == "my picture"
    assert es.load(tmp_path / "scenario-2.toml").trials == 5
    assert len(pd.read_csv(tmp_path / "trials.csv")) == 10


def test_saving_keeps_a_users_table_and_uses_its_name_once_it_is_gone(tmp_path):
    (tmp_path / "summary.csv").write_text("mine")
    for trials in (2, 3):
        with pytest.warns(UserWarning, match=r"the new one is summary-2\.csv"):
            run(None, {"trials": trials}).save(tmp_path, figures=False)
    assert (tmp_path / "summary.csv").read_text() == "mine"
    assert set(pd.read_csv(tmp_path / "summary-2.csv")["trials"]) == {3}
    (tmp_path / "summary.csv").unlink()
    run(None).save(tmp_path, figures=False)
    assert names(tmp_path) == {"scenario.toml", "trials.csv", "summary.csv", "comparisons.csv"}


@pytest.mark.parametrize("with_store", [True, False])
@pytest.mark.parametrize("other", [{"seed": 4}, {"rounds": None}, {"trials": 2}, {"slots": 8}])
def test_saving_over_another_study_is_refused_and_over_its_own_start_is_not(
    tmp_path, with_store, other
):
    first = {"rounds": 2, "schemes.chips.decoder": lambda seen: 1 / 0}
    run(tmp_path if with_store else None, first).save(tmp_path, figures=False)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(es.InputError, match=r"another (study|scenario).*Nothing was changed"):
        run(None, first | other).save(tmp_path, figures=False)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
    run(None, {"rounds": 2, "trials": 5, "sweep.slots": [8, 24]}).save(tmp_path, figures=False)
    assert len(pd.read_csv(tmp_path / "trials.csv")) == 20


def test_saving_leaves_no_outdated_table_unless_it_was_edited(tmp_path):
    run(None, {"rounds": 2}).save(tmp_path, figures=False)
    (tmp_path / "trials.csv").unlink()
    (tmp_path / "comparisons.csv").write_text("annotated")
    run(None, {"schemes.points": None}).save(tmp_path, figures=False)
    assert "rounds.csv" not in names(tmp_path)
    assert (tmp_path / "comparisons.csv").read_text() == "annotated"


def test_a_save_that_was_cut_short_still_knows_its_files(tmp_path, monkeypatch):
    run(tmp_path)
    move = files._move_into_place

    def stop_before_the_table(draft, path):
        if path.name == "trials.csv":
            raise KeyboardInterrupt
        move(draft, path)

    with monkeypatch.context() as patch:
        patch.setattr(files, "_move_into_place", stop_before_the_table)
        with pytest.raises(KeyboardInterrupt):
            run(tmp_path, {"trials": 5})
    run(tmp_path, {"trials": 6})
    assert len(pd.read_csv(tmp_path / "trials.csv")) == 12


def test_a_folder_of_the_first_release_loses_nothing(tmp_path):
    shutil.copytree(FORMAT_1, tmp_path, dirs_exist_ok=True)
    (tmp_path / "summary.csv").write_text("written by 0.1, and perhaps edited since")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(es.InputError, match="another scenario"):
        run(tmp_path)
    results = es.open_results(tmp_path)
    assert [sorted(each) for each in results.versions] == [
        ["ensemble-sim", "numba", "numpy", "scipy"]
    ]
    with pytest.warns(UserWarning, match="left as it is"):
        results.save(tmp_path, figures=False)
    assert {path: path.read_bytes() for path in before} == before


def test_no_two_curves_look_the_same():
    looks = [(look(index)["color"], look(index)["marker"]) for index in range(144)]
    assert len(set(looks)) == 144
    assert [len(set(parts)) for parts in zip(*looks[:12], strict=True)] == [12, 12]
