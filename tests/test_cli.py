import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import ensemble_sim as es
from ensemble_sim.cli import app
from tests.small import TOML, command


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "study.toml").write_text(TOML)
    return tmp_path


def invoke(*arguments):
    return CliRunner().invoke(app, arguments)


def test_a_run_prints_a_table_and_writes_its_folder(here):
    done = invoke("run", "study.toml", "--set", "schemes.[red].kind=points", "--set", "trials=3")
    assert done.exit_code == 0
    assert "[red]" in done.stdout
    out = here / "results" / "study"
    assert {path.name for path in out.glob("[!.]*")} == {
        *("trials.csv", "summary.csv", "comparisons.csv", "scenario.toml", "results.sqlite"),
        *("fields.png", "fields.pdf"),
    }
    assert f"{pd.read_csv(out / 'summary.csv')['mse'][0]:.3g} [" in done.stdout
    assert "Ran 0 new trials" in invoke("run", str(out / "scenario.toml"), "--out", str(out)).stdout


def test_a_changed_scenario_gets_its_own_default_folder(here):
    invoke("run", "study.toml", "--no-figures")
    for expected in ("Ran 8", "Ran 0"):
        done = invoke("run", "study.toml", "--no-figures", "--set", "slots=8")
        assert "slots was 24 and is now 8" in done.stderr
        assert expected in done.stdout
    assert set(es.open_results("results/study").trials["slots"]) == {24}
    assert set(es.open_results("results/study-2").trials["slots"]) == {8}


def test_failed_trials_make_the_status_non_zero(here, monkeypatch):
    monkeypatch.setattr("ensemble_sim.recovery.linear.Linear.__call__", lambda *_: 1 / 0)
    done = invoke("run", "study.toml")
    assert done.exit_code == 1
    assert "4 trials of chips failed: ZeroDivisionError" in done.stderr


def test_bad_input_is_one_line(here):
    done = command("run", "study.toml", "--set", "power.total=-1")
    assert done.returncode == 2
    assert done.stderr == "Error: power.total: must be greater than 0, not -1\n"


def test_init_copies_a_listed_scenario_and_never_overwrites(here):
    assert "terrain" in invoke("list").stdout.split()
    assert invoke("init", "terrain").exit_code == 0
    assert es.load("terrain.toml") == es.load("terrain")
    (here / "terrain.toml").write_text("edited")
    assert "already here" in str(invoke("init", "terrain").exception)
    assert (here / "terrain.toml").read_text() == "edited"


def test_inspect_says_what_was_read_and_draws_it(here):
    np.save("field.npy", np.arange(60.0).reshape(5, 3, 4))
    done = invoke("inspect", "field.npy")
    assert done.exit_code == 0
    assert "12" in done.stdout.split()
    assert (here / "field-overview.png").stat().st_size > 0


def test_inspect_leaves_a_pattern_out_of_its_figures_name(here):
    (here / "day1.csv").write_text("time,x,y,value\n0,0,0,1\n0,1,1,2\n1,0,0,3\n1,1,1,5\n")
    assert "Drawn in day-overview.png" in invoke("inspect", "day*.csv").stdout


def test_inspect_replaces_only_its_own_figure(here):
    np.save("field.npy", np.arange(60.0).reshape(5, 3, 4))
    (here / "field-overview.png").write_text("mine")
    for _ in range(2):
        with pytest.warns(UserWarning, match="left as it is"):
            assert "Drawn in field-overview-2.png" in invoke("inspect", "field.npy").stdout
    assert (here / "field-overview.png").read_text() == "mine"


@pytest.mark.parametrize("encoding", ["cp1252", "ascii"])
def test_a_terminal_that_lacks_a_character_still_gets_the_table(here, encoding):
    arguments = ("run", "study.toml", "--no-figures", "--set", "schemes.Φ≥1.kind=walsh")
    done = command(*arguments, env=os.environ | {"PYTHONIOENCODING": encoding}, encoding=encoding)
    assert done.returncode == 0
    assert r"\u03a6\u22651" in done.stdout


def test_help_loads_no_heavy_library():
    script = "import sys, ensemble_sim.cli; print({'numpy', 'pydantic', 'rich'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_it_runs_where_no_cache_can_be_written(here):
    # With this locator alone Numba finds no folder, as when all are read-only.
    uncached = {"NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator", "NUMBA_CACHE_DIR": ""}
    done = command("run", "study.toml", "--no-figures", env=os.environ | uncached)
    assert done.returncode == 0
    assert "Compiling" in done.stderr


def test_the_table_shows_readings_that_did_not_arrive(here):
    def table(*changes):
        changes = ("schemes.radio.kind=tdma", "trials=2", *changes)
        options = [word for change in changes for word in ("--set", change)]
        return invoke("run", "study.toml", "--no-figures", *options).stdout

    assert "lost" not in table()
    assert "unreach" in table("schemes.radio.link_range=10")
    assert "lost" in table(
        "channel.fading=rayleigh", "schemes.radio.retries=0", "schemes.radio.code_rate=2"
    )
