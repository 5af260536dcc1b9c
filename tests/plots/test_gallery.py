from pathlib import Path

from analysis import gallery
from ensemble_sim.scenario.bundled import bundled


def test_every_bundled_scenario_has_a_small_figure_and_its_command():
    page = gallery.GALLERY.with_suffix(".md").read_text(encoding="utf-8")
    assert set(gallery.FIGURES) == set(bundled())
    for name in bundled():
        assert f"`ensemble-sim run {name}`" in page
        assert (gallery.GALLERY / f"{name}.png").stat().st_size < gallery.MOST_BYTES


def test_the_script_draws_the_same_figure_from_stored_results(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for options in ("--out first --trials 2 --workers 1", "--out second --no-run"):
        monkeypatch.setattr("sys.argv", f"gallery.py blocks --results stored {options}".split())
        gallery.main()
    assert Path("first/blocks.png").read_bytes() == Path("second/blocks.png").read_bytes()
