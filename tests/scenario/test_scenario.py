import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ensemble_sim as es
from ensemble_sim.fields.catalog import FIELDS
from ensemble_sim.readers.files import recording_files
from ensemble_sim.scenario.bundled import bundled
from ensemble_sim.scenario.files import parse_assignment, to_toml
from ensemble_sim.scenario.paths import PATH_KEYS
from ensemble_sim.scenario.scenario import TABLES
from ensemble_sim.schemes.catalog import SCHEMES
from ensemble_sim.study.cases import cases_of
from ensemble_sim.study.checks import check_study
from tests.small import TOML, small


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"network.nodse": 5}, 'network.nodse: unknown key; did you mean "nodes"?'),
        ({"nodes": 5}, "nodes: unknown key; it belongs under [network]"),
        ({"field.slots": 5}, "field.slots: unknown key; it belongs at the top"),
        ({"slots": True}, "slots: must be a whole number, not True"),
        ({"slots": 2.5}, "slots: must be a whole number"),
        ({"slots": "many"}, "slots: must be a whole number"),
        ({"slots": None}, "slots: is required"),
        *(
            ({"schemes.shared": {"kind": "cells", "cells": cells}}, f"shared.cells: {message}")
            for cells, message in [
                (0, "must be greater than 0, not 0"),
                ([0, 4], "must be greater than 0, not 0"),
                ([4], "has too few entries"),
                ([4, 4, 4], "has too many entries; give at most 2"),
                ([4, 2.5], "each entry must be a whole number, not 2.5"),
                ("4x4", "must be a whole number or a list"),
            ]
        ),
        ({"power.total": -1.0}, "power.total: must be greater than 0"),
        ({"power.total": "5 MW"}, 'power.total: "5 MW" is not a power'),
        ({"channel.noise_power": float("nan")}, "channel.noise_power: must be a finite number"),
        ({"network.size": float("inf")}, "network.size: must be a finite number"),
        (
            {"field.kind": "block"},
            'field: there is no field of kind "block"; did you mean "blocks"',
        ),
        ({"schemes.chips.decoder": "ampp"}, "schemes.chips.decoder: there is no decoder of kind"),
        ({"schemes.chips.decoder.tua": 1}, "schemes.chips.decoder.tua: unknown key"),
        ({"schemes.chps.slots": 3}, 'no scheme "chps"; did you mean "chips"?'),
        ({"slots.more": 3}, "slots: is a value, not a table"),
        ({"sweep.slots": 3}, 'sweep: "slots" needs a list of values'),
        ({"sweep.slots": range(1, 200), "sweep.seed": range(200)}, "the limit is 10,000"),
        ({"sweep.slots": range(1, 10**30)}, "the limit is 10,000"),
        ({"sweep.slots, seed": [range(10**9)]}, "each point needs a list of 2 values"),
        ({"network.grid": range(10**9)}, "network.grid: has more than 1,000,000 entries"),
        ({"network.clusters": 60_000_000}, "network.clusters: must be less than"),
        ({"schemes.a": {"kind": "cells", "cells": 10**400}}, "schemes.a.cells: is too large"),
        ({"schemes.a": {"kind": "cells", "cells": [2, 1e300]}}, "schemes.a.cells: is too large"),
        ({"sweep": {"network": [{"Nodes": 8}], "network.nodes": [9]}}, 'nodes" is swept twice'),
        ({"sweep": {"network": {"nodes": [8]}, "network.nodes": [9]}}, 'nodes" is swept twice'),
        ({"sweep": {"field": ["bumps"], "field.kind": ["doppler"]}}, 'kind" is swept twice'),
        ({"field.rms": 1e300}, "field.rms: is too large"),
        ({"schemes": {}}, "schemes: add one"),
        ({"schemes": {"a\x1b[31m": "points"}}, "must be printable"),
    ],
)
def test_a_mistake_names_its_key_and_mend(changes, message):
    with pytest.raises(es.InputError, match=re.escape(message)):
        small(changes)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"network.nodes": 2**25, "slots": 2**23}, "GB of memory .* lower network.nodes or slots"),
        ({"sweep.slots": [8, -1]}, "slots: must be greater than 0"),
        ({"schemes.chips.decoder": "wiener"}, "schemes.chips: .*train"),
        ({"channel.noise_power": 0, "search.target_mse": 1.0}, "noiseless channel"),
    ],
)
def test_what_cannot_run_is_refused_before_any_work(changes, message, tmp_path):
    with pytest.raises(es.InputError, match=message):
        es.run(small(changes), out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


@given(st.floats(-150, 60))
def test_dbm_is_decibels_above_a_milliwatt(level):
    total = small({"power.total": f"{level} dBm"}).power.total
    assert 10 * np.log10(total / 1e-3) == pytest.approx(level, abs=1e-9)


@pytest.mark.parametrize("text", ["5 mW", "5mW", "0.005 W", "5000 µW", "5e3 uW", " 5 mw "])
def test_spellings_of_a_power(text):
    assert small({"power.total": text}).power.total == pytest.approx(5e-3)


def test_replace_leaves_the_original_and_drops_what_no_longer_applies():
    scenario = es.load("blocks")
    changed = scenario.replace({"network.grid": [4, 8], "schemes.paper.decoder.kind": "amp"})
    assert (changed.network.nodes, changed.network.grid) == (None, (4, 8))
    assert changed.schemes["paper"].decoder.basis == "haar"
    assert not hasattr(changed.schemes["paper"].decoder, "tau")
    assert scenario == es.load("blocks")


def test_a_file_as_typed_reads_as_the_clean_one(tmp_path):
    typed = TOML.replace("[network]\nnodes = 64", "[Network]\nNodes = 6.4e1\n\n")
    typed = typed.replace('kind = "blocks"', 'Kind = "Blocks"').replace(
        "noise_power", "noise-power"
    )
    (tmp_path / "typed.toml").write_bytes(typed.replace("\n", "\r\n").encode("utf-8-sig"))
    assert es.load(tmp_path / "typed.toml") == small()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (TOML.replace("seed = 3", "seed =\u00a03"), r"in 'seed =\xa03'"),
        (f"```toml\n{TOML}```", "in '```toml'"),
        ("# to do\n", "holds no settings"),
    ],
)
def test_a_pasted_or_empty_file_is_refused_with_its_cause(tmp_path, text, cause):
    (tmp_path / "pasted.toml").write_text(text, encoding="utf-8")
    with pytest.raises(es.InputError, match=re.escape(cause)):
        es.load(tmp_path / "pasted.toml")


def test_slots_may_be_given_by_the_sweep_alone_and_a_list_as_an_array():
    scenario = small({"slots": None, "sweep.slots": [8, 16], "network.fusion_center": np.ones(2)})
    assert [case.slots for case in cases_of(scenario)] == [8, 8, 16, 16]
    assert scenario.network.fusion_center == (1.0, 1.0)


def test_a_file_with_a_colon_in_its_name_is_relative_to_the_scenario(tmp_path):
    (tmp_path / "study.toml").write_text(TOML.replace('"blocks"', '"file"\npath = "site:a.npy"'))
    assert es.load(tmp_path / "study.toml").field.path == str(tmp_path / "site:a.npy")


def test_quoted_and_nested_sweep_keys_are_the_same():
    nested = small({"sweep": {"network": {"nodes": np.array([16, 32])}}})
    assert nested.sweep == small({"sweep": {"network.nodes": [16, 32]}}).sweep
    assert [nested.at(point).network.nodes for point in nested.sweep_points()] == [16, 32]


def test_a_swept_table_changes_only_the_keys_that_it_gives():
    noisy = small({"network.sensor_noise_variance": 4.0})
    tables = es.run(noisy.replace({"sweep.network": [{"nodes": 32}, {"Nodes": 128}, {}]}))
    keys = es.run(noisy.replace({"sweep.network.nodes": [32, 128, 64]}))
    assert tables.trials["mse"].tolist() == keys.trials["mse"].tolist()
    assert noisy.replace({"network": {"nodes": 32}}).network.sensor_noise_variance == 0


def own_weights(seed, briefing):
    return np.ones((briefing.slots, briefing.deployment.nodes))


@pytest.mark.parametrize(
    ("key", "table", "dotted"),
    [
        ("power", {"Per-Node": 1e-9}, {"power.per_node": 1e-9}),
        ("field", {"kind": "Spikes"}, {"field.kind": "spikes"}),
        ("field", {"function": np.hypot}, {"field": np.hypot}),
        ("goal", {"mse": 2.0}, {"goal.mse": 2.0}),
        ("schemes.points", {"slots": 5}, {"schemes.points.slots": 5}),
        ("schemes.points", {"kind": own_weights}, {"schemes.points.kind": own_weights}),
        ("schemes.chips.decoder", {"kind": "amp"}, {"schemes.chips.decoder.kind": "amp"}),
        (
            "schemes",
            {"chips": {"decoder": {"tau": 2.0}}, "new": {"kind": "walsh"}},
            {"schemes.chips.decoder.tau": 2.0, "schemes.new": "walsh"},
        ),
    ],
)
def test_any_swept_table_is_its_dotted_keys(key, table, dotted):
    decoder = {"kind": "iht", "basis": "dct"}
    base = small(
        {"field.offset": 1.0, "schemes.chips.decoder": decoder, "schemes.points.replacement": True}
    )
    swept = base.replace({f"sweep.{key}": [table]})
    assert swept.at(swept.sweep_points()[0]) == base.replace(dotted)


@pytest.mark.parametrize(
    "sweep",
    [
        '"field.path" = ["b.npy"]',
        '"field.path" = [["b.npy"]]',
        '"field.path" = ["b*.npy"]',
        'field = [{path = "b.npy"}]',
        'field = ["b.npy"]',
    ],
)
def test_swept_paths_are_relative_to_the_scenario_file(tmp_path, sweep):
    (folder := tmp_path / "study [old]").mkdir()
    np.save(folder / "b.npy", np.arange(64.0))
    text = TOML.replace('"blocks"', '"file"\npath = "a.npy"') + f"[sweep]\n{sweep}"
    (folder / "study.toml").write_text(text)
    (folder / "again.toml").write_text(to_toml(es.load(folder / "study.toml")))
    for name in ("study.toml", "again.toml"):
        scenario = es.load(folder / name)
        at = scenario.at(scenario.sweep_points()[0])
        assert recording_files(at.field.path) == [folder / "b.npy"]


def test_every_key_that_names_a_file_is_known_to_sweeps():
    kinds = [catalog[kind] for catalog in (FIELDS, SCHEMES) for kind in catalog.places]
    named = {key for each in (*kinds, *TABLES.values()) for key in getattr(each, "path_keys", ())}
    assert named == set(PATH_KEYS)


@pytest.mark.parametrize(
    "value", ["[" * 5000 + "]" * 5000, "[" * 200 + "]" * 200, "{a=" * 40 + "1" + "}" * 40]
)
def test_absurd_nesting_is_refused(tmp_path, value):
    (tmp_path / "deep.toml").write_text(f"{TOML}[sweep]\nslots = {value}")
    with pytest.raises(es.InputError, match=r"deep\.toml has lists or tables nested over 32 deep"):
        es.load(tmp_path / "deep.toml")
    with pytest.raises(es.InputError, match="--set slots has lists or tables nested"):
        parse_assignment(f"slots={value}")


@pytest.mark.parametrize(
    ("text", "value"),
    [("a=3", 3), ("a = [1, 2]", [1, 2]), ("a=-90 dBm", "-90 dBm"), ('a="3"', "3"), ("a=", None)],
)
def test_assignments(text, value):
    assert parse_assignment(text) == ("a", value)


@pytest.mark.parametrize("name", bundled())
def test_a_bundled_scenario_is_valid_and_survives_being_written_out(name, tmp_path):
    scenario = es.load(name)
    cases = cases_of(scenario)
    check_study(scenario, cases)
    (tmp_path / "full.toml").write_text(to_toml(scenario), encoding="utf-8")
    again = cases_of(es.load(tmp_path / "full.toml"))
    assert [case.key for case in again] == [case.key for case in cases]


@pytest.mark.parametrize(
    "sweep",
    [
        {"schemes.chips.decoder.kind": ["iht", "amp", "linear"]},
        {"field": [{"kind": "spikes"}, {"kind": "hotspots"}]},
    ],
)
def test_a_sweep_of_kinds_survives_being_written_out(sweep, tmp_path):
    scenario = small({"field": "spikes", "schemes.chips.decoder": "iht", "sweep": sweep})
    (tmp_path / "full.toml").write_text(to_toml(scenario), encoding="utf-8")
    again = cases_of(es.load(tmp_path / "full.toml"))
    assert [case.settings for case in again] == [case.settings for case in cases_of(scenario)]


def test_a_clear_value_of_another_type_or_spelling_is_accepted():
    scenario = es.load("blocks").replace(
        {"schemes.shared": {"kind": "cells", "cells": 1e2}, "metrics.worst": {"kind": "Max-Error"}}
    )
    assert repr(scenario.schemes["shared"].cells) == "100"
    assert scenario.metrics["worst"].kind == "max_error"


def test_whole_numbers_that_were_computed_as_floats_are_accepted():
    scenario = small({"sweep.slots": np.geomspace(2, 16, 4), "network.grid": [0.3 / 0.1, 4.0]})
    assert [scenario.at(point).slots for point in scenario.sweep_points()] == [2, 4, 8, 16]
    assert scenario.network.grid == (3, 4)


@pytest.mark.parametrize(
    ("sweep", "changes"),
    [
        ({"slots": [8, 16]}, {"Slots": 5}),
        ({"network.nodes": [8, 16]}, {"network": {"nodes": 5}}),
        ({"network": [{"nodes": 8}, {}]}, {"network.nodes": 5}),
        ({"power.total": [1.0, 2.0]}, {"power.per_node": 5.0}),
        ({"field.kind": ["bumps", "doppler"]}, {"field": "terrain"}),
        ({"field": ["bumps", "doppler"]}, {"field.kind": "terrain"}),
        ({"schemes.points.slots": [8, 16]}, {"schemes.points": None}),
        ({"network.nodes, slots": [[8, 4]]}, {"slots": 5, "network.nodes": 9}),
    ],
)
def test_setting_a_key_takes_it_out_of_the_sweep(sweep, changes):
    others = {"seed": [1, 2], "network.size": [3.0]}
    changed = small({"sweep": sweep | others}).replace(changes)
    assert changed == small({"sweep": others}).replace(changes)
    assert list(changed.sweep) == list(others)


@pytest.mark.parametrize(
    ("sweep", "changes"),
    [
        ({"network.nodes, slots": [[8, 4]]}, {"slots": 5}),
        ({"network": [{"nodes": 8, "size": 3.0}]}, {"network.nodes": 5}),
        ({"field": ["bumps", "doppler"]}, {"field.offset": 1.0}),
    ],
)
def test_setting_a_key_that_is_swept_with_others_is_refused(sweep, changes):
    with pytest.raises(es.InputError, match=f"^{next(iter(changes))}: the sweep of"):
        small({"sweep": sweep}).replace(changes)


def test_a_swept_table_does_not_undo_a_swept_key_within_it():
    scenario = small({"sweep": {"field.offset": [2.0], "field": ["bumps"]}})
    field = scenario.at(scenario.sweep_points()[0]).field
    assert (field.kind, field.offset) == ("bumps", 2.0)


def test_a_sweep_keeps_its_own_arrays_and_tables():
    values, table = np.ones((5, 4)), {"nodes": 4}
    scenario = small({"sweep": {"field": [values], "network": [table]}})
    values[:], table["nodes"] = 7, 9
    (point,) = scenario.sweep_points()
    assert point["field"].max() == 1
    assert point["network"] == {"nodes": 4}


def test_a_sweep_takes_a_column_of_a_frame():
    assert small({"sweep.slots": pd.Series([4, 8])}).sweep == {"slots": (4, 8)}


def test_a_key_is_not_undone_by_a_later_change_of_its_table():
    network = small({"network.nodes": 4, "network": {"size": 3}}).network
    assert (network.nodes, network.size) == (4, 3)


@pytest.mark.parametrize(
    ("key", "value"),
    [("field.width", 1e300), ("network.size", [1e300, 1]), ("network.fusion_center", [0, -1e200])],
)
def test_a_number_too_large_to_square_is_refused(key, value):
    with pytest.raises(es.InputError, match=f"{key}: is too large"):
        small({"field": "hotspots"}).replace({key: value})


@pytest.mark.parametrize("key", ["value_range", "valid_range"])
def test_a_recording_checks_both_of_its_ranges(key):
    with pytest.raises(es.InputError, match=f"field.{key}: write .low, high."):
        small({"field": {"path": "a.csv", key: [9, 0]}})
