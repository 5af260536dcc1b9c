import contextlib
import re
import shutil
import sqlite3
from pathlib import Path

import filelock
import numpy as np
import pandas as pd
import pytest

import ensemble_sim as es
from ensemble_sim.recovery.linear import Linear
from ensemble_sim.study import cases
from ensemble_sim.study.storage import manifest
from ensemble_sim.study.storage.store import Store
from tests.small import small

FORMAT_1 = Path(__file__).parent / "format-1"


def run(out, changes=None):
    return es.run(small(changes), out=out, workers=1, figures=False)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.name != ".lock"}


def test_additions_compute_only_what_is_new(tmp_path):
    assert run(tmp_path).computed == 8
    assert run(tmp_path).computed == 0
    changes = {"trials": 6}
    assert run(tmp_path, changes).computed == 4
    changes["sweep.slots"] = [8, 24]
    assert run(tmp_path, changes).computed == 12
    changes["schemes.walsh"] = {"kind": "walsh", "decoder": "linear"}
    grown = run(tmp_path, changes)
    assert grown.computed == 12
    pd.testing.assert_frame_equal(grown.trials, run(None, changes).trials, check_exact=True)
    pd.testing.assert_frame_equal(es.open_results(tmp_path).trials, grown.trials, check_exact=True)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"seed": 4}, "seed was 3 and is now 4"),
        ({"trials": 2}, "trials was 4 and is now 2"),
        ({"sweep.slots": [8, 16]}, "slots was 24 and is now 8"),
        ({"schemes.points": None}, 'it has the scheme "points"'),
        ({"schemes.chips.kind": "walsh"}, "schemes.chips.kind was rademacher and is now walsh"),
    ],
)
def test_another_scenario_changes_nothing_and_says_what_differs(tmp_path, changes, message):
    run(tmp_path)
    before = contents(tmp_path)
    with pytest.raises(es.InputError, match=re.escape(message)):
        run(tmp_path, changes)
    assert contents(tmp_path) == before


def test_a_new_model_version_or_an_edited_file_is_not_resumed(tmp_path, monkeypatch):
    np.save(field := tmp_path / "field.npy", np.arange(64.0))
    changes = {"field": {"kind": "file", "path": field}, "network": {}}
    run(tmp_path / "out", changes)
    moved = {"field": {"kind": "file", "path": shutil.copy(field, tmp_path / "copy.npy")}}
    assert run(tmp_path / "out", changes | moved).computed == 0
    with monkeypatch.context() as patch:
        patch.setattr(cases, "MODEL_VERSION", cases.MODEL_VERSION + 1)
        with pytest.raises(es.InputError, match="model version was"):
            run(tmp_path / "out", changes)
    np.save(field, np.arange(64.0)[::-1])
    with pytest.raises(es.InputError, match=r"field\.path was a file with digest"):
        run(tmp_path / "out", changes)


def test_a_power_in_another_spelling_resumes(tmp_path):
    run(tmp_path, {"channel.noise_power": "-90 dBm"})
    assert run(tmp_path, {"channel.noise_power": 1e-12}).computed == 0


def test_a_release_that_adds_a_setting_resumes_while_it_is_at_its_default(tmp_path):
    class Later(Linear):
        damping: float = 0.5

    run(tmp_path)
    assert run(tmp_path, {"schemes.chips.decoder": Later()}).computed == 0
    with pytest.raises(es.InputError, match=r"damping was 0\.5 and is now 0\.6"):
        run(tmp_path, {"schemes.chips.decoder": Later(damping=0.6)})

    class Changed(Linear):
        damping: float = 0.6

    with pytest.raises(es.InputError, match=r"damping was 0\.5 and is now 0\.6"):
        run(tmp_path, {"schemes.chips.decoder": Changed()})


def test_a_release_that_moves_a_class_resumes(tmp_path, monkeypatch):
    changes = {"field": np.arange(64.0), "network": {}}
    run(tmp_path, changes)
    monkeypatch.setattr(es.Field, "__module__", "ensemble_sim.model.scene")
    assert run(tmp_path, changes).computed == 0


def test_an_interrupted_run_may_lower_its_trials(tmp_path, monkeypatch):
    add = Store.add

    def add_and_stop(store, trials):
        add(store, trials)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(Store, "add", add_and_stop)
        run(tmp_path, {"trials": 200_000})
    kept = len(es.open_results(tmp_path).trials)
    assert kept > 2
    resumed = run(tmp_path, {"trials": 2})
    assert resumed.computed == 2
    pd.testing.assert_frame_equal(resumed.trials, run(None, {"trials": 2}).trials)
    assert run(tmp_path, {"trials": kept}).computed == kept - 2


def test_the_store_keeps_every_version_that_wrote_rows(tmp_path, monkeypatch):
    first = dict(manifest.versions_in_use())
    run(tmp_path)
    monkeypatch.setitem(manifest.versions_in_use(), "numpy", "98.0")
    assert run(tmp_path).versions == [first]
    monkeypatch.setitem(manifest.versions_in_use(), "numpy", "99.0")
    run(tmp_path, {"trials": 5})
    assert es.open_results(tmp_path).versions == [first, first | {"numpy": "99.0"}]


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE trials SET row = substr(row, 1, 20) WHERE trial = 0",
        "UPDATE trials SET row = '[]' WHERE trial = 1",
        "UPDATE trials SET row = CAST(x'7bff7d' AS TEXT) WHERE trial = 1",
        """UPDATE trials SET rounds = '{"mse":[1,2],"energy":[1]}' WHERE trial = 2""",
        "UPDATE examples SET npz = substr(npz, 1, 100)",
    ],
)
def test_a_damaged_row_is_named_and_then_computed_again(tmp_path, damage):
    sound = run(tmp_path, {"rounds": 2})
    with contextlib.closing(sqlite3.connect(tmp_path / "results.sqlite")) as store, store:
        store.execute(damage)
    with pytest.raises(es.InputError, match=r"results\.sqlite: the .* is damaged; run the study"):
        es.open_results(tmp_path)
    mended = run(tmp_path, {"rounds": 2})
    assert mended.computed == 2
    pd.testing.assert_frame_equal(mended.rounds, sound.rounds)


def test_a_decoder_that_always_failed_may_be_mended_in_place(tmp_path):
    assert len(run(tmp_path, {"schemes.chips.decoder": lambda seen: 1 / 0}).failures) == 4
    assert run(tmp_path).computed == 4


def test_files_that_are_not_ours_are_left_alone(tmp_path):
    (tmp_path / "scenario.toml").write_text("mine")
    with pytest.raises(es.InputError, match="would be replaced"):
        run(tmp_path)
    (tmp_path / "results.sqlite").write_text("not a database, though it has the name of one")
    with pytest.raises(es.InputError, match="damaged or not a results store"):
        run(tmp_path)
    assert (tmp_path / "scenario.toml").read_text() == "mine"


def test_a_second_run_on_a_folder_is_refused(tmp_path):
    with filelock.FileLock(tmp_path / ".lock"), pytest.raises(es.InputError, match="another run"):
        run(tmp_path)


def test_a_full_disk_loses_nothing(tmp_path, monkeypatch):
    run(tmp_path)
    connect = sqlite3.connect

    def nearly_full(*arguments, **options):
        connection = connect(*arguments, **options)
        (pages,) = connection.execute("PRAGMA page_count").fetchone()
        connection.execute(f"PRAGMA max_page_count = {pages + 2}")
        return connection

    with monkeypatch.context() as patch:
        patch.setattr(sqlite3, "connect", nearly_full)
        with pytest.raises(es.InputError, match="is the disk full"):
            run(tmp_path, {"trials": 60})
    assert len(es.open_results(tmp_path).trials) >= 8
    resumed, fresh = run(tmp_path, {"trials": 60}), run(None, {"trials": 60})
    pd.testing.assert_frame_equal(resumed.trials, fresh.trials, check_exact=True)


def test_a_store_of_format_1_opens_whole(tmp_path):
    shutil.copy(FORMAT_1 / "results.sqlite", tmp_path)
    results = es.open_results(tmp_path)
    written = pd.read_csv(FORMAT_1 / "trials.csv").select_dtypes("number").dropna(axis=1)
    pd.testing.assert_frame_equal(results.trials[written.columns], written, check_dtype=False)
    assert len(results.rounds) == 2 * len(written)
    assert set(results.required["status"]) == {"found"}
    assert results.plot("fields").axes


def test_a_newer_format_is_refused(tmp_path):
    run(tmp_path)
    connection = sqlite3.connect(tmp_path / "results.sqlite")
    connection.execute("PRAGMA user_version = 99")
    connection.close()
    with pytest.raises(es.InputError, match="needs a newer ensemble-sim"):
        es.open_results(tmp_path)
